"""Verdicts on claims whose sides are tiny, huge, or lost to rounding."""

import dataclasses
import math
import subprocess
import sys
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


def verdict_on(low, high, left, right):
    premises = {"x": verify.strategies.numbers(low, high)}
    claim = verify.Claim("mine", source="", statement="", premises=premises, left=left, right=right)
    return verify.check(claim, examples=150)["mine"].verdict


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (lambda x: math.log(1 + x), lambda x: x),
        (lambda x: np.log(1 + x), lambda x: x),
        (lambda x: math.log(1 + x) / x, lambda x: 1),
        (lambda x: 1, lambda x: (math.exp(x) - 1) / x),
        (lambda x: x / 2, lambda x: x * math.log(1 + x) / x),
    ],
)
def test_a_true_claim_is_not_refuted_by_a_step_in_float64(left, right):
    assert verdict_on(1e-30, 1, left, right) == "undecided"


def test_a_false_claim_is_not_upheld_by_a_step_in_float64():
    assert verdict_on(1e-30, 1e-20, lambda x: math.log(1 + x) / x, lambda x: 0.5) == "undecided"


def test_two_sides_that_float64_cancels_to_0_are_not_excused():
    # It is false from n = 47 on, where both sides come out as 0.
    sides = (
        lambda n: (1 + math.exp(-n)) - 1,
        lambda n: 1e20 * ((1 + math.exp(-n)) - 1) ** 2,
    )
    assert verdict(*sides, 1, 100) == "undecided"


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (lambda x: 1 / x, lambda x: 1 / x**2),
        (lambda x: x**-2, lambda x: x**-3),
        (lambda x: mp.log(1 + x**2) / x**2, lambda x: 1),
        (lambda x: mp.exp(x) - 1, lambda x: 2 * x),
        (lambda x: math.log1p(x), lambda x: x),
    ],
)
def test_a_true_claim_holds_at_the_far_end_of_float64(left, right):
    assert verdict_on(1e-300, 1, left, right) == "held"


def test_a_bound_whose_argument_underflows_refutes_nothing():
    def right(n):
        return ib.lipschitz_bound(lipschitz=0, coverage=1, pretrain_loss=mp.exp(-n))

    assert verdict(lambda n: mp.exp(-n), right, 730, 800) == "undecided"


def test_a_check_leaves_rounding_as_it_was():
    convert = mp.mpf.__float__
    with pytest.raises(ZeroDivisionError):
        verdict_on(0, 1, lambda x: math.exp(x) / x, lambda x: math.inf)
    tiny = 1e-30
    with mp.workdps(15):
        assert (1 + tiny, 1 - tiny, mp.mpf(1) + tiny, mp.mpf(1) - tiny) == (1, 1, 1, 1)
    assert verdict_on(0, 1, lambda x: int(mp.mpf.__float__ is not convert), lambda x: 0) == "held"


def test_what_rounding_leaves_of_a_true_zero_is_no_value():
    def left(n):  # 0, which comes out as 0 at some precisions and as noise at others
        return abs(mp.fsum(mp.mpf(k) / n for k in range(n)) * 2 / (n - 1) - 1) + (n == 3)

    assert verdict(left, lambda n: int(n == 3), 3, 30) == "held"


@pytest.mark.parametrize("x", [4.6e-16, 6.7e-16, 4e-15, 8.5e-13, 2.5e-9])
def test_a_function_that_ignores_the_direction_of_rounding_refutes_nothing(x):
    assert verdict_on(x, x, lambda x: 1, lambda x: (math.exp(x) - 1) / x) != "refuted"


@pytest.mark.parametrize(
    "softplus",
    [
        lambda x: np.log(1 + np.exp(x)),
        lambda x: math.log(1 + math.exp(x)),
        lambda x: math.log(1 + mp.exp(x)),
        lambda x: mp.log(1 + math.exp(x)),
        lambda x: np.log(1 + np.exp(x)) * np.exp(x) / np.exp(x),
    ],
)
def test_an_overflow_neither_refutes_nor_upholds(softplus):
    assert verdict_on(1, 1000, softplus, lambda x: x + 1) == "undecided"
    assert verdict_on(800, 900, lambda x: 2 * x, softplus) == "undecided"
    assert verdict_on(1, 1000, lambda x: 2 * x, softplus) == "refuted"  # below the overflow


def test_an_overflow_whose_flag_numpy_clears_is_no_value():
    assert verdict_on(1e200, 1e250, lambda x: np.log(x * x), lambda x: x) == "undecided"
    assert verdict_on(1e200, 1e250, lambda x: 1e-4, lambda x: 1 / np.log(x * x)) == "undecided"


def test_a_true_infinity_is_a_value():
    assert verdict_on(1, 2, lambda x: x * math.inf, lambda x: x) == "refuted"
    assert verdict_on(1, 2, lambda x: x, lambda x: -np.log(0 * x)) == "held"


@pytest.mark.parametrize(
    "large",
    [
        lambda n: np.power(2, n),
        lambda n: int(np.power(3, n)),
        lambda n: np.prod(np.arange(1, n + 1)),
        lambda n: np.prod(range(1, n + 1)),
        lambda n: np.log(np.power(3, n)),
        lambda n: math.log(np.power(4, n)),
    ],
)
def test_a_wrapped_integer_refutes_nothing(large):
    assert verdict(lambda n: n, large, 1, 100) == "undecided"
    assert verdict(lambda n: n, large, 1, 12) == "held"


def test_integers_that_do_not_wrap_are_values():
    assert verdict(lambda n: np.power(2, n), lambda n: n**2, 1, 100) == "refuted"
    assert verdict(lambda n: np.power(2, n), lambda n: n, 64, 100) == "undecided"
    assert verdict(lambda n: (3**n + 1) - 3**n, lambda n: 1, 1, 1000) == "held"


FALSE_CLAIM = """
from iclbounds import verify
one = verify.strategies.numbers(1, 1)
claim = verify.Claim("mine", source="", statement="", premises={"x": one},
                     left=lambda x: x + 1e-9, right=lambda x: x)
"""


def test_a_report_and_its_results_are_true_if_the_verdicts_are_as_expected(caplog):
    names = {}
    exec(FALSE_CLAIM, names)
    assert verify.check(dataclasses.replace(names["claim"], expected="refuted"))
    assert not caplog.text
    report = verify.check(names["claim"], "markov-width", examples=3)
    assert (bool(report), bool(report["mine"]), bool(report["markov-width"])) == (
        False,
        False,
        True,
    )
    assert "1.000000001 > 1 at {'x': 1.0}" in caplog.text


def test_a_plain_assert_fails_and_shows_the_counterexample():
    program = [sys.executable, "-c", FALSE_CLAIM + "assert verify.check(claim)"]
    run = subprocess.run(program, capture_output=True, text=True)
    assert run.returncode == 1 and "AssertionError" in run.stderr
    assert "1.000000001 > 1 at {'x': 1.0}" in run.stderr
