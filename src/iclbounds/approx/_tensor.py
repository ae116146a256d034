"""Evaluates a tensor-product Bernstein polynomial by matrix products."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from iclbounds.approx import _tensor_plain
from iclbounds.approx._cells import cheapest_count, on_cells
from iclbounds.approx._contraction import Contraction
from iclbounds.core.checks import Floats
from iclbounds.core.scaling import power_of_two_scale
from iclbounds.core.threads import for_each_slice

_GRID_BLOCK_VALUES = 2**22
_BLOCKS_PER_SLICE = 16
_LARGEST_PLAIN_BASIS = 2**16
_LEAST_FROM_CELLS = 2.0**-12

_blas = functools.cache(ThreadpoolController)


def _routines(basis_size: int) -> Any:
    """Return the kernels or, for a small job, their plain references."""
    if basis_size <= _LARGEST_PLAIN_BASIS:
        return _tensor_plain
    from iclbounds.approx import _tensor_kernels

    return _tensor_kernels


class Tensor:
    """The values of one polynomial, scaled so that no sum overflows."""

    def __init__(self, values: Floats) -> None:
        self._scale = power_of_two_scale(values)
        self._range = values.min(), values.max()
        self._values = values / self._scale
        self._whole = Contraction(self._values)

    def __call__(self, points: Floats, workers: int) -> Floats:
        """Return the polynomial at each row of a contiguous matrix of points."""
        # The threads are ours: BLAS's own would ignore `workers` and compete with them.
        with _blas().limit(limits=1, user_api="blas"):
            if not (count := cheapest_count(self._values.shape, len(points))):
                return self._unscale(self._sum(points, workers))
            out = on_cells(self._values, points, count, workers)
            # An interpolant's error is absolute. The sum keeps the digits of a tiny value.
            tiny = np.flatnonzero(np.abs(out) < _LEAST_FROM_CELLS)
            out[tiny] = self._sum(points[tiny], workers)
        return self._unscale(out)

    def _sum(self, points: Floats, workers: int) -> Floats:
        """Evaluate the scaled polynomial by its own terms."""
        out, whole = np.empty(len(points)), self._whole
        routines = _routines(len(points) * whole.widest)

        def run(part: slice) -> None:
            out[part] = whole.evaluate(routines.basis, routines.contract, points[part])

        for_each_slice(run, len(points), whole.block * _BLOCKS_PER_SLICE, workers)
        return out

    def on_grid(self, axes: Sequence[Floats]) -> Floats:
        """Return the polynomial on a grid, by one product an axis."""
        grid, sizes = self._values, self._values.shape
        # Axes that shrink go first, so that no step is larger than the input or the output.
        for axis in sorted(range(len(axes)), key=lambda i: axes[i].size / sizes[i]):
            x, size = axes[axis], sizes[axis]
            blocks = np.array_split(x, x.size * size // _GRID_BLOCK_VALUES + 1)
            moved = np.moveaxis(grid, axis, 0)
            basis = _routines(x.size * size).basis
            parts = [np.tensordot(basis(size - 1, b).T, moved, 1) for b in blocks]
            grid = np.moveaxis(np.concatenate(parts), 0, axis)
        return self._unscale(np.ascontiguousarray(grid))

    def _unscale(self, out: Floats) -> Floats:
        with np.errstate(over="ignore"):
            out *= self._scale
        return np.clip(out, *self._range, out=out)
