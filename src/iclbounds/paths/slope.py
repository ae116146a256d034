"""The slope of sampled values, and whether closer samples would change it."""

import numpy as np

from iclbounds.core.checks import Floats

TOLERANCE = 0.05
# An unexplained change may be this share of the steepest slope, and of the range of the loss.
_SLOPE_SHARE, _RANGE_SHARE = 0.05, 0.003
_WIDER = 3.5  # four even intervals, with room for rounding


def interval_slopes(t: Floats, loss: Floats) -> Floats:
    """Return the absolute slope between each pair of neighbours."""
    with np.errstate(over="ignore"):
        return np.abs(np.diff(loss)) / np.diff(t)


def unexplained(t: Floats, loss: Floats, noise: float) -> Floats:
    """Return each interval's change that its neighbours do not explain. Above 1 it is suspect.

    On a resolved curve, and at a kink too, a slope lies among those next to it and those
    extrapolated from each side. What is left may be a step, and nothing limits how steep that is.
    """
    width, middles = np.diff(t), (t[1:] + t[:-1]) / 2
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        slopes = np.diff(loss) / width
        bends = np.diff(slopes) / np.diff(middles)
        expected = np.full((4, slopes.size), np.nan)
        expected[0, 1:], expected[1, :-1] = slopes[:-1], slopes[1:]
        expected[2, 2:] = slopes[1:-1] + bends[:-1] * np.diff(middles)[1:]
        expected[3, :-2] = slopes[1:-1] - bends[1:] * np.diff(middles)[:-1]
        outside = np.maximum(np.fmin.reduce(expected) - slopes, slopes - np.fmax.reduce(expected))
        steps = np.fmax(0, outside * width - 4 * noise)
        allowed = np.minimum(
            _SLOPE_SHARE * np.abs(slopes).max() * width, _RANGE_SHARE * np.ptp(loss)
        )
        return np.nan_to_num(steps / allowed)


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
