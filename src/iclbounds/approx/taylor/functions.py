"""The elementary functions of a Taylor model. Each is valid, on as large a disc as it can be.

A rule finds its coefficients by a recurrence. Its remainder comes from the terms of that recurrence
which fall above the order. Where it finds no bound it gives inf, and is run on a smaller disc.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from iclbounds.approx.taylor.model import LEAST_SHARE, TaylorModel
from iclbounds.approx.taylor.series import Array, leading, library_of, recurrence

# Remainders are kept this small beside their scale, where they grow in proportion and not faster.
_SMALL = 1e-3
_SMALLEST_RADIUS = 1e-15
# The exponential of the first is far from underflow, and that of the second is 0 in float64.
_SAFE_EXPONENT, _VANISHES = -600.0, -746.0

_Rule = Callable[[TaylorModel], TaylorModel]


class SingularityError(ArithmeticError):
    """No disc round the centre is free of singularities."""


def _tamed(x: TaylorModel, scale: Array) -> TaylorModel:
    """Return the model on a disc where its remainder is small beside `scale`."""
    excess = x.largest_by_disc(x.remainder / (_SMALL * scale))
    if not (excess < math.inf).all():
        raise SingularityError
    return x.within(x.radius * np.maximum(1, excess) ** (-1 / (x.order + 1)))


def _on_a_fitting_disc(scale: Callable[[Array], Array]) -> Callable[[_Rule], _Rule]:
    """Shrink a rule's disc until it finds a bound. `scale` gives a change that matters."""

    def wrap(rule: _Rule) -> _Rule:
        @functools.wraps(rule)
        def fitted(x: TaylorModel) -> TaylorModel:
            with np.errstate(all="ignore"):
                # A high order feels a small change of the disc.
                x, shrink = _tamed(x, scale(x.at_center)), max(0.75, 1e-8 ** (1 / x.order))
                while np.all(x.radius > _SMALLEST_RADIUS):
                    found = rule(x)
                    # A remainder past the whole polynomial says that the series has not converged.
                    fits = found.remainder <= 1 + abs(found.at_center)
                    if bool(fits.all()):
                        return found
                    if not bool((abs(found.at_center) < math.inf).all()):
                        break
                    x = x.within(x.radius * np.where(x.largest_by_disc(~fits), shrink, 1))
                    shrink = max(0.1, shrink**1.5)
            raise SingularityError

        return fitted

    return wrap


_absolute, _relative = _on_a_fitting_disc(lambda _: 1.0), _on_a_fitting_disc(abs)


def _exp(x: TaylorModel) -> TaylorModel:
    """With p the polynomial, g′ = p′·g − e, so abs(exp(p) − g) ≤ exp(spread)·∫abs(e)."""
    xp, order = library_of(x.coefficients), x.order
    spread, start = x.spread(), x.at_center.real
    # The whole series is at most exp(highest), term by term.
    highest = start + spread + x.remainder
    # The constant term may underflow where later ones do not, so the series is lifted meanwhile.
    lift = xp.where(highest > _VANISHES, xp.clip(_SAFE_EXPONENT - start, 0, -_SAFE_EXPONENT), 0)
    series, dropped, _, size = recurrence(x.coefficients, xp.exp(x.at_center + lift))
    left_out = (dropped / (order + 1) + LEAST_SHARE * size * (spread > 0)) * xp.exp(spread)
    remainder = left_out + (size + left_out) * xp.expm1(x.remainder)
    if bool((lift > 0).any()):
        series, remainder = series * xp.exp(-lift), remainder * xp.exp(-lift)
    remainder = xp.fmin(remainder, xp.exp(highest))  # the better bound far out in a tail
    is_lost = (start < 2 * _SAFE_EXPONENT) & (highest > _VANISHES)
    return TaylorModel(series, xp.where(is_lost, math.inf, remainder), x.radius)


def _reciprocal(x: TaylorModel) -> TaylorModel:
    """With x·g = 1 + e and abs(e) < 1, abs(1/x − g) ≤ abs(g)·abs(e)/(1 − abs(e))."""
    series, dropped, motion, size = recurrence(x.coefficients, 1 / x.at_center, -1 / x.at_center)
    defect = dropped * abs(x.at_center) + x.remainder * size + LEAST_SHARE * motion
    remainder = library_of(series).where(defect < 0.5, size * defect / (1 - defect), math.inf)
    return TaylorModel(series, remainder, x.radius)


def _integral(x: TaylorModel, at_center: Array, derivative: TaylorModel) -> TaylorModel:
    """Return F(x) from its value at the centre and a model of F′(x), as F(p) = F(p₀) + ∫p′·F′(p).

    That model holds at every point between x and its polynomial p, so it bounds F(x) − F(p) too.
    """
    xp, order = library_of(x.coefficients), x.order
    degrees = leading(np.arange(1, order + 1), x.coefficients)
    slopes = xp.zeros_like(x.coefficients)
    slopes[:-1] = x.coefficients[1:] * degrees
    integrand = TaylorModel(slopes, xp.zeros_like(x.remainder), x.radius) * derivative
    series = xp.concatenate([at_center[None], integrand.coefficients[:-1] / degrees])
    left_out = (abs(integrand.coefficients[-1]) + integrand.remainder) / (order + 1)
    return TaylorModel(series, left_out + x.remainder * derivative.size(), x.radius)


def _sigmoid(x: TaylorModel) -> TaylorModel:
    """Work from the tail that the centre is in, where the exponential is small."""
    xp = library_of(x.coefficients)
    signs = xp.where(x.at_center < 0, -1, 1)
    found = _reciprocal(_exp(x.scaled(-signs)) + 1).scaled(signs)
    small = xp.exp(-abs(x.at_center))
    found.coefficients[0] = xp.where(x.at_center < 0, small, 1) / (1 + small)
    return found


exp, reciprocal, sigmoid = _absolute(_exp), _relative(_reciprocal), _absolute(_sigmoid)


@_relative
def log(x: TaylorModel) -> TaylorModel:
    """Return ln x."""
    return _integral(x, library_of(x.coefficients).log(x.at_center), _reciprocal(x))


def expm1(x: TaylorModel) -> TaylorModel:
    """Return exp x − 1, with all its digits near 0."""
    found = exp(x)
    found.coefficients[0] = library_of(x.coefficients).expm1(x.at_center)
    return found


def log1p(x: TaylorModel) -> TaylorModel:
    """Return ln(1 + x), with all its digits near 0."""
    found = log(x + 1)
    found.coefficients[0] = library_of(x.coefficients).log1p(x.at_center)
    return found


@_absolute
def erf(x: TaylorModel) -> TaylorModel:
    """Return erf x."""
    xp = library_of(x.coefficients)
    if xp is np:
        from scipy import special as xp  # type: ignore[no-redef]
    return _integral(x, xp.erf(x.at_center), _exp(-(x * x)) * (2 / math.sqrt(math.pi)))


@_absolute
def cos(x: TaylorModel) -> TaylorModel:
    """Return the mean of exp(ix) and exp(−ix), whose coefficients are conjugate."""
    turn = _exp(x * 1j)
    return TaylorModel(turn.coefficients.real, turn.remainder, x.radius)


@_absolute
def sin(x: TaylorModel) -> TaylorModel:
    """Return sin x, as `cos` does."""
    turn = _exp(x * 1j)
    return TaylorModel(turn.coefficients.imag, turn.remainder, x.radius)


def tanh(x: TaylorModel) -> TaylorModel:
    """Return 2σ(2x) − 1."""
    found = sigmoid(x * 2) * 2
    found.coefficients[0] = library_of(x.coefficients).tanh(x.at_center)
    return found


def power(x: TaylorModel, exponent: float) -> TaylorModel:
    """Return x^exponent. Unless the exponent is whole, x must be positive, or 0 throughout."""
    if exponent % 1:
        # An entry that is 0 on the whole disc has no logarithm, and a positive power that is 0.
        is_zero = (x.size() == 0) & (exponent > 0)
        found = exp(log(x.shifted(is_zero)) * exponent)
        return found.scaled(1 * ~is_zero) if bool(is_zero.any()) else found
    if exponent < 0:
        return power(reciprocal(x), -exponent)
    if exponent < 2:
        return x if exponent else x * 0 + 1
    half = power(x * x, exponent // 2)
    return half * x if exponent % 2 else half
