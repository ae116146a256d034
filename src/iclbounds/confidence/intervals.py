"""Two-sided intervals for a difference, and the verdicts that follow from them."""

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.confidence.upper_bounds import mean_bound


def paired_interval(first: ArrayLike, second: ArrayLike, delta: float) -> tuple[float, float]:
    """Return an interval for the mean of `first` − `second` that fails with probability δ."""
    shifted = (np.asarray(first, dtype=float) - np.asarray(second, dtype=float) + 1) / 2
    above, below = map(float, mean_bound([shifted, 1 - shifted], delta=delta / 2))
    return 1 - 2 * below, 2 * above - 1


def paired_verdict(low: float, high: float) -> str:
    """Return what an interval for a difference in loss says of the first of the two."""
    if high < 0:
        return "better"
    return "worse" if low > 0 else "cannot tell"
