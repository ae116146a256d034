"""Arithmetic on non-negative numbers that are held as natural logs."""

import functools
import math
from typing import Any

import numpy as np

LOG_2 = math.log(2)
LOG_10 = math.log(10)


def log(x: Any) -> Any:
    """Return ln x, with ln 0 = −inf."""
    if isinstance(x, float) and x > 0:  # for one number, errstate costs more than the work
        return np.log(x)
    with np.errstate(divide="ignore"):
        return np.log(x)


def exp(log_x: Any) -> Any:
    """Return x, which is inf past float64."""
    with np.errstate(over="ignore", under="ignore"):
        return np.exp(log_x)


def _nan_to(result: Any, replacement: float) -> Any:
    result = np.asarray(result)[()]
    has_nan = math.isnan(result.min(initial=0))  # one pass, and no array of flags
    return np.where(np.isnan(result), replacement, result) if has_nan else result


def log_sum(*logs: Any) -> Any:
    """Return the log of a sum."""
    return functools.reduce(np.logaddexp, logs)


def log_total(logs: Any) -> Any:
    """Return the log of the sum along the last axis. SciPy's would cost its import."""
    top = np.max(logs, axis=-1, initial=-np.inf)
    shift = np.where(np.isfinite(top), top, 0)
    with np.errstate(over="ignore"):
        return shift + log(exp(logs - shift[..., None]).sum(axis=-1))


def log_product(*logs: Any) -> Any:
    """Return the log of a product. Zero times an overflowed factor is zero."""
    if all(isinstance(each, float) for each in logs):
        total = sum(map(float, logs))
        return np.float64(-math.inf if math.isnan(total) else total)
    with np.errstate(over="ignore", invalid="ignore"):
        return _nan_to(functools.reduce(np.add, logs), -math.inf)


def times(a: Any, b: Any) -> Any:
    """Return a·b with 0·inf = 0, as the log of a power needs: x⁰ = 1 and 1ⁿ = 1."""
    with np.errstate(over="ignore", invalid="ignore"):
        return _nan_to(np.multiply(a, b), 0.0)
