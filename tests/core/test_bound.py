import dataclasses
import json
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest

import iclbounds as ib
from iclbounds import Bound, Caveat, Estimate, InputError
from tests.support import run_python


def bound(value, **members):
    return Bound.from_log(np.log(value), **members)


def test_magnitudes_past_float64_stay_ordinary():
    huge, tiny = Bound.from_log(1e15 * math.log(10)), Bound.from_log(-800 * math.log(10))
    assert (huge.value, tiny.value) == (math.inf, 0.0)
    assert huge.log10 == pytest.approx(1e15)
    assert (tiny + tiny).log10 == pytest.approx(-800 + math.log10(2), abs=1e-10)
    assert str(tiny) == "10^-800"


def test_a_sum_keeps_terms_and_adds_ceilings_and_risks():
    a = bound(0.25, ceiling=1, failure_probability=0.6, caveats=[Caveat.ASYMPTOTIC])
    b = bound(0.5, ceiling=2, failure_probability=0.7, caveats=[Caveat.ESTIMATED])
    total = a + b
    assert total.value == pytest.approx(0.75)
    assert [term.value for term in total.terms.values()] == pytest.approx([0.25, 0.5])
    assert (total.ceiling, total.failure_probability) == (3, 1)
    assert total.caveats == {Caveat.ASYMPTOTIC, Caveat.ESTIMATED}
    assert len(sum([a, a, a]).terms) == 3


def test_a_product_is_one_term_and_multiplies_ceilings():
    product = (bound(0.25, ceiling=2) + 0.25) * bound(3.0, ceiling=4, failure_probability=0.1)
    assert product.value == pytest.approx(1.5)
    assert (len(product.terms), product.ceiling, product.failure_probability) == (1, 9, 0.1)


def test_zero_times_overflow_is_zero():
    assert (Bound.from_log(-math.inf) * Bound.from_log(math.inf)).value == 0
    assert (0 * Bound.from_log(1e308)).value == 0


@pytest.mark.parametrize("left", [np.float64(2), np.array([2.0, 2.0]), Fraction(2), Estimate(2)])
def test_numbers_on_the_left_keep_the_caveats(left):
    result = left * bound(0.25, caveats=[Caveat.INFORMAL])
    assert Caveat.INFORMAL in result.caveats
    assert (Caveat.ESTIMATED in result.caveats) == isinstance(left, Estimate)
    assert result.value == pytest.approx(0.5)


def test_a_bound_at_its_ceiling_is_vacuous():
    assert bound([0.999999, 1, 7], ceiling=1).vacuous.tolist() == [False, True, True]
    assert not Bound.from_log(1e300).vacuous
    assert ib.generalization_bound(lipschitz=0.4, coverage=1, pretrain_loss=0, degree=1).vacuous


def test_indexing_takes_every_member_along():
    given = {"coverage": 0.5, "pretrain_loss": 0.125, "ceiling": [1, 2]}
    second = ib.lipschitz_bound(lipschitz=[1, 3], **given)[1]
    assert (second.value, second.ceiling, second.vacuous) == (pytest.approx(1.625), 2, False)
    assert [float(term) for term in second.terms.values()] == pytest.approx([0.125, 1.5])


def test_tightest_pays_for_every_candidate():
    a = bound([0.2, 0.9], ceiling=2, failure_probability=0.01)
    b = bound([0.3, 0.4], ceiling=1, failure_probability=0.02, caveats=[Caveat.ESTIMATED])
    least = ib.tightest(a, b)
    assert least.value == pytest.approx([0.2, 0.4])
    single = ib.tightest(a[0], b[0])
    assert (single.ceiling, single.failure_probability) == (1, pytest.approx(0.03))
    assert single.caveats == {Caveat.ESTIMATED}


def test_a_bound_as_an_argument_hands_on_its_premises_once():
    slope = Bound.from_log(2000.0, failure_probability=0.05, caveats=[Caveat.ASYMPTOTIC])
    result = ib.generalization_bound(
        lipschitz=slope, coverage=0.5, pretrain_loss=[Estimate(0.1), 0.2], degree=1
    )
    assert result.log == pytest.approx(2000 + math.log(4.5))
    assert result.failure_probability == 0.05
    assert result.caveats == {Caveat.ASYMPTOTIC, Caveat.ESTIMATED}


def test_to_dict_is_strict_json():
    data = json.loads(json.dumps(Bound.from_log([-math.inf, 1e4]).to_dict(), allow_nan=False))
    assert (data["value"], data["log"], data["ceiling"]) == ([0, "inf"], ["-inf", 1e4], "inf")


def test_explain_names_the_terms_and_the_caveats():
    text = ib.lipschitz_bound(lipschitz=Estimate(4), coverage=0.5, pretrain_loss=0.1).explain()
    for part in ("2.1", "distance: 2", "vacuous", "ESTIMATED"):
        assert part in text


def test_a_bound_is_frozen_and_pickles():
    logs = np.zeros(2)
    made = Bound.from_log(logs)
    logs[0] = 5
    assert pickle.loads(pickle.dumps(made)).value.tolist() == [1, 1]
    with pytest.raises(dataclasses.FrozenInstanceError):
        made.log = 1.0
    with pytest.raises(ValueError, match="read-only"):
        made.log[0] = 1.0


def test_an_estimate_stays_one_under_arithmetic():
    slope = Estimate(4.0)
    slope += 5
    assert repr(np.sqrt(slope)) == "Estimate(3.0)"
    assert slope > 8
    assert f"{slope:.1f}" == "9.0"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Bound.from_log(math.nan), "log must be"),
        (lambda: Bound.from_log(0, failure_probability=2), "failure_probability"),
        (lambda: Bound.from_log(0, caveats=["ESTIMATED"]), "Caveat"),
        (lambda: Estimate(math.nan), "finite"),
        (lambda: bound(1.0) * -1, r"got -1"),
        (lambda: bound([1, 2]) + bound([1, 2, 3]), r"\(2,\).*\(3,\)"),
        (lambda: ib.tightest(), "at least one"),
        (lambda: ib.tightest(bound(1.0), 0.5), "must be a Bound"),
        (lambda: ib.tightest(bound(1.0, caveats=[Caveat.INFORMAL])), "INFORMAL"),
        (lambda: ib.remez_factor(coverage=bound(0.5), degree=1), "does not increase in coverage"),
        (lambda: ib.remez_factor(coverage=[Estimate(0.5)], degree=1), "does not increase"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_importing_loads_numpy_alone():
    heavy = {"scipy", "numba", "sympy", "matplotlib", "torch", "hypothesis", "pandas", "tqdm"}
    assert run_python(f"import sys, iclbounds; print(sorted({heavy} & set(sys.modules)))") == "[]"


def test_equality_is_by_value_as_the_order_is():
    half, marked = bound(0.5), bound(0.5, caveats=[Caveat.ESTIMATED])
    assert half == marked == 0.5 == Estimate(0.5) == half
    assert half != bound(0.25) and half != "0.5" and half != math.nan
    assert len({half, marked, 0.5, Estimate(0.5)}) == 1
    assert Bound.from_log(1e4) == Bound.from_log(1e4) != Bound.from_log(2e4) != math.inf
    assert Bound.from_log(-1e4) != 0


def test_arrays_of_bounds_are_equal_entry_by_entry():
    first, second = bound([0.5, 0.25]), bound([0.5, 1])
    assert ((first == second).tolist(), (first != second).tolist()) == (
        [True, False],
        [False, True],
    )
    with pytest.raises(TypeError, match="unhashable"):
        hash(first)


def test_results_that_hold_bounds_are_equal_by_value():
    first, second, other = (
        ib.audit(ib.PathSamples([0, 1], [0, top]), coverage=0.5) for top in (0.5, 0.5, 1)
    )
    assert first == second != other
