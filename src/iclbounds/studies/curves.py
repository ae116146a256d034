"""A measured curve against the number of demonstrations, with its guarantees."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.confidence.equal_samples import bound_if_all_equal
from iclbounds.confidence.round_counts import ROUND_COUNTS
from iclbounds.confidence.upper_bounds import limit_as_bound, mean_bound
from iclbounds.core import checks
from iclbounds.core.bound import Bound
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.labels import columns_by_count
from iclbounds.core.printing import confidence, counted, rounded_down, rounded_up
from iclbounds.core.table import format_table
from iclbounds.studies.decay import FEWEST_POINTS, DecayFit, fit_decay


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Curve:
    """A loss or a sensitivity against the number of demonstrations, with bounds on its mean.

    A study's curves are of this class. You can also build one from your own scores, and get the
    same guarantees: `iclbounds.mean_bound` at δ/k for each of the k values of N. `plot.plot_curves`
    draws it.

    Parameters
    ----------
    n_demos : sequence of int
        Distinct. They are kept in rising order.
    samples : array_like
        In [0, 1], with a row for each prompt and a column for each N. Rows must be independent.
        Unless `sharp`, you may add rows until the verdicts are settled.
    delta : float
        The probability that any of its upper bounds fails, and likewise for its lower bounds.
    sharp : bool, default False
        Use Gaffke's bound, as `iclbounds.mean_bound` does.

    Notes
    -----
    This is not in the paper. The bounds are by betting [1]_ or, if `sharp`, by Gaffke, and a union
    bound makes them hold together.

    References
    ----------
    .. [1] Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting",
       arXiv:2010.09686.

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
    sharp: bool

    def __init__(
        self, n_demos: ArrayLike, samples: ArrayLike, delta: float, sharp: bool = False
    ) -> None:
        sizes = checks.counts("n_demos", n_demos)
        if sizes.ndim != 1 or not sizes.size or len(set(sizes)) < sizes.size:
            raise InputError(f"n_demos must be a sequence of distinct counts, got {n_demos!r}")
        columns = columns_by_count("samples", samples, sizes)
        values = checks.reals("samples", columns, checks.UNIT)
        if values.ndim != 2 or not len(values) or values.shape[1] != sizes.size:
            raise InputError(
                f"samples must have a row for each prompt, and {sizes.size} columns (one for each "
                f"value of n_demos); got shape {values.shape}"
            )
        order = np.argsort(sizes)
        object.__setattr__(self, "n_demos", tuple(int(size) for size in sizes[order]))
        object.__setattr__(self, "samples", checks.frozen(values.take(order, axis=1)))
        object.__setattr__(self, "delta", checks.real("delta", delta, checks.OPEN_UNIT))
        object.__setattr__(self, "sharp", checks.flag("sharp", sharp))

    @property
    def mean(self) -> Floats:
        """The measured mean at each N."""
        return self.samples.mean(axis=0)

    @functools.cached_property
    def bounds(self) -> Bound:
        """A bound on the true mean at each N; all hold together with probability 1 − δ."""
        return mean_bound(self.samples.T, delta=self.delta / len(self.n_demos), sharp=self.sharp)

    @functools.cached_property
    def lower_bounds(self) -> Floats:
        """A lower bound at each N; all hold together with probability 1 − δ, for a separate δ."""
        share = self.delta / len(self.n_demos)
        return 1 - np.asarray(mean_bound(1 - self.samples.T, delta=share, sharp=self.sharp).value)

    def verdicts(self, tolerance: float) -> list[str]:
        """Return for each N whether its mean is "under" the tolerance, "over", or we "cannot tell".

        Whatever the tolerance, any "under" is false at most δ of the time, and so is any "over".
        """
        limit = checks.real("tolerance", tolerance, checks.SHARE)
        return [
            "under" if high < limit else "over" if low > limit else "cannot tell"
            for low, high in zip(self.lower_bounds, np.asarray(self.bounds.value), strict=True)
        ]

    def prompts_to_settle(self, tolerance: float) -> int | None:
        """Estimate how many prompts give a verdict at every N, by `prompts_within`'s method."""
        counts = [len(self.samples)]
        for column, verdict in zip(self.samples.T, self.verdicts(tolerance), strict=True):
            if verdict == "cannot tell":
                is_under = column.mean() < tolerance
                count = self._prompts_for(
                    *((column, tolerance) if is_under else (1 - column, 1 - tolerance))
                )
                if count is None:
                    return None
                counts.append(max(count, counts[0] + 1))
        return max(counts)

    @property
    def best_possible(self) -> Floats:
        """The least that any valid bound could be, had every prompt given the mean.

        That is 1 − (1 − mean)·(δ/k)^(1/n) for n prompts. Only more prompts can lower this limit.
        """
        return bound_if_all_equal(self.mean, len(self.samples), self.delta / len(self.n_demos))

    def prompts_within(self, factor: float) -> int | None:
        """Estimate how many prompts bring the bound at the largest N to `factor` times the mean.

        It assumes that further prompts vary as these did. None stands for more than 10⁶.
        """
        limit = self.mean[-1] * checks.real("factor", factor, checks.Interval(1, np.inf, "()"))
        return self._prompts_for(self.samples[:, -1], limit)

    def _prompts_for(self, samples: Floats, limit: float) -> int | None:
        """Return a round number of samples like these whose upper bound is within the limit."""
        ordered, share = np.sort(samples), self.delta / len(self.n_demos)
        totals = np.append(0, np.cumsum(ordered))

        def is_within(count: int) -> bool:
            if bound_if_all_equal(ordered.mean(), count, share) > limit:
                return False
            # Each new sample is the mean of an equal slice of the old, which keeps their mean.
            cuts = np.interp(np.linspace(0, ordered.size, count + 1), range(totals.size), totals)
            alike = np.clip(np.diff(cuts) * count / ordered.size, 0, 1)
            return float(mean_bound(alike, delta=share, sharp=self.sharp)) <= limit

        # A large count is slow to try, so the search goes up by powers of ten.
        for most in (10**power for power in range(2, 7)):
            if is_within(most):
                counts = [count for count in ROUND_COUNTS if count <= most]
                return counts[bisect.bisect_left(counts, True, key=is_within)]
        return None

    @functools.cached_property
    def fit(self) -> DecayFit | None:
        """The result of `fit_decay`, or None with too few points or prompts."""
        if np.count_nonzero(self.n_demos) < FEWEST_POINTS or len(self.samples) < 2:
            return None
        return fit_decay(self.n_demos, self.samples, delta=self.delta)

    def under_from(self, tolerance: float) -> int | None:
        """Return the least N at and after which all bounds are under `tolerance`, or None."""
        over = np.flatnonzero(
            self.bounds.value >= checks.real("tolerance", tolerance, checks.SHARE)
        )
        start = over[-1] + 1 if over.size else 0
        return self.n_demos[start] if start < len(self.n_demos) else None

    def __repr__(self) -> str:
        highs = np.asarray(self.bounds.value)
        columns = zip(self.n_demos, self.mean, self.lower_bounds, highs, strict=True)
        rows = [
            [str(n), f"{mean:.3g}", rounded_down(low), rounded_up(high)]
            for n, mean, low, high in columns
        ]
        return (
            f"{counted(len(self.samples), 'prompt')}; with {confidence(self.delta)} confidence "
            "all upper bounds hold, and likewise all lower bounds\n"
            + format_table([["N", "mean", "lower bound", "upper bound"], *rows])
        )


class TabulatedCurve(Curve):
    """A result's curve, which reads its bounds and its fit from the result's tables.

    What those do not hold is computed as for any `Curve`, when it is asked for.
    """

    def __init__(self, *args: Any, known: Mapping[str, Any] | None = None, **fields: Any) -> None:
        super().__init__(*args, **fields)
        self._known: Mapping[str, Any]
        object.__setattr__(self, "_known", known or {})

    @functools.cached_property
    def bounds(self) -> Bound:
        """The table's upper bounds."""
        return self._known["bounds"] if "bounds" in self._known else super().bounds

    @functools.cached_property
    def lower_bounds(self) -> Floats:
        """The table's lower bounds."""
        return self._known["low"] if "low" in self._known else super().lower_bounds

    @functools.cached_property
    def fit(self) -> DecayFit | None:
        """The table's fit."""
        return self._known["fit"] if "fit" in self._known else super().fit


def tabulated(
    curve: Curve, rows: Iterable[Mapping[str, Any]], column: str = "bound", **known: Any
) -> Curve:
    """Return a curve with the bounds that its rows of a table hold."""
    by_size = {row["n_demos"]: row for row in rows}
    own = [by_size[n] for n in curve.n_demos]
    highs = [checks.real("a bound", row[column], checks.UNIT) for row in own]
    method = "Gaffke" if curve.sharp else "confidence sequence"
    known["bounds"] = limit_as_bound(highs, curve.delta / len(own), method)
    if "low" in own[0]:
        known["low"] = np.array([checks.real("low", row["low"], checks.UNIT) for row in own])
    return TabulatedCurve(curve.n_demos, curve.samples, curve.delta, curve.sharp, known=known)
