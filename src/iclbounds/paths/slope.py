"""The slope of sampled values, and whether closer samples would change it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from iclbounds.core.checks import Floats

TOLERANCE = 0.05
# A step may be this share of the loss's range: the second only in an interval so narrow, or beside
# a slope so steep, that the step is small beside what that slope would rise there.
_STEP_SHARES, _RISE_SHARE = (0.002, 0.01), 0.1
_WINDOW = 6
_WIDER = 3.5  # four even intervals, with room for rounding


def interval_slopes(t: Floats, loss: Floats) -> Floats:
    """Return the absolute slope between each pair of neighbours."""
    with np.errstate(over="ignore"):
        return np.abs(np.diff(loss)) / np.diff(t)


def unexplained(t: Floats, loss: Floats, noise: float) -> Floats:
    """Return the step that each interval may hide, as a share of what is allowed.

    Any six neighbouring samples lie on a quartic with one step in a given interval. On a resolved
    curve some such window needs next to no step. Nothing limits how steep a real one is.
    """
    size = min(_WINDOW, t.size)
    points, values = (sliding_window_view(each, size) for each in (t, loss))
    steps = np.full(t.size - 1, np.inf)
    with np.errstate(all="ignore"):
        gaps = (points[:, :, None] - points[:, None]) / np.ptp(points, axis=1)[:, None, None]
        weights = 1 / (gaps + np.eye(size)).prod(axis=2)  # of the highest divided difference
        rough = np.abs(np.vecdot(weights, values - values[:, :1])) - noise * np.abs(weights).sum(
            axis=1
        )
        for place in range(size - 1):
            own = steps[place : place + len(points)]
            np.fmin(own, rough / np.abs(weights[:, place + 1 :].sum(axis=1)), out=own)
        rises = _RISE_SHARE * interval_slopes(t, loss).max() * np.diff(t)
        return np.fmax(0, steps / np.clip(rises, *np.multiply(_STEP_SHARES, np.ptp(loss))))


def is_level(t: Floats, loss: Floats, noise: float) -> bool:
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


def is_settled(t: Floats, loss: Floats, noise: float) -> bool:
    """Return whether the steepest slope has levelled off, and no other interval hides a step."""
    return is_level(t, loss, noise) and bool(unexplained(t, loss, noise).max() <= 1)
