"""Picks the final answer out of a chain's text, and says whether two answers are the same."""

import re
import reprlib
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from iclbounds.core.errors import InputError

FinalAnswer: TypeAlias = str | re.Pattern[str] | Callable[[str], Any]
Same: TypeAlias = Callable[[str, str], Any]

_CURRENCY = "[$€£¥₹]"
# Leading zeros mark a code or a string of digits, in which they count.
_WHOLE = r"0|[1-9][0-9]{0,2}(?:,[0-9]{3})+|[1-9][0-9]*"
_NUMBER = re.compile(
    rf"""(?P<sign>[-+]?) \s? (?P<currency>{_CURRENCY}?) \s? (?P<inner_sign>[-+]?)
    (?P<digits>
        (?:{_WHOLE}) / [1-9][0-9]*
        | (?: (?:{_WHOLE}) (?:\.[0-9]+)? | \.[0-9]+ ) (?:[eE][-+]?[0-9]{{1,3}})?
    )
    \s? (?P<unit>{_CURRENCY}|%|) \.?""",
    re.VERBOSE,
)
_LONGEST_NUMBER = 4000  # Python converts no more digits than about these


class Number(NamedTuple):
    """A number as it was written, with the signs round it."""

    value: Fraction
    currency: str
    is_percent: bool


def as_number(text: str) -> Number | None:
    """Return the number that the whole text spells, such as -$2,400.00, or None."""
    plain = text.strip().replace("−", "-").replace(r"\$", "$")
    found = _NUMBER.fullmatch(plain) if len(plain) <= _LONGEST_NUMBER else None
    if found is None or (found["sign"] and found["inner_sign"]):
        return None
    value = Fraction(found["sign"] + found["inner_sign"] + found["digits"].replace(",", ""))
    return Number(value, found["currency"] or found["unit"].strip("%"), found["unit"] == "%")


def same_answer(first: str, second: str) -> bool:
    """Compare two numbers by value, and any other text as it is."""
    a, b = as_number(first), as_number(second)
    if a is None or b is None:
        return first == second
    in_one_currency = a.currency == b.currency or not (a.currency and b.currency)
    return (a.value, a.is_percent) == (b.value, b.is_percent) and in_one_currency


def compiled(pattern: str | re.Pattern[str], name: str = "final_answer") -> re.Pattern[str]:
    """Return the pattern, in which ^ and $ are the ends of a step."""
    try:
        return re.compile(pattern, re.MULTILINE) if isinstance(pattern, str) else pattern
    except re.error as error:
        raise InputError(f"{name} {pattern!r} is not a valid regular expression: {error}") from None


def last_match(pattern: re.Pattern[str], text: str) -> str | None:
    """Return the last match that is not empty: its first group that matched, or all of it."""
    answer = None
    for match in pattern.finditer(text):
        groups = [group.strip() for group in match.groups() or [match[0]] if group]
        answer = next(filter(None, groups), answer)
    return answer


class AnswerRule:
    """The arguments `final_answer` and `same` of the chain functions."""

    def __init__(self, final_answer: FinalAnswer | None = None, same: Same | None = None) -> None:
        is_pattern = isinstance(final_answer, str | re.Pattern)
        if not (final_answer is None or callable(final_answer) or (is_pattern and final_answer)):
            raise InputError(
                f"final_answer must be a pattern or a function, got {reprlib.repr(final_answer)}"
            )
        if not (same is None or callable(same)):
            raise InputError(f"same must be a function of two answers, got {reprlib.repr(same)}")
        self._picker = compiled(final_answer) if isinstance(final_answer, str) else final_answer
        self._same = same or same_answer

    def pick(self, steps: list[str], separator: str) -> str | None:
        """Return the answer that the steps state, or None if the user's rule finds none."""
        if self._picker is None:
            return None
        if isinstance(self._picker, re.Pattern):
            return last_match(self._picker, "\n".join(steps))
        answer = _called("final_answer", self._picker, separator.join(steps))
        if isinstance(answer, re.Match):
            answer = last_match(answer.re, answer.string)
        return None if answer is None else str(answer).strip() or None

    def same(self, written: str, right: str) -> bool:
        """Return whether the model's answer counts as the right one."""
        return bool(_called("same", self._same, written, right))


def _called(name: str, function: Callable[..., Any], *texts: str) -> Any:
    try:
        return function(*texts)
    except Exception as error:  # the user's function may raise anything
        raise InputError(
            f"{name} must accept any text that a model writes, but on "
            f"{' and '.join(map(reprlib.repr, texts))} it raised {type(error).__name__}: {error}"
        ) from error
