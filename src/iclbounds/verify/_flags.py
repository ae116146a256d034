"""Reads the processor's record of whether float arithmetic has rounded or underflowed.

A float that is 0 may be a true zero or a lost number, and only this record tells which.
"""

import ctypes
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_C = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
_ALL = 0x3F


class Watched(NamedTuple):
    """A function's result, and what its float arithmetic did on the way."""

    value: Any
    rounded: bool
    underflowed: bool


def _raised_by(a: float, b: float) -> int:
    _C.feclearexcept(_ALL)
    _ = a * b
    return _C.fetestexcept(_ALL)


# Each processor numbers its flags in its own way.
_UNDERFLOW = _raised_by(1e-300, 1e-300) & ~_raised_by(0.1, 0.1)


def watch(function: Callable[..., Any], arguments: dict[str, Any]) -> Watched:
    """Call a function with keywords."""
    underflows: list[str] = []
    # NumPy clears the flag of underflow, so it must report its own.
    with np.errstate(under="call", call=lambda kind, _: underflows.append(kind)):
        _C.feclearexcept(_ALL)
        value = function(**arguments)
        flags = _C.fetestexcept(_ALL)
    return Watched(value, bool(flags or underflows), bool(flags & _UNDERFLOW or underflows))
