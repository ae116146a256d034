"""Tables as lists of rows. Nothing here depends on the order of the rows."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.prompt import Prompt
from iclbounds.text.template import input_text

Row = dict[str, Any]


def query_columns(index: int, prompt: Prompt) -> Row:
    """Return the columns that say which prompt a row is of."""
    wording = prompt.instruction if prompt.instructions is None else _as_json(prompt.instructions)
    return {
        "prompt": index,
        "query": input_text(prompt.query),
        "answer": str(prompt.answer),
        "wording": None if wording is None else str(wording),
        "demos": _as_json([(input_text(x), str(y)) for x, y in prompt.demos]),
    }


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def grouped(rows: Iterable[Row], column: str) -> dict[Any, list[Row]]:
    """Return the rows for each value of a column, in the values' order."""
    groups = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return dict(sorted(groups.items()))


def column_of(rows: Iterable[Row], name: str) -> Floats:
    """Return one column as numbers."""
    return np.array([row[name] for row in rows], dtype=float)


def losses_of(rows: Sequence[Row]) -> Floats:
    """Return the loss among the labels if the rows have it, and else 1 − q."""
    return (
        column_of(rows, "loss") if "loss" in rows[0] else 0 - np.expm1(column_of(rows, "log_prob"))
    )


def by_prompt(
    rows: Iterable[Row], across: str, values: str | Callable[[list[Row]], Floats] = losses_of
) -> Floats:
    """Return values with a row for each prompt, and a column for each value of `across`."""
    ordered = sorted(rows, key=lambda row: (row["prompt"], row[across]))
    columns = sorted({row[across] for row in ordered})
    expected = [(i, each) for i in range(len(ordered) // len(columns)) for each in columns]
    if [(row["prompt"], row[across]) for row in ordered] != expected:
        raise ValueError("some of its samples are missing, or repeated")
    found = column_of(ordered, values) if isinstance(values, str) else values(ordered)
    return checks.frozen(found.reshape(-1, len(columns)))
