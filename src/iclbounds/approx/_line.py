"""Chooses and feeds the kernel for a Bernstein polynomial in one dimension."""

import importlib
import math
from typing import Any

import numpy as np

from iclbounds.approx import _line_plain
from iclbounds.approx._panels import N_NODES, Panels
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.scaling import power_of_two_scale
from iclbounds.core.threads import for_each_slice
from iclbounds.core.tiers import wants_kernels

# Plain Horner's rule loses about n roundings, and the windowed kernel is as fast from here on.
LOW_DEGREE_LIMIT = 128
_LAST_WITHOUT_PANELS = 64
_POINTS_PER_SLICE = 2**16
_PANELS_PER_SLICE = 256
_KERNELS = "iclbounds.approx._line_kernels"


def _routines(n_calls: float, n_points: int) -> Any:
    """Return the kernels or, for a small job, their plain references."""
    is_large = wants_kernels(_KERNELS, n_calls, n_points)
    return importlib.import_module(_KERNELS) if is_large else _line_plain


class Line:
    """The tables that evaluate one polynomial, built once."""

    def __init__(self, values: Floats) -> None:
        n = self._degree = values.size - 1
        scale = power_of_two_scale(values)
        self._table = values / scale
        if n <= LOW_DEGREE_LIMIT:
            self._table *= [float(math.comb(n, k)) for k in range(n + 1)]
        self._ends = np.array([scale, values.min(), values.max(), values[0], values[-1]])
        self._panels = Panels(n) if n > _LAST_WITHOUT_PANELS else None

    def _sum(self, routines: Any, x: Floats, out: Floats) -> Floats:
        """Evaluate the scaled polynomial by its own terms."""
        is_low = self._degree <= LOW_DEGREE_LIMIT
        (routines.low_degree if is_low else routines.high_degree)(self._table, x, out)
        return out

    def _build_panels(self, panels: Panels, points: Floats, workers: int) -> None:
        """Build the panels that the points need; all of them, if finding those would cost more."""
        if panels.is_built.all():
            return
        wanted = np.ones_like(panels.is_built)
        if points.size < N_NODES * wanted.size:
            x = checks.reals("x", points, checks.UNIT).ravel()
            wanted[:] = False
            wanted[_line_plain.panels_of(panels.count, x)] = True
        if not (missing := np.flatnonzero(wanted > panels.is_built)).size:
            return
        routines = _routines(20 * missing.size * math.sqrt(self._degree), N_NODES)

        def build(part: slice) -> None:
            panels.build(missing[part], lambda x: self._sum(routines, x, np.empty(x.size)))

        for_each_slice(build, missing.size, _PANELS_PER_SLICE, workers)

    def __call__(self, points: Floats, workers: int) -> Floats:
        """Return the polynomial at each point, and refuse any outside [0, 1]."""
        x, out, panels = points.ravel(), np.empty(points.size), self._panels
        routines = _routines(4 * min(self._degree, _LAST_WITHOUT_PANELS) + 40, x.size)
        if panels is not None:
            self._build_panels(panels, points, workers)

        def run(part: slice) -> None:
            own, result = x[part], out[part]
            if not routines.are_inside(own):  # checked here, the threads share that work
                checks.reals("x", points, checks.UNIT)
            if panels is None:
                self._sum(routines, own, result)
            elif routines.on_panels(panels.rows, own, result):
                # The sum is short near an end, and keeps the digits of a tiny value there.
                near = np.flatnonzero(np.isnan(result))
                result[near] = self._sum(routines, own[near], np.empty(near.size))
            routines.finish(self._ends, own, result)

        for_each_slice(run, x.size, _POINTS_PER_SLICE, workers)
        return out.reshape(points.shape)
