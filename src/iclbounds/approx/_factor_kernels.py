"""A compiled kernel for the factor of Lemma 2.1."""

import math

from iclbounds.core.checks import Floats
from iclbounds.core.jit import kernel
from iclbounds.core.vector_math import vector_log

_log = kernel(vector_log)


@kernel
def fill_log_remez(degree: Floats, coverage: Floats, out: Floats) -> None:
    """Set `out` to n·ln(4/e), in one pass."""
    for i in range(out.size):
        out[i] = (math.log(4) - _log(coverage[i])) * degree[i]
