"""log and exp in plain arithmetic, which a compiled loop vectorises. Those of libm it cannot."""

import math
from typing import Any

import numpy as np

_LOG_2 = math.log(2)
_SCALE = 2.0**54  # lifts a subnormal number into the normal range
_ROOT_HALF_BITS, _ONE_BITS = 0x3FE6A09E667F3BCD, 0x3FF0000000000000
_MANTISSA = 2**52 - 1
# A whole number in the low bits of 2⁵² reads as their sum. AVX2 has no other way to convert it.
_TWO_TO_52_BITS, _EXPONENT_BIAS = 0x4330000000000000, 2.0**52 + 1023 + 54

_LOG_2_HEAD = float(np.float32(_LOG_2))  # so short that its multiples are exact
_LOG_2_TAIL = -1.904654299957768e-09
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it rounds to a whole number, and biases that
_TAYLOR = tuple(1 / math.factorial(k) for k in range(13, -1, -1))


def vector_log(x: Any) -> Any:
    """Return ln x for 0 < x < 1e290, to a relative 5e-16. NumPy and numba give the same bits.

    With x = 2^k·m and m in [√½, √2), it is k·ln 2 + 2·artanh s, where s = (m − 1)/(m + 1).
    """
    bits = np.float64(x * _SCALE).view(np.uint64) + np.uint64(_ONE_BITS - _ROOT_HALF_BITS)
    exponent = np.uint64(bits >> np.uint64(52) | np.uint64(_TWO_TO_52_BITS)).view(np.float64)
    m = np.uint64((bits & np.uint64(_MANTISSA)) + np.uint64(_ROOT_HALF_BITS)).view(np.float64)
    s = (m - 1) / (m + 1)
    z = s * s
    zz = z * z  # two short chains of products run side by side
    odd = 2 / 3 + zz * (2 / 7 + zz * (2 / 11 + zz * (2 / 15 + zz * (2 / 19))))
    even = 2 + zz * (2 / 5 + zz * (2 / 9 + zz * (2 / 13 + zz * (2 / 17))))
    return (exponent - _EXPONENT_BIAS) * _LOG_2 + s * (even + z * odd)


def vector_exp(x: Any) -> Any:
    """Return e^x for abs(x) < 700, to a relative 3e-16, as 2^k·e^r with abs(r) ≤ ln √2."""
    biased = np.float64(x / _LOG_2 + _ROUNDER)
    k = biased - _ROUNDER
    r = x - k * _LOG_2_HEAD - k * _LOG_2_TAIL
    series = 0.0
    for coefficient in _TAYLOR:
        series = series * r + coefficient
    return series * np.uint64(biased.view(np.uint64) << np.uint64(52)).view(np.float64)
