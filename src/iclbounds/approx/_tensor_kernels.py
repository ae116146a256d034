"""Compiled kernels for a tensor-product Bernstein polynomial."""

import numpy as np
from numpy.typing import NDArray

from iclbounds.approx._line import LOW_DEGREE_LIMIT
from iclbounds.approx._line_kernels import fill_weights, window
from iclbounds.core.checks import Floats
from iclbounds.core.jit import kernel, summing_kernel


@kernel
def _basis_by_powers(degree: int, x: Floats) -> Floats:
    """Multiply the powers out, with the points in the inner loop so that it vectorises."""
    binomials = np.ones(degree + 1)
    for j in range(1, degree // 2 + 1):
        binomials[j] = binomials[degree - j] = binomials[j - 1] * (degree - j + 1) / j
    out, power = np.empty((degree + 1, x.size)), np.ones(x.size)
    for j in range(degree + 1):
        for p in range(x.size):
            out[j, p] = binomials[j] * power[p]
            power[p] *= x[p]
    power[:] = 1.0
    for j in range(degree, -1, -1):
        for p in range(x.size):
            out[j, p] *= power[p]
            power[p] *= 1 - x[p]
    return out


@kernel
def _basis_by_windows(degree: int, x: Floats) -> Floats:
    """Walk outwards from the mode, where no power can underflow. Each point gets a row."""
    out = np.zeros((x.size, degree + 1))
    for p in range(x.size):
        first, last = window(degree, x[p], x[p])
        weights = out[p, first : last + 1]
        fill_weights(degree, x[p], first, weights)
        weights *= 1 / weights.sum()
    return out


def basis(degree: int, x: Floats) -> Floats:
    """Return the matrix of C(n, j)·x^j·(1 − x)^(n−j), with a column for each point."""
    x = np.array(x)  # contiguous and writable, so that one compilation serves
    return (
        _basis_by_powers(degree, x)
        if degree <= LOW_DEGREE_LIMIT
        else _basis_by_windows(degree, x).T
    )


@kernel
def chebyshev_basis(degree: int, x: Floats) -> Floats:
    """Return the matrix of T_j(x), with a column for each point."""
    out, twice = np.empty((degree + 2, x.size)), 2 * x
    for p in range(x.size):
        out[0, p], out[1, p] = x[p], 1.0  # T₋₁ is T₁
    for j in range(degree):
        for p in range(x.size):
            out[j + 2, p] = twice[p] * out[j + 1, p] - out[j, p]
    return out[1:]


@kernel
def cells_of(points: Floats, count: int) -> NDArray[np.uint16]:
    """Return the flat index of each point's cell, in a grid with `count` along each axis."""
    out = np.empty(len(points), np.uint16)
    for p in range(len(points)):
        cell = 0
        for axis in range(points.shape[1]):
            cell = cell * count + min(int(points[p, axis] * count), count - 1)
        out[p] = cell
    return out


@summing_kernel
def contract(products: Floats, outer: Floats, inner: Floats, out: Floats) -> None:
    """Set out[p] to Σ outer[i, p]·inner[j, p]·products[p, i, j]."""
    sums, whole = np.empty(len(inner)), len(outer) // 4 * 4
    for p in range(out.size):
        sums[:] = 0.0
        for i in range(0, whole, 4):  # four rows a pass keep the sum in a register
            a, b, c, d = outer[i, p], outer[i + 1, p], outer[i + 2, p], outer[i + 3, p]
            for j in range(sums.size):
                first = a * products[p, i, j] + b * products[p, i + 1, j]
                sums[j] += first + c * products[p, i + 2, j] + d * products[p, i + 3, j]
        for i in range(whole, len(outer)):
            weight = outer[i, p]
            for j in range(sums.size):
                sums[j] += weight * products[p, i, j]
        total = 0.0
        for j in range(sums.size):
            total += sums[j] * inner[j, p]
        out[p] = total
