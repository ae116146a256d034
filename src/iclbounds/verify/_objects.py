"""What the strategies draw. Plain arithmetic keeps each as precise as the numbers in it."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from mpmath import mp
from numpy.polynomial import chebyshev

from iclbounds.core.bound import Bound

Intervals = Sequence[tuple[Any, Any]]

#: A float, or an mpmath number while a claim is checked in many digits.
Number: TypeAlias = "float | mp.mpf"


class LipschitzFunction(NamedTuple):
    """A function on [0, 1] that is straight between its `knots`."""

    knots: tuple[Any, ...]
    values: tuple[Any, ...]

    def _pieces(self) -> Any:
        return itertools.pairwise(zip(self.knots, self.values, strict=True))

    def __call__(self, t: Any) -> Number:
        """Return the value at one point."""
        (a, start), (b, end) = next(piece for piece in self._pieces() if t <= piece[1][0])
        return start * ((b - t) / (b - a)) + end * ((t - a) / (b - a))

    @property
    def lipschitz(self) -> Number:
        """The least Lipschitz constant."""
        return max(abs(end - start) / (b - a) for (a, start), (b, end) in self._pieces())

    def maximum(self, intervals: Intervals = ((0, 1),)) -> Number:
        """Return the largest value on a union of intervals."""
        return max(self(t) for a, b in intervals for t in (a, b, *self.knots) if a <= t <= b)


class Polynomial(NamedTuple):
    """Σ_k coefficients[k]·x^k."""

    coefficients: tuple[Any, ...]

    @property
    def degree(self) -> int:
        """The degree, or more if the last coefficient is 0."""
        return len(self.coefficients) - 1

    def __call__(self, x: Any) -> Number:
        """Return the value at one point."""
        value: Any = 0
        for coefficient in reversed(self.coefficients):
            value = value * x + coefficient
        return value

    def derivative(self) -> "Polynomial":
        """Return the derivative."""
        return Polynomial(tuple(k * c for k, c in enumerate(self.coefficients))[1:])

    def maximum(self, intervals: Intervals = ((-1, 1),)) -> Number:
        """Return the largest absolute value on a union of intervals."""
        ends = [(mp.mpf(a), mp.mpf(b)) for a, b in intervals]
        return max(abs(self(x)) for a, b in ends for x in (a, b, *self._turns(a, b)))

    def _turns(self, start: Any, end: Any) -> list[Any]:
        """Return points of an interval among which are its turning points.

        They are found in float64, since the value is flat there. Chebyshev's basis on the interval
        itself keeps them accurate at any degree and scale.
        """
        if self.degree < 2:
            return []
        middle, half, slope = (start + end) / 2, (end - start) / 2, self.derivative()
        nodes, transform = _interpolation(slope.degree)
        slopes = [slope(middle + half * node) for node in nodes]
        scale = max(map(abs, slopes)) or 1
        series = transform @ [float(each / scale) for each in slopes]
        roots = chebyshev.chebroots(chebyshev.chebtrim(series, 1e-13)).real
        return [middle + half * root for root in roots.tolist() if abs(root) < 1]


@functools.cache
def _interpolation(degree: int) -> tuple[list[float], Any]:
    """Return Chebyshev's nodes, and the matrix that turns values there into a series."""
    nodes = chebyshev.chebpts1(degree + 1)
    return nodes.tolist(), np.linalg.inv(chebyshev.chebvander(nodes, degree))


class LinearRollout(NamedTuple):
    """Scalar states with z ← keep·z + gain·answer, M*(z) = slope·z, and M = M* + error.

    `keeps` and `gains` have an entry for each step but the last, and `errors` for each step.
    """

    keeps: tuple[Any, ...]
    gains: tuple[Any, ...]
    slope: Any
    errors: tuple[Any, ...]

    def run(self) -> tuple[Any, Any]:
        """Return the last drift and the end-to-end error R, by running both rollouts."""
        state = ideal = mp.one
        for keep, gain, error in zip(self.keeps, self.gains, self.errors, strict=False):
            state = keep * state + gain * (self.slope * state + error)
            ideal = keep * ideal + gain * self.slope * ideal
        return abs(state - ideal), abs(self.slope * state + self.errors[-1] - self.slope * ideal)

    @property
    def recursion(self) -> dict[str, Any]:
        """The arguments of `iclbounds.cot_drift`."""
        return {
            "step_losses": [abs(error) for error in self.errors[:-1]],
            "carry": [abs(k + g * self.slope) for k, g in zip(self.keeps, self.gains, strict=True)],
            "injection": [abs(gain) for gain in self.gains],
        }


def as_bound(value: Any) -> Bound:
    """Return a number as a Bound, which carries it into a formula at any magnitude."""
    return Bound.from_log(float(mp.log(value)))


def _weighted_mean(weights: Sequence[Any], values: Sequence[Any]) -> Any:
    return mp.fdot(weights, values) / mp.fsum(weights)


def softmax_mean(scores: Sequence[Any], values: Sequence[Any]) -> Any:
    """Return the mean of `values` under the softmax of `scores`."""
    return _weighted_mean([mp.exp(score) for score in scores], values)


class AttentionHead(NamedTuple):
    """The scores and value vectors of the original tokens and of the pads, at one query."""

    scores: tuple[Any, ...]
    values: tuple[tuple[Any, ...], ...]
    pad_scores: tuple[Any, ...]
    pad_values: tuple[tuple[Any, ...], ...]

    @property
    def value_norm(self) -> Number:
        """The largest norm of a value."""
        return max(mp.norm(list(value)) for value in self.values + self.pad_values)

    def change(self) -> Number:
        """Return how far the pads move the output (Eq. 56)."""
        weights, own = [mp.exp(each) for each in self.scores + self.pad_scores], len(self.scores)
        return mp.norm(
            [
                _weighted_mean(weights, column) - _weighted_mean(weights[:own], column[:own])
                for column in zip(*self.values, *self.pad_values, strict=True)
            ]
        )
