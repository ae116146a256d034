"""Draws the pairs of simulated prompts, for each kind of task."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from iclbounds.bayes.simulation._walk import Walk
from iclbounds.bayes.tasks.family import Mixture
from iclbounds.bayes.tasks.lines import Lines
from iclbounds.bayes.tasks.tables import Tables
from iclbounds.core import checks, logs
from iclbounds.core.checks import Floats

_VALUES_A_SLICE = 2**16


class Sampler:
    """Draws indices with given probabilities, in constant time each."""

    def __init__(self, probs: Floats) -> None:
        self._cumulative = np.append(np.cumsum(probs[:-1]), np.inf)
        cells = 2 ** min(20, max(10, probs.size.bit_length() + 4))
        edges = np.arange(cells) / cells
        self._guide = np.searchsorted(self._cumulative, edges, side="right").astype(np.uint32)

    def __call__(self, rng: Any, *shape: int, compiled: bool) -> Any:
        uniforms = rng.random(shape)
        if not compiled:
            return np.searchsorted(self._cumulative, uniforms, side="right")
        from iclbounds.bayes.simulation._kernels import draw

        return draw(self._cumulative, self._guide, uniforms.ravel()).reshape(shape)


class Drawn(NamedTuple):
    """The pairs of some prompts. `start` and `chances` have a row for each task."""

    walk: Walk
    demos: Any  # places among the walk's items, with a row for each prompt
    start: Floats  # ln π(t)·p(query | t)
    chances: Floats  # of the query's answer


class PairSource(Protocol):
    """Draws the pairs of prompts from the true task."""

    def prompts_a_slice(self, n_demos: int) -> int:
        """Return how many prompts share one random stream."""

    def draw(self, rng: Any, n_prompts: int, n_demos: int, compiled: bool) -> Drawn:
        """Draw the queries with their answers, and then the demonstrations."""


class TablePairs:
    """Pairs from a table, whose ratios are worked out once."""

    def __init__(self, tables: Tables, truth: int, mixture: Mixture) -> None:
        self._tables, self._pairs = tables, tables.possible_pairs(truth)
        with checks.memory_for("a simulation of this model", tables.outputs.size):
            self._walk = Walk(tables.log_joint(self._pairs), truth, mixture)
            self._sampler = Sampler(np.exp(tables.log_joint(self._pairs, truth)))

    def prompts_a_slice(self, n_demos: int) -> int:
        return max(1, _VALUES_A_SLICE // max(n_demos + 1, len(self._tables.prior)))

    def draw(self, rng: Any, n_prompts: int, n_demos: int, compiled: bool) -> Drawn:
        tables = self._tables
        x, y = np.divmod(
            self._pairs[self._sampler(rng, n_prompts, compiled=compiled)], tables.outputs.shape[2]
        )
        start = np.log(tables.prior)[:, None] + logs.log(tables.inputs[:, x])
        demos = self._sampler(rng, n_prompts, n_demos, compiled=compiled)
        return Drawn(self._walk, demos, start, tables.outputs[:, x, y])


class LinePairs:
    """Pairs from a line. No two are alike, so each is an item of its own."""

    def __init__(self, lines: Lines, truth: int, mixture: Mixture) -> None:
        self._lines, self._truth, self._mixture = lines, truth, mixture
        # Only the inputs' components along the offsets matter: at most one for each task.
        self._offsets = np.linalg.qr(lines.offsets(truth).T).R.T

    def prompts_a_slice(self, n_demos: int) -> int:
        return max(1, _VALUES_A_SLICE // ((n_demos + 1) * len(self._offsets)))

    def _log_densities(self, rng: Any, size: int) -> Floats:
        shifts = self._offsets @ rng.standard_normal((self._offsets.shape[1], size))
        return -((rng.standard_normal(size) - shifts) ** 2) / 2

    def draw(self, rng: Any, n_prompts: int, n_demos: int, compiled: bool) -> Drawn:
        chances, size = logs.exp(self._log_densities(rng, n_prompts)), n_prompts * n_demos
        with checks.memory_for("a simulation of this model", 4 * size * len(self._offsets)):
            walk = Walk(self._log_densities(rng, size), self._truth, self._mixture)
        start = np.broadcast_to(np.log(self._lines.prior)[:, None], chances.shape)
        return Drawn(walk, np.arange(size).reshape(n_prompts, n_demos), start, chances)
