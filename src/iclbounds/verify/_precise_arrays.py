"""An array of mpmath numbers on which NumPy's elementary functions work."""

from typing import Any

import numpy as np
from mpmath import mp

_NAMES = (
    "exp",
    "expm1",
    "log",
    "log1p",
    "log10",
    "sqrt",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
)
_FUNCTIONS = {getattr(np, name): np.frompyfunc(getattr(mp, name), 1, 1) for name in _NAMES}


class PreciseArray(np.ndarray[Any, Any]):
    """It lets a side that is written with NumPy be rechecked in many digits."""

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        if "out" in options:
            options["out"] = tuple(map(_plain, options["out"]))
        function = _FUNCTIONS.get(ufunc, ufunc)
        result = getattr(function, method)(*map(_plain, inputs), **options)
        is_precise = isinstance(result, np.ndarray) and result.dtype == object
        return result.view(PreciseArray) if is_precise else result


def _plain(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, PreciseArray) else value


def is_float_array(value: Any) -> bool:
    """Return whether a value is an array of floats with one axis or more."""
    return isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.ndim > 0


def precise_array(values: Any) -> PreciseArray:
    """Return the same numbers as mpmath's."""
    return np.frompyfunc(mp.mpf, 1, 1)(values.astype(float)).view(PreciseArray)
