"""Reads a user's table, in any of its usual shapes, as columns."""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from iclbounds.core.bound import Bound
from iclbounds.core.errors import InputError
from iclbounds.core.estimate import Estimate
from iclbounds.core.labels import by_label, labels_of


def columns_of(table: Any) -> dict[Any, list[Any]]:
    """Return the cells under each header, from rows, from a dict of columns or from a DataFrame."""
    if hasattr(table, "columns"):
        index = getattr(table, "index", None)
        if index is not None and (any(index.names) or index.dtype.kind != "i"):
            table = table.reset_index(allow_duplicates=True)  # it says what each row is
        if len(set(table.columns)) < len(table.columns):
            raise InputError(f"the table repeats a header: {reprlib.repr(list(table.columns))}")
        return {name: list(table[name]) for name in table.columns}
    if isinstance(table, Mapping):
        return _of_one_length(table)
    rows = list(table) if isinstance(table, Iterable) and not isinstance(table, Bound) else [table]
    if not all(isinstance(row, Mapping) for row in rows):
        raise InputError(
            "bounds must be a dict, a list of dicts, a DataFrame, an audit or a result; got "
            f"{reprlib.repr(table)}"
        )
    headers = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in headers}


def _of_one_length(table: Mapping[Any, Any]) -> dict[Any, list[Any]]:
    """Match Series by their labels, and repeat a single value down its column."""
    order = next((each for each in map(labels_of, table.values()) if each is not None), None)
    lists = {}
    for name, column in table.items():
        if isinstance(column, Mapping | set | frozenset):
            raise InputError(f"the column {name!r} must be a sequence, got {reprlib.repr(column)}")
        if order is not None and labels_of(column) is not None:
            lists[name] = list(by_label(f"the column {name!r}", column, order))
        elif isinstance(column, Bound | Estimate) or hasattr(column, "shape"):
            if np.shape(column):
                lists[name] = list(column)
        elif isinstance(column, Iterable) and not isinstance(column, str | bytes):
            lists[name] = list(column)
    lengths = {name: len(cells) for name, cells in lists.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"the columns must all have the same length, got {reprlib.repr(lengths)}")
    size = max(lengths.values(), default=1)
    return {name: lists.get(name, [column] * size) for name, column in table.items()}
