import math

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import Chebyshev

import iclbounds as ib
from tests.support import assert_bound, assert_log, reference


@reference("log_chebyshev")
def test_chebyshev_reference(given, expected):
    factor = ib.chebyshev_factor(ratio=given["x"], degree=given["n"], sharp=True)
    assert factor.log == pytest.approx(float(expected["ln"]), rel=1e-13, abs=0)


@reference("remez")
def test_remez_reference(given, expected):
    arguments = {"coverage": given["E"] / given["J"], "degree": given["n"]}
    assert_bound(ib.remez_factor(**arguments), expected, "paper")
    assert_bound(ib.remez_factor(**arguments, sharp=True), expected, "sharp")


def test_integers_do_not_wrap():
    assert_log(ib.chebyshev_factor(ratio=2, degree=np.int64(70), sharp=True).log, 91.49390560417722)
    assert_log(ib.chebyshev_factor(ratio=2, degree=[2**70]).log[0], 2**71 * mp.log(2))
    assert_log(ib.markov_factor(degree=np.int32(2**30), width=4).log, 60 * mp.log(2))


@given(st.floats(5e-324, 1), st.integers(0, 10**15))
def test_sharp_remez_over_all_magnitudes(coverage, n):
    truth = mp.log(mp.cosh(n * mp.acosh(2 / mp.mpf(coverage) - 1)))
    assert_log(ib.remez_factor(coverage=coverage, degree=n, sharp=True).log, truth)


def largest(p, low, high):
    turning = np.clip(p.deriv().roots().real, low, high)
    return np.abs(p(np.append(turning, [low, high]))).max()


@given(
    st.lists(st.integers(-9, 9), min_size=2, max_size=7).filter(lambda c: c[-1]),
    st.lists(st.integers(0, 32), min_size=4, max_size=4, unique=True).map(sorted),
)
def test_lemma_2_1_on_two_intervals(coefficients, cuts):
    a, b, c, d = np.array(cuts) / 32
    p = Chebyshev(coefficients, domain=[a, d])
    covered = max(largest(p, a, b), largest(p, c, d))
    arguments = {"coverage": b - a + d - c, "degree": p.degree()}
    sharp = ib.remez_factor(**arguments, sharp=True).value
    assert largest(p, 0, 1) <= sharp * covered * (1 + 1e-9)
    assert sharp <= ib.remez_factor(**arguments).value


@pytest.mark.parametrize("n", [1, 3, 8])
def test_chebyshev_polynomials_attain_the_sharp_factors(n):
    remez = ib.remez_factor(coverage=0.3, degree=n, sharp=True)
    assert remez.value == pytest.approx(Chebyshev.basis(n, [0, 0.3])(1))
    markov = ib.markov_factor(degree=n, width=6, ball=True)
    assert markov.value == pytest.approx(Chebyshev.basis(n, [-3, 3]).deriv()(3))


def test_markov_takes_the_minimal_width():
    # p = y on [−2, 2] × [−1, 1] has gradient 1, above the 0.894 that the diameter would give.
    assert ib.markov_factor(degree=1, width=2).value == pytest.approx(2)
    assert ib.markov_factor(degree=0, width=2).value == 0


def test_arguments_broadcast_and_accept_bounds():
    assert ib.remez_factor(coverage=[[0.5], [1]], degree=[1, 2]).value == pytest.approx(
        np.array([[8, 64], [4, 16]])
    )
    beyond_float64 = ib.chebyshev_factor(ratio=ib.Bound.from_log(1000.0), degree=3, sharp=True)
    assert_log(beyond_float64.log, 3000 + math.log(4))
    assert ib.remez_factor(
        coverage=1, degree=ib.Bound.from_log(math.log(5))
    ).value == pytest.approx(1024)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ib.remez_factor(coverage=0, degree=1), r"coverage must be in \(0, 1\], got 0"),
        (lambda: ib.remez_factor(coverage=1.5, degree=1), "coverage"),
        (lambda: ib.remez_factor(coverage=math.nan, degree=1), "nan"),
        (lambda: ib.remez_factor(coverage=0.5, degree=-1), "degree"),
        (lambda: ib.remez_factor(coverage=0.5, degree=True), "degree"),
        (lambda: ib.remez_factor(coverage=0.5, degree=10**400), "float64"),
        (lambda: ib.remez_factor(coverage=[0.5, 1], degree=[1, 2, 3]), r"\(2,\).*\(3,\)"),
        (lambda: ib.chebyshev_factor(ratio=0.9, degree=1), "ratio"),
        (lambda: ib.chebyshev_factor(ratio=ib.Bound.from_log(-1.0), degree=1), "ratio"),
        (lambda: ib.markov_factor(degree=1, width=0), "width"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ib.InputError, match=message):
        call()


def test_the_kernel_for_half_a_million_sets():
    rng = np.random.default_rng(0)
    coverage, degree = (
        10 ** rng.uniform(-320, 0, (2**10, 2**9)).T,
        rng.integers(0, 99, (2**9, 2**10)),
    )
    coverage[0, :3] = 1, 5e-324, 0.5
    found = ib.remez_factor(coverage=coverage, degree=degree).log
    for place in [(0, 0), (0, 1), (0, 2), *map(tuple, rng.integers(2**9, size=(200, 2)))]:
        assert_log(found[place], int(degree[place]) * mp.log(4 / mp.mpf(coverage[place])))
