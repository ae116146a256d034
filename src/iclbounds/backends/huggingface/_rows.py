"""Lays token sequences out as rows in which a shared prefix is written once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iclbounds.core.checks import Floats, Ints
from iclbounds.text.tokens import Encoded, common_length

ZERO_EMBEDDING = -1


@dataclass(frozen=True)
class Slots:
    """Tokens as they are at each end of a path. Every array has shape (2, length)."""

    tokens: Ints
    positions: Ints
    present: NDArray[np.bool_]

    @classmethod
    def fixed(cls, tokens: Sequence[int] | Ints, positions: Sequence[int] | Ints) -> "Slots":
        """Return slots that are the same at both ends."""
        both = np.array([[tokens] * 2, [positions] * 2], dtype=np.int64)
        return cls(both[0], both[1], np.ones(both[0].shape, dtype=bool))

    @classmethod
    def join(cls, parts: Sequence["Slots"]) -> "Slots":
        """Return the parts, one after another."""
        return cls(
            np.hstack([part.tokens for part in parts]),
            np.hstack([part.positions for part in parts]),
            np.hstack([part.present for part in parts]),
        )

    def __getitem__(self, part: slice) -> "Slots":
        return Slots(self.tokens[:, part], self.positions[:, part], self.present[:, part])

    def __len__(self) -> int:
        return self.tokens.shape[1]


@dataclass(frozen=True)
class Row:
    """A tree of slots in depth-first order, and the predictions to read from it.

    Slot j is seen by the slots from j up to `reach[j]`, its descendants. Slot `reads[i]` is
    asked for the probability of the token `targets[i]`. Positions blend by `position_t`, where that
    is not `t`.
    """

    slots: Slots
    t: Floats
    reach: Ints
    reads: Ints
    targets: Ints
    position_t: Floats | None = None

    @classmethod
    def chain(cls, slots: Slots, targets: Sequence[int] | Ints, t: float = 0.0) -> "Row":
        """Return a row with no branches, whose last slots predict the targets."""
        size = len(slots)
        reads = np.arange(size - len(targets), size)
        return cls(slots, np.full(size, float(t)), np.full(size, size), reads, np.array(targets))

    def __len__(self) -> int:
        return len(self.slots)

    @property
    def span(self) -> int:
        """The number of positions that the row needs."""
        return int(self.slots.positions.max()) + 1

    @property
    def needs_mask(self) -> bool:
        """Whether a model's own causal mask and positions would not do."""
        in_order = (self.slots.positions == np.arange(len(self))).all()
        return not (in_order and self.slots.present.all() and (self.reach == len(self)).all())


def _padded(arrays: Sequence[Any], fill: Any) -> NDArray[Any]:
    """Stack arrays along a new axis before their last, which is padded on the right."""
    width = max(array.shape[-1] for array in arrays)
    out = np.full((*arrays[0].shape[:-1], len(arrays), width), fill, dtype=arrays[0].dtype)
    for index, array in enumerate(arrays):
        out[..., index, : array.shape[-1]] = array
    return out


class Batch:
    """Rows padded on the right, where padding shifts no position."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.tokens = _padded([row.slots.tokens for row in rows], 0)
        self.positions = _padded([row.slots.positions for row in rows], 0)
        self.present = _padded([row.slots.present for row in rows], True)
        self.t = _padded([row.t for row in rows], 0)
        self.position_t = _padded([r.t if r.position_t is None else r.position_t for r in rows], 0)
        self.moves_apart = any(row.position_t is not None for row in rows)
        self.reach = _padded([row.reach for row in rows], 0)
        self.needs_mask = any(row.needs_mask for row in rows)
        self.moves = bool((self.positions[0] != self.positions[1]).any())
        self.blends_tokens = bool(
            (self.tokens[0] != self.tokens[1]).any() or (self.tokens == ZERO_EMBEDDING).any()
        )


def plain_row(fed: Sequence[int] | Ints, targets: Sequence[int] | Ints) -> Row:
    """Return the row of an ordinary forward pass."""
    return Row.chain(Slots.fixed(fed, np.arange(len(fed))), targets)


def prompt_row(prompt: Encoded) -> Row:
    """Return the ordinary pass that scores a prompt's answer."""
    return plain_row(prompt.tokens[:-1], prompt.answer)


def padded_row(prompt: Encoded, n_pads: int, at: int, *, masked: bool) -> Row:
    """Return the prompt with zero embeddings before token `at`, in attention or masked out."""
    fed = prompt.tokens[:-1]
    size, places = len(fed) + n_pads, [at] * n_pads
    positions = np.insert(np.arange(len(fed)), places, at) if masked else np.arange(size)
    slots = Slots.fixed(np.insert(fed, places, ZERO_EMBEDDING), positions)
    slots.present[:, at : at + n_pads] = not masked
    return Row.chain(slots, prompt.answer)


def spare_slots(prefix: int, batch_tokens: int) -> int:
    """Return how many slots of branches one row should add to a prefix.

    Attention costs the square of a row's length, so a short prefix is cheaper to repeat.
    """
    return min(batch_tokens, 4 * prefix + 32)


def prefix_trees(
    prompts: Sequence[Encoded], spare: int, most_branches: float = math.inf
) -> Iterator[tuple[Row, list[int]]]:
    """Yield rows that hold all the prompts, each with the indices of those that it holds.

    A row has at most `spare` slots more than the longest prompt.
    """
    order = sorted(range(len(prompts)), key=lambda i: prompts[i].tokens[:-1])
    limit = max(len(prompt.tokens) for prompt in prompts) + spare
    members: list[int] = []
    previous: tuple[int, ...] = ()
    size = 0
    for index in order:
        inputs = prompts[index].tokens[:-1]
        size += len(inputs) - common_length(previous, inputs)
        if size > limit or len(members) >= most_branches:
            yield _tree([prompts[i] for i in members]), members
            members, size = [], len(inputs)
        members.append(index)
        previous = inputs
    yield _tree([prompts[i] for i in members]), members


def _tree(prompts: Sequence[Encoded]) -> Row:
    """Return the prefix tree of prompts that are sorted by their tokens."""
    tokens: list[int] = []
    positions: list[int] = []
    reads: list[int] = []
    reach = np.zeros(sum(len(prompt.tokens) for prompt in prompts), dtype=np.int64)
    branch: list[int] = []
    previous: tuple[int, ...] = ()
    for prompt in prompts:
        inputs = prompt.tokens[:-1]
        shared = common_length(previous, inputs)
        branch[shared:] = range(len(tokens), len(tokens) + len(inputs) - shared)
        tokens += inputs[shared:]
        positions += range(shared, len(inputs))
        reach[branch] = len(tokens)
        reads += branch[len(prompt.context) - 1 :]
        previous = inputs
    targets = np.concatenate([prompt.answer for prompt in prompts])
    slots = Slots.fixed(tokens, positions)
    return Row(slots, np.zeros(len(slots)), reach[: len(slots)], np.array(reads), targets)
