"""Verdicts on claims whose sides are tiny, huge, or lost to rounding."""

import math
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from hypothesis import strategies as st

import iclbounds as ib
from iclbounds import verify


def verdict(left, right, low=30, high=100):
    premises = {"n": st.integers(low, high)}
    claim = verify.Claim("mine", source="", statement="", premises=premises, left=left, right=right)
    return verify.check(claim, examples=30)["mine"].verdict


def bound_of(log):
    return ib.Bound.from_log(float(log))


@pytest.mark.parametrize("exp", [math.exp, np.exp, mp.exp, bound_of])
def test_a_wrong_rate_is_refuted_far_below_any_absolute_tolerance(exp):
    assert verdict(lambda n: exp(-n), lambda n: exp(-2 * n)) == "refuted"
    assert verdict(lambda n: exp(-2 * n), lambda n: exp(-n)) == "held"


@pytest.mark.parametrize("exp", [mp.exp, bound_of])
@pytest.mark.parametrize("sign", [-1, 1])
def test_sides_past_float64_are_compared(exp, sign):
    sides = (lambda n: exp(sign * n + 0.001), lambda n: exp(sign * n))
    assert verdict(*sides, 10**5, 10**6) == "refuted"
    assert verdict(*sides[::-1], 10**5, 10**6) == "held"


@pytest.mark.parametrize("scale", [Fraction(1, 10**200), 1, 10**200])
@pytest.mark.parametrize(("digits", "expected"), [(11, "held"), (9, "refuted")])
def test_the_tolerance_is_relative(scale, digits, expected):
    excess = 1 + Fraction(1, 10**digits)
    assert verdict(lambda n: n * scale * excess, lambda n: n * scale) == expected


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (lambda n: math.exp(-30 * n), lambda n: math.exp(-60 * n)),
        (lambda n: np.exp(-30.0 * n), lambda n: np.exp(-60.0 * n)),
        (lambda n: (1 + math.exp(-2 * n)) - 1, lambda n: math.exp(-3 * n)),
        (lambda n: 1 - math.tanh(n), lambda n: math.exp(-3 * n)),
    ],
)
def test_a_false_claim_whose_side_is_lost_is_never_held(left, right):
    assert verdict(left, right) == "undecided"


def test_an_exact_zero_is_not_lost():
    assert verdict(lambda n: 0, lambda n: 0) == "held"
    assert verdict(lambda n: n - n, lambda n: math.exp(-n)) == "held"
    assert verdict(lambda n: math.exp(-n), lambda n: 0) == "refuted"


def test_an_undecided_claim_is_a_surprise_and_says_what_to_do():
    claim = verify.Claim(
        "mine",
        source="",
        statement="",
        premises={"n": st.integers(800, 900)},
        left=lambda n: math.exp(-n),
        right=lambda n: math.exp(-2 * n),
    )
    report = verify.check(claim)
    assert not report.as_expected
    assert "mpmath, or in logs" in str(report)
