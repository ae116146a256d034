"""Chooses and feeds the kernel for a Bernstein polynomial in one dimension."""

import math

import numpy as np

from iclbounds.approx import _line_kernels
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.threads import for_each_slice

# Plain Horner's rule loses about n roundings, and the windowed kernel is as fast from here on.
LOW_DEGREE_LIMIT = 128


def power_of_two_scale(values: Floats) -> float:
    """Return a power of two near the largest magnitude; dividing by it is exact."""
    return math.ldexp(1.0, math.frexp(max(values.max(), -values.min()))[1] - 1)


class Line:
    """The tables that evaluate one polynomial, built once."""

    def __init__(self, values: Floats) -> None:
        n = values.size - 1
        scale = power_of_two_scale(values)
        self._low = n <= LOW_DEGREE_LIMIT
        self._table = values / scale
        if self._low:
            self._table *= [float(math.comb(n, k)) for k in range(n + 1)]
        self._finish = np.array([scale, values.min(), values.max(), values[0], values[-1]])
        # A slice must hold enough points to repay the weight table of each bucket.
        self._slice = max(2**16, 256 * math.isqrt(n))

    def __call__(self, points: Floats, workers: int) -> Floats:
        """Return the polynomial at each point, and refuse any outside [0, 1]."""
        x, out = points.ravel(), np.empty(points.size)

        def run(part: slice) -> None:
            if not _line_kernels.evaluate(self._table, self._low, self._finish, x[part], out[part]):
                checks.reals("x", points, checks.UNIT)

        for_each_slice(run, x.size, self._slice, workers)
        return out.reshape(points.shape)
