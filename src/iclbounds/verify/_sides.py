"""Evaluates one side of a claim, with as many digits as it needs, and says how far to trust it."""

import contextlib
import math
import numbers
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from mpmath import mp

from iclbounds.core.bound import Bound
from iclbounds.core.errors import InputError
from iclbounds.verify._flags import Watched, rounding, watch
from iclbounds.verify._precise_arrays import is_float_array, precise_array

# The last precision only confirms a value that first appears at the one before it.
DIGITS = (100, 400, 1600, 1700)
SCREENING_DIGITS = 50
_MOST_DIGITS = DIGITS[-2]
_SPARE_DIGITS = 40
_AGREEMENT = 1e-12
_VANISHED = mp.mpf(10) ** (_SPARE_DIGITS * 4 - _MOST_DIGITS)
#: What is left in float64 when terms of about 1 cancel.
_FLOAT_NOISE = 2.0**-50
_BELOW_FLOATS = 1e-25
_LEAST_GRAIN = 2.0**-64
_NEARBY = (0.99, 0.93, 0.8)
_WRAPPING = 1e-6  # relative: more than rounding, and less than a wrapped integer loses


class Side(NamedTuple):
    """A side's value, and how far from it the truth may be."""

    value: Any
    #: An error that may hide a violation, or feign one.
    error: Any = 0
    #: A further error that keeps the side from refuting a claim, but not from upholding it.
    doubt: Any = 0
    is_precise: bool = True
    underflowed: bool = False
    #: Whether it came out otherwise when floats were rounded up or down.
    wavers: bool = False
    has_float_steps: bool = False
    is_bound: bool = False
    #: Whether a step passed the range of floats or of NumPy's integers. The value is then no value.
    overflowed: bool = False

    @property
    def is_firm_zero(self) -> bool:
        """Whether it is 0, and nothing shows that float64 made it so."""
        return self.value == 0 and not (self.underflowed or self.wavers)

    @property
    def is_lost(self) -> bool:
        """Whether it came out as 0, and may not be."""
        return self.value == 0 and self.error > 0


_OVERFLOWED = Side(mp.inf, mp.inf, is_precise=False, overflowed=True)


def as_number(name: str, value: Any) -> Any:
    """Return one real number, or one Bound, as an mpmath number of any magnitude."""
    if isinstance(value, Bound) and not value.shape:
        return mp.exp(value.log)
    if not isinstance(value, numbers.Real) or value != value:
        raise InputError(f"{name} must be one number, got {value!r}")
    if isinstance(value, numbers.Rational):
        return mp.mpf(int(value.numerator)) / int(value.denominator)
    return value if isinstance(value, mp.mpf) else mp.mpf(float(value))


def _converted(value: Any, applies: Callable[[Any], bool], kind: Callable[[Any], Any]) -> Any:
    """Return `value` with each number that `applies` picks as a number of another kind."""
    if applies(value):
        return kind(value)
    if isinstance(value, Mapping):
        return {key: _converted(item, applies, kind) for key, item in value.items()}
    if not isinstance(value, list | tuple):
        return value
    items = (_converted(item, applies, kind) for item in value)
    return value._make(items) if hasattr(value, "_make") else type(value)(items)


def _precise(value: Any) -> Any:
    """Return `value` with each float as the mpmath number that equals it."""
    return _converted(
        value,
        lambda item: isinstance(item, float) or is_float_array(item),
        lambda item: mp.mpf(item) if isinstance(item, float) else precise_array(item),
    )


def _has(applies: Callable[[Any], bool], value: Any) -> bool:
    if isinstance(value, Mapping):
        value = list(value.values())
    is_nested = isinstance(value, list | tuple)
    return any(_has(applies, item) for item in value) if is_nested else applies(value)


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _is_float(value: Any) -> bool:
    return isinstance(value, float | np.floating)


def screened(sides: Mapping[str, Callable[..., Any]], example: dict[str, Any]) -> list[Any] | None:
    """Return the sides at one low precision, or None where only `evaluate` can tell them."""
    values = []
    with mp.workdps(SCREENING_DIGITS), contextlib.suppress(Exception):
        precise = _precise(example)
        for name, function in sides.items():
            found = watch(function, precise)
            is_lost = (found.underflowed or found.overflowed) and not isinstance(found.value, Bound)
            if is_lost or (_is_float(found.value) and found.rounded):
                return None
            values.append(as_number(name, found.value))
        return values
    return None


def evaluate(name: str, function: Callable[..., Any], example: dict[str, Any]) -> Side:
    """Return a side with its error, which is infinite if a step overflowed or wrapped round."""
    try:
        plain = watch(function, example)
        first = as_number(name, plain.value)
    except (ArithmeticError, ValueError):
        # At the far ends of a range, float64 may overflow or divide by 0 where mpmath does not.
        plain, first = None, mp.inf
    try:
        side = _in_enough_digits(name, function, example, plain, first)
    except OverflowError:
        return _OVERFLOWED
    except (ArithmeticError, ValueError):
        # An integer that wraps to 0 or below it may leave a function's domain.
        if (
            _has(_is_integer, example)
            and _with_integers_as(float, name, function, example) is not None
        ):
            return _OVERFLOWED
        raise
    if plain is None or side.overflowed:
        return side
    return _unless_wrapped(name, function, example, plain, side)


def _with_integers_as(
    kind: type, name: str, function: Callable[..., Any], example: dict[str, Any]
) -> Any:
    """Return a side's value with its whole numbers in another type, or None if it refuses them."""
    # A side that counts or indexes with its whole numbers can raise anything on other types.
    with contextlib.suppress(Exception), np.errstate(all="ignore"):
        return as_number(name, function(**_converted(example, _is_integer, kind)))
    return None


def _unless_wrapped(
    name: str, function: Callable[..., Any], example: dict[str, Any], plain: Watched, side: Side
) -> Side:
    """Return the side if it is the same with its whole numbers given in types that cannot wrap.

    NumPy's integers wrap round with no flag. Floats are the quick check, and mpmath the last word.
    """
    if not _has(_is_integer, example):
        return side
    differs = None
    for kind, known in ((float, as_number(name, plain.value)), (mp.mpf, side.value)):
        base = example if kind is float else _precise(example)
        with mp.workdps(_MOST_DIGITS if kind is mp.mpf else DIGITS[0]):
            value = _with_integers_as(kind, name, function, base)
        if value is not None:
            allowed = _WRAPPING * min(abs(value), abs(known)) + side.error + side.doubt
            differs = value != known and not abs(value - known) < allowed
            if not differs:
                return side
    if differs:
        return _OVERFLOWED
    return side._replace(doubt=mp.inf) if isinstance(plain.value, np.integer) else side


def _in_enough_digits(
    name: str,
    function: Callable[..., Any],
    example: dict[str, Any],
    plain: Watched | None,
    previous: Any,
) -> Side:
    """Raise the precision until two in a row agree, and add the error of any step in float64."""
    precise = _precise(example)
    for digits in DIGITS:
        with mp.workdps(digits):
            try:
                found = watch(function, precise)
            except Exception as error:
                # NumPy's functions refuse mpmath's numbers, and arrays of them in many ways.
                if not (
                    isinstance(error, TypeError | AttributeError) or _has(is_float_array, example)
                ):
                    raise
                return _in_numpy(name, function, example, plain or watch(function, example))
            if _is_spoilt(found):
                return _OVERFLOWED
            side = _settled(name, found, plain, previous)
            if side is not None and isinstance(found.value, Bound):
                return side._replace(is_bound=True)
            if side is not None:
                return _with_float_error(name, function, precise, found, side)
            previous = as_number(name, found.value)
    raise AssertionError("the last precision settles every side")


def _is_spoilt(found: Watched) -> bool:
    # A Bound is worked out in logs, where the library allows for its own overflows.
    return found.overflowed and not isinstance(found.value, Bound)


def _in_numpy(
    name: str, function: Callable[..., Any], example: dict[str, Any], found: Watched
) -> Side:
    """Judge a side that takes floats only."""
    if _is_spoilt(found):
        return _OVERFLOWED
    rough = _in_floats(name, found, found.rounded)
    # NumPy clears the flags of the steps before it, so a result that seems exact may not be.
    return _with_float_error(name, function, example, found._replace(rounded=True), rough)


def with_every_doubt(
    name: str, function: Callable[..., Any], example: dict[str, Any], side: Side
) -> Side:
    """Add the errors that are too costly to measure on any example but a counterexample."""
    spreads = [0]
    if side.is_bound:  # its arguments were rounded to float64
        with mp.workdps(DIGITS[1]):
            spreads.append(_spread(name, function, _precise(example), side.value))
    elif side.has_float_steps:
        # The C library may give one result in every direction, but seldom at nearby points too.
        for factor in _NEARBY:
            moved = {k: v * factor if isinstance(v, float) else v for k, v in example.items()}
            # A nearby point may not meet the premises, and then anything can be raised.
            with mp.workdps(DIGITS[0]), contextlib.suppress(Exception), np.errstate(all="ignore"):
                nearby = _precise(moved)
                value = as_number(name, function(**nearby))
                spread = _spread(name, function, nearby, value)
                spreads.append(spread / abs(value) * abs(side.value))
    return side._replace(doubt=side.doubt + max(spreads))


def _with_float_error(
    name: str, function: Callable[..., Any], example: dict[str, Any], found: Watched, side: Side
) -> Side:
    """Add the error of the steps that a side takes in float64.

    One that returns an mpmath number may have such steps too, as math.log(1 + x)/x does.
    """
    if isinstance(found.value, Bound | numbers.Rational):
        return side
    spread = _spread(name, function, example, as_number(name, found.value))
    if mp.isinf(spread):  # rounded towards 0, an overflow gives a finite number
        return _OVERFLOWED
    # mpmath's own steps were rounded that way too, and those move a side by far less.
    if spread <= max(_BELOW_FLOATS * abs(side.value), _VANISHED):
        return side._replace(has_float_steps=found.rounded)
    return side._replace(error=max(side.error, spread), wavers=True, has_float_steps=True)


def _spread(name: str, function: Callable[..., Any], example: dict[str, Any], nearest: Any) -> Any:
    """Return how far a side moves when floats are rounded up, or down, and not to the nearest."""
    values = []
    for direction in (1, -1):
        # The last bit may take an argument out of a function's domain, or stall an iteration.
        with contextlib.suppress(Exception), rounding(direction):
            values.append(as_number(name, function(**example)))
    return max((abs(value - nearest) for value in values if value != nearest), default=0)


def _settled(name: str, found: Watched, plain: Watched | None, previous: Any) -> Side | None:
    """Return the side as it is at the current precision, or None if it needs more digits."""
    value = as_number(name, found.value)
    is_last = mp.dps == DIGITS[-1] or (mp.dps == _MOST_DIGITS and not value)
    plain_rounded = plain is None or plain.rounded
    if _is_float(found.value):
        return _in_floats(name, found, plain_rounded or value != previous)
    if isinstance(found.value, numbers.Rational) and (value or not plain_rounded):
        return Side(value)
    change = 0 if value == previous else abs(value - previous)
    # A term may be absorbed at both precisions, unless the value is far above the last digit.
    has_room = mp.dps >= _MOST_DIGITS or abs(value) > mp.mpf(10) ** (_SPARE_DIGITS - mp.dps)
    if value and has_room and change <= _AGREEMENT * abs(value):
        return Side(value, doubt=_bounds_own_error(found.value, value))
    if not is_last:
        return None
    if abs(value) >= _VANISHED:  # it has not shrunk away
        return Side(value, change)
    if plain and _is_float(plain.value) and plain.value == 0 and not plain.rounded:
        return Side(mp.zero)
    error = sys.float_info.min if found.underflowed else _VANISHED
    return Side(mp.zero, error, underflowed=found.underflowed)


def _bounds_own_error(result: Any, value: Any) -> Any:
    if not isinstance(result, Bound) or math.isinf(result.log):
        return 0
    return value * mp.expm1(_AGREEMENT * abs(result.log))


def _in_floats(name: str, found: Watched, rounded: bool) -> Side:
    """Judge a side that works in float64 alone, from its bits."""
    value = as_number(name, found.value)
    side = Side(value, is_precise=not _is_float(found.value), underflowed=found.underflowed)
    if not rounded or isinstance(found.value, Bound):
        return side._replace(doubt=_bounds_own_error(found.value, value))
    if mp.isinf(value):  # of a division by 0, which may be a number that underflowed
        return side._replace(error=mp.inf)
    if abs(value) < sys.float_info.min:
        return side._replace(error=_FLOAT_NOISE, underflowed=found.underflowed or value != 0)
    # Cancellation leaves few bits, of which the last is as large as the terms' own last bit.
    if value.exp < math.log2(_LEAST_GRAIN):
        return side
    noise = min(mp.ldexp(4, value.exp), _FLOAT_NOISE)
    # A power of two has one bit too, and is common as a true value.
    return side._replace(doubt=noise) if abs(value.man) == 1 else side._replace(error=noise)
