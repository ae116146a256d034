"""Compiled convolutions of Taylor coefficients. Every array has the degrees along its first axis.

Each coefficient is a plain sum of products, so it keeps its own digits however small it is. A
transform would give the high degrees the rounding of the largest one, and a deep network needs them
far below that.

A kernel copies eight entries at a time into a *strip*: their coefficients one degree after another,
between zeros, so that the sums run in the cache and need no test of their ends.
"""

import numpy as np

from iclbounds.core.checks import Floats
from iclbounds.core.jit import kernel, summing_kernel
from iclbounds.core.lanes import absolute, add, load, multiply, multiply_add, repeated, store, total
from iclbounds.core.tiers import LANES

#: So many degrees of a product are summed at once, in registers.
_TILE = 8
_START = _TILE * LANES  # where degree 0 lies in a strip
#: Strips that are filled together, so that each degree is read from memory in one run.
_STRIPS = 4


@kernel
def _strips(count: int, n_terms: int) -> Floats:
    return np.zeros((count, (n_terms + 2 * _TILE) * LANES))


@kernel
def _pack(source: Floats, first: int, end: int, strips: Floats, at: int) -> None:
    """Copy the columns from `first` to `end` into strips, from the strip `at` on."""
    width, length, n_whole = source.shape[1], strips.shape[1], (end - first) // LANES
    rest = first + n_whole * LANES
    for k in range(source.shape[0]):
        place = _START + k * LANES
        for s in range(n_whole):
            store(strips, (at + s) * length + place, load(source, k * width + first + s * LANES))
        if rest < end:
            store(strips, (at + n_whole) * length + place, repeated(0.0))
            for lane in range(end - rest):
                strips[at + n_whole, place + lane] = source[k, rest + lane]


@kernel
def _unpack(strips: Floats, target: Floats, first: int, end: int) -> None:
    width, length, n_whole = target.shape[1], strips.shape[1], (end - first) // LANES
    for k in range(target.shape[0]):
        place = _START + k * LANES
        for s in range(n_whole):
            store(target, k * width + first + s * LANES, load(strips, s * length + place))
        for lane in range(end - first - n_whole * LANES):
            target[k, first + n_whole * LANES + lane] = strips[n_whole, place + lane]


@kernel
def _n_used(strips: Floats, at: int, n_terms: int) -> int:
    """Return how many degrees come before the zeros. `at` is where the strip's degree 0 lies."""
    while n_terms and total(absolute(load(strips, at + (n_terms - 1) * LANES))) == 0:
        n_terms -= 1
    return n_terms


@kernel
def _add_tile(
    a: Floats, a_at: int, n_a: int, b: Floats, b_at: int, n_b: int, out: Floats, at: int, k: int
) -> None:
    """Add the degrees k to k + 7 of a·b to `out`. A window of b slides down as a's degree rises."""
    first, at = max(0, k - n_b + 1), at + k * LANES
    s0, s1, s2 = load(out, at), load(out, at + LANES), load(out, at + 2 * LANES)
    s3, s4 = load(out, at + 3 * LANES), load(out, at + 4 * LANES)
    s5, s6, s7 = load(out, at + 5 * LANES), load(out, at + 6 * LANES), load(out, at + 7 * LANES)
    place = b_at + (k - first) * LANES
    b1, b2, b3 = load(b, place + LANES), load(b, place + 2 * LANES), load(b, place + 3 * LANES)
    b4, b5 = load(b, place + 4 * LANES), load(b, place + 5 * LANES)
    b6, b7 = load(b, place + 6 * LANES), load(b, place + 7 * LANES)
    for i in range(first, min(n_a, k + _TILE)):
        x, b0 = load(a, a_at + i * LANES), load(b, b_at + (k - i) * LANES)
        s0, s1, s2 = multiply_add(x, b0, s0), multiply_add(x, b1, s1), multiply_add(x, b2, s2)
        s3, s4, s5 = multiply_add(x, b3, s3), multiply_add(x, b4, s4), multiply_add(x, b5, s5)
        s6, s7 = multiply_add(x, b6, s6), multiply_add(x, b7, s7)
        b7, b6, b5, b4, b3, b2, b1 = b6, b5, b4, b3, b2, b1, b0
    store(out, at, s0)
    store(out, at + LANES, s1)
    store(out, at + 2 * LANES, s2)
    store(out, at + 3 * LANES, s3)
    store(out, at + 4 * LANES, s4)
    store(out, at + 5 * LANES, s5)
    store(out, at + 6 * LANES, s6)
    store(out, at + 7 * LANES, s7)


@kernel
def _add_sizes(a: Floats, a_at: int, b: Floats, b_at: int, n: int, out: Floats, at: int) -> None:
    """Add Σ abs(a_i·b_j) over i + j ≥ n, Σ abs(a_i) and Σ abs(b_j) to three degrees of `out`."""
    dropped, of_a, tail = repeated(0.0), absolute(load(a, a_at)), repeated(0.0)
    for i in range(1, n):
        size = absolute(load(a, a_at + i * LANES))
        tail = add(tail, absolute(load(b, b_at + (n - i) * LANES)))
        dropped, of_a = multiply_add(size, tail, dropped), add(of_a, size)
    store(out, at, add(load(out, at), dropped))
    store(out, at + LANES, of_a)
    store(out, at + 2 * LANES, add(tail, absolute(load(b, b_at))))


@kernel
def multiply_entries(
    a: Floats, b: Floats, out: Floats, sizes: Floats, start: int, end: int
) -> None:
    """Fill the columns from `start` to `end` with a·b, and with the three sums of `_add_sizes`."""
    n = len(a)
    x, y = _strips(_STRIPS, n), _strips(_STRIPS, n)
    z, sums = _strips(_STRIPS, n), _strips(_STRIPS, 3)
    for first in range(start, end, _STRIPS * LANES):
        last = min(end, first + _STRIPS * LANES)
        _pack(a, first, last, x, 0)
        _pack(b, first, last, y, 0)
        for s in range(-(-(last - first) // LANES)):
            at, sums_at = s * x.shape[1] + _START, s * sums.shape[1] + _START
            n_x, n_y = _n_used(x, at, n), _n_used(y, at, n)
            for k in range(n):
                store(z, at + k * LANES, repeated(0.0))
            for k in range(0, min(n, n_x + n_y), _TILE):
                _add_tile(x, at, n_x, y, at, n_y, z, at, k)
            store(sums, sums_at, repeated(0.0))
            _add_sizes(x, at, y, at, n, sums, sums_at)
        _unpack(z, out, first, last)
        _unpack(sums, sizes, first, last)


@kernel
def recur(
    p: Floats, given: Floats, is_exp: bool, out: Floats, sizes: Floats, start: int, end: int
) -> None:
    """Fill columns with g, where g_0 and a factor are the rows of `given`, and with their sizes.

    With m_j = j·p_j, k·g_k = Σ m_j·g_(k−j) if `is_exp`. Otherwise m_j = factor·p_j, and g_k is
    that sum itself.
    """
    n = len(p)
    m, g = _strips(_STRIPS, n), _strips(_STRIPS, n)
    heads, sums = _strips(_STRIPS, 2), _strips(_STRIPS, 3)
    for first in range(start, end, _STRIPS * LANES):
        last = min(end, first + _STRIPS * LANES)
        _pack(p, first, last, m, 0)
        _pack(given, first, last, heads, 0)
        for s in range(-(-(last - first) // LANES)):
            at, head = s * m.shape[1] + _START, s * heads.shape[1] + _START
            store(m, at, repeated(0.0))
            store(g, at, load(heads, head))
            for j in range(1, n):
                factor = repeated(float(j)) if is_exp else load(heads, head + LANES)
                store(m, at + j * LANES, multiply(load(m, at + j * LANES), factor))
                store(g, at + j * LANES, repeated(0.0))
            n_m = _n_used(m, at, n)
            for tile in range(0, n if n_m else 0, _TILE):
                _add_tile(g, at, tile, m, at, n_m, g, at, tile)
                for k in range(max(1, tile), min(n, tile + _TILE)):
                    term = load(g, at + k * LANES)
                    for i in range(tile, k):
                        term = multiply_add(
                            load(g, at + i * LANES), load(m, at + (k - i) * LANES), term
                        )
                    store(g, at + k * LANES, multiply(term, repeated(1 / k)) if is_exp else term)
            store(sums, s * sums.shape[1] + _START, repeated(0.0))
            _add_sizes(m, at, g, at, n, sums, s * sums.shape[1] + _START)
        _unpack(g, out, first, last)
        _unpack(sums, sizes, first, last)


@kernel
def multiply_matrices(
    a: Floats,
    b: Floats,
    n_inner: int,
    n_rows: int,
    out: Floats,
    dropped: Floats,
    start: int,
    end: int,
) -> None:
    """Fill `out` with the products of the matrices from `start` to `end`, and `dropped` likewise.

    The columns of each array hold its matrices row by row, one matrix after another.
    """
    n, width = len(a), b.shape[1] * n_rows // a.shape[1]
    n_strips = -(-width // LANES)
    x, y, z = _strips(n_inner, n), _strips(n_inner * n_strips, n), _strips(n_strips, n)
    sums, length, n_y = _strips(n_strips, 3), x.shape[1], np.empty(len(y), np.int64)
    for matrix in range(start, end):
        for d in range(n_inner):
            first = (matrix * n_inner + d) * width
            _pack(b, first, first + width, y, d * n_strips)
        for s in range(len(y)):
            n_y[s] = _n_used(y, s * length + _START, n)
        for row in range(matrix * n_rows, (matrix + 1) * n_rows):
            for k in range(n):
                for d in range(n_inner):
                    store(x, d * length + _START + k * LANES, repeated(a[k, row * n_inner + d]))
                for s in range(n_strips):
                    store(z, s * length + _START + k * LANES, repeated(0.0))
            for s in range(n_strips):
                store(sums, s * sums.shape[1] + _START, repeated(0.0))
            for d in range(n_inner):
                x_at = d * length + _START
                n_x = _n_used(x, x_at, n)
                for s in range(n_strips if n_x else 0):
                    y_at, used = (d * n_strips + s) * length + _START, n_y[d * n_strips + s]
                    for k in range(0, min(n, n_x + used), _TILE):
                        _add_tile(x, x_at, n_x, y, y_at, used, z, s * length + _START, k)
                    if n_x + used > n:
                        _add_sizes(x, x_at, y, y_at, n, sums, s * sums.shape[1] + _START)
            _unpack(z, out, row * width, (row + 1) * width)
            _unpack(sums, dropped, row * width, (row + 1) * width)


@summing_kernel
def add_up_sizes(a: Floats, out: Floats, start: int, end: int) -> None:
    """Set the columns from `start` to `end` of one row to Σ abs(a_k)."""
    own = out[start:end]
    own[:] = 0.0
    for k in range(len(a)):
        row = a[k, start:end]
        for i in range(own.size):
            own[i] += abs(row[i])
