"""Puts the pandas tables of a Markov chain in one order of its states."""

from typing import Any

import numpy as np

from iclbounds.core.labels import by_label, is_reordering, labelled_parts, labels_of, shared_order


def _one_order(axes: dict[str, Any]) -> Any:
    """Return 0, 1, 2, ... if all axes have those labels, and else the first's; None if none has."""
    found = [labels for labels in axes.values() if labels is not None]
    if found and all(is_reordering(labels, range(len(found[0]))) for labels in found):
        return range(len(found[0]))
    return shared_order(axes, "label them all")


def by_state(transitions: Any, start: Any, emissions: Any = None) -> tuple[Any, Any, Any]:
    """Return the three with all their pandas axes of states in one order."""
    axes = {}
    for name, table in labelled_parts("transitions", transitions):
        if getattr(table, "ndim", 1) > 1:
            axes[f"the rows of {name}"] = labels_of(table, -2)
        axes[f"the columns of {name}"] = labels_of(table, -1)
    if start is not None:
        axes["start"] = labels_of(start)
    if emissions is not None:
        for name, table in labelled_parts("emissions", emissions):
            axes[f"the rows of {name}"] = labels_of(table, -2)
    states, emissions = _one_order(axes), _by_symbol(emissions)
    by_row = by_label("transitions", transitions, states, -2)
    return (
        by_label("transitions", by_row, states, -1),
        by_label("start", start, states),
        by_label("emissions", emissions, states, -2),
    )


def _by_symbol(emissions: Any) -> Any:
    axes = {
        f"the columns of {name}": labels_of(table, -1)
        for name, table in labelled_parts("emissions", emissions)
    }
    return by_label("emissions", emissions, _one_order(axes), -1)


def by_index(name: str, probs: Any, size: int) -> Any:
    """Return probabilities in the order of their indices, or uniform ones."""
    if probs is None:
        return np.full(size, 1 / size)
    return probs if labels_of(probs) is None else by_label(name, probs, tuple(range(size)))
