from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import iclbounds as ib
from iclbounds.verify import enclose, expression
from tests.support import assert_bound, assert_log, reference


@reference("bernstein_error")
def test_reference(given, expected):
    arguments = {"lipschitz": 1, "degree": given["n"]}
    assert_bound(ib.bernstein_error(**arguments), expected, "paper")
    assert_bound(ib.bernstein_error(**arguments, at=given["t"]), expected, "sharp")


@given(st.integers(1, 60) | st.integers(1, 10**25), st.floats(0, 1, exclude_max=True))
def test_pointwise_error_over_all_magnitudes(n, t):
    with mp.workdps(400):
        x = mp.mpf(t)
        j = int(n * x)
        truth = mp.log(2 * mp.binomial(n - 1, j) * x ** (j + 1) * (1 - x) ** (n - j))
    assert_log(ib.bernstein_error(lipschitz=1, degree=n, at=t).log, truth)


@given(st.lists(st.floats(-5, 5), min_size=2, max_size=12), st.integers(1, 400))
def test_lemma_2_2(heights, n):
    knots, t = np.linspace(0, 1, len(heights)), np.linspace(0, 1, 199)
    slope = np.abs(np.diff(heights) / np.diff(knots)).max()
    p = ib.Bernstein.from_function(lambda u: np.interp(u, knots, heights), n)
    sharp = ib.bernstein_error(lipschitz=slope, degree=n, at=t).value
    assert (np.abs(p(t) - np.interp(t, knots, heights)) <= sharp + 1e-12).all()
    assert sharp.max() <= ib.bernstein_error(lipschitz=slope, degree=n).value * (1 + 1e-12)


@given(st.floats(0, 1), st.integers(1, 400))
def test_a_kink_attains_the_pointwise_error(t, n):
    p = ib.Bernstein.from_function(lambda u: 3 * np.abs(u - t), n)
    assert ib.bernstein_error(lipschitz=3, degree=n, at=t).value == pytest.approx(p(t), abs=1e-12)


def test_several_dimensions():
    assert ib.bernstein_error(lipschitz=2, degree=9, dim=4).value == pytest.approx(2 / 3)
    at_points = ib.bernstein_error(lipschitz=2, degree=9, dim=4, at=[[0.5] * 4, [0, 0, 1, 0.5]])
    assert at_points.value == pytest.approx([2 / 3, 1 / 3])


@pytest.mark.parametrize(
    "bad", [{"degree": 0}, {"lipschitz": -1}, {"at": 1.5}, {"dim": 0}, {"at": [0.5], "dim": 2}]
)
def test_bad_input(bad):
    with pytest.raises(ib.InputError, match=next(iter(bad))):
        ib.bernstein_error(**{"lipschitz": 1, "degree": 3, **bad})


def test_a_tuple_has_a_degree_for_each_axis():
    p = ib.Bernstein.from_function(lambda u: np.abs(u[:, 0] - 0.5), (2, 64, 64), dim=3)
    given, point = {"lipschitz": 1, "degree": p.degrees, "dim": 3}, [0.5, 0.25, 0]
    uniform, pointwise = (1 / 8 + 2 / 256) ** 0.5, (1 / 8 + 3 / 16 / 64) ** 0.5
    for at, expected in [(None, uniform), (point, pointwise)]:
        assert ib.bernstein_error(**given, at=at).value == pytest.approx(expected, rel=1e-13)
        assert float(expression(ib.bernstein_error, **given, at=at)) == pytest.approx(expected)
    assert p(point) == pytest.approx(0.25) and pointwise > 0.25
    assert ib.bernstein_error(lipschitz=1, degree=(4,), at=0.5).value == pytest.approx(0.1875)


@pytest.mark.parametrize(("degree", "dim"), [([4, 16], 2), (np.array([4, 16]), 2), ((4, 16), 1)])
def test_other_sequences_of_degrees_broadcast(degree, dim):
    found = ib.bernstein_error(lipschitz=1, degree=degree, dim=dim).value
    assert found == pytest.approx([dim**0.5 / 4, dim**0.5 / 8])


def test_an_enclosure_takes_a_degree_for_each_axis():
    pytest.importorskip("flint")
    found = enclose(ib.bernstein_error, lipschitz=1, degree=(2, 64, 64), dim=3)
    assert Fraction(found.lower) ** 2 < Fraction(17, 128) < Fraction(found.upper) ** 2
