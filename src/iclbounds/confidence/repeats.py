"""Bounds from problems of which some are repeats.

A repeat may be a true second draw, which must keep its weight, or a copy, which tells nothing new.
So a mean is taken over all rows, and counts as only so many samples as there are distinct
problems. That is valid for independent draws, also if each is copied equally often. The same bound
on the distinct problems alone is valid for any copies of those, and the looser of the two is used.
"""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from iclbounds.confidence.intervals import difference_interval
from iclbounds.confidence.upper_bounds import betting_limit, limit_as_bound, mean_bound
from iclbounds.core.bound import Bound

Flags = NDArray[np.bool_]

#: Only up to this δ does counting fewer samples, at the same mean, raise a binomial bound.
LARGEST_DELTA = 0.5


def repeats_among(keys: Sequence[Hashable]) -> Flags:
    """Return which keys came earlier too."""
    first: dict[Hashable, int] = {}
    return np.array([first.setdefault(key, i) != i for i, key in enumerate(keys)])


def _distinct(is_repeat: Flags) -> Flags:
    is_distinct = ~is_repeat
    # Among the longer chains, all can be repeats of problems that had shorter ones at first.
    is_distinct[0] = True
    return is_distinct


def error_bound(errors: Flags, is_repeat: Flags, delta: float) -> Bound:
    """Return the 1 − δ quantile of Beta(p·m + 1, (1 − p)·m), for m distinct problems.

    p is the larger of the rates of errors in all rows and in the distinct problems. With no
    repeats, this is the exact binomial bound of Clopper and Pearson.
    """
    from scipy.special import betainccinv

    distinct = errors[_distinct(is_repeat)]
    bound = mean_bound(distinct, delta=delta, binary=True)
    if (size := distinct.size) == errors.size:
        return bound
    rate = max(errors.mean(), distinct.mean())
    limit = 1.0
    if rate < 1:
        limit = betainccinv(rate * size + 1, (1 - rate) * size, min(delta, LARGEST_DELTA))
    return limit_as_bound(limit, delta, "binomial with repeats")


def difference_range(
    first: Flags, second: Flags, is_repeat: Flags, delta: float, sharp: bool
) -> tuple[float, float]:
    """Return an interval for the first rate of errors less the second.

    With repeats it is by betting even if `sharp`, since Gaffke's bound has no form for them.
    """
    kept = _distinct(is_repeat)
    if kept.all():
        return difference_interval(first, second, delta=delta, sharp=sharp)
    low, high = difference_interval(first[kept], second[kept], delta=delta)
    scaled = (1.0 + first - second) / 2
    above, below = (betting_limit(each, delta / 2, kept.mean()) for each in (scaled, 1 - scaled))
    return min(low, 1 - 2 * below), max(high, 2 * above - 1)
