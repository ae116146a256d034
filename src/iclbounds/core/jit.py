"""Compiles kernels with numba. Import it only where a kernel is about to run."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])

# "contract" allows fused multiply-adds and nothing else: no reordering, and infinities still
# work. parallel=True is left off because it kills forked children.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


def kernel(function: _Function) -> _Function:
    """Compile `function` on first use, and keep the result on disk if there is a place for it."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no writable cache folder
        return numba.njit(**_OPTIONS)(function)
