"""Reads pandas objects by their labels, without importing pandas."""

import numbers
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from iclbounds.core.errors import InputError

Labels = tuple[Any, ...]

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def labels_of(value: Any, axis: int = 0) -> Labels | None:
    """Return the labels along one axis of a Series or a DataFrame, and None for anything else."""
    if not hasattr(value, "iloc") or not -value.ndim <= axis < value.ndim:
        return None
    return tuple(value.axes[axis].tolist())


def are_row_numbers(labels: Sequence[Any]) -> bool:
    """Return whether these may be the numbers that pandas gives to rows that have no names."""
    return all(isinstance(label, numbers.Integral) for label in labels)


def _as_numbers(labels: Sequence[Any]) -> Labels:
    """Return labels with "16" as 16, since a CSV file's header comes back as text."""
    if all(isinstance(label, str) and _WHOLE_NUMBER.fullmatch(label) for label in labels):
        return tuple(map(int, labels))
    return tuple(labels)


def _is_default(labels: Sequence[Any]) -> bool:
    """Return whether these are 0, 1, 2, ..., as on an axis that was given no labels."""
    return tuple(labels) == tuple(range(len(labels)))


def is_reordering(labels: Labels, wanted: Sequence[Any]) -> bool:
    """Return whether `labels` are the distinct labels `wanted`, in any order."""
    found = set(_as_numbers(labels))
    return len(labels) == len(wanted) == len(found) and found == set(_as_numbers(wanted))


def _unmatched(name: str, labels: Labels, wanted: Sequence[Any]) -> InputError:
    return InputError(
        f"{name} must have the labels {reprlib.repr(list(wanted))}, each once; got "
        f"{reprlib.repr(list(labels))}. To read it by position, pass its .to_numpy()"
    )


def places(name: str, labels: Labels | None, wanted: Sequence[Any]) -> list[int] | None:
    """Return where each wanted label stands, or None if the positions are right as they are."""
    if labels is None or (_is_default(labels) and not set(labels) <= set(wanted)):
        return None
    own, asked = _as_numbers(labels), _as_numbers(wanted)
    if own == asked:
        return None
    if is_reordering(labels, wanted):
        place = {label: i for i, label in enumerate(own)}
        return [place[label] for label in asked]
    # Row numbers on one side alone name nothing, even after the rows were sorted or filtered.
    is_unnamed = are_row_numbers(labels) != are_row_numbers(wanted) and set(own).isdisjoint(asked)
    if is_unnamed or (_is_default(wanted) and are_row_numbers(labels)):
        return None
    raise _unmatched(name, labels, wanted)


def is_nested(value: Any) -> bool:
    """Return whether `value` is a list or a tuple of rows or tables, and not of numbers."""
    if not (isinstance(value, list | tuple) and value):
        return False
    return isinstance(value[0], list | tuple) or getattr(value[0], "ndim", 0) > 0


def labelled_parts(name: str, value: Any) -> list[tuple[str, Any]]:
    """Return the rows or tables in nested lists, each with its name; or else `value` itself."""
    if not is_nested(value):
        return [(name, value)]
    return [each for i, part in enumerate(value) for each in labelled_parts(f"{name}[{i}]", part)]


def by_label(name: str, value: Any, wanted: Sequence[Any] | None, axis: int = 0) -> Any:
    """Return a pandas object with one axis in the order `wanted`, and anything else as it is.

    An axis that counts from the end is also put in order in each pandas object of a list.
    """
    if wanted is None:
        return value
    if axis < 0 and is_nested(value):
        return [by_label(f"{name}[{i}]", part, wanted, axis) for i, part in enumerate(value)]
    order = places(name, labels_of(value, axis), wanted)
    return value if order is None else value.take(order, axis=axis % value.ndim)


def columns_by_count(name: str, table: Any, counts: Iterable[float]) -> Any:
    """Return a table with its columns in the order of `counts`, which any labels must state."""
    wanted = [int(count) for count in counts]
    for part_name, part in labelled_parts(name, table):
        labels = labels_of(part, -1)
        if labels is not None and not (_is_default(labels) or is_reordering(labels, wanted)):
            raise _unmatched(part_name, labels, wanted)
    return by_label(name, table, wanted, -1)


def reordered_like(reference: Any, value: Any, axis: int = -1) -> Any:
    """Return `value` in the order of `reference`, if both have the same labels along `axis`."""
    wanted, labels = labels_of(reference, axis), labels_of(value, axis)
    if wanted is None or labels is None or not is_reordering(labels, wanted):
        return value
    return by_label("", value, wanted, axis)


def like(reference: Any, value: Any, axis: int = -1) -> Any:
    """Return `value` in the order of `reference`, whose entries it pairs up with by label."""
    wanted, labels = labels_of(reference, axis), labels_of(value, axis)
    if wanted is None or labels is None or len(labels) != len(wanted):
        return value
    return by_label("a pandas argument that pairs up with another", value, wanted, axis)


def aligned(value: Any) -> Any:
    """Return a list of pandas objects with the labels of each in the order of the first."""
    first = value
    while is_nested(first):
        first = first[0]
    if first is value or labels_of(first) is None:
        return value

    def align(part: Any) -> Any:
        if is_nested(part):
            return list(map(align, part))
        return reordered_like(first, reordered_like(first, part, -1), -2)

    return align(value)


def shared_order(found: Mapping[str, Labels | None], advice: str) -> Labels | None:
    """Return the first table's labels, which the others are to follow.

    A table without labels could follow any of them, so then all must agree.
    """
    labelled = {name: labels for name, labels in found.items() if labels is not None}
    if not labelled:
        return None
    named = [name for name, labels in labelled.items() if not are_row_numbers(labels)]
    first = (named or list(labelled))[0]
    first = next((k for k, each in labelled.items() if is_reordering(each, labelled[first])), first)
    for leader in (first, *(name for name in labelled if name not in named)):
        own = labelled[leader]
        matching = [name for name, labels in labelled.items() if is_reordering(labels, own)]
        moved = [name for name in matching if _as_numbers(labelled[name]) != _as_numbers(own)]
        plain = [name for name in found if name not in matching]
        if moved and plain:
            raise InputError(
                f"{leader} and {moved[0]} list their labels in different orders, so the order of "
                f"{plain[0]} is unknown; {advice}"
            )
    return labelled[first]
