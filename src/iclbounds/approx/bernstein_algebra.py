"""Products of polynomials in Bernstein form, and the same polynomial at a higher degree."""

import math
from collections.abc import Sequence

import numpy as np

from iclbounds.approx.grids import refuse_large_grid
from iclbounds.core.checks import Floats, Ints
from iclbounds.core.errors import InputError

_MOST_PRODUCTS = 2**30
_KEPT_BITS = 128


def binomials(degree: int) -> tuple[Floats, Ints]:
    """Return each C(n, k) as a mantissa and a power of two. From n = 1030, no float holds them."""
    mantissas, exponents = np.empty(degree + 1), np.empty(degree + 1, np.int64)
    digits, shift = 1 << _KEPT_BITS, -_KEPT_BITS
    for k in range(degree // 2 + 1):
        mantissa, exponent = math.frexp(digits)
        mantissas[k] = mantissas[degree - k] = mantissa
        exponents[k] = exponents[degree - k] = exponent + shift
        digits = digits * (degree - k) // (k + 1)
        surplus = max(0, digits.bit_length() - _KEPT_BITS - 1)
        digits, shift = digits >> surplus, shift + surplus
    return mantissas, exponents


class _Weights:
    """C(m, i)·C(n, j)/C(m + n, i + j) along one axis. For each i + j these sum to 1."""

    def __init__(self, m: int, n: int) -> None:
        self._tables, self._size = [binomials(each) for each in (m, n, m + n)], n + 1

    def __call__(self, i: int) -> Floats:
        (a, a_power), (b, b_power), (c, c_power) = self._tables
        sums = slice(i, i + self._size)
        return np.ldexp(a[i] * b / c[sums], a_power[i] + b_power - c_power[sums])


def product(first: Floats, second: Floats) -> Floats:
    """Return the coefficients of the product. Along each axis, the degrees add."""
    small, large = sorted((first, second), key=np.size)
    shape = [m + n - 1 for m, n in zip(small.shape, large.shape, strict=True)]
    refuse_large_grid("the result", math.log10(math.prod(shape)), "use lower degrees")
    if small.size * large.size > _MOST_PRODUCTS:
        raise InputError(
            f"this would multiply {small.size:,} coefficients by {large.size:,}, and the limit is "
            "2^30 products; use lower degrees or, in a sum, equal ones"
        )
    weights = [_Weights(m - 1, n - 1) for m, n in zip(small.shape, large.shape, strict=True)]
    out = np.zeros(shape)
    for index in np.ndindex(small.shape):
        term = large
        for along_axis in np.ix_(*(own(i) for own, i in zip(weights, index, strict=True))):
            term = term * along_axis
        place = tuple(slice(i, i + size) for i, size in zip(index, large.shape, strict=True))
        out[place] += small[index] * term
    return out


def elevated(values: Floats, shape: Sequence[int]) -> Floats:
    """Return the same polynomial with so many coefficients, as its product with 1 on each axis."""
    refuse_large_grid("the result", math.log10(math.prod(shape)), "use lower degrees")
    for axis, size in enumerate(shape):
        if missing := size - values.shape[axis]:
            one = np.ones([missing + 1 if each == axis else 1 for each in range(values.ndim)])
            # A constant stays one, and no coefficient leaves the range by rounding.
            values = product(values, one).clip(values.min(), values.max())
    return values
