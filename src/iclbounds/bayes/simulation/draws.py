"""Draws the pairs of simulated prompts, for each kind of task."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from iclbounds.bayes.simulation._walk import Walk
from iclbounds.bayes.simulation.row_sampler import RowSampler
from iclbounds.bayes.tasks.family import Mixture
from iclbounds.bayes.tasks.lines import Lines
from iclbounds.bayes.tasks.tables import Tables
from iclbounds.core import checks, logs
from iclbounds.core.checks import Floats

_VALUES_A_SLICE = 2**16
_STEPS_A_SLICE = 2**17  # enough that the threads seldom wait for Python


def random_stream(entropy: list[int]) -> "np.random.Generator":
    """Return a generator of the kind that `draw_indices` needs."""
    return np.random.Generator(np.random.SFC64(entropy))


def draw_indices(sampler: RowSampler, stream: Any, out: Any, *, compiled: bool) -> None:
    """Fill a matrix with indices from a sampler of one row. The kernel draws as NumPy does."""
    if not compiled:
        out[:] = sampler(np.zeros(len(out), np.int64), stream.random(out.shape))
        return
    from iclbounds.bayes.simulation._draw_kernels import draw_from_one_row

    state = stream.bit_generator.state
    draw_from_one_row(sampler.cumulative, sampler.guide, state["state"]["state"], out)
    stream.bit_generator.state = state


class Drawn(NamedTuple):
    """The pairs of some prompts. `start` and `chances` have a row for each task."""

    walk: Walk
    start: Floats  # ln π(t)·p(query | t)
    chances: Floats  # of the query's answer


class PairSource(Protocol):
    """Draws the pairs of prompts from the true task."""

    def prompts_a_slice(self, n_demos: int) -> int:
        """Return how many prompts share one random stream."""

    def draw(self, rng: Any, demos: Any, compiled: bool) -> Drawn:
        """Draw the queries with their answers, and then fill `demos`, a row for each prompt.

        A demonstration is its place among the walk's items.
        """


class TablePairs:
    """Pairs from a table, whose ratios are worked out once."""

    def __init__(self, tables: Tables, truth: int, mixture: Mixture) -> None:
        self._tables, self._pairs = tables, tables.possible_pairs(truth)
        with checks.memory_for("a simulation of this model", tables.outputs.size):
            self._walk = Walk(tables.log_joint(self._pairs), truth, mixture)
            self._sampler = RowSampler(np.exp(tables.log_joint(self._pairs, truth))[None])

    def prompts_a_slice(self, n_demos: int) -> int:
        n_tasks = len(self._tables.prior)
        return max(1, min(_STEPS_A_SLICE // (n_demos + 1), _VALUES_A_SLICE // n_tasks))

    def draw(self, rng: Any, demos: Any, compiled: bool) -> Drawn:
        tables = self._tables
        queries = np.empty((len(demos), 1), np.uint32)
        draw_indices(self._sampler, rng, queries, compiled=compiled)
        x, y = np.divmod(self._pairs[queries[:, 0]], tables.outputs.shape[2])
        start = np.log(tables.prior)[:, None] + logs.log(tables.inputs[:, x])
        draw_indices(self._sampler, rng, demos, compiled=compiled)
        return Drawn(self._walk, start, tables.outputs[:, x, y])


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

    def draw(self, rng: Any, demos: Any, compiled: bool) -> Drawn:
        chances, size = logs.exp(self._log_densities(rng, len(demos))), demos.size
        with checks.memory_for("a simulation of this model", 4 * size * len(self._offsets)):
            walk = Walk(self._log_densities(rng, size), self._truth, self._mixture)
        start = np.broadcast_to(np.log(self._lines.prior)[:, None], chances.shape)
        demos[:] = np.arange(size).reshape(demos.shape)
        return Drawn(walk, start, chances)
