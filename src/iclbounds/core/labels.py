"""Reads pandas objects by their labels, without importing pandas."""

import numbers
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

from iclbounds.core.errors import InputError

Labels = tuple[Any, ...]


def labels_of(value: Any, axis: int = 0) -> Labels | None:
    """Return the labels along one axis of a Series or a DataFrame, and None for anything else."""
    if not hasattr(value, "iloc") or not -value.ndim <= axis < value.ndim:
        return None
    return tuple(value.axes[axis].tolist())


def are_row_numbers(labels: Sequence[Any]) -> bool:
    """Return whether these may be the numbers that pandas gives to rows that have no names."""
    return all(isinstance(label, numbers.Integral) for label in labels)


def is_reordering(labels: Labels, wanted: Sequence[Any]) -> bool:
    """Return whether `labels` are the distinct labels `wanted`, in any order."""
    return len(labels) == len(wanted) == len(set(labels)) and set(labels) == set(wanted)


def places(name: str, labels: Labels | None, wanted: Sequence[Any]) -> list[int] | None:
    """Return where each wanted label stands, or None where only positions can be meant."""
    if labels is None or labels == tuple(wanted):
        return None
    if is_reordering(labels, wanted):
        place = {label: i for i, label in enumerate(labels)}
        return [place[label] for label in wanted]
    if are_row_numbers(labels) or (are_row_numbers(wanted) and set(labels).isdisjoint(wanted)):
        return None
    raise InputError(
        f"{name} must have the labels {reprlib.repr(list(wanted))}, each once; got "
        f"{reprlib.repr(list(labels))}. To read it by position, pass its .to_numpy()"
    )


def by_label(name: str, value: Any, wanted: Sequence[Any] | None, axis: int = 0) -> Any:
    """Return a pandas object with one axis in the order `wanted`, and anything else as it is."""
    order = None if wanted is None else places(name, labels_of(value, axis), wanted)
    return value if order is None else value.take(order, axis=axis % value.ndim)


def like(reference: Any, value: Any, axis: int = -1) -> Any:
    """Return `value` in the order of `reference`, if both have the same labels along `axis`."""
    wanted, labels = labels_of(reference, axis), labels_of(value, axis)
    if wanted is None or labels is None or not is_reordering(labels, wanted):
        return value
    return by_label("", value, wanted, axis)


def shared_order(found: Mapping[str, Labels | None], advice: str) -> Labels | None:
    """Return the first table's labels, which the others are to follow.

    A table without labels could follow any of them, so then all must agree.
    """
    labelled = {name: labels for name, labels in found.items() if labels is not None}
    if not labelled:
        return None
    named = [name for name, labels in labelled.items() if not are_row_numbers(labels)]
    first = (named or list(labelled))[0]
    order = labelled[first]
    matching = [name for name, labels in labelled.items() if is_reordering(labels, order)]
    moved = [name for name in matching if labelled[name] != order]
    plain = [name for name in found if name not in matching]
    if moved and plain:
        raise InputError(
            f"{first} and {moved[0]} list their labels in different orders, so the order of "
            f"{plain[0]} is unknown; {advice}"
        )
    return order if matching[1:] or not labelled.keys() - {first} else None
