"""Supplies the choices that any Hypothesis strategy draws from, so that a search can steer them.

Hypothesis marks its interface for backends as unstable, so only this file uses it.
"""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator
from random import Random
from typing import Any, NamedTuple

from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, PrimitiveProvider

from iclbounds.verify._spread import TINY, any_integer, any_real

_LARGEST = sys.float_info.max
_TEXT_GROWTH = 0.8


class Choice(NamedTuple):
    """A bool, a whole number or a float, with the range that it was drawn from."""

    value: Any
    low: Any
    high: Any


#: An example's choices, each under its place among the nested draws. A list that grows therefore
#: leaves the choices of later variables where they are.
Choices = dict[tuple[int, ...], Choice]


class Supplier(PrimitiveProvider):
    """Repeats the planned choices where they still fit, and draws all others at random."""

    lifetime = "test_function"

    def __init__(self, rng: Random, next_plan: Callable[[], Choices]) -> None:
        super().__init__(None)
        self._rng, self._next_plan = rng, next_plan
        self._plan: Choices = {}
        self._place = [0]
        #: The choices of the current example.
        self.made: Choices = {}

    @contextlib.contextmanager
    def per_test_case_context_manager(self) -> Iterator[None]:
        """Start an example from the search's next plan."""
        self._plan, self._place, self.made = dict(self._next_plan()), [0], {}
        yield

    def span_start(self, label: int, /) -> None:
        """Go into a nested draw."""
        self._place.append(0)

    def span_end(self, discard: bool, /) -> None:
        """Leave a nested draw. One that a filter rejects is forgotten, and tried afresh."""
        if len(self._place) > 1:
            self._place.pop()
        if not discard:
            self._place[-1] += 1
            return
        start = tuple(self._place)
        for choices in (self._plan, self.made):
            for place in [each for each in choices if each[: len(start)] == start]:
                del choices[place]

    def _choose(self, kind: type, low: Any, high: Any, fresh: Callable[[], Any]) -> Any:
        place = tuple(self._place)
        self._place[-1] += 1
        planned = self._plan.get(place)
        fits = planned is not None and type(planned.value) is kind
        value = _moved_into(planned, low, high) if planned and fits else fresh()
        self.made[place] = Choice(value, low, high)
        return value

    def draw_boolean(self, p: float = 0.5) -> bool:
        """Return True with probability p, unless the choice is planned."""
        return self._choose(bool, p >= 1, p > 0, lambda: self._rng.random() < p)

    def draw_integer(self, min_value: Any = None, max_value: Any = None, **_: Any) -> int:
        """Return a whole number in a range, whose ends may be None."""
        low = min(0, max_value or 0) - 2**128 if min_value is None else min_value
        high = max(0, low) + 2**128 if max_value is None else max_value
        return self._choose(int, low, high, lambda: any_integer(self._rng, low, high))

    def draw_float(
        self,
        *,
        min_value: float = -math.inf,
        max_value: float = math.inf,
        allow_nan: bool = True,
        smallest_nonzero_magnitude: float,
    ) -> float:
        """Return a finite float in a range, or an infinite end. Hypothesis's own draws try NaN."""
        low, high = float(max(min_value, -_LARGEST)), float(min(max_value, _LARGEST))
        if low > high:
            return float(min_value if math.isinf(min_value) else max_value)
        value = self._choose(float, low, high, lambda: any_real(self._rng, low, high))
        if low <= 0 <= high and abs(value) < TINY < max(-low, high):
            value = 0.0
        if 0 < abs(value) < smallest_nonzero_magnitude:
            value = 0.0 if low <= 0 <= high else math.copysign(smallest_nonzero_magnitude, value)
        # To Hypothesis, −0.0 lies below a range that starts at 0.0.
        return low if value == low else high if value == high else value

    def _items(self, n_options: int, min_size: int, max_size: int) -> list[int]:
        items: list[int] = []
        while len(items) < min_size or (len(items) < max_size and self.draw_boolean(_TEXT_GROWTH)):
            items.append(self.draw_integer(0, n_options - 1))
        return items

    def draw_string(self, intervals: Any, *, min_size: int = 0, max_size: int = 10**10) -> str:
        """Return text in an alphabet."""
        places = self._items(len(intervals), min_size, max_size if intervals else 0)
        return "".join(map(intervals.char_in_shrink_order, places))

    def draw_bytes(self, min_size: int = 0, max_size: int = 10**10) -> bytes:
        """Return bytes."""
        return bytes(self._items(256, min_size, max_size))


def _moved_into(choice: Choice, low: Any, high: Any) -> Any:
    """Return a planned value for a range that may have moved with an earlier choice."""
    value = choice.value
    if isinstance(value, float) and (low, high) != choice[1:]:
        share = (value - choice.low) / ((choice.high - choice.low) or 1)
        if math.isfinite(moved := low + share * (high - low)):
            value = moved
    return min(high, max(low, value))


@contextlib.contextmanager
def as_backend(supplier: Supplier) -> Iterator[str]:
    """Yield the name under which Hypothesis's settings find this supplier."""
    name = f"iclbounds-{id(supplier)}"
    members = {"__new__": lambda *_: supplier, "lifetime": supplier.lifetime}
    AVAILABLE_PROVIDERS[name] = type("Factory", (), members)
    try:
        yield name
    finally:
        del AVAILABLE_PROVIDERS[name]
