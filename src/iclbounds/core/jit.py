"""Compiles kernels with numba. Import it only where a kernel is about to run."""

import functools
import hashlib
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _inputs(function: Any) -> Iterator[str]:
    """Yield all that is compiled into a kernel: its code, its constants and its callees."""
    yield _source(inspect.getmodule(function))
    for name in function.__code__.co_names:
        used = function.__globals__.get(name)
        if hasattr(used, "py_func"):
            yield from _inputs(used.py_func)
        elif hasattr(used, "__wrapped__"):  # an intrinsic
            yield _source(inspect.getmodule(used.__wrapped__))
        elif isinstance(used, int | float):
            yield repr(used)


_source = functools.cache(inspect.getsource)


def _compile(function: _Function, fastmath: set[str], **more: Any) -> _Function:
    # numba dates a cached kernel by its own file alone, but it files it under its name. So the name
    # gets a hash of everything else. A callee must be defined before its caller.
    inputs = "".join([*_inputs(function), *sorted(fastmath)])
    renamed = types.FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ += "_" + hashlib.sha256(inputs.encode()).hexdigest()[:12]
    # parallel=True is left off because it kills forked children.
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    options |= more
    try:
        return numba.njit(cache=True, **options)(renamed)
    except RuntimeError:  # no writable cache folder
        return numba.njit(**options)(renamed)


def kernel(function: _Function) -> _Function:
    """Compile on first use, with each operation rounded as NumPy rounds it, and cache on disk."""
    return _compile(function, set())


def inlined_kernel(function: _Function) -> _Function:
    """Compile into each kernel that calls it, where a call would cost as much as its work."""
    return _compile(function, set(), inline="always")


def summing_kernel(function: _Function) -> _Function:
    """Compile as `kernel` does, and let sums be fused and reordered so that they vectorise."""
    return _compile(function, {"contract", "reassoc", "nsz"})
