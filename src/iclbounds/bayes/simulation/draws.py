"""Turns the drawn pairs of simulated prompts into the items of a walk."""

from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from iclbounds.bayes.simulation._walk import Walk
from iclbounds.bayes.tasks.family import Mixture
from iclbounds.bayes.tasks.lines import Lines
from iclbounds.bayes.tasks.tables import Tables
from iclbounds.core import checks, logs
from iclbounds.core.checks import Floats

_VALUES_PER_SLICE = 2**16
_STEPS_PER_SLICE = 2**17  # enough that the threads seldom wait for Python


class Drawn(NamedTuple):
    """The pairs of some prompts. `start` and `chances` have a row for each task."""

    walk: Walk
    start: Floats  # ln π(t)·p(query | t)
    chances: Floats  # of the query's answer


class PairSource(Protocol):
    """Draws the pairs of prompts from the true task."""

    def prompts_per_slice(self, n_demos: int) -> int:
        """Return how many prompts share one random stream."""

    def draw(self, rng: Any, demos: Any) -> Drawn:
        """Draw the queries with their answers, and then fill `demos`, a row for each prompt.

        A demonstration is its place among the walk's items.
        """


class TablePairs:
    """Pairs from a table, whose ratios are worked out once."""

    def __init__(self, tables: Tables, truth: int, mixture: Mixture) -> None:
        self._tables, self._truth, possible = tables, truth, tables.possible_pairs(truth)
        with checks.memory_for("a simulation of this model", tables.outputs.size):
            self._walk = Walk(tables.log_joint(possible), truth, mixture)
            self._items = np.zeros(tables.outputs[0].size, np.uint32)
            self._items[possible] = np.arange(possible.size)

    def prompts_per_slice(self, n_demos: int) -> int:
        n_tasks = len(self._tables.prior)
        return max(1, min(_STEPS_PER_SLICE // (n_demos + 1), _VALUES_PER_SLICE // n_tasks))

    def draw(self, rng: Any, demos: Any) -> Drawn:
        tables, tasks = self._tables, np.full(len(demos), self._truth)
        x, y = (each[:, 0] for each in tables.draw(tasks, 1, rng))
        start = np.log(tables.prior)[:, None] + logs.log(tables.inputs[:, x])
        demos[:] = self._items.take(tables.draw_numbered(tasks, demos.shape[1], rng))
        return Drawn(self._walk, start, tables.outputs[:, x, y])


class LinePairs:
    """Pairs from a line. No two are alike, so each is an item of its own."""

    def __init__(self, lines: Lines, truth: int, mixture: Mixture) -> None:
        self._truth, self._mixture = truth, mixture
        # Only the inputs' components along the offsets matter: at most one for each task.
        self._offsets = np.linalg.qr(lines.offsets(truth).T).R.T
        self._lines = replace(lines, weights=self._offsets, noise=1.0)

    def prompts_per_slice(self, n_demos: int) -> int:
        return max(1, _VALUES_PER_SLICE // ((n_demos + 1) * len(self._offsets)))

    def _log_densities(self, rng: Any, size: int) -> Floats:
        (inputs,), (outputs,) = self._lines.draw(np.array([self._truth]), size, rng)
        return -((outputs - self._offsets @ inputs.T) ** 2) / 2

    def draw(self, rng: Any, demos: Any) -> Drawn:
        chances, size = logs.exp(self._log_densities(rng, len(demos))), demos.size
        with checks.memory_for("a simulation of this model", 4 * size * len(self._offsets)):
            walk = Walk(self._log_densities(rng, size), self._truth, self._mixture)
        start = np.broadcast_to(np.log(self._lines.prior)[:, None], chances.shape)
        demos[:] = np.arange(size).reshape(demos.shape)
        return Drawn(walk, start, chances)
