"""Text that is safe to print: bounds rounded outwards, and users' text that stays text."""

import math
import re
import unicodedata
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

# These reorder the rest of a line. Other format characters, such as joiners, belong to words.
_DIRECTION_CONTROLS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")
_NOT_IN_XML = "\ufffe\uffff"
_CONTROL_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")


def printable(text: object, *, keep: str = "") -> str:
    r"""Return text with what a terminal would obey written as an escape, such as \x1b."""
    return "".join(
        ascii(character)[1:-1] if character not in keep and _is_control(character) else character
        for character in str(text)
    )


def _is_control(character: str) -> bool:
    is_listed = character in _DIRECTION_CONTROLS or character in _NOT_IN_XML
    return is_listed or unicodedata.category(character) in _CONTROL_CATEGORIES


def _rounded(value: float, digits: int, direction: str) -> str:
    # The shortest decimal that names the float, so that 0.1 does not round up to 0.101.
    rounded = Context(prec=digits, rounding=direction).create_decimal(repr(float(value)))
    return f"{float(rounded):.{digits}g}"


def rounded_up(value: float, digits: int = 3) -> str:
    """Return an upper bound to some significant digits, never below its value."""
    return _rounded(value, digits, ROUND_CEILING)


def log_rounded_up(log_value: float) -> str:
    """Return an upper bound that is held as a log, however far it lies outside float64."""
    exponent = log_value / math.log(10)
    # Twelve digits are all that a log keeps: 7.75 comes back from one as 7.750000000000001.
    if math.isinf(exponent) or abs(exponent) < 300:
        return rounded_up(float(f"{math.exp(log_value):.12g}"), 4)
    return f"10^{rounded_up(float(f'{exponent:.12g}'), 6)}"


def rounded_down(value: float, digits: int = 3) -> str:
    """Return a lower bound to some significant digits, never above its value."""
    return _rounded(value, digits, ROUND_FLOOR)


def in_full(value: float) -> str:
    """Return the shortest text that reads back as this very float, for a limit to compare with."""
    return repr(float(value)).removesuffix(".0")


def safe_rounding(column: object) -> Callable[[float, int], str] | None:
    """Return how to round a column of limits, told by the end of its name; None for any other."""
    words = " " + " ".join(re.findall("[a-z]+", str(column).lower()))
    if words.endswith((" low", " lower", " lower bound", " order gap")):
        return rounded_down
    if words.endswith((" bound", " high", " upper")):
        return rounded_up
    return (lambda value, _: in_full(value)) if words == " threshold" else None


def percent_rounded_up(share: float, digits: int = 3) -> str:
    """Return an upper bound on a share as a percentage, never below its value."""
    return f"{float(100 * Decimal(rounded_up(share, digits))):.{digits}g}%"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 prompt" and "2,000 prompts"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def confidence(delta: float) -> str:
    """Return 1 − δ as a percentage that is never above it, and so never 100%."""
    if delta < 1e-12:
        return f"1 − {rounded_up(delta)}"
    return f"{(100 - 100 * Decimal(rounded_up(delta))).normalize():f}%"
