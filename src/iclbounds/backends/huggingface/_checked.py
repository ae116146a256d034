"""Passes that are checked against plainer ones, and replaced by them where they differ."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol, TypeVar

import numpy as np

from iclbounds.backends.huggingface import _noise
from iclbounds.backends.huggingface._network import FailedPassError, Network, Scores
from iclbounds.backends.huggingface._rows import (
    Row,
    padded_row,
    prefix_trees,
    prompt_row,
    spare_slots,
)
from iclbounds.backends.huggingface._structure import Structure
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.text.tokens import Encoded


class _HasLogProbs(Protocol):
    @property
    def log_probs(self) -> Floats: ...


_Result = TypeVar("_Result")
_Measured = TypeVar("_Measured", bound=_HasLogProbs)


class CheckedPasses:
    """Runs rows, and remembers up to which size each kind of pass has been checked.

    `Structure` rules a kind out before it is used. One that it allows is checked on the real
    rows, and again on longer ones, since a fault such as an unknown window shows only past it.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        self._setup: Hashable = None
        self.structure = Structure(network)
        self._passed: dict[Hashable, tuple[int, int]] = {}
        self._failed: dict[Hashable, float] = {}

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """Take the model, which must be causal. The other methods run within this."""
        network = self.network
        with network.measuring():
            if self._setup != network.setup:
                self._setup, self.structure = network.setup, Structure(network)
                self._passed, self._failed = {}, {}
            if not self.structure.is_causal:
                raise InputError(
                    f"{network.architecture.name} is not causal: its predictions change with "
                    "later tokens, so it would read the answer that it is scored on"
                )
            yield

    def is_due(self, kind: Hashable, length: int, span: int) -> bool:
        """Return whether no pass of this kind has been checked on so many slots and positions."""
        slots, positions = self._passed.get(kind, (0, 0))
        return length > slots or span > positions

    def may_try(self, kind: Hashable, length: int) -> bool:
        """Return whether no pass of this kind, this long or shorter, has failed its check."""
        return length < self._failed.get(kind, math.inf)

    def record(self, kind: Hashable, length: int, span: int, *, passed: bool) -> bool:
        """Remember the result of a check, and return it."""
        if passed:
            slots, positions = self._passed.get(kind, (0, 0))
            self._passed[kind] = max(slots, length), max(positions, span)
        else:
            self._failed[kind] = length
        return passed

    def gap(self, row: Row, log_probs: Floats, *, in_company: bool = True) -> float:
        """Return how far `log_probs` are from those of `row` alone; 0 if rounding explains it."""
        (alone,) = self.network.score([row])
        gaps = np.abs(np.nan_to_num(log_probs) - np.nan_to_num(alone.log_probs))  # −inf in both
        is_noise = _noise.explains(self.network, row, gaps, in_company=in_company)
        return 0.0 if is_noise else float(gaps.max())

    def run(self, rows: Sequence[Row]) -> list[Scores]:
        """Score each row's targets."""
        return self.in_batches(self.network.score, rows)

    def in_batches(
        self,
        measure: Callable[[Sequence[Row]], list[_Measured]],
        rows: Sequence[Row],
        share: float = 1.0,
    ) -> list[_Measured]:
        """Measure rows in padded batches or, where padding would change them, one by one."""
        found: dict[int, _Measured] = {}
        for batch in self.network.batches(rows, share):
            own = self._one_batch(measure, [rows[i] for i in batch])
            found.update(zip(batch, own, strict=True))
        return [found[i] for i in range(len(rows))]

    def _one_batch(
        self, measure: Callable[[Sequence[Row]], list[_Measured]], rows: Sequence[Row]
    ) -> list[_Measured]:
        longest, most_padded = rows[0], rows[-1]
        kind, size = ("padding", longest.needs_mask), (len(longest), longest.span)
        if len(rows) > 1 and self.structure.takes_batches and self.may_try(kind, len(longest)):
            found = measure(rows)
            if len(most_padded) == len(longest) or not self.is_due(kind, *size):
                return found
            gap = self.gap(most_padded, found[-1].log_probs, in_company=False)
            if self.record(kind, *size, passed=not gap):
                return found
        return [measure([row])[0] for row in rows]

    def share(
        self, kind: Hashable, rows: Sequence[Row], agrees: Callable[[list[Scores]], bool]
    ) -> list[Scores] | None:
        """Return the scores of rows with branches, or None if the model cannot share them."""
        size = max(map(len, rows)), max(row.span for row in rows)
        limit = self.network.architecture.slot_limit or math.inf
        if size[0] > limit or not (self.structure.shares_rows and self.may_try(kind, size[0])):
            return None
        try:
            scores = self.run(rows)
        except FailedPassError:
            self.record(kind, *size, passed=False)
            return None
        if self.is_due(kind, *size) and not self.record(kind, *size, passed=agrees(scores)):
            return None
        return scores

    def attempt(self, work: Callable[[], _Result]) -> _Result:
        """Run `work` on the model, again with smaller batches if memory runs out."""

        def measured() -> _Result:
            with self.measuring():
                return work()

        return self.network.batch_size.within_memory(measured)

    def plain(self, prompts: Sequence[Encoded]) -> list[Scores]:
        """Score each answer by an ordinary forward pass."""
        return self.attempt(lambda: self.run([prompt_row(prompt) for prompt in prompts]))

    def sharing_prefixes(self, groups: Sequence[Sequence[Encoded]]) -> list[Scores]:
        """Score the groups in turn, each of which starts alike; plainly, if rows cannot branch."""
        prompts = [prompt for group in groups for prompt in group]
        group_of = [number for number, group in enumerate(groups) for _ in group]
        regimes = defaultdict(list)
        for index, prompt in enumerate(prompts):
            regimes[self.network.architecture.regime(len(prompt.tokens) - 1)].append(index)
        scores: dict[int, Scores] = {}
        for members in regimes.values():
            alike = [prompts[i] for i in members]
            work = functools.partial(self._trees, alike, [group_of[i] for i in members])
            shared = self.attempt(work)
            scores.update(zip(members, shared or self.plain(alike), strict=True))
        return [scores[i] for i in range(len(prompts))]

    def _trees(self, prompts: Sequence[Encoded], group_of: Sequence[int]) -> list[Scores] | None:
        trees = []
        for _, run in itertools.groupby(range(len(prompts)), key=group_of.__getitem__):
            group = list(run)
            prefix = max(len(prompts[i].context) for i in group)
            spare = spare_slots(prefix, self.network.batch_size.tokens)
            own = prefix_trees([prompts[i] for i in group], spare)
            trees += [(row, [group[i] for i in members]) for row, members in own]
        branching = [tree for tree in trees if tree[0].needs_mask]
        if not branching:
            return None

        def by_prompt(row_scores: list[Scores]) -> list[Scores]:
            scores: dict[int, Scores] = {}
            for (_, members), of_row in zip(trees, row_scores, strict=True):
                start = 0
                for i in members:
                    stop = start + len(prompts[i].answer)
                    scores[i] = Scores._make(column[start:stop] for column in of_row)
                    start = stop
            return [scores[i] for i in range(len(prompts))]

        def agrees(row_scores: list[Scores]) -> bool:
            # The last branch of a row has the most to ignore, and the longest the most to see.
            last = max(branching, key=lambda tree: len(tree[0]))[1][-1]
            shared = [i for _, members in branching for i in members]
            longest = max(shared, key=lambda i: len(prompts[i].tokens))
            scores = by_prompt(row_scores)
            return not any(
                self.gap(prompt_row(prompts[i]), scores[i].log_probs) for i in {last, longest}
            )

        row_scores = self.share("tree", [row for row, _ in trees], agrees)
        return row_scores and by_prompt(row_scores)

    def mask_fault(self, row: Row) -> str | None:
        """Return why the model cannot hide some of this row's tokens, if it cannot."""
        limit = self.network.architecture.slot_limit
        if limit is not None and len(row) > limit:
            return (
                f"past {limit} tokens its layers depend on a token's index in the sequence, which "
                "counts masked tokens too"
            )
        return self.structure.mask_fault

    def padded(self, prompt: Encoded, n_pads: int, at: int) -> tuple[float, float]:
        """Return the answer's log-probability with zero pads in attention, and with them masked."""
        zero, masked = (padded_row(prompt, n_pads, at, masked=each) for each in (False, True))

        def work() -> tuple[float, float]:
            fault = self.mask_fault(masked) if masked.needs_mask else None
            if not fault:
                with_zeros, with_mask = (each.log_probs for each in self.run([zero, masked]))
                if not (gap := self.gap(prompt_row(prompt), with_mask)):
                    return with_zeros.sum(), with_mask.sum()
                fault = beyond_rounding(gap)
            raise InputError(f"{self.network.architecture.name} cannot mask pads: {fault}")

        return self.attempt(work)

    def rounding(self, prompts: Sequence[Encoded]) -> list[float]:
        """Return how far rounding alone can move each answer's log-probability, in nats."""
        with self.measuring():
            return [_noise.allowance(self.network, prompt_row(prompt)) for prompt in prompts]


def beyond_rounding(gap: float) -> str:
    """Return the cause of a refusal that only a comparison has found."""
    return (
        f"a forward pass with masked tokens differs by {gap:.2g} nats from what plain forward "
        "passes give, which is more than the model's rounding error explains"
    )
