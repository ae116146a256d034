"""Puts a task model's pandas tables in the order of its labels."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from iclbounds.bayes.tasks.instructions import InstructionDensity
from iclbounds.core.labels import Labels, by_label, labelled_parts, labels_of, shared_order


class Ordered(NamedTuple):
    """The tables of `TaskModel`, to be read by position."""

    prior: Any
    inputs: Any
    outputs: Any
    instructions: Any


def _order(kind: str, given: Labels | None, found: Iterable[tuple[str, Labels | None]]) -> Any:
    return shared_order(dict(found), f"give {kind}_labels=") if given is None else given


def in_order(tables: Ordered, labels: Mapping[str, Labels | None]) -> Ordered:
    """Order each axis by its `labels`, or where it has none, by those that the tables share."""
    prior, inputs, outputs, instructions = tables
    is_density = isinstance(instructions, InstructionDensity)
    rows = {name: labels_of(table) for name, table in tables._asdict().items() if table is not None}
    if is_density:
        rows["instructions"] = instructions._tasks
    tasks = _order("task", labels["task"], rows.items())

    # A task's own row or table may be a pandas object, in a plain list of them.
    xs, ys = labelled_parts("inputs", inputs), labelled_parts("outputs", outputs)
    x_axes = [(n, labels_of(x, -1)) for n, x in xs] + [(n, labels_of(y, -2)) for n, y in ys]
    x_order = _order("input", labels["input"], x_axes)
    y_order = _order("output", labels["output"], [(n, labels_of(y, -1)) for n, y in ys])
    inputs = by_label("inputs", by_label("inputs", inputs, tasks), x_order, -1)
    outputs = by_label("outputs", by_label("outputs", outputs, x_order, -2), y_order, -1)
    if is_density:
        instructions = instructions._for_tasks(tasks)
    elif instructions is not None:
        i_axes = [
            (n, labels_of(row, -1)) for n, row in labelled_parts("instructions", instructions)
        ]
        i_order = _order("instruction", labels["instruction"], i_axes)
        by_task = by_label("instructions", instructions, tasks)
        instructions = by_label("instructions", by_task, i_order, -1)
    return Ordered(by_label("prior", prior, tasks), inputs, outputs, instructions)


def headings(table: Any) -> Labels | None:
    """Return the labels of a table's columns, if it has any."""
    return next((labels_of(part, -1) for _, part in labelled_parts("", table)), None)
