import itertools
import math
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

import iclbounds as ib
from tests.support import assert_bound, assert_log, reference


def named(given):
    return {"lipschitz": given["l"], "coverage": given["E"], "pretrain_loss": given["sup"]}


@reference("eq42")
def test_eq42_reference(given, expected):
    assert_bound(ib.generalization_bound(**named(given), degree=given["n"]), expected)
    assert_bound(ib.lipschitz_bound(**named(given)), expected, "lipschitz")


@reference("eq43")
def test_eq43_reference(given, expected):
    assert_bound(ib.generalization_bound(**named(given)), expected)


@reference("sharp_route")
def test_sharp_route_reference(given, expected):
    assert_bound(ib.generalization_bound(**named(given), degree=given["n"], sharp=True), expected)


def test_eq43_takes_the_ceiling_of_the_exact_square():
    slopes = np.sqrt(np.arange(300.0))  # many of these square to a whole number only by rounding
    bounds = ib.generalization_bound(lipschitz=slopes, coverage=1, pretrain_loss=0)
    for slope, bound in zip(slopes, bounds, strict=True):
        n = max(1, math.ceil(Fraction(slope) ** 2))
        assert_log(bound.log, mp.log(mp.mpf(1 + 4**n) / 2))


def test_a_degree_past_float64_gives_infinity_and_not_nan():
    bound = ib.generalization_bound(lipschitz=1e305, coverage=0.5, pretrain_loss=0)
    assert (bound.value, bound.vacuous, bound.terms["pretraining"].value) == (math.inf, True, 0)
    assert ib.informal_bound(
        lipschitz=1e305, shift=[1, 2], pretrain_loss=[1, 0]
    ).value.tolist() == [1, 0]


@given(st.lists(st.floats(0, 1), min_size=2, max_size=9), st.floats(0.01, 1), st.integers(1, 30))
def test_eq42_and_every_better_bound_hold_on_real_losses(heights, coverage, n):
    knots = np.linspace(0, 1, len(heights))
    given = {
        "lipschitz": np.abs(np.diff(heights) / np.diff(knots)).max(),
        "pretrain_loss": np.interp(np.minimum(knots, coverage), knots, heights).max(),
        "coverage": coverage,
    }
    chain = [
        heights[-1],
        ib.lipschitz_bound(**given).value,
        ib.generalization_bound(**given, degree=n, sharp=True).value,
        ib.generalization_bound(**given, degree=n).value,
        ib.generalization_bound(**given, degree=n + 1).value,
    ]
    assert all(a <= b * (1 + 1e-12) + 1e-15 for a, b in itertools.pairwise(chain))


@given(st.floats(0.01, 1), st.integers(1, 12))
def test_the_sharp_route_finds_the_largest_error_on_the_covered_set(coverage, n):
    t, k = np.linspace(0, coverage, 4001)[:, None], np.arange(n + 1)
    error = (binom.pmf(k, n, t) * np.abs(k / n - t)).sum(axis=1).max()
    bound = ib.generalization_bound(
        lipschitz=1, coverage=coverage, pretrain_loss=0, degree=n, sharp=True
    )
    assert bound.value == pytest.approx(float(mp.chebyt(n, 2 / coverage - 1)) * error, rel=1e-5)


def test_the_informal_form_is_marked_and_is_false():
    # max(0, t − ½) is 0 on [0, ½], has slope 1 and ends at ½.
    informal = ib.informal_bound(lipschitz=1, shift=8, pretrain_loss=0)
    assert informal.value == 0
    assert informal.caveats == {ib.Caveat.INFORMAL}
    assert ib.lipschitz_bound(lipschitz=1, coverage=0.5, pretrain_loss=0).value == pytest.approx(
        0.5
    )
    assert ib.informal_bound(
        lipschitz=3, shift=2, pretrain_loss=0.25, constant=5
    ).value == pytest.approx(640)


@pytest.mark.parametrize(
    "bad",
    [
        {"coverage": 0},
        {"lipschitz": math.nan},
        {"lipschitz": math.inf},
        {"pretrain_loss": -0.1},
        {"pretrain_loss": None},
        {"degree": 0},
        {"degree": ib.Bound.from_log(0.0)},
        {"ceiling": 0},
    ],
)
def test_bad_input(bad):
    with pytest.raises(ib.InputError, match=next(iter(bad))):
        ib.generalization_bound(**{"lipschitz": 1, "coverage": 0.5, "pretrain_loss": 0.1, **bad})
