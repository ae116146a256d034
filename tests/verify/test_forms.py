import itertools
import math
from decimal import Decimal
from fractions import Fraction

import mpmath as mp
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import iclbounds as ib
from iclbounds.verify import enclose, expression
from tests.support import assert_log, run_python, without

SIZE = st.floats(1e-3, 1e3) | st.floats(-150, 150).map(lambda x: 10**x)
AMOUNT = SIZE | st.just(0.0)
SHARE = st.floats(1e-3, 1) | SIZE.map(lambda x: 1 / (1 + x))
COUNT = st.integers(1, 40) | st.floats(0, 15).map(lambda x: int(10**x))
FLAG = st.booleans()
MODERATE = st.floats(1e-3, 1e3)


def several(item, size=3):
    return st.lists(item, min_size=size, max_size=size)


PATH = {"lipschitz": AMOUNT, "coverage": SHARE, "pretrain_loss": AMOUNT}
CHAIN = {"step_losses": several(AMOUNT), "carry": several(AMOUNT), "injection": AMOUNT}
BALLS = {"inner": AMOUNT, "n_demos": COUNT, "score_norm": AMOUNT, "vary_query": FLAG}
BALLS |= {"inner_radius": SHARE, "outer_radius": SIZE.map(lambda x: 1 + x)}
SURROGATE = {**BALLS, "dim": COUNT, "degree": COUNT}
SCORES = several(st.floats(-1e6, 1e6))
TABLES = dict.fromkeys(["prior", "query_likelihood", "instruction_likelihood"], several(SHARE))
CASES = [
    (ib.bernstein_error, {"lipschitz": AMOUNT, "degree": COUNT, "dim": COUNT}),
    (ib.bernstein_error, {"lipschitz": AMOUNT, "degree": COUNT, "at": SHARE}),
    (
        ib.bernstein_error,
        {"lipschitz": SIZE, "degree": COUNT, "dim": st.just(3), "at": several(SHARE)},
    ),
    (ib.remez_factor, {"coverage": SHARE, "degree": COUNT, "sharp": FLAG}),
    (ib.chebyshev_factor, {"ratio": SIZE.map(lambda x: 1 + x), "degree": COUNT, "sharp": FLAG}),
    (ib.markov_factor, {"degree": COUNT, "width": SIZE, "ball": FLAG}),
    (ib.generalization_bound, PATH),
    (ib.generalization_bound, {**PATH, "degree": COUNT, "sharp": FLAG}),
    (ib.lipschitz_bound, PATH),
    (
        ib.mixed_instruction_odds_bound,
        {"wrong_mass": SHARE | AMOUNT} | {k: v for k, v in BALLS.items() if k != "inner"},
    ),
    (ib.chain_bound, {"step_losses": several(AMOUNT)}),
    (
        ib.informal_bound,
        {"lipschitz": AMOUNT, "shift": SIZE.map(lambda x: 1 + x), "pretrain_loss": AMOUNT},
    ),
    (ib.cot_drift, CHAIN),
    (ib.cot_bound, {**CHAIN, "oracle_lipschitz": AMOUNT, "final_loss": AMOUNT}),
    (ib.padding_bound, {"scores": SCORES, "pad_scores": SCORES, "value_norm": SIZE, "sharp": FLAG}),
    (ib.posterior_bound, {"n_demos": COUNT, "n_tasks": COUNT, "max_odds": AMOUNT, "rate": AMOUNT}),
    (
        ib.odds_bound,
        {
            **TABLES,
            "true_task": st.integers(0, 2),
            "score_norm": AMOUNT,
            "radius": AMOUNT,
            "sharp": FLAG,
        },
    ),
    (ib.prediction_bound, {"wrong_mass": AMOUNT, "true_probability": SHARE}),
    (ib.gradient_bound, {"wrong_mass": AMOUNT, "score_norm": AMOUNT, "sharp": FLAG}),
    (ib.sensitivity_bound, {"wrong_mass": AMOUNT, "model_error": AMOUNT, "sharp": FLAG}),
    (ib.tight_sensitivity_bound, {"predictor_sensitivity": AMOUNT, "model_error": AMOUNT}),
    (ib.pinsker_bound, {"excess_loss": AMOUNT}),
    (
        ib.instruction_ball_bound,
        {
            "n_demos": COUNT,
            "n_tasks": COUNT,
            "center_odds": AMOUNT,
            "rate": AMOUNT,
            "score_norm": AMOUNT,
            "radius": MODERATE,
            "vary_query": FLAG,
        },
    ),
    (ib.mixed_instruction_bound, {**SURROGATE, "sharp": FLAG}),
    (ib.mixed_instruction_lipschitz_bound, BALLS),
    (ib.mixed_instruction_gradient_bound, {**SURROGATE, "gradient_error": AMOUNT}),
]


def by_sympy(function, case):
    """Return the log of the expression, evaluated by mpmath in 400 digits."""
    values, names = {}, itertools.count()

    def symbol(value):
        if isinstance(value, list):
            return list(map(symbol, value))
        new = sympy.Symbol(f"x{next(names)}", real=True)
        values[new] = mp.mpf(value)
        return new

    options = ("sharp", "ball", "vary_query", "true_task")
    formula = expression(function, **{k: v if k in options else symbol(v) for k, v in case.items()})
    with mp.workdps(400):
        return mp.log(sympy.lambdify(list(values), formula, "mpmath")(*values.values()))


def log_of(text):
    mantissa, _, exponent = text.partition("e")
    return mp.log(mp.mpf(mantissa)) + int(exponent or 0) * mp.log(10)


@pytest.mark.parametrize(("function", "arguments"), CASES, ids=[f.__name__ for f, _ in CASES])
@settings(max_examples=15)
@given(data=st.data())
def test_float_sympy_and_enclosure_agree(function, arguments, data):
    case = data.draw(st.fixed_dictionaries(arguments))
    truth = by_sympy(function, case)
    assert_log(function(**case).log, truth)
    box = enclose(function, **case, digits=20)
    with mp.workdps(400):
        low, high = log_of(box.lower), log_of(box.upper)
        assert low - 1e-60 <= truth <= high + 1e-60
        assert low == high or high - low < 3e-19


@pytest.mark.parametrize("function", dict(CASES))
def test_each_form_has_symbols_and_latex(function):
    formula = expression(function)
    assert formula.free_symbols
    assert all(sympy.latex(symbol) in sympy.latex(formula) for symbol in formula.free_symbols)


def test_an_enclosure_rounds_outwards_and_keeps_caveats():
    given = {"coverage": Fraction(2, 3), "pretrain_loss": Decimal("0.1"), "digits": 4}
    box = enclose(ib.lipschitz_bound, lipschitz=ib.Estimate(1.0), **given)
    assert str(box) == "[4.333e-1, 4.334e-1] (estimated)"
    exact = enclose(ib.remez_factor, coverage=0.5, degree=3)
    assert Decimal(exact.lower) <= 512 <= Decimal(exact.upper) < 512.000001


def test_an_enclosure_takes_bounds_and_masked_tokens():
    step = ib.Bound.from_log(0.0, failure_probability=0.1)
    box = enclose(ib.cot_drift, [step, 1], carry=2, injection=1)
    assert float(box.lower) < 3 < float(box.upper) < 3 + 1e-10
    assert box.failure_probability == 0.1
    masked = enclose(ib.padding_bound, scores=[0], pad_scores=[-math.inf, 0], value_norm=1)
    assert float(masked.lower) <= 4 <= float(masked.upper) < 4.001


def test_bad_input():
    with pytest.raises(ib.InputError, match="function must be one of"):
        expression(ib.mean_bound)
    with pytest.raises(ib.InputError, match="one case"):
        enclose(ib.remez_factor, coverage=[0.5, 1], degree=1)
    with pytest.raises(ib.InputError, match="coverage must be"):
        enclose(ib.remez_factor, coverage=0, degree=1)
    code = "import iclbounds as ib, iclbounds.verify as v\ntry: v.enclose(ib.remez_factor)\n"
    assert ".[rigorous]" in run_python(f"{without('flint')}{code}except ImportError as e: print(e)")


def test_an_mpmath_argument_is_enclosed_with_all_its_digits():
    with mp.workdps(80):
        for coverage in (mp.mpf(3) / 10, mp.mpf(0.3)):
            found = enclose(ib.remez_factor, coverage=coverage, degree=1000)
            assert mp.mpf(found.lower) <= (4 / coverage) ** 1000 <= mp.mpf(found.upper)


def test_an_estimated_degree_is_enclosed_as_the_function_reads_it():
    arguments = {"coverage": 0.5, "degree": ib.Estimate(2.5)}
    assert ib.remez_factor(**arguments).value == pytest.approx(8**2)
    found = enclose(ib.remez_factor, **arguments)
    assert mp.mpf(found.lower) <= 8**2 <= mp.mpf(found.upper) < 8**2 + 1e-9


@pytest.mark.parametrize("tenths", range(1, 10))
def test_a_point_on_the_grid_has_a_tight_enclosure(tenths):
    x = Fraction(tenths, 10)
    truth = sum(
        math.comb(10, k) * x**k * (1 - x) ** (10 - k) * abs(Fraction(k, 10) - x) for k in range(11)
    )
    found = enclose(ib.bernstein_error, lipschitz=1, degree=10, at=x, digits=30)
    with mp.workdps(200):
        exact = mp.mpf(truth.numerator) / truth.denominator
        assert mp.mpf(found.lower) <= exact <= mp.mpf(found.upper)
        assert mp.mpf(found.upper) - mp.mpf(found.lower) < 1e-29
