"""Finds the largest values and slopes of a function on the unit cube, on a grid or by search."""

import collections
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.approx.grids import values_of
from iclbounds.core import checks
from iclbounds.core.checks import Floats

CubeFunction = Callable[[Floats], ArrayLike]

_RANDOM_STARTS = 4


class Survey(NamedTuple):
    """What was seen of a function."""

    worst_corner: Floats
    worst_value: float
    inner_maximum: float
    slope: float


def evaluate(f: CubeFunction, points: Floats) -> Floats:
    """Return the loss at each point, of shape (..., k)."""
    rows = points.reshape(-1, points.shape[-1])
    values = values_of(f, rows.copy(), rows.shape[:1])
    return checks.reals("the result of f", values, checks.NON_NEGATIVE).reshape(points.shape[:-1])


def grid_points(dim: int, degree: int) -> Floats:
    """Return the Bernstein grid, with the coordinates along the last axis."""
    points = np.array(list(itertools.product(range(degree + 1), repeat=dim))) / degree
    return points.reshape(*[degree + 1] * dim, dim)


def _slope_from_inside(points: Floats, values: Floats, inside: Floats, inner: float) -> float:
    """Return the steepest slope from inner·u to u. With it, no bound is below a value seen."""
    distances = (1 - inner) * np.linalg.norm(points, axis=-1)
    apart = distances > 0
    return float((np.abs(values - inside)[apart] / distances[apart]).max(initial=0))


def on_grids(f: CubeFunction, dim: int, degree: int, inner: float) -> tuple[Floats, Floats]:
    """Return the loss on a grid, and on the same grid shrunk to the inner region."""
    points = grid_points(dim, degree)
    values = evaluate(f, points)
    return values, values if inner == 1 else evaluate(f, inner * points)


def of_grids(values: Floats, inside: Floats, inner: float) -> Survey:
    """Survey the losses from `on_grids`."""
    dim, degree = values.ndim, len(values) - 1
    points = grid_points(dim, degree)
    grids = [(values, 1.0), (inside, inner)] if inner else [(values, 1.0)]
    slopes = [
        degree * max(np.abs(np.diff(grid, axis=i)).max() / side for grid, side in grids)
        for i in range(dim)
    ]
    slope = max(float(np.linalg.norm(slopes)), _slope_from_inside(points, values, inside, inner))
    corners = values[(slice(None, None, degree),) * dim]
    worst = np.array(np.unravel_index(corners.argmax(), corners.shape), dtype=float)
    return Survey(worst, float(corners.max()), float(inside.max()), slope)


class _Climb:
    """Seeks the highest corner of [0, side]^k by flipping axes, on at most `budget` points."""

    def __init__(self, f: CubeFunction, dim: int, side: float, budget: int) -> None:
        self._f, self._dim, self._side, self.budget = f, dim, side, budget
        self.best, self.highest, self.slopes = np.zeros(dim), -np.inf, np.zeros(dim)
        rng = np.random.default_rng(0)
        starts = [np.zeros(dim), np.ones(dim), *rng.integers(2, size=(_RANDOM_STARTS, dim))]
        # The starts take their steps in turn, so that no one of them uses up the budget.
        corners = collections.deque(starts)
        while corners and self.budget > dim:
            if (higher := self._step(corners.popleft())) is not None:
                corners.append(higher)

    def _measure(self, corners: Floats) -> Floats:
        values = evaluate(self._f, self._side * corners)
        self.budget -= len(corners)
        if values.max() > self.highest:
            self.best, self.highest = corners[values.argmax()], float(values.max())
        return values

    def _step(self, corner: Floats) -> Floats | None:
        """Return a higher corner, or None if no single flip raises the loss."""
        tried = np.vstack([corner, np.abs(corner - np.eye(self._dim))])
        values = self._measure(tried)
        gains = values[1:] - values[0]
        self.slopes = np.maximum(self.slopes, np.abs(gains) / self._side)
        # Flips that help alone often help together: try all of them, the best half, and so on.
        counts = (gains > 0).sum() >> np.arange(self._dim.bit_length())
        counts = counts[counts > 1][: self.budget]
        if counts.size:
            ranks = np.argsort(np.argsort(-gains))
            jumps = np.abs(corner - (ranks < counts[:, None]))
            tried, values = np.vstack([tried, jumps]), np.append(values, self._measure(jumps))
        return tried[values.argmax()] if values.argmax() else None


def by_search(f: CubeFunction, dim: int, inner: float, max_points: int) -> Survey:
    """Survey the corners that climbing from a few starts reaches, on at most `max_points` points.

    The slopes need one corner's neighbours in each of the two cubes, so 2k + 3 points at least.
    """
    budget = max(max_points - 1, 2 * (dim + 1))
    inner_budget = budget // 2 if 0 < inner < 1 else 0
    outer = _Climb(f, dim, 1.0, budget - inner_budget)
    within = _Climb(f, dim, inner, inner_budget + outer.budget if inner_budget else 0)
    worst, highest = outer.best, outer.highest
    inside = evaluate(f, inner * worst[None])
    slope = max(
        float(np.linalg.norm(np.maximum(outer.slopes, within.slopes))),
        _slope_from_inside(worst[None], np.array([highest]), inside, inner),
    )
    return Survey(worst, highest, max(within.highest, float(inside[0])), slope)
