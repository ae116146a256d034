"""Compiled kernels for a tensor-product Bernstein polynomial."""

import numpy as np

from iclbounds.approx._line_kernels import fill_weights, window
from iclbounds.core.checks import Floats, Ints
from iclbounds.core.jit import kernel


@kernel
def _fill_basis(x: float, row: Floats) -> None:
    degree = row.size - 1
    first, last = window(degree, x, x)
    row[:first] = 0.0
    row[last + 1 :] = 0.0
    weights = row[first : last + 1]
    fill_weights(degree, x, first, weights)
    weights *= 1 / weights.sum()


@kernel
def basis(degree: int, x: Floats) -> Floats:
    """Return the matrix of C(n, j)·x^j·(1 − x)^(n−j), with a row for each point."""
    out = np.empty((x.size, degree + 1))
    for i in range(x.size):
        _fill_basis(x[i], out[i])
    return out


@kernel
def product_basis(sizes: Ints, points: Floats, first_axis: int, out: Floats) -> None:
    """Fill each row of `out` with the Kronecker product of one point's bases on some axes."""
    factor = np.empty(sizes.max())
    for i in range(points.shape[0]):
        row = out[i]
        filled = sizes[-1]
        _fill_basis(points[i, first_axis + sizes.size - 1], row[:filled])
        for axis in range(sizes.size - 2, -1, -1):
            _fill_basis(points[i, first_axis + axis], factor[: sizes[axis]])
            done = row[:filled]
            for j in range(1, sizes[axis]):
                copy, weight = row[j * filled : (j + 1) * filled], factor[j]
                for k in range(filled):
                    copy[k] = weight * done[k]
            done *= factor[0]
            filled *= sizes[axis]
