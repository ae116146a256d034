"""Scales numbers so that their sums and squares stay within float64."""

import math

from iclbounds.core.checks import Floats


def power_of_two_scale(values: Floats) -> float:
    """Return a power of two near the largest magnitude; dividing by it is exact."""
    return math.ldexp(1.0, math.frexp(max(values.max(), -values.min()))[1] - 1)
