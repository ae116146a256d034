"""The slope of sampled values, and whether closer samples would change it."""

import numpy as np

from iclbounds.core.checks import Floats

TOLERANCE = 0.05
_WIDER = 3.5  # four even intervals, with room for rounding


def interval_slopes(t: Floats, loss: Floats) -> Floats:
    """Return the absolute slope between each pair of neighbours."""
    with np.errstate(over="ignore"):
        return np.abs(np.diff(loss)) / np.diff(t)


def is_settled(t: Floats, loss: Floats, noise: float) -> bool:
    """Return whether the steepest slope is within 5% of one over four times the distance.

    Near a smooth peak the two agree. At a jump or in noise the first is up to four times larger.
    """
    slopes = interval_slopes(t, loss)
    steepest = slopes.max()
    # Among equally steep intervals the narrowest decides, so that a straight line settles.
    width = np.diff(t)[slopes >= steepest * (1 - 1e-9)].min()
    ends = np.maximum(np.searchsorted(t, t + _WIDER * width), np.arange(t.size) + 1)
    starts = np.flatnonzero(ends < t.size)
    if starts.size == 0:
        return False
    ends = ends[starts]
    with np.errstate(over="ignore"):
        wider = (np.abs(loss[ends] - loss[starts]) / (t[ends] - t[starts])).max()
        return bool(steepest + 2 * noise / width <= (1 + TOLERANCE) * wider)
