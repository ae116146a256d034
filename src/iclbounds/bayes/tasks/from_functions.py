"""Builds a task model's tables from Python functions and lists of wordings."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from iclbounds.bayes.tasks.instructions import InstructionDensity
from iclbounds.bayes.tasks.symbols import Own, Symbols
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.labels import by_label, labels_of
from iclbounds.core.prompt import as_items

_MAX_TABLE_VALUES = 2**27


def _apply(f: Callable[..., Any], inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return f at each input, unpacking tuples for a function of several arguments."""
    unpack = False
    try:
        inspect.signature(f).bind(None)
    except TypeError:
        unpack = all(isinstance(x, tuple) for x in inputs)
    except ValueError:  # some built-in functions have no signature
        pass
    return as_items("a task's outputs", [f(*x) if unpack else f(x) for x in inputs], "symbols")


def _noisy(chosen: Any, noise: float, name: str) -> Floats:
    """Spread 1 − noise evenly over the chosen symbols of each row, and noise over the others."""
    size, picked = chosen.shape[-1], chosen.sum(axis=-1, keepdims=True)
    if noise and (picked == size).any():
        raise InputError(
            f"{name}={noise} needs another symbol to use as the wrong one, and there is none"
        )
    return np.where(chosen, (1 - noise) / picked, noise / np.maximum(size - picked, 1))


def _distinct(kind: str, symbols: Iterable[Any]) -> Symbols:
    try:
        labels = list(dict.fromkeys(symbols))
    except TypeError as error:
        raise InputError(f"each {kind} must be hashable: {error}") from None
    return Symbols(kind, len(labels), labels)


def _by_task(name: str, value: Any, tasks: list[Any]) -> Any:
    """Return a mapping's values in the order of the tasks, and anything else as it is."""
    if not isinstance(value, Mapping):
        return by_label(name, value, tasks)
    if set(value) != set(tasks):
        raise InputError(f"{name} must have an entry for each of {tasks}, got {list(value)}")
    return [value[task] for task in tasks]


def _input_shares(given: Any, tasks: list[Any], inputs: tuple[Any, ...]) -> Floats:
    """Return one row for all tasks, or a row for each, in the order of the inputs."""
    name = "input_probs"
    is_one_row = labels_of(given) is not None and given.ndim == 1
    rows = given if is_one_row else _by_task(name, given, tasks)
    if isinstance(rows, list | tuple):
        rows = [by_label(name, row, inputs) for row in rows]
    return checks.reals(name, by_label(name, rows, inputs, -1), checks.UNIT)


def table_arguments(
    functions: Mapping[Any, Callable[..., Any]],
    *,
    inputs: Iterable[Any],
    noise: float,
    prior: Any,
    input_probs: Any,
    outputs: Iterable[Any] | None,
    instructions: Mapping[Any, Iterable[Any]] | InstructionDensity | None,
    instruction_noise: float,
) -> dict[str, Any]:
    """Return the arguments of `TaskModel` for the arguments of `TaskModel.from_functions`."""
    checks.instance("functions", functions, Mapping)
    tasks, xs = list(functions), as_items("inputs", inputs, "symbols")
    if not tasks or not xs:
        raise InputError(f"there must be tasks and inputs, got {len(tasks)} and {len(xs)}")
    for task, f in functions.items():
        checks.function(f"the task {task!r}", f)
    results = [_apply(f, xs) for f in functions.values()]
    listed = () if outputs is None else as_items("outputs", outputs, "symbols")
    ys = _distinct("output", listed or (y for row in results for y in row))
    size = len(tasks) * len(xs) * len(ys.labels)
    if size > _MAX_TABLE_VALUES:
        raise InputError(f"tasks × inputs × outputs must be at most 2^27, got {size}")
    places = np.array([ys.indices(row) for row in results])
    with checks.memory_for("the table of tasks × inputs × outputs", size):
        chosen = places[..., None] == np.arange(len(ys.labels))
        output_table = _noisy(chosen, checks.real("noise", noise, checks.UNIT), "noise")
    shares = (
        np.full(len(xs), 1 / len(xs))
        if input_probs is None
        else _input_shares(input_probs, tasks, xs)
    )
    arguments = {
        "prior": np.full(len(tasks), 1 / len(tasks))
        if prior is None
        else _by_task("prior", prior, tasks),
        "inputs": np.tile(shares, (len(tasks), 1)) if shares.ndim == 1 else shares,
        "outputs": output_table.view(Own),
        "task_labels": tasks,
        "input_labels": xs,
        "output_labels": ys.labels,
    }
    if instructions is None or isinstance(instructions, InstructionDensity):
        return {**arguments, "instructions": instructions}
    if labels_of(instructions) is None or getattr(instructions, "ndim", None) != 1:
        checks.instance("instructions", instructions, Mapping)
    own = [
        as_items("a task's instructions", each, "wordings")
        for each in _by_task("instructions", instructions, tasks)
    ]
    if not all(own):
        raise InputError("instructions must give each task at least one wording")
    wordings = _distinct("instruction", (wording for each in own for wording in each)).labels
    fits = np.array([[wording in each for wording in wordings] for each in own])
    slip = checks.real("instruction_noise", instruction_noise, checks.UNIT)
    table = _noisy(fits, slip, "instruction_noise")
    return {**arguments, "instructions": table, "instruction_labels": wordings}
