"""The search finds a constant that is a little too small, on any strategy."""

import dataclasses
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, find
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from mpmath import mp

import iclbounds as ib
from benchmarks import _inequalities
from iclbounds import verify
from iclbounds.verify import _findings, strategies
from iclbounds.verify._source import as_source

CLASSICAL = {claim.name: claim for claim in _inequalities.CLASSICAL}
THIRD = mp.fdiv(1, 3, dps=80)
NAMES = {"ib": ib, "verify": verify, "np": np, "mp": mp, "Fraction": Fraction}


def check(premises, left, right, **options):
    claim = verify.Claim("mine", source="", statement="", premises=premises, left=left, right=right)
    return verify.check(claim, **options)["mine"]


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(CLASSICAL.keys() - {"softmax-arrays"}))
def test_a_constant_one_percent_too_small_is_refuted(name, monkeypatch):
    monkeypatch.setattr(_findings, "_SHRINK_BUDGET", 5)
    claim = CLASSICAL[name]
    planted = dataclasses.replace(claim, right=lambda **case: 0.99 * claim.right(**case))
    result = verify.check(planted)[name]
    assert (result.verdict, result.rechecked) == ("refuted", True)
    assert 0.99 < result.left / (result.right / 0.99) <= 1 + 1e-9


@pytest.mark.slow
def test_a_true_claim_reports_its_best_constant():
    result = verify.check(_inequalities.softmax_lipschitz(1))["softmax"]
    assert (result.verdict, result.examples) == ("held", 3000)
    assert 0.495 <= result.ratio <= 0.5


@pytest.mark.slow
def test_a_lemma_in_numpy_is_rechecked_and_its_witness_can_be_pasted(caplog):
    claim = CLASSICAL["softmax-arrays"]
    claim = dataclasses.replace(claim, right=lambda x, y: 0.42 * np.linalg.norm(x - y))
    result = verify.check(claim)[claim.name]
    assert (bool(result), result.verdict, result.rechecked) == (False, "refuted", True)
    witness = eval(caplog.text.rpartition(" at ")[2], dict(NAMES))
    assert claim.left(**witness) > claim.right(**witness)
    again = verify.check(dataclasses.replace(claim, witnesses=[witness]), examples=1)
    assert again[claim.name].left == result.left


@pytest.mark.parametrize(
    "example",
    [
        strategies.lipschitz_functions(),
        strategies.polynomials(max_degree=2).map(lambda p: p._replace(coefficients=(THIRD, 1.0))),
        strategies.task_models().flatmap(lambda m: st.tuples(st.just(m), strategies.prompts(m, 5))),
        arrays(np.float32, (2, 1), elements=st.just(np.float32(0.1))),
        st.just((np.zeros((0, 3)), np.int8(3), Fraction(1, 3), (-math.inf,), {1: "a'\n"})),
    ],
)
def test_an_example_is_written_as_source_with_the_same_value(example):
    def content(value):
        if isinstance(value, ib.TaskModel):
            return [value.prior.tolist(), value.outputs.tolist(), value.instructions.tolist()]
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, value.tolist()
        return (type(value), [*map(content, value)]) if isinstance(value, tuple) else value

    value = find(example, lambda _: True)
    assert content(eval(as_source(value), dict(NAMES))) == content(value)


def test_a_false_lemma_is_found_beside_a_trivial_case_of_equality():
    def left(scale, x):  # equal to the right side at a scale of 0, and above it only near x = 0.7
        return 1 + scale * (0.001 - (x - mp.mpf("0.7")) ** 2 * 1000)

    premises = {"scale": strategies.numbers(0, 1), "x": strategies.numbers(-5, 5)}
    assert check(premises, left, lambda **_: 1).verdict == "refuted"


@pytest.mark.parametrize("shift", [0, -7])
def test_a_right_side_that_is_not_positive_is_climbed_too(shift):
    def left(x):
        return shift + 0.0001 - mp.fsum((each - mp.mpf("0.37")) ** 2 for each in x)

    premises = {"x": st.lists(st.floats(-1, 1), min_size=3, max_size=3)}
    assert check(premises, left, lambda x: shift).verdict == "refuted"


def test_a_candidate_that_fails_its_recheck_does_not_end_the_search():
    def left(x, y):  # at 50 digits this is 1e10 wherever x is positive; in truth it is 0
        noise = abs((1 + mp.mpf(10) ** -60) - 1 - mp.mpf(10) ** -60) * 10**70
        return noise * (x > 0) + 1.0001 - 1000 * (y - mp.mpf("0.123")) ** 2

    result = check(dict.fromkeys("xy", strategies.numbers(-1, 1)), left, lambda x, y: 1)
    assert (result.verdict, result.examples > 100) == ("refuted", True)
    assert abs(result.witness["y"] - 0.123) < 4e-4


def test_every_kind_of_choice_stays_within_its_strategy():
    premises = {
        "text": st.text("ab", max_size=3),
        "data": st.binary(min_size=1),
        "odd": st.integers().filter(lambda n: n % 2),
        "open": st.floats(0, 1, exclude_min=True, exclude_max=True, width=32),
        "apart": st.lists(st.floats(min_value=0), unique=True, max_size=3),
    }

    def left(text, data, odd, open, apart):
        assume(len(apart) != 1)
        fits = set(text) <= {"a", "b"} and len(text) <= 3 and data and odd % 2 and 0 < open < 1
        return open if fits and len(set(apart)) == len(apart) and min(apart, default=0) >= 0 else 2

    result = check(premises, left, lambda **_: 1, examples=500)
    assert (result.verdict, result.ratio > 0.999) == ("held", True)


def test_a_small_space_ends_the_search_early():
    result = check({"n": st.integers(0, 9)}, lambda n: n, lambda n: 9)
    assert (result.verdict, result.witness, result.examples <= 20) == ("held", {"n": 9}, True)


@pytest.mark.slow
def test_a_seed_gives_one_report_for_any_number_of_workers(monkeypatch):
    monkeypatch.setattr("iclbounds.verify.checking._CLAIMS_PER_WORKER", 1)
    reports = [
        verify.check("pinsker", "appending", "odds", examples=250, seed=4, workers=n).to_dict()
        for n in (1, 2)
    ]
    assert reports[0] == reports[1]
