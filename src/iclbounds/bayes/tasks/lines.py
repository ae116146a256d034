"""Tasks that are lines with normal inputs and noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from iclbounds.bayes.tasks.family import Family, answer_gaps
from iclbounds.bayes.tasks.instructions import as_vectors
from iclbounds.bayes.tasks.log_ratio import NormalRatio
from iclbounds.core import logs
from iclbounds.core.checks import Floats, Ints


def line_means(inputs: Floats, weights: Floats) -> Floats:
    """Return w·x at each position, with a row of weights for each prompt."""
    return np.einsum("pnd,pd->pn", inputs, weights)


def draw_lines(
    weights: Floats, noise: float, length: int, rng: Any, root: Floats | None = None
) -> tuple[Floats, Floats]:
    """Draw x ~ N(0, rootᵀ·root or I) and y = w·x + σ·ε, with a row of weights for each prompt."""
    if root is None:
        inputs = rng.standard_normal((len(weights), length, weights.shape[1]))
    else:
        inputs = rng.standard_normal((len(weights), length, len(root))) @ root
    outputs = rng.standard_normal((len(weights), length))
    outputs *= noise
    outputs += line_means(inputs, weights)
    return inputs, outputs


def _farthest_apart(distances: Floats) -> Floats:
    """Return the u in [0, 1] at which exp(−u²/2) − exp(−(u + d)²/2) is largest, for each d."""
    u = np.full(distances.shape, 0.5)
    for step in 0.5 ** np.arange(2, 42):
        rises = np.log1p(distances / u) > distances * (u + distances / 2)
        u += np.where(rises, step, -step)
    return u


@dataclass(frozen=True)
class Lines(Family):
    """x ~ N(0, I) and y = w_t·x + σ·ε."""

    weights: Floats
    noise: float

    def points(self, name: str, inputs: Sequence[Any]) -> Floats:
        """Return inputs as the rows of an array."""
        return as_vectors(name, inputs, self.weights.shape[1])

    def offsets(self, truth: int) -> Floats:
        """Return (w_t − w*)/σ for each task."""
        return (self.weights - self.weights[truth]) / self.noise

    def kl(self, truth: int) -> Floats:
        return (self.offsets(truth) ** 2).sum(axis=1) / 2

    def log_ratio(self, truth: int, rival: int) -> NormalRatio:
        offset = (self.weights[rival] - self.weights[truth]) / self.noise
        return NormalRatio(float(offset @ offset))

    def query_logs(self, truth: int, query: Any = None) -> Floats:
        if query is not None:
            self.points("query", [query])
        return np.zeros((len(self.prior), 1))  # all tasks draw their inputs alike

    def gaps(self, truth: int, query: Any = None) -> tuple[Floats, Floats]:
        if query is None:  # far enough out, the true line's answer is no rival's
            return np.ones((1, len(self.prior) - 1)), np.ones(1)
        with np.errstate(over="ignore", invalid="ignore"):
            means = self.offsets(truth) @ self.points("query", [query])[0]
        # From 40σ on, two densities share nothing that a float can hold.
        means = np.clip(np.nan_to_num(means, nan=40), -40, 40)
        answers = -np.sign(means) * _farthest_apart(np.abs(means))
        return answer_gaps(logs.exp(-((answers - means[:, None, None]) ** 2) / 2), truth)

    def distinct_queries(self, truth: int) -> list[Any]:
        return [(0.0,) * self.weights.shape[1]]

    def draw(self, tasks: Ints, length: int, rng: Any) -> tuple[Floats, Floats]:
        return draw_lines(self.weights[tasks], self.noise, length, rng)

    def labelled_pairs(self, inputs: Floats, outputs: Floats) -> list[tuple[Any, Any]]:
        return list(zip(map(tuple, inputs.tolist()), outputs.tolist(), strict=True))
