"""Every root of a polynomial in Bernstein form on [0, 1], by subdivision.

A piece has no more roots than its coefficients have changes of sign. Beside the polynomial goes its
*size*, the polynomial of the coefficients' absolute values. A coefficient that is tiny beside its
size has no sure sign, and where the polynomial itself is that tiny it has a root, as at a double
root that rounding has lifted off 0. Each coefficient has its own exponent, so none underflows.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import xlog1py, xlogy

from iclbounds.approx.bernstein_algebra import binomials
from iclbounds.core import logs
from iclbounds.core.checks import Floats, Ints

_EPSILON = float(np.finfo(float).eps)
_ZEROS_EXPONENT = -(2**30)
_MOST_HALVINGS, _MOST_DERIVATIVES = 52, 8
_CLEARLY_NOT_ZERO = 1e-3


class _Forms(NamedTuple):
    """Pieces in rows. `digits` has the coefficients, and then their sizes, each over 2^exponent."""

    digits: Floats
    exponents: Ints


def _halves(forms: _Forms) -> _Forms:
    """Return each piece's left half, and then each right half, by de Casteljau's rule."""
    (digits, exponents), (n_pieces, n_terms) = forms, forms.exponents.shape
    out = _Forms(np.empty((2, 2 * n_pieces, n_terms)), np.empty((2 * n_pieces, n_terms), np.int32))
    for k in range(n_terms):
        for target, source in zip(out, (digits, exponents), strict=True):
            target[..., :n_pieces, k] = source[..., 0]
            target[..., n_pieces:, -1 - k] = source[..., -1]
        shared = np.maximum(exponents[:, :-1], exponents[:, 1:])
        left = np.ldexp(digits[..., :-1], exponents[:, :-1] - shared)
        digits = left + np.ldexp(digits[..., 1:], exponents[:, 1:] - shared)
        growth = np.frexp(digits[1])[1]
        digits, exponents = np.ldexp(digits, -growth), shared + growth - 1
    return out


class _Relative:
    """The polynomial over its size. That has the same roots, and lies in [−1, 1]."""

    def __init__(self, values: Floats) -> None:
        self._degree, self._places = values.size - 1, np.flatnonzero(values)
        digits, exponents = np.frexp(values[self._places])
        mantissas, powers = (each[self._places] for each in binomials(self._degree))
        self._digits, powers = digits * mantissas, exponents + powers
        self._logs = (powers - powers.max()) * logs.LOG_2

    def __call__(self, t: float) -> float:
        if not 0 < t < 1:  # at an end, the limit
            return float(np.sign(self._digits[0 if t <= 0 else -1]))
        log_terms = self._logs + xlogy(self._places, t) + xlog1py(self._degree - self._places, -t)
        terms = self._digits * logs.exp(log_terms - log_terms.max())
        return float(terms.sum() / np.abs(terms).sum())

    def root(self, low: float, high: float) -> float | None:
        """Return a root between two points, if the signs there differ."""
        if self(low) * self(high) > 0:
            return None
        return float(brentq(self, low, high, xtol=_EPSILON / 4, rtol=4 * _EPSILON, disp=False))


def _isolated(values: Floats, tolerance: float) -> tuple[list[Floats], list[Floats]]:
    """Return intervals with one change of sign each, and those where rounding hides the sign."""
    digits, exponents = np.frexp(values[None])
    forms = _Forms(np.array([digits, abs(digits)]), np.where(digits, exponents, _ZEROS_EXPONENT))
    starts, brackets, doubtful = np.zeros(1), [], []
    for depth in range(_MOST_HALVINGS + 1):
        width, is_open = 0.5**depth, np.zeros(starts.size, bool)
        for i, (own, sizes) in enumerate(forms.digits.swapaxes(0, 1)):
            signs = (np.sign(own) * (abs(own) > tolerance * sizes))[sizes > 0]
            sure, ends = np.trim_zeros(signs), starts[i] + np.array([0, width])
            if not sure.size or depth == _MOST_HALVINGS:
                doubtful.append(ends)
            elif signs.all() and np.count_nonzero(np.diff(signs)) == 1:
                brackets.append(ends)
            elif (sure == sure[0]).all():
                doubtful += [np.full(2, end) for end in ends[signs[[0, -1]] == 0]]
            else:
                is_open[i] = True
        if not is_open.any():
            break
        forms = _halves(_Forms(forms.digits[:, is_open], forms.exponents[is_open]))
        starts = np.concatenate([starts[is_open], starts[is_open] + width / 2])
    return brackets, doubtful


def _widened(relative: _Relative, low: float, high: float, tolerance: float) -> tuple[float, float]:
    """Return points on both sides at which the polynomial's sign is sure."""

    def edge(start: float, step: float) -> float:
        while 0 < start + step < 1 and abs(relative(start + step)) <= tolerance:
            step *= 2
        return min(1, max(0, start + step))

    return edge(low, -_EPSILON), edge(high, _EPSILON)


def _multiple_root(values: Floats, low: float, high: float, tolerance: float) -> float:
    """Place a root in a stretch of doubt. One of multiplicity m is simple in derivative m − 1."""
    relative, found, is_root_of_last = _Relative(values), (low + high) / 2, False
    low, high = _widened(relative, low, high, tolerance)
    for _ in range(_MOST_DERIVATIVES):
        values = np.diff(values / 2)
        if not values.any():
            break
        derivative = _Relative(values)
        if is_root_of_last and abs(derivative(found)) > _CLEARLY_NOT_ZERO:
            break
        root = derivative.root(low, high)
        is_root_of_last = root is not None and abs(relative(root)) <= tolerance
        found = root if root is not None and is_root_of_last else found
    return found


def roots(values: Floats) -> Floats:
    """Return the distinct roots in [0, 1], in rising order, of a polynomial that is not 0."""
    values, degree = values.copy(), values.size - 1
    for end, beside in [(0, 1), (-1, -2)] if degree else []:
        # A root within rounding of an end is at that end, on whichever side it fell.
        if abs(values[end]) <= 4 * _EPSILON * degree * abs(values[beside]):
            values[end] = 0
    tolerance, relative = 8 * (degree + 2) * _EPSILON, _Relative(values)
    brackets, doubtful = _isolated(values, tolerance)
    stretches: list[list[float]] = []
    for low, high in sorted(map(tuple, doubtful)):
        if stretches and low <= stretches[-1][1]:
            stretches[-1][1] = max(stretches[-1][1], high)
        else:
            stretches.append([low, high])
    # Twice the tolerance, or a point that was only just in doubt could now seem sure.
    place = functools.partial(_multiple_root, values, tolerance=2 * tolerance)
    found = [float(end) for end in (0, 1) if values[-end] == 0]
    found += [place(low, high) for low, high in stretches]
    for low, high in brackets:
        root = relative.root(low, high)  # a triple root, too, may have one change of sign
        found.append(place(low, high) if root is None else place(root, root))
    return np.unique(found)
