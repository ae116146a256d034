"""False claims that only the far parts of a strategy's range refute."""

from decimal import Decimal
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

import iclbounds as ib
from iclbounds import verify
from iclbounds.verify import _findings, strategies
from iclbounds.verify.strategies import numbers

COINS = ib.TaskModel(prior=[0.5, 0.5], inputs=[[1], [1]], outputs=[[[0.2, 0.8]], [[0.8, 0.2]]])
CHANCE = numbers(1e-6, 1 - 1e-6)


@pytest.fixture(autouse=True)
def no_shrinking(monkeypatch):
    """Shrinking changes no verdict, and would take most of the time."""
    monkeypatch.setattr(_findings, "_SHRINK_BUDGET", 15)


def check(premises, left, right, **options):
    claim = verify.Claim("mine", source="", statement="", premises=premises, left=left, right=right)
    return verify.check(claim, **options)["mine"]


def drawn(strategy, examples, seed=0):
    """Return all that a search draws while nothing steers it."""
    seen = set()
    check(
        {"x": strategy},
        lambda x: seen.add(float(x)) or 0,
        lambda x: 1,
        examples=examples,
        seed=seed,
    )
    return seen


def kl(p, q):
    return mp.fsum(a * mp.log(mp.mpf(a) / b) for a, b in zip(p, q, strict=True))


def share_of_pads(head):
    pads = mp.fsum(map(mp.exp, head.pad_scores))
    return pads / (pads + mp.fsum(map(mp.exp, head.scores)))


def reciprocal(x):
    return 1 / mp.mpf(abs(x)) if x else 0


@pytest.mark.parametrize("seed", range(3))
def test_kl_is_not_within_three_times_the_total_variation(seed):
    sides = (lambda p, q: kl([p, 1 - p], [q, 1 - q]), lambda p, q: 3 * abs(p - q))
    for chance in (CHANCE, numbers(0.001, 0.999)):
        assert check({"p": chance, "q": chance}, *sides, seed=seed).verdict == "refuted"


MODELS = strategies.task_models()
#: Each is a strategy, a quantity, and a number that the quantity exceeds only far out.
FALSE_LIMITS = {
    "ln(1/δ)": (numbers(0.001, 0.1), lambda delta: mp.log(1 / delta), 3),
    "the lower end": (numbers(0.001, 0.1), lambda x: 1 / x, 999.9999),
    "the upper end": (numbers(0.001, 0.1), lambda x: x, 0.09999999),
    "no sixteenth inside": (numbers(0.01, 0.02), lambda x: x, 0.0199),
    "next to 0": (numbers(0, 1), reciprocal, 1e30),
    "next to 0, from below": (numbers(-1, 1), lambda x: reciprocal(min(x, 0)), 1e6),
    "next to 1": (numbers(0, 1), lambda x: reciprocal(1 - x), 1e6),
    "a middle decade": (numbers(1, 1e12), lambda x: int(1e3 < x < 1e8), 0),
    "KL": (MODELS, lambda model: kl(*model.outputs[:2, 0]), 5),
    "an output": (MODELS, lambda model: 1 / model.outputs[..., 0].min(), 1e20),
    "the other output": (MODELS, lambda model: 1 / model.outputs[..., 1].min(), 1e20),
    "an input": (MODELS, lambda model: 1 / model.inputs.min(), 1e20),
    "a prior": (MODELS, lambda model: 1 / model.prior.min(), 1e20),
    "a clear instruction": (MODELS, lambda model: 1 / model.instructions.min(), 1e20),
    "a vague instruction": (MODELS, lambda model: 1 / np.ptp(model.instructions), 1e4),
    "tasks": (strategies.task_models(max_tasks=50), lambda model: len(model.prior), 49),
    "a steep slope": (strategies.lipschitz_functions(), lambda f: f.lipschitz, 1e9),
    "a gentle slope": (strategies.lipschitz_functions(), lambda f: reciprocal(f.lipschitz), 1e6),
    "corners": (strategies.lipschitz_functions(max_knots=100), lambda f: len(f.knots), 101),
    "a small polynomial": (strategies.polynomials(), lambda p: reciprocal(p.maximum()), 1e12),
    # Only T_n comes near Markov's n².
    "T_30": (strategies.polynomials(max_degree=30), lambda p: abs(p.derivative()(1)), 899),
    "a short interval": (
        strategies.interval_unions(),
        lambda pieces: max(1 / (end - start) for start, end in pieces),
        1e12,
    ),
    "pieces": (strategies.interval_unions(max_pieces=100), len, 99),
    "demonstrations": (strategies.prompts(COINS, 2, max_demos=5000), lambda p: len(p.demos), 4999),
    "a misleading run": (
        strategies.prompts(COINS, 2, max_demos=200),
        lambda prompt: sum(1 - 2 * y for _, y in prompt.demos),
        100,
    ),
    "steps": (strategies.rollouts(max_steps=100), lambda rollout: len(rollout.errors), 99),
    "a growing drift": (strategies.rollouts(max_steps=100), lambda rollout: rollout.run()[0], 1e9),
    "a small error": (strategies.rollouts(), lambda rollout: reciprocal(rollout.errors[0]), 1e9),
    "faint pads": (strategies.attention_heads(), lambda head: 1 / share_of_pads(head), 1e100),
    "tokens": (strategies.attention_heads(max_tokens=500), lambda head: len(head.scores), 499),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", FALSE_LIMITS)
@pytest.mark.slow
def test_a_limit_that_fails_only_far_out_is_refuted(name, seed):
    strategy, quantity, limit = FALSE_LIMITS[name]
    result = check({"x": strategy}, lambda x: quantity(x), lambda x: limit, seed=seed)
    assert result.verdict == "refuted"


@pytest.mark.parametrize(("first", "last", "examples"), [(-3, -1, 100), (-9, 3, 600)])
@pytest.mark.parametrize("sign", [1, -1])
def test_numbers_reach_both_ends_and_every_decade(first, last, examples, sign):
    low, high = sorted(sign * float(Fraction(10) ** k) for k in (first, last))
    seen = drawn(numbers(low, high), examples)
    assert (min(seen), max(seen)) == (low, high)
    assert {Decimal(repr(x)).adjusted() for x in seen - {low, high}} == set(range(first, last))


@given(
    st.data(), st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=2)
)
def test_numbers_stay_inside_any_range(data, ends):
    assert min(ends) <= data.draw(numbers(*sorted(ends))) <= max(ends)


@settings(max_examples=30)
@given(strategies.polynomials(max_degree=40))
def test_a_polynomial_is_within_1_at_the_extreme_points(p):
    with mp.workdps(80):
        assert max(abs(p(mp.cospi(mp.mpf(k) / p.degree))) for k in range(p.degree + 1)) < 1 + 1e-9


def test_a_maximum_is_right_at_a_high_degree_and_on_a_short_interval():
    with mp.workdps(80):
        chebyshev = strategies.Polynomial(tuple(mp.taylor(lambda x: mp.chebyt(50, x), 0, 50)))
        peak = mp.cospi(mp.mpf(3) / 50)
        assert abs(chebyshev.maximum([(peak - 0.004, peak + 0.003)]) - 1) < 1e-15
        assert strategies.Polynomial((0, 2**-70, -1)).maximum([(0, 2**-70)]) == 2**-142


def test_a_prompt_may_hold_a_pair_whose_probability_underflows():
    rare = [1, 1e-200]
    model = ib.TaskModel(prior=[0.5, 0.5], inputs=[rare, rare], outputs=[[rare] * 2, [[0, 1]] * 2])
    assert find(strategies.prompts(model, 2), lambda prompt: (1, 1) in prompt.demos).demos


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["proof-sketch", "chain-substituted"])
def test_the_search_alone_refutes_eqs_10_and_78(name, seed):
    assert verify.check(name, witnesses=False, seed=seed)[name].verdict == "refuted"


@pytest.mark.parametrize(
    "call",
    [
        lambda flag: verify.check("remez", witnesses=flag),
        lambda flag: verify.check("remez", progress=flag),
        lambda flag: strategies.task_models(noise_free=flag),
        lambda flag: verify.expression(ib.remez_factor, sharp=flag),
        lambda flag: verify.expression(ib.markov_factor, ball=flag),
        lambda flag: verify.expression(ib.instruction_ball_bound, vary_query=flag),
        lambda flag: verify.enclose(ib.remez_factor, coverage=0.5, degree=2, sharp=flag),
    ],
)
@pytest.mark.parametrize("flag", ["no", 0, None])
def test_a_flag_that_is_not_a_bool_is_refused(call, flag):
    with pytest.raises(ib.InputError, match="must be"):
        call(flag)
