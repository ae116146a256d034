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
from mpmath import libmp

from iclbounds.core import checks
from iclbounds.core.bound import Bound, Caveat
from iclbounds.core.errors import InputError, needs_extra
from iclbounds.core.estimate import Estimate
from iclbounds.core.formula import Formula
from iclbounds.verify.symbolic import OPTIONS, call_arguments, expression

_PRECISIONS = (256, 1024, 4096, 16384)
_COUNTS = ("degree", "dim", "n_demos", "n_tasks")
_EXACT_BITS = 100_000
_EXACT: dict[str, Callable[[list[Fraction]], Any]] = {
    "Add": sum,
    "Mul": math.prod,
    "Max": max,
    "Min": min,
    "Pow": lambda parts: parts[0] ** parts[1],
    "floor": lambda parts: math.floor(parts[0]),
    "ceiling": lambda parts: math.ceil(parts[0]),
}


@dataclass(frozen=True)
class Enclosure:
    """The result of `enclose`: two decimal numbers with the formula's exact value between them.

    Attributes
    ----------
    lower, upper : str
        Rounded outwards. They are text, since they may lie outside float64.
    source, caveats, failure_probability
        Those of the Bound. Computing an enclosure does not remove any caveat.
    """

    lower: str
    upper: str
    source: str
    caveats: frozenset[Caveat]
    failure_probability: float

    def __str__(self) -> str:
        marks = ", ".join(sorted(caveat.name.lower() for caveat in self.caveats))
        return f"[{self.lower}, {self.upper}]" + (f" ({marks})" if marks else "")


def _exact(value: Any) -> Fraction:
    """Return the number that an argument is, which for a binary one is not what it prints as."""
    if isinstance(value, numbers.Rational):
        return Fraction(int(value.numerator), int(value.denominator))
    if hasattr(value, "_mpf_"):  # mpmath's and sympy's floats
        return Fraction(*map(int, libmp.to_rational(value._mpf_)))
    return Fraction(*value.as_integer_ratio())


def _argument(flint: Any, value: Any) -> Any:
    """Return an argument exactly; a Bound, with the documented error of its log."""
    if not isinstance(value, Bound):
        return _exact(value)
    if math.isinf(value.log):
        return flint.arb(value.value)
    return flint.arb(value.log, 1e-12 * max(1, abs(value.log))).exp()


def _ball(flint: Any, value: Any) -> Any:
    return flint.arb(value.numerator) / value.denominator if isinstance(value, Fraction) else value


def _stays_exact(name: str, parts: list[Any]) -> bool:
    if name not in _EXACT or not all(isinstance(part, Fraction) for part in parts):
        return False
    bits = sum(part.numerator.bit_length() + part.denominator.bit_length() for part in parts)
    if name == "Pow":
        base, power = parts
        is_defined = power.denominator == 1 and (base != 0 or power >= 0)
        return is_defined and bits * abs(power) <= _EXACT_BITS
    return name not in ("Add", "Mul") or bits <= _EXACT_BITS


def _evaluate(flint: Any, node: Any, values: dict[Any, Any]) -> Any:
    """Return a Fraction where that is cheap, since a ball at a jump of ⌊·⌋ spans both sides."""
    if node.is_Symbol:
        return values[node]
    if node.is_Rational:
        return Fraction(node.p, node.q)
    parts, name = [_evaluate(flint, part, values) for part in node.args], type(node).__name__
    if _stays_exact(name, parts):
        return Fraction(_EXACT[name](parts))
    parts = [_ball(flint, part) for part in parts]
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
        raise InputError(
            "an enclosure is for one case, and these arguments give an array of shape "
            f"{bound.shape}; pass one value for each argument"
        )
    values: dict[Any, Any] = {}

    def as_symbols(value: Any) -> Any:
        if hasattr(value, "__array__") and not isinstance(value, Bound | np.floating):
            value = np.asarray(value).tolist()
        if isinstance(value, list | tuple) or (isinstance(value, Bound) and value.shape):
            return (tuple if isinstance(value, tuple) else list)(map(as_symbols, value))
        if not isinstance(value, Bound) and value == -math.inf:  # the score of a masked token
            return -sp.oo
        symbol = sp.Dummy(real=True)
        values[symbol] = value
        return symbol

    for name in _COUNTS:  # the function takes the whole number under a limit on a count
        if isinstance(given.get(name), Bound | Estimate):
            given[name] = float(Formula().upper_count(name, given[name]))
    symbolic = {k: v if k in OPTIONS or v is None else as_symbols(v) for k, v in given.items()}
    formula = expression(function, **symbolic)
    for precision in _PRECISIONS:
        with flint.ctx.workprec(precision):
            arguments = {symbol: _argument(flint, value) for symbol, value in values.items()}
            ball = _ball(flint, _evaluate(flint, formula, arguments))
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
