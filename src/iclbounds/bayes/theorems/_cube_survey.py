"""Finds the largest values and slopes of a function on the unit cube, on a grid or by search."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.approx.bernstein import values_of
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


def _climb(f: CubeFunction, dim: int, side: float) -> tuple[Floats, float, Floats]:
    """Return the highest corner of [0, side]^k that flips lead to, its value, and axis slopes."""
    rng = np.random.default_rng(0)
    starts = [np.zeros(dim), np.ones(dim), *rng.integers(2, size=(_RANDOM_STARTS, dim))]
    best, highest, slopes = starts[0], -np.inf, np.zeros(dim)
    for corner in starts:
        reached = -np.inf
        while True:
            around = np.vstack([corner, np.abs(corner - np.eye(dim))])
            values = evaluate(f, side * around)
            slopes = np.maximum(slopes, np.abs(values[1:] - values[0]) / side)
            if values.max() <= reached:
                break
            corner, reached = around[values.argmax()], values.max()
            if values.argmax() == 0:
                break
        if reached > highest:
            best, highest = corner, reached
    return best, float(highest), slopes


def by_search(f: CubeFunction, dim: int, inner: float) -> Survey:
    """Survey the corners that climbing from a few starts reaches."""
    worst, highest, slopes = _climb(f, dim, 1.0)
    _, inner_maximum, inner_slopes = _climb(f, dim, inner) if inner else (worst, 0.0, slopes)
    inside = evaluate(f, inner * worst[None])
    slope = max(
        float(np.linalg.norm(np.maximum(slopes, inner_slopes))),
        _slope_from_inside(worst[None], np.array([highest]), inside, inner),
    )
    return Survey(worst, highest, max(inner_maximum, float(inside[0])), slope)
