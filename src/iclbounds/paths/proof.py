"""The proof of Theorem C.5 carried out on measured samples, to show where it loses."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from iclbounds.approx.bernstein import Bernstein
from iclbounds.approx.error import bernstein_error
from iclbounds.approx.factors import remez_factor
from iclbounds.core.bound import Bound
from iclbounds.core.strict_json import strict
from iclbounds.paths.samples import PathSamples

_GRID_POINTS = 4097
# `Bernstein` is accurate to 1e-13 of its largest value, so a maximum far below that is rounding.
_RESOLUTION = 1e-11


@dataclass(frozen=True)
class ProofStep:
    """One inequality of the proof: the real value of its left side, and its bound.

    Attributes
    ----------
    real : float or None
        None when the value is too large for float64 to resolve.
    bound : Bound
    """

    real: float | None
    bound: Bound

    @property
    def orders_lost(self) -> float | None:
        """log10(bound / real), or None when `real` is 0 or unresolved."""
        return float(self.bound.log10) - math.log10(self.real) if self.real else None

    def to_dict(self) -> dict[str, Any]:
        """Return the members as strict JSON."""
        return strict({"real": self.real, "bound": self.bound, "orders_lost": self.orders_lost})


@dataclass(frozen=True)
class Proof:
    """Steps 2 and 3 of the proof at one degree, on the samples joined by straight lines.

    Attributes
    ----------
    degree : int
    surrogate : Bernstein
    error : ProofStep
        The surrogate's largest distance from the loss, beside Lemma 2.2 (Eq. 47).
    growth : ProofStep
        The ratio of the surrogate's maximum on [0, 1] to its maximum on the covered set, beside
        Lemma 2.1 (Eq. 48).
    """

    degree: int
    surrogate: Bernstein
    error: ProofStep
    growth: ProofStep

    def to_dict(self) -> dict[str, Any]:
        """Return the degree and both steps as strict JSON."""
        return strict({"degree": self.degree, "error": self.error, "growth": self.growth})


def unbounded(source: str, ceiling: float = math.inf) -> Bound:
    """Return what a proof by polynomials gives from a covered set of no size: no finite bound."""
    return Bound.from_log(math.inf, ceiling=ceiling, source=source)


def resolved(
    surrogate: Bernstein, error: float, peak: float, inside: float
) -> tuple[float, float | None]:
    """Return the surrogate's error and its growth from `inside` to `peak`, without rounding."""
    floor = _RESOLUTION * float(surrogate.values.max())
    growth: float | None = 1.0
    if peak != inside:
        growth = float(peak / inside) if inside > floor else None
    return error if error > floor / 100 else 0.0, growth


def run_proof(samples: PathSamples, coverage: float, degree: int) -> Proof:
    """Build the surrogate of `samples`, and measure its error and growth on a fine grid."""

    def loss(t: Any) -> Any:
        return np.interp(t, samples.t, samples.loss)

    surrogate = Bernstein.from_function(loss, degree)
    even = np.linspace(0, 1, _GRID_POINTS)
    t = np.concatenate([even, even * coverage, samples.t])
    values = np.asarray(surrogate(t))
    error = float(np.abs(values - loss(t)).max())
    peak, covered = float(values.max()), float(values[t <= coverage].max())
    real_error, growth = resolved(surrogate, error, peak, covered)
    allowed = remez_factor(coverage=coverage, degree=degree) if coverage else unbounded("Lemma 2.1")
    return Proof(
        degree,
        surrogate,
        ProofStep(real_error, bernstein_error(lipschitz=samples.slope, degree=degree)),
        ProofStep(growth, allowed),
    )
