"""Rigorous enclosures of the closed-form bounds, by ball arithmetic."""

import functools
import math
import numbers
import operator
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import sympy as sp

from iclbounds.core import checks
from iclbounds.core.bound import Bound, Caveat
from iclbounds.core.errors import InputError, needs_extra
from iclbounds.core.estimate import Estimate
from iclbounds.verify.symbolic import OPTIONS, call_arguments, expression

_PRECISIONS = (256, 1024, 4096, 16384)


@dataclass(frozen=True)
class Enclosure:
    """The result of `enclose`: two decimal numbers with the formula's exact value between them.

    Attributes
    ----------
    lower, upper : str
        Rounded outwards. They are text, since they may lie outside float64.
    source, caveats, failure_probability
        Those of the Bound. An enclosure clears no caveat.
    """

    lower: str
    upper: str
    source: str
    caveats: frozenset[Caveat]
    failure_probability: float

    def __str__(self) -> str:
        marks = ", ".join(sorted(caveat.name.lower() for caveat in self.caveats))
        return f"[{self.lower}, {self.upper}]" + (f" ({marks})" if marks else "")


def _ball(flint: Any, value: Any) -> Any:
    """Return an argument exactly; a Bound, with the documented error of its log."""
    if isinstance(value, Bound):
        if math.isinf(value.log):
            return flint.arb(value.value)
        return flint.arb(value.log, 1e-12 * max(1, abs(value.log))).exp()
    if isinstance(value, float | np.floating | Estimate):
        return flint.arb(float(value))
    exact = Fraction(int(value) if isinstance(value, numbers.Integral) else str(value))
    return flint.arb(exact.numerator) / exact.denominator


def _evaluate(flint: Any, node: Any, balls: dict[Any, Any]) -> Any:
    if node.is_Symbol:
        return balls[node]
    if node.is_Rational:
        return flint.arb(node.p) / node.q
    parts = [_evaluate(flint, part, balls) for part in node.args]
    name = type(node).__name__
    if name == "Pow":
        return parts[0].sqrt() if node.exp == sp.S.Half else parts[0] ** parts[1]
    if name == "binomial":
        n, k = parts
        return ((n + 1).lgamma() - (k + 1).lgamma() - (n - k + 1).lgamma()).exp()
    folds = {"Add": operator.add, "Mul": operator.mul, "Max": flint.arb.max, "Min": flint.arb.min}
    if name in folds:
        return functools.reduce(folds[name], parts)
    return getattr(parts[0], "ceil" if name == "ceiling" else name)()


def _decimal(mantissa: int, exponent: int, digits: int, *, up: bool) -> str:
    if mantissa <= 0:  # no bound is negative
        return "0"
    extra = max(0, len(str(mantissa)) - digits)
    text = str(-(-mantissa // 10**extra) if up else mantissa // 10**extra)
    return (
        f"{text[0]}.{text[1:]}".rstrip("0").rstrip(".") + f"e{exponent + extra + len(text) - 1:+}"
    )


def enclose(
    function: Callable[..., Bound], /, *args: Any, digits: int = 15, **kwargs: Any
) -> Enclosure:
    """Enclose the exact value of a closed-form bound. It needs the `rigorous` extra.

    Parameters
    ----------
    function : callable
        A bound or factor of the library, as for `expression`.
    *args, **kwargs
        Its arguments, for one case. A float counts as the binary number that it is, so give
        ``Fraction("0.1")`` for a tenth.
    digits : int, default 15
        Significant digits, up to 1,000.

    Returns
    -------
    Enclosure

    Examples
    --------
    >>> from fractions import Fraction
    >>> import iclbounds as ib
    >>> from iclbounds.verify import enclose
    >>> print(enclose(ib.remez_factor, coverage=Fraction("0.3"), degree=1000, digits=6))
    [8.68433e+1124, 8.68434e+1124]
    """
    with needs_extra("rigorous"):
        import flint
    wanted = checks.count("digits", digits, 1)
    checks.real("digits", wanted, checks.Interval(1, 1000))
    given = call_arguments(function, args, kwargs)
    bound = function(*args, **kwargs)
    if bound.shape:
        raise InputError(f"an enclosure is for one case, and these arguments give {bound.shape}")
    values: dict[Any, Any] = {}

    def as_symbols(value: Any) -> Any:
        if isinstance(value, Estimate | np.ndarray):
            value = np.asarray(value).tolist()
        if isinstance(value, list | tuple) or (isinstance(value, Bound) and value.shape):
            return [as_symbols(item) for item in value]
        if isinstance(value, float) and value == -math.inf:  # the score of a masked token
            return -sp.oo
        symbol = sp.Dummy(real=True)
        values[symbol] = value
        return symbol

    symbolic = {k: v if k in OPTIONS or v is None else as_symbols(v) for k, v in given.items()}
    formula = expression(function, **symbolic)
    for precision in _PRECISIONS:
        with flint.ctx.workprec(precision):
            ball = _evaluate(flint, formula, {s: _ball(flint, v) for s, v in values.items()})
        if ball.is_finite() and ball.rel_accuracy_bits() > 4 * wanted + 16:
            break
    ends = "0", "inf"
    if ball.is_finite():
        middle, radius, exponent = map(int, ball.mid_rad_10exp(wanted + 10))
        ends = (
            _decimal(middle - radius, exponent, wanted, up=False),
            _decimal(middle + radius, exponent, wanted, up=True),
        )
    return Enclosure(*ends, bound.source, bound.caveats, bound.failure_probability)
