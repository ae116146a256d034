"""The enclosure of a loss on one stretch of a path."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from iclbounds.approx.bernstein_form import bernstein_form, halves
from iclbounds.core.checks import Floats

_MOST_HALVINGS, _MOST_CELLS = 30, 64
_CLOSE = 1e-6  # halving stops once the coefficients are this near a value that is attained


class Steepest(NamedTuple):
    """The steepest slope lies between these."""

    attained: float
    bound: float


@dataclass(frozen=True, eq=False)
class Piece:
    """On [start, end] the loss is the largest of some smooth branches, each near a polynomial.

    `coefficients` has a row for each branch, in powers of z = (t − center)/radius. A branch is
    within its `value_errors` of that polynomial, and its derivative in t within its `slope_errors`.
    """

    start: float
    end: float
    center: float
    radius: float
    coefficients: Floats
    value_errors: Floats
    slope_errors: Floats

    @property
    def _derivatives(self) -> Floats:
        padded = np.pad(self.coefficients, [(0, 0), (0, 1)])
        return padded[:, 1:] * np.arange(1, padded.shape[1]) / self.radius

    def values(self, t: Floats) -> Floats:
        """Return the polynomials' values, with a row for each branch."""
        return np.asarray(polyval((t - self.center) / self.radius, self.coefficients.T), float)

    def slopes(self, t: Floats) -> Floats:
        """Return their derivatives in t."""
        return np.asarray(polyval((t - self.center) / self.radius, self._derivatives.T), float)

    def _forms(self, coefficients: Floats, low: float, high: float) -> Floats:
        """Return Bernstein coefficients, of shape (1 cell, branches, degrees)."""
        ends = ((t - self.center) / self.radius for t in (low, high))
        return bernstein_form(coefficients, *ends)[None]

    @functools.cached_property
    def steepest(self) -> Steepest:
        """Bound the slope. Where it is in doubt which branch is largest, the steepest counts."""
        values = self._forms(self.coefficients, self.start, self.end)
        slopes = self._forms(self._derivatives, self.start, self.end)
        margins, attained, settled = self.value_errors + self.value_errors[:, None], 0.0, 0.0
        for _ in range(_MOST_HALVINGS):
            leads = (values[:, None] - values[:, :, None]).min(axis=3)
            may_lead = ~(leads > margins).any(axis=2)
            sizes = np.abs(slopes)
            bounds = np.where(may_lead, sizes.max(axis=2) + self.slope_errors, 0).max(axis=1)
            for end in (sizes[..., 0], sizes[..., -1]):
                least = np.where(may_lead, end - self.slope_errors, np.inf).min(axis=1)
                attained = max(attained, least.max())
            is_open = bounds > attained * (1 + _CLOSE) + 2 * self.slope_errors.max()
            if not 0 < is_open.sum() <= _MOST_CELLS:
                break
            settled = bounds[~is_open].max(initial=settled)
            values, slopes = halves(values[is_open]), halves(slopes[is_open])
        return Steepest(float(attained), float(max(settled, bounds.max())))

    def highest(self, low: float, high: float, sign: int = 1) -> float:
        """Bound the loss on [low, high] from above or, with the sign −1, its negative."""
        values = sign * self._forms(self.coefficients, low, high) + self.value_errors[:, None]
        of_branches, settled = (np.max if sign > 0 else np.min), -np.inf
        for _ in range(_MOST_HALVINGS):
            bounds = of_branches(values.max(axis=2), axis=1)
            attained = of_branches(values[..., [0, -1]], axis=1).max()
            is_open = bounds > max(settled, attained + _CLOSE * abs(attained))
            if not 0 < is_open.sum() <= _MOST_CELLS:
                break
            settled = bounds[~is_open].max(initial=max(settled, attained))
            values = halves(values[is_open])
        return float(max(settled, bounds.max()))
