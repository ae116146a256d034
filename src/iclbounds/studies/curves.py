"""A measured curve against the number of demonstrations, with its guarantees."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.confidence.upper_bounds import mean_bound
from iclbounds.core import checks
from iclbounds.core.bound import Bound
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.labels import by_label
from iclbounds.studies.decay import FEWEST_POINTS, DecayFit, fit_decay


@dataclass(frozen=True, eq=False, init=False)
class Curve:
    """A loss or a sensitivity against the number of demonstrations, with bounds on its mean.

    A study's curves are of this class, and scores from anywhere get the same guarantees through
    it: `iclbounds.mean_bound` at δ/k for each of the k numbers. `plot.plot_curves` draws it.

    Parameters
    ----------
    n_demos : sequence of int
        Distinct. They are kept in rising order.
    samples : array_like
        In [0, 1], with a row for each prompt and a column for each N. Rows must be independent,
        and their number fixed beforehand.
    delta : float
        The probability that any of its bounds fails.

    Examples
    --------
    >>> from iclbounds.studies import Curve
    >>> wrong = [[1, 0, 0]] * 150 + [[1, 1, 0]] * 50
    >>> curve = Curve([0, 4, 16], wrong, delta=0.05)
    >>> curve.mean.tolist(), curve.under_from(0.1)
    ([1.0, 0.25, 0.0], 16)
    """

    n_demos: tuple[int, ...]
    samples: Floats
    delta: float

    def __init__(self, n_demos: ArrayLike, samples: ArrayLike, delta: float) -> None:
        sizes = checks.counts("n_demos", n_demos)
        if sizes.ndim != 1 or not sizes.size or len(set(sizes)) < sizes.size:
            raise InputError(f"n_demos must be a sequence of distinct counts, got {n_demos!r}")
        columns = by_label("samples", samples, [int(size) for size in sizes], axis=1)
        values = checks.reals("samples", columns, checks.UNIT)
        if values.ndim != 2 or not len(values) or values.shape[1] != sizes.size:
            raise InputError(
                f"samples must have a row for each prompt, and {sizes.size} columns as n_demos "
                f"has; got shape {values.shape}"
            )
        order = np.argsort(sizes)
        object.__setattr__(self, "n_demos", tuple(int(size) for size in sizes[order]))
        object.__setattr__(self, "samples", checks.frozen(values.take(order, axis=1)))
        object.__setattr__(self, "delta", checks.real("delta", delta, checks.OPEN_UNIT))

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
