"""A Bernstein polynomial in dimensions too high for a grid."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.approx.grids import values_of
from iclbounds.core import checks
from iclbounds.core.errors import InputError

_COORDINATES_PER_CALL = 2**22
_MOST_DRAWS = 10**9


class MonteCarloResult(NamedTuple):
    """A mean of random draws, and its standard error."""

    value: float | checks.Floats
    standard_error: float | checks.Floats


def _mean_and_error(blocks: Iterable[checks.Floats]) -> tuple[float, float]:
    """Merge the blocks' means and squared deviations, so that one block is held at a time."""
    size, mean, squares = 0, 0.0, 0.0
    for values in blocks:
        own_mean = values.mean()
        shift, share = own_mean - mean, values.size / (size + values.size)
        squares += ((values - own_mean) ** 2).sum() + size * share * shift * shift
        size, mean = size + values.size, mean + share * shift
    return mean, np.sqrt(squares / (size - 1)) / np.sqrt(size)


def bernstein_monte_carlo(
    f: Callable[[checks.Floats], ArrayLike],
    x: ArrayLike,
    *,
    degree: int,
    draws: int = 10_000,
    rng: Any = None,
) -> MonteCarloResult:
    """Estimate B_n f(x) = E f(S/n), with independent S_j ~ Binomial(n, x_j) (Eq. 156).

    Parameters
    ----------
    f : callable
        Takes points of shape (m, k) and returns their m values.
    x : array_like
        Points in the unit cube, of shape (..., k).
    degree : int
        n ≥ 1, along each axis.
    draws : int, default 10000
        Evaluations of `f` for each point, at most 10⁹.
    rng : int or numpy.random.Generator, optional

    Returns
    -------
    MonteCarloResult
        `value` and `standard_error`, each of shape (...).

    Examples
    --------
    >>> import iclbounds as ib
    >>> squares = lambda x: (x**2).mean(axis=-1)
    >>> value, error = ib.bernstein_monte_carlo(squares, [0.5] * 200, degree=10, rng=0)
    >>> abs(value - 0.275) < 4 * error < 1e-3
    True
    """
    checks.function("f", f)
    points = checks.reals("x", x, checks.UNIT)
    if points.ndim == 0 or points.shape[-1] == 0:
        raise InputError(f"x must have shape (..., k) with k ≥ 1, got shape {points.shape}")
    n = checks.count("degree", degree, 1)
    checks.real("degree", n, checks.Interval(1, 2.0**53))
    total = checks.count("draws", draws, 2, _MOST_DRAWS)
    generator = checks.generator(rng)
    k = points.shape[-1]
    block = max(1, _COORDINATES_PER_CALL // k)
    mean, error = np.empty(points.shape[:-1]), np.empty(points.shape[:-1])
    for index in np.ndindex(mean.shape):
        sizes = (min(block, total - start) for start in range(0, total, block))
        mean[index], error[index] = _mean_and_error(
            values_of(f, generator.binomial(n, points[index], (m, k)) / n, (m,)) for m in sizes
        )
    return MonteCarloResult(checks.plain(mean), checks.plain(error))
