"""Calls a user's function on many points, and keeps grids of its values within memory."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError

MAX_GRID_VALUES = 2**27  # 1 GiB of float64


def refuse_large_grid(what: str, log10_size: float, advice: str) -> None:
    """Refuse a grid past the stated limit, before it is made."""
    if log10_size > math.log10(MAX_GRID_VALUES) + 1e-12:
        raise InputError(
            f"{what} would hold 10^{log10_size:.1f} values, and the limit is 2^27 (1 GiB); {advice}"
        )


def _advice(points: Floats) -> str:
    if points.ndim == 1:
        return "write it with NumPy's functions, or pass np.vectorize(f, otypes=[float])"
    return (
        "let it read coordinate k of every point as x[:, k], or pass "
        "lambda x: [f(point) for point in x]"
    )


def _takes_one_point(f: Callable[[Floats], ArrayLike], points: Floats) -> bool:
    try:
        return np.ndim(f(points[0])) == 0
    except (TypeError, ValueError, IndexError):
        return False


def values_of(f: Callable[[Floats], ArrayLike], points: Floats, shape: tuple[int, ...]) -> Floats:
    """Return f(points), which must be finite and of `shape`, or one number for a constant."""
    try:
        result = f(points)
    except (TypeError, ValueError) as error:
        if isinstance(error, InputError) or not _takes_one_point(f, points):
            raise
        raise InputError(
            f"f takes one point at a time, but is called on an array of them; {_advice(points)}"
        ) from error
    values = checks.reals("the result of f", result)
    # One number may be a constant's, or a sum or a norm over all the points.
    is_constant = values.shape == () and all(
        np.array_equal(f(points[place, None]), values) for place in (0, len(points) // 2, -1)
    )
    if values.shape != shape and not is_constant:
        raise InputError(
            f"f must return one value for each point: shape {shape} for points of shape "
            f"{points.shape}, got shape {values.shape}. If it takes one point at a time, "
            f"{_advice(points)}"
        )
    return np.broadcast_to(values, shape)
