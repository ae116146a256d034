"""Compiles kernels with numba. Import it only where a kernel is about to run."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _compile(function: _Function, fastmath: set[str]) -> _Function:
    # parallel=True is left off because it kills forked children.
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no writable cache folder
        return numba.njit(**options)(function)


def kernel(function: _Function) -> _Function:
    """Compile on first use, with fused multiply-adds but no reordering, and cache on disk."""
    return _compile(function, {"contract"})


def summing_kernel(function: _Function) -> _Function:
    """Compile as `kernel` does, and let sums be reordered so that they vectorise."""
    return _compile(function, {"contract", "reassoc", "nsz"})
