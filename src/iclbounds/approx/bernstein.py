"""The Bernstein polynomial of a function's values on a grid."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.approx.bernstein_algebra import elevated, product
from iclbounds.approx.bernstein_form import largest_value
from iclbounds.approx.grids import refuse_large_grid, values_of
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.scaling import power_of_two_scale
from iclbounds.core.threads import worker_count

if TYPE_CHECKING:
    from iclbounds.approx._line import Line
    from iclbounds.approx._tensor import Tensor

_POINTS_PER_CALL = 2**20
#: Each subdivision takes n² steps.
_HIGHEST_SUBDIVIDED = 5000


def _checked_domain(domain: ArrayLike | None, dim: int) -> Floats:
    """Return the lower ends and the upper ends, as two rows."""
    ends = checks.reals("domain", (0, 1) if domain is None else domain)
    if ends.shape not in ((2,), (dim, 2)):
        raise InputError(
            f"domain must be (low, high), or {dim} such pairs, one for each axis; got shape "
            f"{ends.shape}"
        )
    low, high = ends = np.broadcast_to(ends, (dim, 2)).T + 0.0
    with np.errstate(over="ignore"):
        if not checks.POSITIVE.holds(high - low).all():
            raise InputError(
                f"domain must have low < high, with a width below 1.8e308; got {domain!r}"
            )
    return checks.frozen(ends)


def _from_unit(shares: Floats, ends: Floats) -> Floats:
    """Return the points at these shares of the domain, whose ends are exact."""
    low, high = ends
    return np.where(shares == 1, high, np.minimum(high, low + shares * (high - low)))


class Bernstein:
    """The polynomial B_n f(t) = Σ_j f(j/n)·C(n, j)·t^j·(1 − t)^(n−j) on [0, 1] (Eq. 36).

    With k axes it is the tensor product on [0, 1]^k (Eq. 155). Results are within 1e-13 of the
    largest absolute entry of `values`, up to degree 10⁶. In one dimension they are exact at both
    ends, and a point takes constant time once the polynomial has been used near it.

    Polynomials on one domain can be added, subtracted and multiplied, with each other and with
    numbers, in any dimension. An operation that needs over 2³⁰ products is refused.

    Parameters
    ----------
    values : array_like
        values[j1, ..., jk] = f(j1/n1, ..., jk/nk). The axes may differ in degree. These are the
        polynomial's coefficients in the Bernstein basis, and it lies between their extremes.
    domain : array_like, optional
        (low, high) in place of (0, 1), for all axes or for each. The grid is even on it.

    Examples
    --------
    >>> import iclbounds as ib
    >>> ib.Bernstein([0, 0.25, 1])(0.5)
    0.375
    >>> ib.Bernstein([[0, 0], [0, 1]])([0.5, 0.25])
    0.125
    >>> t = ib.Bernstein([-2, 2], domain=(-2, 2))
    >>> cubic = t * (t - 1) * (t - 1)
    >>> cubic.roots().round(12) + 0, cubic.minimum(), round(cubic.integrate(0, 2), 12)
    (array([0., 1.]), -18.0, 0.666666666667)
    """

    # Makes `np.float64(2) * B` come here.
    __array_ufunc__ = None

    def __init__(self, values: ArrayLike, domain: ArrayLike | None = None) -> None:
        array = checks.reals("values", values)
        if array.ndim == 0 or array.size == 0:
            raise InputError(f"values must have an entry along each axis, got shape {array.shape}")
        self._values: Floats = checks.frozen(array)
        self._ends = _checked_domain(domain, array.ndim)
        self._is_on_unit_cube = domain is None or bool((self._ends.T == (0, 1)).all())

    @classmethod
    def from_function(
        cls,
        f: Callable[[Floats], ArrayLike],
        degree: int | Sequence[int],
        *,
        dim: int = 1,
        domain: ArrayLike | None = None,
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
        domain : array_like, optional
            (low, high), for all axes or for each. By default (0, 1).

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
            if degrees.ndim > 1:
                raise InputError(f"degree must be a number or a list, got shape {degrees.shape}")
            raise InputError(
                f"degree has {degrees.size} entries, but dim is {k}; pass dim={degrees.size}, or "
                "one degree for all axes"
            )
        refuse_large_grid(
            f"the grid for degree={degree} and dim={k}",
            k * float(np.log10(degrees + 1).mean()),
            "bernstein_monte_carlo needs no grid",
        )
        shape = tuple(int(n) + 1 for n in np.broadcast_to(degrees, k))
        values, ends = np.empty(math.prod(shape)), _checked_domain(domain, k)
        for start in range(0, values.size, _POINTS_PER_CALL):
            flat = np.arange(start, min(start + _POINTS_PER_CALL, values.size))
            points = np.stack(np.unravel_index(flat, shape), axis=-1) / degrees
            points = points if domain is None else _from_unit(points, ends)
            values[flat] = values_of(f, points[:, 0] if k == 1 else points, flat.shape)
        return cls(values.reshape(shape), domain)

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

    @property
    def domain(self) -> tuple[Any, ...]:
        """(low, high) in one dimension, and otherwise a tuple with such a pair for each axis."""
        pairs = tuple(map(tuple, self._ends.T.tolist()))
        return pairs[0] if self.dim == 1 else pairs

    def _to_unit(self, name: str, x: ArrayLike, axis: int) -> Floats:
        """Return coordinates along one axis as shares of its domain, which they must lie in."""
        low, high = self._ends[:, axis].tolist()
        return np.asarray((checks.reals(name, x, checks.Interval(low, high)) - low) / (high - low))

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
            In the domain. Any shape in one dimension, and (..., k) in k.
        workers : int, optional
            The number of threads, by default one for each core. The result does not depend on it.

        Returns
        -------
        float or ndarray
        """
        threads = worker_count(workers)
        if self.dim == 1:
            shares = checks.as_floats("x", x) if self._is_on_unit_cube else self._to_unit("x", x, 0)
            return checks.plain(self._line(shares, threads))
        points = checks.reals("x", x, checks.UNIT if self._is_on_unit_cube else checks.FINITE)
        if points.shape[-1:] != (self.dim,):
            raise InputError(f"x must have shape (..., {self.dim}), got shape {points.shape}")
        if not self._is_on_unit_cube:
            each = [self._to_unit(f"x[..., {k}]", points[..., k], k) for k in range(self.dim)]
            points = np.stack(each, axis=-1)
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
        grid = [self._to_unit(f"axes[{i}]", axis, i) for i, axis in enumerate(axes)]
        for i, axis in enumerate(grid):
            if axis.ndim != 1:
                raise InputError(f"axes[{i}] must be one-dimensional, got shape {axis.shape}")
        if self.dim == 1:
            return np.asarray(self(axes[0]))
        size = math.prod(axis.size for axis in grid)
        refuse_large_grid("the result", math.log10(max(size, 1)), "evaluate it in parts")
        return self._tensor.on_grid([np.array(axis) for axis in grid])

    def derivative(self, axis: int = 0) -> Bernstein:
        """Return the derivative along `axis`: n times the values' differences, over the width.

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
            return self._like("the derivative", np.zeros_like(self._values))
        with np.errstate(over="ignore"):
            slopes = np.diff(self._values, axis=index) * degree / np.ptp(self._ends[:, index])
        return self._like("the derivative", slopes)

    def _like(self, name: str, values: Floats) -> Bernstein:
        """Return a polynomial on the same domain, unless its coefficients have overflowed."""
        return Bernstein(checks.reals(name, values), self._ends.T)

    def _need_one_axis(self, method: str, highest: float = math.inf) -> None:
        if self.dim > 1:
            raise InputError(f"{method} needs a polynomial of one variable; this has {self.dim}")
        if self.degrees[0] > highest:
            raise InputError(f"{method} takes degrees up to {highest:,}, got {self.degrees[0]:,}")

    def integrate(self, low: float | None = None, high: float | None = None) -> float:
        """Return the integral from `low` to `high`, in one dimension.

        The antiderivative's coefficients are the running sums of the values, times the width over
        n + 1.

        Parameters
        ----------
        low, high : float, optional
            Points of the domain, by default its ends. If `low` is the larger, the sign changes.

        Examples
        --------
        >>> import iclbounds as ib
        >>> ib.Bernstein([0, 2], domain=(0, 2)).integrate(1, 2)
        1.5
        """
        self._need_one_axis("integrate")
        inside = checks.Interval(*self.domain)
        start = inside.low if low is None else checks.real("low", low, inside)
        stop = inside.high if high is None else checks.real("high", high, inside)
        sums = np.append(0, np.cumsum(self._values / self._values.size))
        before, after = np.asarray(self._like("the integral", sums)([start, stop])).tolist()
        return checks.real("the integral", (after - before) * (inside.high - inside.low))

    def roots(self) -> Floats:
        """Return the roots in the domain, ends included, in rising order. One dimension only.

        Subdivision isolates them, since a polynomial has no more roots than its coefficients have
        changes of sign. A multiple root is listed once. The degree may be up to 5,000.

        Notes
        -----
        Rounding can lift a double root off 0, or split it in two. So a point counts as a root if
        the polynomial is 0 there to within 2e-15·(n + 2) times the polynomial of abs(values). A
        stretch of such points counts as one root.

        Examples
        --------
        >>> import iclbounds as ib
        >>> t = ib.Bernstein([0, 1])
        >>> (t * (t - 0.3) * (t - 0.3)).roots().round(12)
        array([0. , 0.3])
        """
        from iclbounds.approx.bernstein_roots import roots

        self._need_one_axis("roots", _HIGHEST_SUBDIVIDED)
        if not self._values.any():
            raise InputError("this polynomial is 0 everywhere, so every point is a root")
        return np.unique(_from_unit(roots(self._values), self._ends))

    def maximum(self) -> float:
        """Return the largest value on the domain, in one dimension, up to degree 5,000.

        On each piece the polynomial is at most its largest coefficient there. Pieces are halved
        until none can exceed the result by 1e-13 of the largest absolute entry of `values`. So no
        peak is missed.

        Examples
        --------
        >>> import iclbounds as ib
        >>> ib.Bernstein([0, 1, 0]).maximum()
        0.5
        """
        self._need_one_axis("maximum or minimum", _HIGHEST_SUBDIVIDED)
        scale = power_of_two_scale(self._values)
        return scale * largest_value(self._values / scale)

    def minimum(self) -> float:
        """Return the smallest value on the domain, as `maximum` finds the largest.

        Examples
        --------
        >>> import iclbounds as ib
        >>> ib.Bernstein([1, -3, 1]).minimum()
        -1.0
        """
        return 0.0 - (-self).maximum()

    def _operand(self, other: object) -> Floats | None:
        """Return the coefficients of a number, or of a polynomial on this domain."""
        if isinstance(other, numbers.Real):
            return np.full((1,) * self.dim, checks.real("a number beside a Bernstein", other))
        if not isinstance(other, Bernstein):
            return None
        if other.domain != self.domain:
            raise InputError(
                f"both polynomials must have one domain; got {self.domain} and {other.domain}"
            )
        return other._values

    def __add__(self, other: Bernstein | float) -> Bernstein:
        if (values := self._operand(other)) is None:
            return NotImplemented
        shape = np.maximum(self._values.shape, values.shape).tolist()
        with np.errstate(over="ignore"):
            # A constant has the same coefficient at every degree.
            own = values if values.size == 1 else elevated(values, shape)
            return self._like("the sum", elevated(self._values, shape) + own)

    def __mul__(self, other: Bernstein | float) -> Bernstein:
        if (values := self._operand(other)) is None:
            return NotImplemented
        with np.errstate(over="ignore", invalid="ignore"):
            multiply = np.multiply if values.size == 1 else product
            return self._like("the product", multiply(self._values, values))

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Bernstein:
        return self._like("values", -self._values)

    def __sub__(self, other: Bernstein | float) -> Bernstein:
        if (values := self._operand(other)) is None:
            return NotImplemented
        return self + self._like("values", -values)

    def __rsub__(self, other: float) -> Bernstein:
        return (-self).__add__(other)

    def __truediv__(self, other: float) -> Bernstein:
        if not isinstance(other, numbers.Real):
            return NotImplemented
        if not (divisor := checks.real("the divisor", other)):
            raise InputError("a Bernstein cannot be divided by 0")
        with np.errstate(over="ignore"):
            return self._like("the quotient", self._values / divisor)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Bernstein):
            return False
        return self.domain == other.domain and np.array_equal(self._values, other._values)

    def __hash__(self) -> int:
        return hash(((self._values + 0.0).tobytes(), self.domain))  # adding 0 turns −0 into 0

    def __reduce__(self) -> tuple[type, tuple[Floats, Any]]:
        return type(self), (self._values, self.domain)

    def __repr__(self) -> str:
        sides = " × ".join(f"[{low:g}, {high:g}]" for low, high in self._ends.T)
        where = "" if self._is_on_unit_cube else f" on {sides}"
        return f"<Bernstein of degree {' × '.join(map(str, self.degrees))}{where}>"
