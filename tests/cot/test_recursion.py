import math
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import iclbounds as ib
from tests.support import assert_bound, assert_log, reference


def constants(case):
    return {"carry": case["alpha"], "injection": case["beta"]}


def last_step(case):
    return {"oracle_lipschitz": case["L_star"], "final_loss": case["R"]}


@reference("eq80")
def test_eq80(given, expected):
    assert_bound(ib.cot_drift(given["loss"], **constants(given)), expected)


@reference("eq77")
def test_eq77(given, expected):
    assert_bound(ib.cot_bound(given["loss"], **constants(given), **last_step(given)), expected)


@reference("eq78")
def test_eq78_comes_by_composition_and_is_informal(given, expected):
    steps = ib.informal_bound(
        lipschitz=given["L"], shift=math.e, pretrain_loss=given["sup"], constant=given["C"]
    )
    for form in (steps, list(steps)):
        bound = ib.cot_bound(form, **constants(given), **last_step(given))
        assert_bound(bound, expected)
        assert bound.caveats == {ib.Caveat.INFORMAL}


size = st.sampled_from([0.0, 1e-200, 1e200]) | st.floats(0.01, 3)


@given(st.lists(st.tuples(size, size, size), max_size=24))
def test_the_sum_is_the_recursion_in_exact_fractions(steps):
    drift = Fraction(0)
    for alpha, beta, loss in steps:
        drift = Fraction(alpha) * drift + Fraction(beta) * Fraction(loss)
    alpha, beta, loss = np.reshape(steps, (-1, 3)).T
    bound = ib.cot_drift(loss, carry=alpha, injection=beta)
    assert_log(bound.log, mp.log(drift.numerator) - mp.log(drift.denominator))
    assert list(bound.terms) == [f"step {m}" for m in range(len(steps))]


def test_a_million_steps_keep_their_digits():
    n, alpha = 10**6, mp.mpf(1.0001)
    bound = ib.cot_drift(np.ones(n), carry=1.0001, injection=1)
    assert_log(bound.log, mp.log((alpha**n - 1) / (alpha - 1)))


def test_chains_broadcast_with_the_steps_last():
    bound = ib.cot_bound(
        [[1, 2], [3, 4]], carry=[[2], [5]], injection=1, oracle_lipschitz=[1, 10], final_loss=0.5
    )
    assert bound.value == pytest.approx([4.5, 190.5])
    assert bound[1].terms["step 0"].value == pytest.approx(150)


def test_a_list_of_bounds_is_the_steps_even_if_each_is_an_array():
    first = ib.Bound.from_log(np.log([1, 2, 3]), failure_probability=0.01)
    bound = ib.cot_drift([first, ib.Estimate(0.5)], carry=2, injection=1)
    assert bound.value == pytest.approx([2.5, 4.5, 6.5])
    assert bound.failure_probability == pytest.approx([0.01] * 3)
    assert bound.caveats == {ib.Caveat.ESTIMATED}
    assert ib.cot_drift(first, carry=1, injection=1).failure_probability == pytest.approx(0.03)


@pytest.mark.parametrize(
    ("losses", "carry", "message"),
    [
        ([0.1, 0.2, 0.3], [1, 2], "step_losses has 3 entries and carry has 2"),
        ([0.1, 0.2, 0.3], [1], "step_losses has 3 entries and carry has 1"),
        ([0.1], -1, "carry must be in"),
        ([np.nan], 1, "step_losses must be in"),
        (0.1, 1, "one loss per step"),
    ],
)
def test_bad_input(losses, carry, message):
    with pytest.raises(ib.InputError, match=message):
        ib.cot_drift(losses, carry=carry, injection=1)
