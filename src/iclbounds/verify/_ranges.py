"""Draws numbers and sizes that reach the whole of a range: its ends, and every decade in it.

Hypothesis's own integers favour small values once a range is wide, and its lists stay near five
items whatever their limit. So everything here is built from choices among a few hundred at most.

Our optimiser spreads its own draws, and needs a small change of a choice to be a small change of
the number. So while it runs, each number is one choice.
"""

import contextlib
import contextvars
import functools
import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from iclbounds.verify._spread import TINY as TINY

#: Hypothesis is slow on long examples and drops very long ones, so more items are filled in.
MOST_DRAWN = 12

_GRID = 16
_FLOAT_DIGITS = 16
_EVEN_CHOICES = 200

_SHARES = st.builds(
    lambda coarse, fine: Fraction(100 * coarse + fine, 10_000), *[st.integers(0, 99)] * 2
)
_LEADING_DIGITS = st.integers(10, 99).map(lambda digits: Fraction(digits, 10))
_PERIODS = st.sampled_from([MOST_DRAWN, 1, 2, MOST_DRAWN])


_IS_OPTIMISING = contextvars.ContextVar("is_optimising", default=False)


@contextlib.contextmanager
def one_choice_per_number() -> Iterator[None]:
    """Draw numbers as the optimiser needs them."""
    token = _IS_OPTIMISING.set(True)
    try:
        yield
    finally:
        _IS_OPTIMISING.reset(token)


@st.composite
def _number(draw: st.DrawFn, spread: SearchStrategy[Any], plain: SearchStrategy[Any]) -> Any:
    return draw(plain if _IS_OPTIMISING.get() else spread)


def _evenly(low: int, high: int) -> SearchStrategy[int]:
    if max(-low, high) < _EVEN_CHOICES:
        return st.integers(low, high)
    if high - low < _EVEN_CHOICES:
        return st.integers(0, high - low).map(lambda offset: low + offset)
    return _SHARES.map(lambda share: low + math.floor(share * (high - low + 1)))


def _by_doublings(low: int, high: int) -> SearchStrategy[int]:
    """Draw a whole number whose distance from `low` has any number of binary digits."""

    def place(bits: int, share: Fraction) -> int:
        return min(high, low + math.floor((1 + share) * 2**bits) - 1)

    return st.builds(place, _evenly(0, (high - low + 1).bit_length() - 1), _SHARES)


@functools.lru_cache(256)
def whole_numbers(low: int, high: int) -> SearchStrategy[int]:
    """Draw from `low` to `high`: the ends, evenly, and by order of magnitude."""
    if high - low < 5:
        return st.integers(low, high)
    spread = st.one_of(_by_doublings(low, high), _evenly(low, high), st.sampled_from([low, high]))
    return _number(spread, st.integers(low, high))


def _decades(least: float, most: float) -> SearchStrategy[float]:
    """Draw a positive number from any decade. Of very many, those nearest to 1 come most often."""
    first, last = (math.floor(math.log10(end)) for end in (least, most))
    if last > first and most == 10.0**last:
        last -= 1
    exponents = _evenly(first, last)
    if last - first > _FLOAT_DIGITS:
        start = min(max(first, -_FLOAT_DIGITS // 2), last - _FLOAT_DIGITS // 2)
        exponents = _evenly(start, min(last, start + _FLOAT_DIGITS)) | exponents

    def place(exponent: int, digits: Fraction) -> float:
        number = digits * Fraction(10) ** exponent
        return most if number > most else max(least, float(number))

    return st.builds(place, exponents, _LEADING_DIGITS)


def _magnitudes(low: float, high: float) -> SearchStrategy[float]:
    """Draw by decade on each side of 0 that the range has."""
    sides = []
    if high > 0:
        sides.append(_decades(low if low > 0 else min(TINY, high), high))
    if low < 0:
        sides.append(_decades(-high if high < 0 else min(TINY, -low), -low).map(lambda x: -x))
    return _as_one_choice(st.one_of(sides))


def _as_one_choice(options: SearchStrategy[Any]) -> SearchStrategy[Any]:
    """Keep `one_of` from giving each of these options the weight of a whole choice."""
    return st.builds(lambda drawn: drawn, options)


def sixteenths(low: float, high: float) -> SearchStrategy[float]:
    """Draw multiples of 1/16, whose exact sums give the ties at which a bound is attained."""
    first, last = math.ceil(Fraction(low) * _GRID), math.floor(Fraction(high) * _GRID)
    return _evenly(first, last).map(lambda k: k / _GRID) if first <= last else st.nothing()


def reals(low: float, high: float) -> SearchStrategy[float]:
    """Draw from [low, high]: sixteenths, the ends, evenly, by decade, and just inside an end."""
    if low == high:
        return st.just(low)
    start, end = Fraction(low), Fraction(high)

    def inside(from_low: bool, depth: int, digits: Fraction) -> float:
        gap = (end - start) * digits / 10**depth
        return float(start + gap if from_low else end - gap)

    ways = [
        sixteenths(low, high),
        st.sampled_from([low, high, 0.0] if low < 0 < high else [low, high]),
        _SHARES.map(lambda share: float(start + share * (end - start))),
        _magnitudes(low, high),
        st.builds(inside, st.booleans(), st.integers(2, _FLOAT_DIGITS), _LEADING_DIGITS),
    ]
    if (low > 0 or high < 0) and not 0.1 <= low / high <= 10:  # the other ways keep to one decade
        ways += [_magnitudes(low, high), _magnitudes(low, high)]
    return _number(st.one_of(ways), st.floats(low, high))


# At the top level, since Hypothesis parses a composite's source each time that it is defined.
@st.composite
def _sequence(
    draw: st.DrawFn, item: SearchStrategy[Any], lengths: SearchStrategy[int]
) -> tuple[Any, ...]:
    length = draw(lengths)
    period = draw(_PERIODS) if length > 2 else length
    pattern = [draw(item) for _ in range(min(length, period))]
    return tuple(itertools.islice(itertools.cycle(pattern), length))


def sequences(item: SearchStrategy[Any], least: int, most: int) -> SearchStrategy[tuple[Any, ...]]:
    """Draw tuples of any length from `least` to `most`.

    Some repeat a short pattern, since an extreme often needs every item to pull one way.
    """
    return _sequence(item, whole_numbers(least, most))


def distinct_points(
    point: SearchStrategy[float], counts: SearchStrategy[int]
) -> SearchStrategy[list[float]]:
    """Draw different points of [0, 1] in rising order, filled up with evenly spaced ones."""

    @st.composite
    def points(draw: st.DrawFn) -> list[float]:
        count = draw(counts)
        drawn = {draw(point) for _ in range(min(count, MOST_DRAWN))}
        spare = (k / (count + 1) for k in range(1, count + 1) if k / (count + 1) not in drawn)
        return sorted([*drawn, *itertools.islice(spare, count - len(drawn))])

    return points()
