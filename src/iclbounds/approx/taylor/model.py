"""Taylor models: a polynomial for each entry of an array, and a bound on what it leaves out.

A model of order K stands for a function f that is analytic on the complex disc
abs(t − center) ≤ radius. With z = (t − center)/radius, its coefficients are the first K + 1 of
f's Taylor series in z, and abs(f − polynomial) ≤ remainder on the whole disc.

The difference starts at z^(K+1). So by Schwarz's lemma it is at most remainder·abs(z)^(K+1), which
lets a model move to a smaller disc, and bounds the difference's derivative too.
The bounds cover the truncation, and not float64's rounding.

A model may also hold a batch of discs, each with its own centre and radius.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from iclbounds.approx.taylor import series
from iclbounds.approx.taylor.series import Array, combined, leading, library_of

#: A remainder is never taken below this share of its value, lest it underflow and be dropped.
LEAST_SHARE = 1e-300


@dataclass(frozen=True)
class TaylorModel:
    """`coefficients` has the degrees along its first axis, and then the shape of `remainder`.

    `radius` is a float or, for a batch, a NumPy array along the first axis of `remainder`.
    """

    coefficients: Array
    remainder: Array
    radius: Any

    __array_ufunc__ = None

    @classmethod
    def variable(cls, center: Array, radius: Any, order: int) -> "TaylorModel":
        """Return t itself, round the numbers in `center`."""
        xp = library_of(center)
        zero = xp.zeros_like(center)
        slope = zero + leading(radius, center)
        return cls(xp.stack([center, slope, *[zero] * (order - 1)]), zero, radius)

    def constant(self, value: Any) -> "TaylorModel":
        """Return a number or an array as a model on the same discs."""
        xp, like = library_of(self.coefficients), self.remainder
        zero = xp.zeros(
            (self.order + 1, *np.shape(self.radius)), dtype=like.dtype, device=like.device
        )
        return TaylorModel(zero, zero[0], self.radius) + value

    @property
    def order(self) -> int:
        """K, the polynomial's degree."""
        return len(self.coefficients) - 1

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the array itself, without the degrees and the discs."""
        return tuple(self.coefficients.shape[1 + np.ndim(self.radius) :])

    @property
    def ndim(self) -> int:
        """The number of the array's own axes."""
        return len(self.shape)

    @property
    def at_center(self) -> Array:
        """The function's value at z = 0."""
        return self.coefficients[0, ...]

    def spread(self) -> Array:
        """Bound how far the polynomial moves from its value at the centre."""
        return series.size_of(self.coefficients[1:])

    def size(self) -> Array:
        """Bound the function's absolute value on the disc."""
        return series.size_of(self.coefficients) + self.remainder

    def largest_by_disc(self, values: Array) -> Any:
        """Return the largest of some numbers, one for each entry, in the shape of `radius`."""
        if not math.prod(values.shape):
            return np.zeros(np.shape(self.radius))
        found = library_of(values).amax(values.reshape((*np.shape(self.radius), -1)), -1)
        return np.array(found.tolist(), dtype=float)

    def within(self, radius: Any) -> "TaylorModel":
        """Return the model on discs that are no larger than `radius`."""
        if np.all(radius >= self.radius):
            return self
        xp, radius = library_of(self.remainder), np.minimum(radius, self.radius)
        powers = np.power.outer(radius / self.radius, np.arange(self.order + 2)).T
        shrunk = self.remainder * leading(powers[-1], self.remainder)
        least = xp.minimum(self.remainder, LEAST_SHARE * abs(self.at_center))
        coefficients = combined("mul", self.coefficients, leading(powers[:-1], self.coefficients))
        return TaylorModel(coefficients, xp.maximum(shrunk, least), radius)

    def reshaped(self, shape: tuple[int, ...]) -> "TaylorModel":
        """Return the model with another shape of the array itself."""
        whole = (*np.shape(self.radius), *shape)
        coefficients = self.coefficients.reshape((self.order + 1, *whole))
        return TaylorModel(coefficients, self.remainder.reshape(whole), self.radius)

    def with_axes(self, ndim: int) -> "TaylorModel":
        """Return the model with new leading axes of length 1, as broadcasting adds them."""
        missing = ndim - self.ndim
        return self.reshaped((*[1] * missing, *self.shape)) if missing > 0 else self

    def mapped(self, linear: Callable[[Array], Array]) -> "TaylorModel":
        """Apply a linear map with no negative weight, such as a sum, to the last axes."""
        return TaylorModel(linear(self.coefficients), linear(self.remainder), self.radius)

    def shifted(self, shifts: Any) -> "TaylorModel":
        """Add constants that broadcast against `remainder`, and so may differ by disc."""
        center = self.at_center + shifts
        zeros = library_of(self.coefficients).zeros_like(center)
        coefficients = combined("add", self.coefficients, zeros)
        coefficients[0] = center
        return TaylorModel(coefficients, self.remainder + zeros.real, self.radius)

    def scaled(self, factors: Any) -> "TaylorModel":
        """Multiply by such constants."""
        coefficients = combined("mul", self.coefficients, factors)
        return TaylorModel(coefficients, self.remainder * abs(factors), self.radius)

    def __neg__(self) -> "TaylorModel":
        return TaylorModel(-self.coefficients, self.remainder, self.radius)

    def _joined(self, other: "TaylorModel", name: str) -> "TaylorModel":
        a, b = aligned(self, other)
        coefficients = combined(name, a.coefficients, b.coefficients)
        return TaylorModel(coefficients, a.remainder + b.remainder, a.radius)

    def __add__(self, other: Any) -> "TaylorModel":
        if isinstance(other, TaylorModel):
            return self._joined(other, "add")
        return self.with_axes(getattr(other, "ndim", 0)).shifted(other)

    def __sub__(self, other: Any) -> "TaylorModel":
        return self._joined(other, "sub") if isinstance(other, TaylorModel) else self + -other

    def __rsub__(self, other: Any) -> "TaylorModel":
        return -self + other

    def __mul__(self, other: Any) -> "TaylorModel":
        if isinstance(other, TaylorModel):
            return _product(*aligned(self, other), series.product, operator.mul)
        return self.with_axes(getattr(other, "ndim", 0)).scaled(other)

    __radd__ = __add__
    __rmul__ = __mul__


def aligned(first: TaylorModel, second: TaylorModel) -> tuple[TaylorModel, TaylorModel]:
    """Return two models on the smaller of their discs, and with as many axes as each other."""
    if first.radius is not second.radius:
        first, second = first.within(second.radius), second.within(first.radius)
    return first.with_axes(second.ndim), second.with_axes(first.ndim)


def _product(a: TaylorModel, b: TaylorModel, convolve: Any, times: Any) -> TaylorModel:
    """Multiply the polynomials. The terms above the order go into the remainder."""
    found = convolve(a.coefficients, b.coefficients)
    remainder = (
        found.dropped
        + times(a.remainder, found.second_size + b.remainder)
        + times(found.first_size, b.remainder)
    )
    return TaylorModel(found.coefficients, remainder, a.radius)


def matrix_product(first: Any, second: Any, weight_sizes: Array = None) -> TaylorModel:
    """Return first @ second, for two axes or more each. One may be a constant array of weights.

    `weight_sizes` are that constant's absolute values, which a caller may keep between calls.
    """
    if isinstance(first, TaylorModel) and isinstance(second, TaylorModel):
        return _product(*aligned(first, second), series.matrix_product, operator.matmul)
    is_first = isinstance(first, TaylorModel)
    model, weights = (first, second) if is_first else (second, first)
    model = model.with_axes(weights.ndim)
    sizes = abs(weights) if weight_sizes is None else weight_sizes
    if is_first:
        coefficients = combined("matmul", model.coefficients, weights)
        return TaylorModel(coefficients, model.remainder @ sizes, model.radius)
    return TaylorModel(weights @ model.coefficients, sizes @ model.remainder, model.radius)
