"""The posterior over finitely many tasks, and its prediction, at every position of a batch."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from iclbounds.bayes.predictor.batch import PromptBatch, indices_in, vectors_in
from iclbounds.bayes.tasks.family import Family
from iclbounds.bayes.tasks.instructions import InstructionDensity, InstructionTable
from iclbounds.bayes.tasks.lines import Lines
from iclbounds.bayes.tasks.tables import Tables
from iclbounds.core import checks, logs
from iclbounds.core.blocks import blocks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.threads import for_each_slice, worker_count
from iclbounds.core.tiers import LANES

_VALUES_PER_BLOCK = 2**15
_MOST_PLAIN_PRODUCTS = 2**22  # some 30 ms in NumPy, so not worth the wait for numba
_PRODUCTS_PER_SLICE = 2**21

Part = tuple[slice, slice]


def with_own_instructions(family: Family, batch: PromptBatch) -> PromptBatch:
    """Return the batch with its instructions checked, as this family's indices or vectors."""
    model, axes = family.instructions, batch._instruction_axes
    if model is None or batch.instructions is None:
        return batch
    if isinstance(model, InstructionTable):
        shown: Any = indices_in(model._symbols, batch, len(axes))
        batch = replace(batch, labels={**batch.labels, "instruction": model._labels})
    else:
        shown = vectors_in("instructions", batch, (*axes, model.centers.shape[1]))
    if batch.prompt_format and batch.prompt_format.repeated:
        differs = shown != shown[:, :1]
        checks.refuse_where("a repeated instruction", shown, differs, "the same at each position")
    return replace(batch, instructions=shown)


def _varies(family: Family, batch: PromptBatch) -> bool:
    return family.instructions is not None and (batch.prompt_format or 0) > 4


def _instruction_logs(family: Family, shown: np.ndarray) -> Floats:
    """Return ln p(i | t), with the tasks along a last axis."""
    model = family.need_instructions()
    if isinstance(model, InstructionTable):
        return model._log_table.T[shown]
    found = model._log_likelihoods(shown.reshape(-1, shown.shape[-1]))
    return found.T.reshape(*shown.shape[:-1], -1)


def _start(family: Family, batch: PromptBatch, rows: slice) -> Floats:
    """Return each prompt's log-weights from the prior, and an instruction that counts once."""
    start = np.tile(np.log(family.prior), (len(batch.outputs[rows]), 1))
    if family.instructions is None or batch.instructions is None or _varies(family, batch):
        return start
    is_repeated = len(batch._instruction_axes) == 2
    return start + _instruction_logs(family, batch.instructions[(rows, 0) if is_repeated else rows])


def _pair_logs(family: Family, batch: PromptBatch, part: Part) -> tuple[Floats | float, Floats]:
    """Return ln p(x | t) and ln p(y | x, t), each up to a term that all tasks share."""
    x, y = batch.inputs[part], batch.outputs[part]
    if isinstance(family, Tables):
        return logs.log(family.inputs.T[x]), logs.log(family.outputs.transpose(1, 2, 0)[x, y])
    assert isinstance(family, Lines)
    with np.errstate(over="ignore", invalid="ignore"):
        misfits = ((y[..., None] - x @ family.weights.T) / family.noise) ** 2 / 2
    if not misfits.max() < 1e290:
        raise InputError("the batch's numbers are so large that their squares overflow float64")
    return 0.0, misfits.min(axis=2, keepdims=True) - misfits


def log_odds(family: Family, batch: PromptBatch, width: int = 1) -> Iterator[tuple[Part, Floats]]:
    """Yield blocks of positions, each with ln p(t | z) less its largest, along a last axis.

    A block is small enough for `width` numbers at each of its positions and tasks.
    """
    size = max(1, _VALUES_PER_BLOCK // (len(family.prior) * width))
    for part in blocks(batch.outputs.shape, size):
        rows, columns = part
        if not columns.start:
            carried = _start(family, batch, rows)
        of_inputs, of_outputs = _pair_logs(family, batch, part)
        steps = np.concatenate([carried[:, None], of_outputs[:, :-1]], axis=1) + of_inputs
        if _varies(family, batch):
            steps += _instruction_logs(family, batch.instructions[part])
        sums = np.cumsum(steps, axis=1)
        largest = sums.max(axis=2, keepdims=True)
        if largest.min() == -np.inf:
            row, column, _ = np.argwhere(largest == -np.inf)[0]
            raise InputError(
                f"no task of this model allows prompt {rows.start + row} of the batch: every task "
                f"is ruled out by position {columns.start + column}. A model that predicts another "
                "model's batch needs some noise"
            )
        sums -= largest
        carried = sums[:, -1] + of_outputs[:, -1]
        yield part, sums


def _average(
    family: Family, batch: PromptBatch, out: Floats, answers: Callable[[np.ndarray], Floats]
) -> Floats:
    """Fill `out` with the posterior mean of `answers`, whose axes end in (tasks, values)."""
    for part, each in log_odds(family, batch, out.shape[2]):
        weights = logs.exp(each)
        weights /= weights.sum(axis=2, keepdims=True)
        out[part] = np.einsum("pnt,pnty->pny", weights, answers(batch.inputs[part]))
    return out


def predict_lines(lines: Lines, batch: PromptBatch) -> Floats:
    """Return E[y | z] at each position."""
    out = np.empty((*batch.outputs.shape, 1))
    return _average(lines, batch, out, lambda x: (x @ lines.weights.T)[..., None])[..., 0]


def predict_tables(tables: Tables, batch: PromptBatch) -> Floats:
    """Return p(y | z) at each position."""
    out = np.empty((*batch.outputs.shape, tables.outputs.shape[2]))
    has_vectors = _varies(tables, batch) and isinstance(tables.instructions, InstructionDensity)
    # The kernel needs a copy of the tables, which must be small beside the result.
    copied = (len(tables.prior) + LANES) * tables.outputs[0].size
    is_large = out.size * len(tables.prior) > _MOST_PLAIN_PRODUCTS
    if (
        is_large
        and copied < max(_VALUES_PER_BLOCK, out.size / 2)
        and not has_vectors
        and _predict_compiled(tables, batch, out)
    ):
        return out
    # This also names the prompt that the kernel found impossible.
    return _average(tables, batch, out, lambda x: tables.outputs.transpose(1, 0, 2)[x])


def tasks_last(table: Floats) -> Floats:
    """Return a table with its tasks along the last axis, padded with zeros to whole vectors."""
    moved = np.zeros((*table.shape[1:], -(-len(table) // LANES) * LANES))
    moved[..., : len(table)] = np.moveaxis(table, 0, -1)
    return moved


def _predict_compiled(tables: Tables, batch: PromptBatch, out: Floats) -> bool:
    from iclbounds.bayes.predictor._batch_kernel import predict

    table, shown = tables.inputs, np.empty((len(batch), 0), np.int64)
    if _varies(tables, batch) and isinstance(tables.instructions, InstructionTable):
        table, shown = tables.instructions.table, batch.instructions
    probs = [tasks_last(each) for each in (tables.inputs, tables.outputs, table)]
    are_possible = []

    def run(rows: slice) -> None:
        x, y, i = (
            np.ascontiguousarray(each[rows]) for each in (batch.inputs, batch.outputs, shown)
        )
        start = _start(tables, batch, rows)
        are_possible.append(predict(start, probs[0], probs[1], probs[2], x, y, i, out[rows]))

    n_tasks = len(tables.prior)
    size = min(_PRODUCTS_PER_SLICE // (out[0].size * n_tasks), _VALUES_PER_BLOCK // n_tasks)
    for_each_slice(run, len(batch), max(1, size), worker_count(None))
    return all(are_possible)
