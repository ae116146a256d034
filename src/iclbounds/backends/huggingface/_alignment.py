"""Pairs the tokens of two prompts, so that a path can run between them."""

import itertools
from collections import defaultdict

import numpy as np

from iclbounds.backends.huggingface._rows import ZERO_EMBEDDING, Row, Slots, spare_slots
from iclbounds.core.checks import Floats, Ints
from iclbounds.core.errors import InputError
from iclbounds.text.layout import Field
from iclbounds.text.tokens import Encoded

_GAP = -1


def paired_slots(ends: tuple[Encoded, Encoded]) -> Ints:
    """Return each slot's index in each context, field by field, with gaps after a field's tokens.

    The first tokens always pair, because fading the token that attention rests on is nearly a
    jump. So do the last, from which the answer is read.
    """
    lengths = [len(end.context) for end in ends]
    first = [(0, 0)] if min(lengths) > 1 else []
    fields: dict[Field, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, end in enumerate(ends):
        for index in range(len(first), lengths[side] - 1):
            fields[end.fields[index]][side].append(index)
    middle = (itertools.zip_longest(*fields[key], fillvalue=_GAP) for key in sorted(fields))
    last = (lengths[0] - 1, lengths[1] - 1)
    return np.array([*first, *itertools.chain.from_iterable(middle), last]).T


class AlignedPath:
    """The slots of the path between two prompts, followed by the answer of each."""

    def __init__(self, anchor: Encoded, test: Encoded, *, zero_padding: bool) -> None:
        self.ends = anchor, test
        self.answers = list(dict.fromkeys([anchor.answer, test.answer]))
        shortest = min(map(len, self.answers))
        if len(self.answers) == 2 and anchor.answer[:shortest] == test.answer[:shortest]:
            raise InputError(
                "one answer's tokens are the start of the other's, so their probabilities "
                "overlap; use a separator that the tokenizer does not drop and that no answer "
                "contains"
            )
        index = paired_slots(self.ends)
        present = index != _GAP
        tokens = np.array(
            [np.take(end.context, i) for end, i in zip(self.ends, index, strict=True)]
        )
        if zero_padding:
            context = Slots(
                np.where(present, tokens, ZERO_EMBEDDING),
                np.tile(np.arange(index.shape[1]), (2, 1)),
                np.ones_like(present),
            )
        else:  # a token with no partner keeps its own embedding and position, and fades
            context = Slots(
                np.where(present, tokens, tokens[::-1]),
                np.where(present, index, index[::-1]),
                present,
            )
        self._context = context
        same = (context.tokens[0] == context.tokens[1]) & present.all(axis=0)
        same &= context.positions[0] == context.positions[1]
        self._shared = int(np.argmin(np.append(same[:-1], False)))
        self._branch, self._reach, self._reads = self._build_branch()

    def _twig(self, answer: tuple[int, ...]) -> Slots:
        twig = Slots.fixed(answer[:-1], range(len(answer) - 1))
        after = self._context.positions[:, -1:] + 1
        return Slots(twig.tokens, twig.positions + after, twig.present)

    def _build_branch(self) -> tuple[Slots, Ints, Ints]:
        """Return the slots that differ with t, with each answer as a twig after them."""
        parts = [self._context[self._shared :]]
        stem = size = len(parts[0])
        reach: list[int] = []
        reads: list[int] = []
        for answer in self.answers:
            fed = len(answer) - 1
            parts.append(self._twig(answer))
            reads += [stem - 1, *range(size, size + fed)]
            size += fed
            reach += [size] * fed
        return Slots.join(parts), np.array([size] * stem + reach), np.array(reads)

    @property
    def span(self) -> int:
        """The number of positions that the path needs."""
        return int(self._branch.positions.max()) + 1

    @property
    def least_span(self) -> int:
        """The number of positions in the shorter prompt with the shorter answer."""
        return int(self._context.positions[:, -1].min()) + min(map(len, self.answers))

    @property
    def fades(self) -> bool:
        """Whether some token is in only one of the prompts."""
        return not self._context.present.all()

    @property
    def moves(self) -> bool:
        """Whether some token has another position in each prompt."""
        return bool((self._context.positions[0] != self._context.positions[1]).any())

    @property
    def kind(self) -> tuple[object, ...]:
        """The mechanisms that this path relies on; an architecture may lack any of them."""
        return self.moves, self.fades, len(self.answers), self._shared > 0

    def chains(self, t: float) -> list[Row]:
        """Return one point as a row for each answer, for a model that cannot share a row."""
        return [
            Row.chain(Slots.join([self._context, self._twig(answer)]), answer, t)
            for answer in self.answers
        ]

    def rows(self, t: Floats, batch_tokens: int) -> list[Row]:
        """Return rows with one branch for each t, in order."""
        spare = spare_slots(self._shared, batch_tokens) if self._shared else 0
        per_row = max(1, spare // len(self._branch))
        return [self._row(part) for part in np.array_split(t, -(-t.size // per_row))]

    def split(self) -> tuple[Row, int]:
        """Return one point as a row, and how many of its first slots do not move with t."""
        return self._row(np.array([0.5])), self._shared

    def _row(self, t: Floats) -> Row:
        shared, size = self._shared, len(self._branch)
        starts = shared + size * np.arange(t.size)[:, None]
        return Row(
            Slots.join([self._context[:shared], *[self._branch] * t.size]),
            np.concatenate([np.zeros(shared), np.repeat(t, size)]),
            np.concatenate(
                [np.full(shared, shared + size * t.size), (starts + self._reach).ravel()]
            ),
            (starts + self._reads).ravel(),
            np.tile(np.concatenate(self.answers), t.size),
        )

    def totals(self, token_log_probs: Floats) -> Floats:
        """Return (ln q₀, ln q₁) for each t, from what was read from the rows."""
        per_point = token_log_probs.reshape(-1, self._reads.size)
        first, last = len(self.answers[0]), len(self.answers[-1])
        return np.array([per_point[:, :first].sum(axis=1), per_point[:, -last:].sum(axis=1)])
