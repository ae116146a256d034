"""Says when a job is worth the wait for numba, where plain NumPy gives the same bits."""

import sys
from collections import defaultdict

#: How many floats a kernel holds as one value. Tables for such kernels are padded to a multiple.
LANES = 8

# Loading numba and a cached kernel takes about this long, and compiling one several times longer.
_PATIENCE_SECONDS = 0.3
_SECONDS_PER_NUMPY_CALL, _SECONDS_PER_ELEMENT = 1e-6, 1e-9
_LARGEST_PLAIN_ARRAY = 2**14

_spent: dict[str, float] = defaultdict(float)


def wants_kernels(module: str, n_calls: float, n_elements: int) -> bool:
    """Return whether to run a module's kernels, in place of so many calls on arrays so long."""
    if module in sys.modules or n_elements > _LARGEST_PLAIN_ARRAY:
        return True
    _spent[module] += n_calls * (_SECONDS_PER_NUMPY_CALL + n_elements * _SECONDS_PER_ELEMENT)
    return _spent[module] > _PATIENCE_SECONDS
