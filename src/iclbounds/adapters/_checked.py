"""Masked passes, each kind checked against plain forward passes before it is trusted."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from iclbounds.adapters._alignment import AlignedPath
from iclbounds.adapters._network import Network, Scores, is_out_of_memory
from iclbounds.adapters._rows import Row, prefix_trees
from iclbounds.adapters._tokens import Encoded
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError


class UnfitArchitectureError(InputError):
    """The model does not follow the masks and positions that it is given."""


class CheckedPasses:
    """Runs rows, and remembers up to which length each kind of pass has been checked.

    A longer row is checked again, since a fault such as an unknown window shows only past it.
    """

    def __init__(self, network: Network) -> None:
        self._network = network
        self._checked: dict[Hashable, int] = {}
        self._trees_fail = False

    def _unfit(self, reason: str) -> UnfitArchitectureError:
        return UnfitArchitectureError(
            f"{type(self._network.model).__name__} cannot run a path: {reason}. A path needs "
            "rotary or learned positions, and 'sdpa' or 'eager' attention, which take a 4D mask"
        )

    def run(self, build: Callable[[int], Sequence[Row]]) -> tuple[list[Scores], int]:
        """Return the scores of the rows that `build` makes for a batch size, and their length."""
        network = self._network

        def attempt() -> tuple[list[Scores], int]:
            rows = build(network.batch_tokens)
            return network.run_rows(rows), max(map(len, rows), default=0)

        try:
            return network.within_memory(attempt)
        except (RuntimeError, TypeError, ValueError, IndexError, AttributeError) as error:
            if isinstance(error, InputError) or is_out_of_memory(error):
                raise
            raise self._unfit(f"it failed with {type(error).__name__}: {error}") from error

    def _check(
        self, kind: Hashable, length: int, prompts: Sequence[Encoded], log_probs: Floats
    ) -> None:
        network = self._network
        kind = kind, network.dtype, network.device
        if length <= self._checked.get(kind, 0):
            return
        plain = np.array([scores.log_probs.sum() for scores in network.run_plain(prompts)])
        tolerance = max(1e-4, 32 * network.epsilon)
        # Relative in the log, but never more than `tolerance` times 2 in the probability.
        if not np.allclose(log_probs, plain, rtol=tolerance / 2, atol=tolerance * 2):
            raise self._unfit(
                f"its ends give the log-probabilities {log_probs.round(5).tolist()}, and plain "
                f"forward passes give {plain.round(5).tolist()}"
            )
        self._checked[kind] = length

    def rounding(self, prompts: Sequence[Encoded]) -> list[float]:
        """Return how far rounding alone can move each answer's log-probability, in nats."""
        return [max(2e-4, 16 * self._network.epsilon) * len(p.answer) for p in prompts]

    def along(self, path: AlignedPath, t: Floats, *, check: bool) -> Floats:
        """Return (ln q₀, ln q₁) at each t. Both ends are checked whenever `t` holds them."""
        scores, length = self.run(lambda batch_tokens: path.rows(t, batch_tokens))
        log_q = path.totals(np.concatenate([each.log_probs for each in scores]))
        if check and 0 in t and 1 in t:
            answers = range(len(path.answers))
            prompts = [end.with_answer(path.answers[i]) for end in path.ends for i in answers]
            at_ends = [log_q[i, np.argmax(t == end)] for end in (0, 1) for i in answers]
            self._check(path.kind, length, prompts, np.array(at_ends))
        return log_q

    def sharing_prefixes(self, prompts: Sequence[Encoded]) -> list[Scores]:
        """Score prompts that start alike; plainly, if the model cannot share."""
        if not self._trees_fail:
            try:
                return self._trees(prompts)
            except UnfitArchitectureError:
                self._trees_fail = True
        return self._network.run_plain(prompts)

    def _trees(self, prompts: Sequence[Encoded]) -> list[Scores]:
        trees: list[tuple[Row, list[int]]] = []

        def build(batch_tokens: int) -> list[Row]:
            trees[:] = prefix_trees(prompts, batch_tokens)
            return [row for row, _ in trees]

        row_scores, length = self.run(build)
        scores: dict[int, Scores] = {}
        for (_, members), (log_probs, greedy) in zip(trees, row_scores, strict=True):
            start = 0
            for i in members:
                stop = start + len(prompts[i].answer)
                scores[i] = Scores(log_probs[start:stop], greedy[start:stop])
                start = stop
        # The last branch of a row has the most to ignore, and the longest the most to see.
        branching = [tree for tree in trees if len(tree[1]) > 1]
        _, members = max(branching or trees, key=lambda tree: len(tree[0]))
        probes = list({members[-1], max(scores, key=lambda i: len(prompts[i].tokens))})
        self._check(
            ("tree", bool(branching)),
            length,
            [prompts[i] for i in probes],
            np.array([scores[i].log_probs.sum() for i in probes]),
        )
        return [scores[i] for i in range(len(prompts))]
