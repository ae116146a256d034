"""The Bernstein polynomial of a function's values on a grid."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.threads import worker_count

if TYPE_CHECKING:
    from iclbounds.approx._line import Line
    from iclbounds.approx._tensor import Tensor

MAX_GRID_VALUES = 2**27  # 1 GiB of float64
_POINTS_A_CALL = 2**20


def _refuse_large_grid(what: str, log10_size: float, advice: str) -> None:
    if log10_size > math.log10(MAX_GRID_VALUES) + 1e-12:
        raise InputError(
            f"{what} would hold 10^{log10_size:.1f} values, and the limit is 2^27 (1 GiB); {advice}"
        )


def values_of(f: Callable[[Floats], ArrayLike], points: Floats, shape: tuple[int, ...]) -> Floats:
    """Return f(points), which must be finite and of `shape`, or one number for a constant."""
    values = checks.reals("the result of f", f(points))
    if values.shape not in (shape, ()):
        raise InputError(
            f"f must return one value a point: shape {shape} for points of shape "
            f"{points.shape}, got shape {values.shape}"
        )
    return np.broadcast_to(values, shape)


class Bernstein:
    """The polynomial B_n f(t) = Σ_j f(j/n)·C(n, j)·t^j·(1 − t)^(n−j) on [0, 1] (Eq. 36).

    With k axes it is the tensor product on [0, 1]^k (Eq. 155). Results are within 1e-13 of the
    largest absolute entry of `values`, up to degree 10⁶. In one dimension they are exact at 0
    and 1, and a point takes constant time once the polynomial has been used near it.

    Parameters
    ----------
    values : array_like
        values[j1, ..., jk] = f(j1/n1, ..., jk/nk). The axes may differ in degree.

    Examples
    --------
    >>> import iclbounds as ib
    >>> ib.Bernstein([0, 0.25, 1])(0.5)
    0.375
    >>> ib.Bernstein([[0, 0], [0, 1]])([0.5, 0.25])
    0.125
    """

    def __init__(self, values: ArrayLike) -> None:
        array = checks.reals("values", values)
        if array.ndim == 0 or array.size == 0:
            raise InputError(f"values must have an entry along each axis, got shape {array.shape}")
        self._values: Floats = checks.frozen(array)

    @classmethod
    def from_function(
        cls, f: Callable[[Floats], ArrayLike], degree: int | Sequence[int], *, dim: int = 1
    ) -> Bernstein:
        """Return the Bernstein polynomial of `f`.

        Parameters
        ----------
        f : callable
            Takes an array of points, of shape (m,) if `dim` is 1 and (m, dim) otherwise, and
            returns their m values.
        degree : int or sequence of int
            n ≥ 1, for all axes or for each. A grid of over 2²⁷ values is refused.
        dim : int, default 1

        Examples
        --------
        >>> import iclbounds as ib
        >>> ib.Bernstein.from_function(lambda t: t**2, 4).values
        array([0.    , 0.0625, 0.25  , 0.5625, 1.    ])
        """
        checks.function("f", f)
        k = checks.count("dim", dim, 1)
        degrees = checks.counts("degree", degree, 1)
        if degrees.shape not in ((), (k,)):
            raise InputError(f"degree must be one number or {k}, got shape {degrees.shape}")
        _refuse_large_grid(
            f"the grid for degree={degree} and dim={k}",
            k * float(np.log10(degrees + 1).mean()),
            "bernstein_monte_carlo needs no grid",
        )
        shape = tuple(int(n) + 1 for n in np.broadcast_to(degrees, k))
        values = np.empty(math.prod(shape))
        for start in range(0, values.size, _POINTS_A_CALL):
            flat = np.arange(start, min(start + _POINTS_A_CALL, values.size))
            points = np.stack(np.unravel_index(flat, shape), axis=-1) / degrees
            values[flat] = values_of(f, points[:, 0] if k == 1 else points, flat.shape)
        return cls(values.reshape(shape))

    @property
    def values(self) -> Floats:
        """The function's values on the grid, read-only."""
        return self._values

    @property
    def dim(self) -> int:
        """The number of axes."""
        return self._values.ndim

    @property
    def degrees(self) -> tuple[int, ...]:
        """The degree along each axis."""
        return tuple(size - 1 for size in self._values.shape)

    @functools.cached_property
    def _line(self) -> Line:
        from iclbounds.approx._line import Line

        return Line(self._values)

    @functools.cached_property
    def _tensor(self) -> Tensor:
        from iclbounds.approx._tensor import Tensor

        return Tensor(self._values)

    def __call__(self, x: ArrayLike, *, workers: int | None = None) -> float | checks.Floats:
        """Evaluate the polynomial.

        Parameters
        ----------
        x : float or array_like
            In [0, 1]. Any shape in one dimension, and (..., k) in k.
        workers : int, optional
            The number of threads, by default one a core. The result does not depend on it.

        Returns
        -------
        float or ndarray
        """
        threads = worker_count(workers)
        if self.dim == 1:
            return checks.plain(self._line(checks.as_floats("x", x), threads))
        points = checks.reals("x", x, checks.UNIT)
        if points.shape[-1:] != (self.dim,):
            raise InputError(f"x must have shape (..., {self.dim}), got shape {points.shape}")
        rows = points.ravel().reshape(-1, self.dim)
        return checks.plain(self._tensor(rows, threads).reshape(points.shape[:-1]))

    def on_grid(self, *axes: ArrayLike) -> Floats:
        """Evaluate the polynomial at every combination of the coordinates in `axes`.

        Parameters
        ----------
        *axes : array_like
            One list of coordinates for each axis. A grid of over 2²⁷ points is refused.

        Examples
        --------
        >>> import iclbounds as ib
        >>> ib.Bernstein([[0, 0], [0, 1]]).on_grid([0.5, 1], [0, 0.5, 1])
        array([[0.  , 0.25, 0.5 ],
               [0.  , 0.5 , 1.  ]])
        """
        if len(axes) != self.dim:
            raise InputError(f"on_grid needs {self.dim} lists of coordinates, got {len(axes)}")
        grid = [checks.reals(f"axes[{i}]", axis, checks.UNIT) for i, axis in enumerate(axes)]
        for i, axis in enumerate(grid):
            if axis.ndim != 1:
                raise InputError(f"axes[{i}] must be one-dimensional, got shape {axis.shape}")
        if self.dim == 1:
            return np.asarray(self(grid[0]))
        size = math.prod(axis.size for axis in grid)
        _refuse_large_grid("the result", math.log10(max(size, 1)), "evaluate it in parts")
        return self._tensor.on_grid([np.array(axis) for axis in grid])

    def derivative(self, axis: int = 0) -> Bernstein:
        """Return the derivative along `axis`: n times the differences of the values.

        Examples
        --------
        >>> import iclbounds as ib
        >>> ib.Bernstein([0, 0, 1]).derivative()(0.25)
        0.5
        """
        index = checks.count("axis", axis, -self.dim)
        if index >= self.dim:
            raise InputError(f"axis must be below {self.dim}, the number of axes; got {axis}")
        degree = self.degrees[index]
        if degree == 0:
            return Bernstein(np.zeros_like(self._values))
        with np.errstate(over="ignore"):
            slopes = degree * np.diff(self._values, axis=index)
        return Bernstein(checks.reals("the derivative", slopes))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bernstein) and np.array_equal(self._values, other._values)

    def __hash__(self) -> int:
        return hash((self._values + 0.0).tobytes())  # adding 0 turns −0 into 0

    def __reduce__(self) -> tuple[type, tuple[Floats]]:
        return type(self), (self._values,)

    def __repr__(self) -> str:
        return f"<Bernstein of degree {' × '.join(map(str, self.degrees))}>"
