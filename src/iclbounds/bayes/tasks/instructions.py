"""How likely an instruction is under each task: from a table, or from a density on vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.bayes.tasks.symbols import Symbols
from iclbounds.core import checks, logs
from iclbounds.core.checks import Floats, Ints
from iclbounds.core.errors import InputError
from iclbounds.core.labels import Labels, labels_of, places


def as_vectors(name: str, items: Sequence[Any] | Floats, dim: int) -> Floats:
    """Return vectors as the rows of an array. In one dimension a number will do."""
    points = checks.reals(f"each {name}", items)
    if points.shape[1:] != (dim,) and points.shape != (0,) and (dim, points.ndim) != (1, 1):
        raise InputError(f"each {name} must have {dim} entries, got shape {points.shape[1:]}")
    return points.reshape(-1, dim)


class InstructionTable:
    """A finite set of instructions."""

    def __init__(self, table: Floats, symbols: Symbols, headings: Labels | None = None) -> None:
        self.table = table
        #: The columns of the pandas table that it came from, if it was given no labels.
        self.headings = headings
        self._labels = symbols.labels
        self._symbols = symbols
        self._log_table = logs.log(table)

    def _log_likelihoods(self, instructions: Sequence[Any]) -> Floats:
        """Return ln p(i | t), with a row for each task."""
        return self._log_table[:, self._symbols.indices(instructions)]


class InstructionDensity:
    """Instructions as vectors, with p(i | t) ∝ exp(−G·√(‖i − c_t‖² + h²)).

    The score ∇ ln p never exceeds G in norm, as Assumption 4.2 requires, whereas a Gaussian's score
    is unbounded. Pass the density as the `instructions` of a `TaskModel`.

    Parameters
    ----------
    centers : array_like
        c_t, of shape (tasks, d).
    score_norm : float, default 1.0
        G > 0.
    smoothing : float, default 0.0
        h ≥ 0. At 0 the density is not differentiable at its centre, where the score is taken as 0.

    Examples
    --------
    >>> import iclbounds as ib
    >>> density = ib.InstructionDensity([[1.0], [-1.0]])
    >>> model = ib.TaskModel.from_functions({"id": int, "not": lambda x: 1 - x}, inputs=[0, 1],
    ...                                     instructions=density)
    >>> model.posterior(ib.Prompt([], 0, instruction=[0.5])).probs.round(3)
    array([0.731, 0.269])
    """

    def __init__(
        self, centers: ArrayLike, *, score_norm: float = 1.0, smoothing: float = 0.0
    ) -> None:
        array = checks.reals("centers", centers)
        if array.ndim not in (1, 2) or array.size == 0:
            raise InputError(f"centers must have the shape (tasks, d), got {array.shape}")
        self._centers: Floats = checks.frozen(array.reshape(len(array), -1))
        self._score_norm = checks.real("score_norm", score_norm, checks.POSITIVE)
        self._smoothing = checks.real("smoothing", smoothing, checks.NON_NEGATIVE)
        self._tasks = labels_of(centers)

    def _for_tasks(self, tasks: Labels | None) -> InstructionDensity:
        """Return the density with its centres, if they are labelled, in the order of `tasks`."""
        order = None if tasks is None else places("centers", self._tasks, tasks)
        if order is None:
            return self
        return InstructionDensity(
            self._centers[order], score_norm=self._score_norm, smoothing=self._smoothing
        )

    @property
    def centers(self) -> Floats:
        """Each task's likeliest instruction."""
        return self._centers

    @property
    def score_norm(self) -> float:
        """G, the bound on the score of one instruction."""
        return self._score_norm

    @property
    def _labels(self) -> tuple[Any, ...]:
        """The centres as tuples: the instructions that are drawn when none are named."""
        return tuple(dict.fromkeys(map(tuple, self._centers.tolist())))

    def _points(self, instructions: Sequence[Any] | Floats) -> Floats:
        return as_vectors("instruction", instructions, self._centers.shape[1])

    def _distances(self, offsets: Floats) -> Floats:
        return np.hypot.reduce(offsets, axis=1, initial=self._smoothing)

    def _log_likelihoods(self, instructions: Sequence[Any] | Floats) -> Floats:
        """Return ln p(i | t), up to one constant for all tasks, with a row for each task."""
        points = self._points(instructions)
        distances = np.array([self._distances(points - c) for c in self._centers])
        nearest, least = self._centers[distances.argmin(axis=0)], distances.min(axis=0)
        # Far from every centre the distances agree in all their digits, so take each one's excess
        # over the least as a difference of squares.
        for distance, center in zip(distances, self._centers, strict=True):
            mean = distance / 2 + least / 2
            usable = (mean > 0) & (mean < np.inf)
            middle = (points[usable] - center) / 2 + (points[usable] - nearest[usable]) / 2
            distance[usable] = np.vecdot(nearest[usable] - center, middle / mean[usable, None])
        return -self._score_norm * distances

    def _draw(self, tasks: Ints, rng: Any) -> Floats:
        """Draw from p(i | t), which is a mixture of normals over their variance."""
        dim, g, h = self._centers.shape[1], self._score_norm, self._smoothing
        if g * h < 1e-8:  # the density is then within 1e-8 of the one with a tip
            variances = rng.gamma((dim + 1) / 2, 2, len(tasks)) / g**2
        else:
            from scipy.stats import geninvgauss

            variances = geninvgauss.rvs((dim + 1) / 2, g * h, size=len(tasks), random_state=rng)
            variances *= h / g
        offsets = np.sqrt(variances)[:, None] * rng.standard_normal((len(tasks), dim))
        return self._centers[tasks] + offsets

    def _scores(self, instructions: Sequence[Any] | Floats, weights: Floats) -> Floats:
        """Return Σ_t weights[t]·∇ ln p(i | t), with a row for each instruction."""
        points = self._points(instructions)
        total = np.zeros_like(points)
        for center, weight in zip(self._centers, weights, strict=True):
            distances = self._distances(points - center)[:, None]
            total += weight * ((center - points) / np.where(distances > 0, distances, 1))
        return self._score_norm * total
