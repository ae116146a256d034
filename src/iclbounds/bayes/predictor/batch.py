"""Many prompts of one length, as arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iclbounds.bayes.predictor.formats import PromptFormat, as_format, prompt_in
from iclbounds.bayes.tasks.symbols import Symbols
from iclbounds.core import checks
from iclbounds.core.checks import Floats, Ints
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt

MOST_VALUES = 2**29


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PromptBatch:
    """P prompts of N demonstrations, as arrays. Position n is the query after n demonstrations.

    A model's `sample_batch` draws one, and you may build your own. Slicing picks prompts.

    Attributes
    ----------
    inputs, outputs : ndarray
        Indices, of shape (P, N + 1). In regression they are real, and the inputs (P, N + 1, d).
    tasks : ndarray or None
        The index of each prompt's task. For a `RidgeModel`, its weights, of shape (P, d).
    instructions : ndarray or None
        Indices, of shape (P,), or (P, N + 1) in formats 3 to 6. Vector instructions add a last
        axis.
    prompt_format : PromptFormat or None
        None stands for the pretraining law.
    labels : dict
        What the indices stand for, under "input", "output" and "instruction". A model with other
        labels reads the batch by these labels.

    Examples
    --------
    >>> import iclbounds as ib
    >>> batch = ib.TaskModel.arithmetic().sample_batch(100, n_demos=4, rng=0)
    >>> batch[:10]
    <PromptBatch: 10 prompts of 4 demonstrations, from the pretraining law>
    >>> len(batch.prompt(0, n_demos=2).demos)
    2
    """

    inputs: NDArray[Any]
    outputs: NDArray[Any]
    tasks: Any = None
    instructions: Any = None
    prompt_format: PromptFormat | None = None
    labels: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        vars(self).update({name: checks.as_array(each) for name, each in self._arrays().items()})
        checks.instance("labels", self.labels, Mapping)
        vars(self)["labels"] = {kind: tuple(each) for kind, each in self.labels.items()}
        if self.prompt_format is not None:
            vars(self)["prompt_format"] = as_format(self.prompt_format, "prompt_format")
        shape = np.shape(self.outputs)
        if len(shape) != 2 or not shape[1] or np.shape(self.inputs)[:2] != shape:
            raise InputError(
                "a batch's inputs and outputs must both start with the axes (prompts, n_demos + 1)"
                f"; got {np.shape(self.inputs)} and {shape}"
            )
        if self.prompt_format and self.instructions is None:
            raise InputError(f"a batch in format {self.prompt_format:d} needs instructions")
        if self.prompt_format == 0 and self.instructions is not None:
            raise InputError("a batch in format 0 has no instructions")
        for name, axes in {"tasks": shape[:1], "instructions": self._instruction_axes}.items():
            if (array := getattr(self, name)) is not None and array.shape[: len(axes)] != axes:
                raise InputError(f"the shape of {name} must start with {axes}, got {array.shape}")

    def _arrays(self) -> dict[str, Any]:
        names = ("inputs", "outputs", "tasks", "instructions")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @property
    def _instruction_axes(self) -> tuple[int, ...]:
        return self.outputs.shape[: 2 if (self.prompt_format or 0) > 2 else 1]

    @property
    def n_demos(self) -> int:
        """N, the number of demonstrations before the last query."""
        return self.outputs.shape[1] - 1

    def prompt(self, index: int, *, n_demos: int | None = None) -> Prompt:
        """Return one prompt with its labels, whole or cut to its first `n_demos` demonstrations."""
        row = checks.count("index", index, 0, len(self) - 1)
        size = (
            self.n_demos if n_demos is None else checks.count("n_demos", n_demos, 0, self.n_demos)
        )

        def named(kind: str, array: NDArray[Any]) -> list[Any]:
            items = array[: size + 1].tolist()
            if kind in self.labels:
                return [self.labels[kind][item] for item in items]
            return list(map(tuple, items)) if array.ndim > 1 else items

        inputs, outputs = named("input", self.inputs[row]), named("output", self.outputs[row])
        shown = [None]
        if self.instructions is not None:
            is_single = len(self._instruction_axes) == 1
            shown = named(
                "instruction", self.instructions[slice(row, row + 1) if is_single else row]
            )
        pairs = list(zip(inputs, outputs, strict=True))
        return prompt_in(self.prompt_format or PromptFormat.NO_INSTRUCTION, pairs, shown)

    def __len__(self) -> int:
        return len(self.outputs)

    def __getitem__(self, rows: Any) -> PromptBatch:
        if isinstance(rows, int | np.integer):
            rows = [rows]
        return replace(self, **{name: each[rows] for name, each in self._arrays().items()})

    def __repr__(self) -> str:
        kind = self.prompt_format
        law = "from the pretraining law" if kind is None else f"in format {kind:d}"
        return f"<PromptBatch: {len(self):,} prompts of {self.n_demos:,} demonstrations, {law}>"


def copy_of(batch: PromptBatch) -> PromptBatch:
    """Return a batch that shares no array with this one."""
    return batch[np.arange(len(batch))]


def refuse_too_large(what: str, n_values: int) -> None:
    """Refuse arrays past the stated limit, before any is made."""
    if n_values > MOST_VALUES:
        raise InputError(
            f"{what} would hold {n_values:,} numbers, and the limit is 2^29 (4 GiB); "
            "use fewer prompts at a time"
        )


def indices_in(symbols: Symbols, batch: PromptBatch, n_axes: int = 2) -> Ints:
    """Return the batch's inputs, outputs or instructions as places among a model's `symbols`."""
    name = f"{symbols.kind}s"
    array, own = getattr(batch, name), batch.labels.get(symbols.kind, symbols.labels)
    if array.dtype.kind not in "iu" or array.ndim != n_axes:
        raise InputError(
            f"this model needs the batch's {name} as whole-number indices with {n_axes} axes; "
            f"got {array.dtype} of shape {array.shape}"
        )
    places = array.astype(np.int64, copy=False)
    if places.view(np.uint64).max(initial=0) >= len(own):  # a negative one wraps round
        bad = (places < 0) | (places >= len(own))
        checks.refuse_where(f"the batch's {name}", array, bad, f"from 0 to {len(own) - 1}")
    if own == symbols.labels:
        return places
    used, translated = np.unique(places), np.zeros(len(own), np.int64)
    translated[used] = symbols.indices(own[place] for place in used)
    return translated[places]


def vectors_in(name: str, batch: PromptBatch, shape: tuple[int, ...]) -> Floats:
    """Return the batch's inputs, outputs or instructions as finite numbers of a given shape."""
    array = getattr(batch, name)
    if name[:-1] in batch.labels:
        raise InputError(f"this model needs real {name}, and the batch's are indices of symbols")
    if array.shape != shape:
        raise InputError(f"this model needs {name} of shape {shape}; the batch's is {array.shape}")
    return checks.reals(f"the batch's {name}", array)


def with_points(batch: PromptBatch, dim: int) -> PromptBatch:
    """Return a batch of regression, checked."""
    shape = batch.outputs.shape
    inputs = vectors_in("inputs", batch, (*shape, dim))
    return replace(batch, inputs=inputs, outputs=vectors_in("outputs", batch, shape))
