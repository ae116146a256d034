"""The statistics of a study: curves against N, and comparisons of candidate sets."""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from iclbounds.confidence.intervals import paired_interval, paired_verdict
from iclbounds.confidence.upper_bounds import mean_bound
from iclbounds.core import checks
from iclbounds.core.bound import Bound
from iclbounds.core.checks import Floats
from iclbounds.studies.decay import FEWEST_POINTS, DecayFit, fit_decay
from iclbounds.studies.plan import Row


@dataclass(frozen=True, eq=False)
class Curve:
    """A loss or a sensitivity against the number of demonstrations.

    Attributes
    ----------
    n_demos : tuple of int
    samples : ndarray
        In [0, 1], with a row for each prompt and a column for each N.
    delta : float
    """

    n_demos: tuple[int, ...]
    samples: Floats
    delta: float

    @property
    def mean(self) -> Floats:
        """The measured mean at each N."""
        return self.samples.mean(axis=0)

    @functools.cached_property
    def bounds(self) -> Bound:
        """A bound on the true mean at each N; all hold together with probability 1 − δ."""
        return mean_bound(self.samples.T, delta=self.delta / len(self.n_demos))

    @functools.cached_property
    def fit(self) -> DecayFit | None:
        """The result of `fit_decay`, or None with too few points or prompts."""
        if np.count_nonzero(self.n_demos) < FEWEST_POINTS or len(self.samples) < 2:
            return None
        return fit_decay(self.n_demos, self.samples, delta=self.delta)

    def under_from(self, tolerance: float) -> int | None:
        """Return the least measured N from which all bounds are under `tolerance`, or None."""
        over = np.flatnonzero(
            self.bounds.value >= checks.real("tolerance", tolerance, checks.SHARE)
        )
        start = over[-1] + 1 if over.size else 0
        return self.n_demos[start] if start < len(self.n_demos) else None


def compare_candidates(losses: Mapping[str, Floats], delta: float) -> list[Row]:
    """Return an interval for the difference in loss of each two sets; all hold together."""
    pairs = list(itertools.combinations(losses, 2))
    rows = []
    for first, second in pairs:
        low, high = paired_interval(losses[first], losses[second], delta / len(pairs))
        rows.append(
            {
                "first": first,
                "second": second,
                "difference": float(np.mean(losses[first] - losses[second])),
                "low": low,
                "high": high,
                "verdict": paired_verdict(low, high),
            }
        )
    return rows
