"""Bounds from problems of which some are repeats.

A repeat may be a true second draw, or a copy that tells nothing new. So each bound is the looser
of the two readings, and holds under either.
"""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from iclbounds.confidence.intervals import difference_interval
from iclbounds.confidence.upper_bounds import mean_bound
from iclbounds.core.bound import Bound

Flags = NDArray[np.bool_]


def repeats_among(keys: Sequence[Hashable]) -> Flags:
    """Return which keys came earlier too."""
    first: dict[Hashable, int] = {}
    return np.array([first.setdefault(key, i) != i for i, key in enumerate(keys)])


def readings(is_repeat: Flags) -> list[Flags]:
    """Return which problems count: all, and then those that are no repeats."""
    once = ~is_repeat
    # Among the longer chains, all can be repeats of problems that had shorter ones at first.
    once[0] = True
    return [np.ones_like(once), once] if is_repeat.any() else [once]


def error_bound(errors: Flags, is_repeat: Flags, delta: float) -> Bound:
    """Return the exact binomial bound on the rate of errors."""
    return max(mean_bound(errors[kept], delta=delta, binary=True) for kept in readings(is_repeat))


def difference_range(
    first: Flags, second: Flags, is_repeat: Flags, delta: float, sharp: bool
) -> tuple[float, float]:
    """Return an interval for the first rate of errors less the second."""
    intervals = [
        difference_interval(first[kept], second[kept], delta=delta, sharp=sharp)
        for kept in readings(is_repeat)
    ]
    return min(low for low, _ in intervals), max(high for _, high in intervals)
