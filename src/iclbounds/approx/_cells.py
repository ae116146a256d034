"""Interpolants on the cells of a grid, which give many points of a tensor product in fewer terms.

For values within ±1, the r-th derivative along an axis of degree n is at most 2^r·n!/(n − r)!. So
r Chebyshev nodes on a stretch of width h interpolate to within 2·C(n, r)·(h/2)^r.
"""

import functools
import math

import numpy as np
from numpy.polynomial import chebyshev

from iclbounds.approx._contraction import Contraction
from iclbounds.core.checks import Floats
from iclbounds.core.threads import for_each_slice

_TOLERANCE = 5e-16
_MOST_AXES = 3  # each axis can triple the error of those before it
_COUNTS = (2, 4, 8, 16)  # powers of two, so that a point's place in its cell is not rounded
_MOST_NODES = 128
_POINTS_PER_JOB = 2**14
# Further costs, in multiply-adds: Python's for a cell, and the sorting of a point.
_COST_PER_CELL, _COST_PER_POINT = 4e6, 2e3


@functools.cache
def _n_nodes(degree: int, count: int) -> float:
    """Return how many nodes each of `count` stretches needs, or inf if they are too many."""
    enough = (
        r
        for r in range(1, _MOST_NODES + 1)
        if 2 * math.comb(degree, r) <= _TOLERANCE * (2.0 * count) ** r
    )
    return next(enough, math.inf)


def cheapest_count(shape: tuple[int, ...], n_points: int) -> int | None:
    """Return how many cells each axis should have, or None if the plain sum costs less."""

    def cost(count: int) -> float:
        nodes = [_n_nodes(size - 1, count) for size in shape]
        building = sum(math.prod([*nodes[: i + 1], *shape[i:]]) for i in range(len(shape)))
        n_jobs = count ** len(shape) + n_points / _POINTS_PER_JOB
        points = n_points * (math.prod(nodes) + _COST_PER_POINT)
        return n_jobs * (building + _COST_PER_CELL) + points

    plain = n_points * math.prod(shape)
    if len(shape) > _MOST_AXES or plain < _COST_PER_CELL:
        return None
    best = min(_COUNTS, key=cost)
    return best if cost(best) < 0.75 * plain else None


def _to_chebyshev(degree: int, count: int) -> list[Floats]:
    """Return, for each stretch of an axis, the map from the values to its Chebyshev series."""
    from iclbounds.approx._tensor_kernels import basis

    nodes = chebyshev.chebpts1(int(_n_nodes(degree, count)))
    vandermonde = chebyshev.chebvander(nodes, nodes.size - 1)
    lower = [
        np.linalg.solve(vandermonde, basis(degree, (place + (1 + nodes) / 2) / count).T)
        for place in range(count // 2)
    ]
    # The upper half is the mirror image, since nodes near 1 would be rounded more coarsely.
    signs = (-1.0) ** np.arange(nodes.size)[:, None]
    return lower + [signs * each[:, ::-1] for each in reversed(lower)]


def on_cells(values: Floats, points: Floats, count: int, workers: int) -> Floats:
    """Return the polynomial at each row of `points`, with `count` cells along each axis."""
    from iclbounds.approx._tensor_kernels import cells_of, chebyshev_basis, contract

    maps = {size: _to_chebyshev(size - 1, count) for size in set(values.shape)}
    cells, out = cells_of(points, count), np.empty(len(points))
    jobs = [
        members[start : start + _POINTS_PER_JOB]
        for members in np.split(np.argsort(cells, kind="stable"), np.bincount(cells).cumsum())
        for start in range(0, members.size, _POINTS_PER_JOB)
    ]

    def run(part: slice) -> None:
        members, series = jobs[part.start], values
        corner = np.array(np.unravel_index(cells[members[0]], (count,) * values.ndim))
        for size, place in zip(values.shape, corner, strict=True):  # each moves its axis last
            series = series.reshape(size, -1).T @ maps[size][place].T
        series = series.reshape([len(maps[size][0]) for size in values.shape])
        within = 2 * (count * points.take(members, axis=0) - corner) - 1
        out[members] = Contraction(series).evaluate(chebyshev_basis, contract, within)

    for_each_slice(run, len(jobs), 1, workers)
    return out
