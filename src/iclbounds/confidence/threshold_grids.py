"""The numbers that a threshold may be, so that the user's own comparison is the tested one."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.printing import rounded_down, rounded_up

_LARGEST_EXACT_INTEGER = 2**53 - 1
_SPREADSHEET_DIGITS = 15
#: Stands for "more than 0", since spreadsheets and float32 read the float after 0 as 0.
_ABOVE_ZERO = 1e-30


class Grid(Protocol):
    """A set of numbers, from which the thresholds are taken."""

    def above(self, scores: Floats) -> Floats:
        """Return thresholds that only just reject these scores."""

    def near(self, scores: Floats) -> Floats:
        """Return thresholds that are next to these scores."""


class FloatGrid(NamedTuple):
    """The numbers of a binary float type, to which NumPy and torch round what they compare."""

    epsilon: float
    smallest_normal: float
    largest: float

    def _spacing(self, values: Floats) -> Floats:
        _, exponent = np.frexp(np.maximum(np.abs(values), self.smallest_normal))
        return np.ldexp(self.epsilon, exponent - 1)

    def above(self, scores: Floats) -> Floats:
        """Return the type's next number after each score, and inf after its largest."""
        raised = np.nextafter(scores, self.largest)
        spacing = self._spacing(raised)
        return np.where(scores < self.largest, np.ceil(raised / spacing) * spacing, np.inf)

    def near(self, scores: Floats) -> Floats:
        """Return the type's nearest finite number to each score."""
        inside = np.clip(scores, -self.largest, self.largest)
        spacing = self._spacing(inside)
        return np.rint(inside / spacing) * spacing


class IntegerGrid(NamedTuple):
    """The integers from a type's lowest on, since torch wraps a lower one round to compare it."""

    lowest: float

    def above(self, scores: Floats) -> Floats:
        """Return the next integer after each score."""
        return scores + 1

    def near(self, scores: Floats) -> Floats:
        """Return the nearest integer to each score."""
        return np.maximum(np.rint(scores), self.lowest)


class DecimalGrid:
    """The probabilities of 15 significant digits, which printing and spreadsheets keep whole."""

    def above(self, scores: Floats) -> Floats:
        """Return the next decimal after each score."""
        raised = np.where(scores == 0, _ABOVE_ZERO, np.nextafter(scores, np.inf))
        return np.array([float(rounded_up(each, _SPREADSHEET_DIGITS)) for each in raised])

    def near(self, scores: Floats) -> Floats:
        """Return each score rounded down, so that it is still accepted."""
        return np.array([float(rounded_down(each, _SPREADSHEET_DIGITS)) for each in scores])


def _number_types(scores: Any) -> Iterator[Any]:
    """Yield the `finfo` or `iinfo` of the scores or, for a list, of each of them."""
    if isinstance(scores, list | tuple):
        for each in {getattr(item, "dtype", type(item)): item for item in scores}.values():
            yield from _number_types(each)
    elif hasattr(scores, "requires_grad"):
        torch = sys.modules["torch"]
        dtype = torch.uint8 if scores.dtype == torch.bool else scores.dtype
        yield torch.finfo(dtype) if scores.is_floating_point() else torch.iinfo(dtype)
    else:
        # A nullable pandas column knows its NumPy type, but may turn into an array of objects.
        dtype = getattr(getattr(scores, "dtype", None), "numpy_dtype", None)
        dtype = checks.as_array(scores).dtype if dtype is None else dtype
        if dtype.kind in "iub":
            yield np.iinfo(np.uint8 if dtype.kind == "b" else dtype)
        else:
            yield np.finfo(dtype if dtype.kind == "f" and dtype.itemsize < 8 else np.float64)


def grid_of(scores: Any, values: Floats) -> Grid:
    """Return the numbers that the scores' own type holds exactly. `values` are they in float64."""
    types = list(_number_types(scores))
    if floats := [each for each in types if hasattr(each, "eps")]:
        return FloatGrid(
            epsilon=max(float(each.eps) for each in floats),
            smallest_normal=max(float(each.tiny) for each in floats),
            largest=min(float(each.max) for each in floats),
        )
    if np.abs(values).max() > _LARGEST_EXACT_INTEGER:
        raise InputError("integer scores must be below 2⁵³ in size; convert them to float64 first")
    return IntegerGrid(lowest=max(each.min for each in types))
