import mpmath
import numpy as np
import pytest

from iclbounds.core.jit import kernel
from iclbounds.core.vector_math import vector_exp, vector_log

RNG = np.random.default_rng(0)
NEAR_ONE = 1 + RNG.uniform(-1, 1, 300) * 10.0 ** RNG.uniform(-16, 0, 300)
EDGES = [5e-324, 2.2e-308, 0.5, *np.nextafter(0.5**0.5, [0, 1]), 1.0, 2**0.5, 2.0, 9e289]
CASES = [
    (vector_log, mpmath.log, [*EDGES, *NEAR_ONE, *10.0 ** RNG.uniform(-320, 289, 1000)], 5e-16),
    (vector_exp, mpmath.exp, [0.0, *NEAR_ONE - 1, *RNG.uniform(-700, 700, 1000)], 3e-16),
]


@pytest.mark.parametrize(("function", "exact", "points", "tolerance"), CASES)
def test_both_ways_give_the_same_bits_and_the_stated_accuracy(function, exact, points, tolerance):
    found = function(np.array(points)).tolist()
    assert found == list(map(kernel(function), points))
    with mpmath.workdps(40):
        for x, y in zip(points, found, strict=True):
            assert abs(y - exact(float(x))) <= tolerance * abs(exact(float(x)))
