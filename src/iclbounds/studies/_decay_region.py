"""Which curves β·exp(−αu) + ε the measured means allow, given their spread over prompts."""

import math
from typing import NamedTuple

import numpy as np

from iclbounds.core.checks import Floats

#: Prompts that miss a rare large value understate both the mean and the variance. So each N also
#: gets the largest variance of any N, times this over the root of the number of prompts.
_UNSEEN = 1.0
_LEAST_RELATIVE_SPREAD = 1e-6
_GRID_POINTS = 257
_ZOOMS = 4

Intervals = dict[str, tuple[float, float]]


def log_rate_range(u: Floats) -> tuple[float, float]:
    """Return the logs of the slowest and the fastest rates that these points can tell apart."""
    return np.log(1e-2 / np.ptp(u)), np.log(8 / max(np.diff(u)[0], u[0] / 50))


class Region(NamedTuple):
    """The least misfit of a law, and the ranges of its parameters that come close to it."""

    misfit: float
    intervals: Intervals


class _Profile(NamedTuple):
    """For each rate: the least misfit with β, ε ≥ 0, and the fit without that limit."""

    misfit: Floats
    free_misfit: Floats
    estimates: Floats  # β and ε, with β at the first point
    variances: Floats


class Means:
    """The mean at each N. A misfit is a squared distance from them, in standard errors."""

    def __init__(self, samples: Floats) -> None:
        size, self._unit = len(samples), samples.max()
        covariance = np.cov(samples / self._unit, rowvar=False)
        unseen = _UNSEEN / math.sqrt(size) * covariance.diagonal().max() + _LEAST_RELATIVE_SPREAD**2
        root = np.linalg.cholesky((covariance + unseen * np.eye(len(covariance))) / size)
        self._whiten = np.linalg.inv(root).T
        self._means = (samples / self._unit).mean(axis=0) @ self._whiten

    def _profile(self, u: Floats, rates: Floats) -> _Profile:
        means, flat = self._means, self._whiten.sum(axis=0)
        falling = np.exp(-rates[:, None] * (u - u[0])) @ self._whiten
        overlap = falling @ flat / (flat @ flat)
        apart = falling - overlap[:, None] * flat
        scale_variance = 1 / np.vecdot(apart, apart)
        scale = apart @ means * scale_variance
        floor = means @ flat / (flat @ flat) - scale * overlap
        free = np.square(means - scale[:, None] * falling - floor[:, None] * flat).sum(axis=1)

        def alone(curve: Floats) -> Floats:
            weight = np.maximum(0, curve @ means / np.vecdot(curve, curve))
            return np.square(means - weight[..., None] * curve).sum(axis=-1)

        misfit = np.where(
            (scale >= 0) & (floor >= 0), free, np.minimum(*map(alone, (falling, flat)))
        )
        floor_variance = 1 / (flat @ flat) + overlap**2 * scale_variance
        return _Profile(
            misfit, free, np.array([scale, floor]), np.array([scale_variance, floor_variance])
        )

    def region(self, u: Floats, margin: float) -> Region:
        """Return the ranges of the curves whose misfit is within `margin` of the least."""
        slowest, fastest = low, high = log_rate_range(u)
        for _ in range(_ZOOMS):
            grid = np.linspace(low, high, _GRID_POINTS)
            profile = self._profile(u, np.exp(grid))
            level = profile.misfit.min() + margin
            close = np.flatnonzero(profile.misfit <= level)
            low, high = grid[np.clip([close[0] - 1, close[-1] + 1], 0, _GRID_POINTS - 1)]
        reach = np.sqrt(np.maximum(0, level - profile.free_misfit) * profile.variances)
        ends = np.maximum(0, [profile.estimates - reach, profile.estimates + reach])[..., close]
        scales = self._unit * ends[:, 0] * np.exp(np.exp(grid[close]) * u[0])
        floors = self._unit * ends[:, 1]
        # At an end of the range, the data allow every rate beyond it too.
        may_be_flat, may_be_sheer = low == slowest, high == fastest
        intervals = {
            "scale": (scales[0].min(), math.inf if may_be_sheer else scales[1].max()),
            "rate": (0 if may_be_flat else np.exp(low), math.inf if may_be_sheer else np.exp(high)),
            "floor": (floors[0].min(), floors[1].max()),
        }
        ranges = {name: (float(a), float(b)) for name, (a, b) in intervals.items()}
        return Region(float(profile.misfit.min()), ranges)
