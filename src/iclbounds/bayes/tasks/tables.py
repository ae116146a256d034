"""A task model's checked tables, in the form that every computation reads."""

import functools
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from iclbounds.bayes.tasks.divergence import kl_terms
from iclbounds.bayes.tasks.family import Family, answer_gaps
from iclbounds.bayes.tasks.log_ratio import FiniteRatio
from iclbounds.bayes.tasks.row_sampler import RowSampler
from iclbounds.bayes.tasks.symbols import Symbols
from iclbounds.core import logs
from iclbounds.core.blocks import blocks
from iclbounds.core.checks import Floats, Ints
from iclbounds.core.errors import InputError

_VALUES_PER_BLOCK = 2**20


@dataclass(frozen=True)
class Tables(Family):
    """p(x | t) and p(y | x, t), with their symbols."""

    inputs: Floats
    outputs: Floats
    input_symbols: Symbols
    output_symbols: Symbols

    def _blocks(self) -> Iterator[slice]:
        """Split the inputs, so that nothing as large as the table of outputs is made beside it."""
        n_tasks, n_inputs, n_outputs = self.outputs.shape
        size = max(1, _VALUES_PER_BLOCK // (n_tasks * n_outputs))
        return (slice(start, start + size) for start in range(0, n_inputs, size))

    def log_joint(self, pairs: Ints, tasks: int | slice = slice(None)) -> Floats:
        """Return ln p(x, y | t), with a row for each task and the pairs x·Y + y along it."""
        x, y = np.divmod(pairs, self.outputs.shape[2])
        return logs.log(self.inputs[tasks][..., x]) + logs.log(self.outputs[tasks][..., x, y])

    def possible_pairs(self, task: int) -> Ints:
        """Return the pairs x·Y + y that a task can draw."""
        return np.flatnonzero((self.inputs[task, :, None] > 0) & (self.outputs[task] > 0))

    def refuse_twins(self) -> None:
        """Refuse two tasks with one joint distribution (Assumption 4.1)."""
        digests = [hashlib.sha256() for _ in self.prior]
        for part in self._blocks():
            block = logs.log(self.inputs[:, part, None]) + logs.log(self.outputs[:, part])
            for digest, row in zip(digests, block.round(13) + 0.0, strict=True):
                digest.update(row.tobytes())
        seen: dict[bytes, int] = {}
        for task, digest in enumerate(digests):
            twin = seen.setdefault(digest.digest(), task)
            if twin != task:
                raise InputError(
                    f"the tasks {self.tasks.labels[twin]!r} and {self.tasks.labels[task]!r} cannot "
                    "be told apart: they give every (input, output) pair the same probability, "
                    "which violates Assumption 4.1"
                )

    def kl(self, truth: int) -> Floats:
        """Return KL(P_truth ‖ P_t) for each task, by the chain rule."""
        parts = (self.outputs[:, part] for part in self._blocks())
        conditional = np.hstack([kl_terms(block[truth], block).sum(axis=2) for block in parts])
        marginal = kl_terms(self.inputs[truth], self.inputs)
        return np.maximum(0, (marginal + logs.times(self.inputs[truth], conditional)).sum(axis=1))

    def log_ratio(self, truth: int, rival: int) -> FiniteRatio:
        possible = self.possible_pairs(truth)
        own = self.log_joint(possible, truth)
        return FiniteRatio(own, self.log_joint(possible, rival) - own)

    def _queries(self, truth: int, query: Any) -> Any:
        return self.inputs[truth] > 0 if query is None else [self.input_symbols.index(query)]

    def query_logs(self, truth: int, query: Any = None) -> Floats:
        return logs.log(self.inputs[:, self._queries(truth, query)])

    def gaps(self, truth: int, query: Any = None) -> tuple[Floats, Floats]:
        parts = (answer_gaps(self.outputs[:, part], truth) for part in self._blocks())
        largest, shared = map(np.concatenate, zip(*parts, strict=True))
        queries = self._queries(truth, query)
        return largest[queries], shared[queries]

    def distinct_queries(self, truth: int) -> list[Any]:
        possible = np.flatnonzero(self.inputs[truth])
        places = np.unique(self.inputs[:, possible], axis=1, return_index=True)[1]
        return [self.input_symbols.labels[x] for x in possible[places]]

    def _rows_of(self, tasks: slice) -> Floats:
        """Return the distributions that these tasks draw from, as the rows of a table."""
        joint = self.inputs[tasks, :, None] * self.outputs[tasks]
        return joint.reshape(len(joint), -1)

    @functools.cached_property
    def _sampler(self) -> RowSampler:
        return RowSampler(self._rows_of(slice(None)))

    @functools.cached_property
    def _last_used(self) -> dict[int, RowSampler]:
        return {}

    def _sampler_for(self, tasks: Ints) -> tuple[RowSampler, Ints]:
        """Return a sampler, and the tasks' places in it. One task alone needs no large table."""
        if (tasks != (task := int(tasks[0]))).any():
            return self._sampler, tasks
        if (sampler := self._last_used.get(task)) is None:
            self._last_used.clear()
            sampler = self._last_used[task] = RowSampler(self._rows_of(slice(task, task + 1)))
        return sampler, tasks - task

    def draw_numbered(self, tasks: Ints, length: int, rng: Any) -> Ints:
        """Draw the pairs of `draw` as the numbers x·Y + y."""
        sampler, rows = self._sampler_for(tasks)
        return sampler.draw(rows, length, rng)

    def draw(self, tasks: Ints, length: int, rng: Any) -> tuple[Ints, Ints]:
        pairs = self.draw_numbered(tasks, length, rng)
        inputs = pairs // self.outputs.shape[2]
        for part in blocks(pairs.shape):
            pairs[part] -= inputs[part] * self.outputs.shape[2]
        return inputs, pairs

    def labelled_pairs(self, inputs: Ints, outputs: Ints) -> list[tuple[Any, Any]]:
        xs, ys = self.input_symbols.labels, self.output_symbols.labels
        return [(xs[x], ys[y]) for x, y in zip(inputs, outputs, strict=True)]
