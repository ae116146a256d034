"""Watches float arithmetic for rounding, underflow and overflow, and how much they matter.

A float that is 0 may be a true zero or a lost number, and only the processor's record tells which.
"""

import contextlib
import ctypes
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from mpmath import libmp, mp

_C = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
_ALL = 0x3F


class Watched(NamedTuple):
    """A function's result, and what its float arithmetic did on the way."""

    value: Any
    rounded: bool
    underflowed: bool
    overflowed: bool


def _raised_by(a: float, b: float) -> int:
    _C.feclearexcept(_ALL)
    _ = a * b
    return _C.fetestexcept(_ALL)


# Each processor numbers its flags in its own way.
_UNDERFLOW = _raised_by(1e-300, 1e-300) & ~_raised_by(0.1, 0.1)
_OVERFLOW = _raised_by(1e300, 1e300) & ~_raised_by(0.1, 0.1)


def _mode_that_rounds(direction: int) -> int:
    """Return the code for rounding up (1) or down (−1): that of x86, ARM or Windows."""
    earlier, tiny = _C.fegetround(), direction * 1e-30
    for mode in (0x400, 0x800, 0x400000, 0x800000, 0x100, 0x200, 2, 3):
        refused = _C.fesetround(mode)
        moves = 1 + tiny != 1 and -1 + tiny != -1
        _C.fesetround(earlier)
        if moves and not refused:
            return mode
    return int(earlier)


_MODES = {direction: _mode_that_rounds(direction) for direction in (1, -1)}


@contextlib.contextmanager
def rounding(direction: int) -> Iterator[None]:
    """Round up (1) or down (−1) in conversions to float, and in float arithmetic.

    mpmath converts in whole numbers, by its context's rounding mode and not by the processor's.
    """
    earlier, own = _C.fegetround(), mp._prec_rounding[1]
    with np.errstate(all="ignore"):
        mp._prec_rounding[1] = libmp.round_ceiling if direction > 0 else libmp.round_floor
        _C.fesetround(_MODES[direction])
        try:
            yield
        finally:
            _C.fesetround(earlier)
            mp._prec_rounding[1] = own


def watch(function: Callable[..., Any], arguments: dict[str, Any]) -> Watched:
    """Call a function with keywords. Digits that a conversion from mpmath drops go unrecorded."""
    reported: set[str] = set()
    # NumPy clears the flags of underflow and overflow, so it must report its own.
    with np.errstate(
        all="ignore", under="call", over="call", call=lambda kind, _: reported.add(kind)
    ):
        _C.feclearexcept(_ALL)
        value = function(**arguments)
        flags = _C.fetestexcept(_ALL)
    return Watched(
        value,
        rounded=bool(flags or reported),
        underflowed=bool(flags & _UNDERFLOW) or "underflow" in reported,
        overflowed=bool(flags & _OVERFLOW) or "overflow" in reported,
    )
