"""Taylor models: a polynomial for each entry of an array, and a bound on what it leaves out.

A model of order K stands for a function f that is analytic on the complex disc
abs(t − center) ≤ radius. With z = (t − center)/radius, its coefficients are the first K + 1 of
f's Taylor series in z, and abs(f − polynomial) ≤ remainder on the whole disc.

The difference starts at z^(K+1). So by Schwarz's lemma it is at most remainder·abs(z)^(K+1), which
lets a model move to a smaller disc, and bounds the difference's derivative too.
The bounds cover the truncation, and not float64's rounding.
"""

import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

#: A NumPy array or a torch tensor.
Array = Any


def library_of(array: Array) -> Any:
    """Return NumPy or torch, whichever made the array."""
    return sys.modules[type(array).__module__.partition(".")[0]]


def by_degree(values: Any, like: Array) -> Array:
    """Return one number for each degree, shaped to scale the coefficients `like`."""
    column = library_of(like).asarray(values, dtype=like.real.dtype, device=like.device)
    return column.reshape(-1, *[1] * (like.ndim - 1))


def add_product(target: Array, first: Array, second: Array) -> None:
    """Add first·second to `target`, in one pass where the library can."""
    if hasattr(target, "addcmul_"):
        target.addcmul_(first, second)
    else:
        target += first * second


def tails(sizes: Array) -> Array:
    """Return, for i = 0, 1, ..., the sum of the last i + 1 entries along the first axis."""
    xp, count = library_of(sizes), len(sizes)
    # As a matrix product this is several times faster than a cumulative sum down the columns.
    ones = xp.ones((count, count), dtype=sizes.dtype, device=sizes.device)
    return (xp.flip(xp.tril(ones), (1,)) @ sizes.reshape(count, -1)).reshape(sizes.shape)


@dataclass(frozen=True)
class TaylorModel:
    """`coefficients` has the degrees along its first axis, and then the shape of `remainder`."""

    coefficients: Array
    remainder: Array
    radius: float

    __array_ufunc__ = None

    @classmethod
    def variable(cls, center: Array, radius: float, order: int) -> "TaylorModel":
        """Return t itself, round the numbers in `center`."""
        xp = library_of(center)
        zero = xp.zeros_like(center)
        return cls(xp.stack([center, zero + radius, *[zero] * (order - 1)]), zero, radius)

    @property
    def order(self) -> int:
        """K, the polynomial's degree."""
        return len(self.coefficients) - 1

    @property
    def ndim(self) -> int:
        """The number of the array's own axes."""
        return self.coefficients.ndim - 1

    @property
    def at_center(self) -> Array:
        """The function's value at z = 0."""
        return self.coefficients[0]

    def spread(self) -> Array:
        """Bound how far the polynomial moves from its value at the centre."""
        return abs(self.coefficients[1:]).sum(0)

    def size(self) -> Array:
        """Bound the function's absolute value on the disc."""
        return abs(self.coefficients).sum(0) + self.remainder

    def within(self, radius: float) -> "TaylorModel":
        """Return the model on a disc that is no larger than `radius`."""
        if radius >= self.radius:
            return self
        share = radius / self.radius
        powers = by_degree(share ** np.arange(self.order + 1), self.coefficients)
        remainder = self.remainder * share ** (self.order + 1)
        return TaylorModel(self.coefficients * powers, remainder, radius)

    def with_axes(self, ndim: int) -> "TaylorModel":
        """Return the model with new leading axes of length 1, as broadcasting adds them."""
        shape = (*[1] * (ndim - self.ndim), *self.coefficients.shape[1:])
        coefficients = self.coefficients.reshape((self.order + 1, *shape))
        return TaylorModel(coefficients, self.remainder.reshape(shape), self.radius)

    def mapped(self, linear: Callable[[Array], Array]) -> "TaylorModel":
        """Apply a linear map with no negative weight, such as a sum, to the last axes."""
        return TaylorModel(linear(self.coefficients), linear(self.remainder), self.radius)

    def __neg__(self) -> "TaylorModel":
        return TaylorModel(-self.coefficients, self.remainder, self.radius)

    def __add__(self, other: Any) -> "TaylorModel":
        if isinstance(other, TaylorModel):
            a, b = aligned(self, other)
            return TaylorModel(a.coefficients + b.coefficients, a.remainder + b.remainder, a.radius)
        own = self.with_axes(max(self.ndim, getattr(other, "ndim", 0)))
        center = own.at_center + other
        zeros = library_of(own.coefficients).zeros_like(center)
        coefficients = own.coefficients + zeros
        coefficients[0] = center
        return TaylorModel(coefficients, own.remainder + zeros.real, own.radius)

    def __sub__(self, other: Any) -> "TaylorModel":
        return self + -other

    def __rsub__(self, other: Any) -> "TaylorModel":
        return -self + other

    def __mul__(self, other: Any) -> "TaylorModel":
        if isinstance(other, TaylorModel):
            return _product(*aligned(self, other), operator.mul)
        own = self.with_axes(max(self.ndim, getattr(other, "ndim", 0)))
        return TaylorModel(own.coefficients * other, own.remainder * abs(other), own.radius)

    __radd__ = __add__
    __rmul__ = __mul__


def aligned(first: TaylorModel, second: TaylorModel) -> tuple[TaylorModel, TaylorModel]:
    """Return two models on the smaller of their discs, and with as many axes as each other."""
    radius, ndim = min(first.radius, second.radius), max(first.ndim, second.ndim)
    return first.within(radius).with_axes(ndim), second.within(radius).with_axes(ndim)


def _product(a: TaylorModel, b: TaylorModel, times: Callable[[Array, Array], Array]) -> TaylorModel:
    """Multiply the polynomials. The terms above the order go into the remainder."""
    coefficients = times(a.coefficients[0], b.coefficients)
    for k in range(1, a.order + 1):
        if times is operator.mul:
            add_product(coefficients[k:], a.coefficients[k], b.coefficients[:-k])
        else:
            coefficients[k:] += times(a.coefficients[k], b.coefficients[:-k])
    sizes, others = abs(a.coefficients), tails(abs(b.coefficients))
    remainder = (
        times(sizes[1:], others[:-1]).sum(0)
        + times(a.remainder, others[-1] + b.remainder)
        + times(sizes.sum(0), b.remainder)
    )
    return TaylorModel(coefficients, remainder, a.radius)


def matrix_product(first: Any, second: Any, weight_sizes: Array = None) -> TaylorModel:
    """Return first @ second, for two axes or more each. One may be a constant array of weights.

    `weight_sizes` are that constant's absolute values, which a caller may keep between calls.
    """
    if isinstance(first, TaylorModel) and isinstance(second, TaylorModel):
        return _product(*aligned(first, second), operator.matmul)
    is_first = isinstance(first, TaylorModel)
    model, weights = (first, second) if is_first else (second, first)
    model = model.with_axes(max(model.ndim, weights.ndim))
    sizes = abs(weights) if weight_sizes is None else weight_sizes
    if is_first:
        return TaylorModel(model.coefficients @ weights, model.remainder @ sizes, model.radius)
    return TaylorModel(weights @ model.coefficients, sizes @ model.remainder, model.radius)
