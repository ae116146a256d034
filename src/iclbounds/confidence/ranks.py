"""Order statistics, whose ranks and values rounding must not move."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from iclbounds.core import logs
from iclbounds.core.checks import Floats


def as_meant(delta: Any) -> Any:
    """Return δ plus what rounding may have taken off it: in floats, 1 − 0.9 is below 0.1."""
    return delta + np.minimum(2.0**-51, 1e-9 * delta)


def quantile_rank(size: int, delta: float) -> int:
    """Return ⌈size·(1 − δ)⌉, the rank from 1 that leaves at most a share δ above it."""
    return max(1, math.ceil(size * (1 - Fraction(as_meant(delta)))))


def log_of_sample(sample: Floats) -> Floats:
    """Return a log whose exponential is not below the sample, so that it still covers its ties."""
    log = np.asarray(logs.log(sample))
    with np.errstate(invalid="ignore"):
        raised = log + 2 * np.spacing(np.maximum(1, np.abs(log)))
    return np.where(logs.exp(log) < sample, raised, log)
