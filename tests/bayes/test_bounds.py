import math

import numpy as np
import pytest

import iclbounds as ib
from tests.support import assert_bound, reference
from tests.task_models import random_model, two_tasks

LAPLACE = ib.InstructionDensity([1.0, -1.0])


@reference("eq109")
def test_eq109_reference(given, expected):
    arguments = {
        "prior": given["prior"],
        "query_likelihood": given["p_query"],
        "instruction_likelihood": given["p_i0"],
        "true_task": 0,
        "score_norm": given["G"],
        "radius": given["D"],
    }
    assert_bound(ib.odds_bound(**arguments), expected, "paper")
    assert_bound(ib.odds_bound(**arguments, sharp=True), expected, "sharp")


def decay(given):
    return {"n_demos": given["N"], "n_tasks": given["tasks"], "rate": given["alpha"]}


@reference("eq117")
def test_eq117_reference(given, expected):
    assert_bound(ib.posterior_bound(**decay(given), max_odds=given["A_max"]), expected)


@reference("eq129")
def test_eq129_reference(given, expected):
    wrong_mass = ib.posterior_bound(**decay(given), max_odds=given["A_max"])
    bound = ib.gradient_bound(wrong_mass, score_norm=given["G"])
    assert_bound(bound, expected)
    assert bound.caveats == {ib.Caveat.ASYMPTOTIC}


def ball(given, radius):
    return ib.instruction_ball_bound(
        **decay(given), center_odds=given["A0"], score_norm=given["G"], radius=given[radius]
    )


def shell(given):
    names = {"n_demos": "N", "dim": "d", "degree": "n", "score_norm": "G"}
    names |= {"inner_radius": "r", "outer_radius": "R"}
    return {name: given[symbol] for name, symbol in names.items()}


@reference("eq142")
def test_eq142_reference(given, expected):
    bound = ib.mixed_instruction_bound(ball(given, "r"), **shell(given))
    assert_bound(ball(given, "r"), expected, "inner")
    assert_bound(ball(given, "R"), expected, "direct")
    assert_bound(bound, expected)
    assert_bound(bound.terms["approximation"], expected, "eps_n")


@reference("eq175")
def test_eq175_reference(given, expected):
    bound = ib.mixed_instruction_gradient_bound(
        ball(given, "r"), **shell(given), gradient_error=given["delta_n"]
    )
    assert_bound(bound, expected)


UNIT = {"dim": 1, "degree": 1, "score_norm": 1, "inner_radius": 1, "outer_radius": 2}


def test_a_total_degree_past_int64():
    sizes = dict.fromkeys(["n_demos", "dim", "degree"], np.int64(2**31))
    assert ib.mixed_instruction_bound(1, **{**UNIT, **sizes}).log == pytest.approx(
        2**93 * math.log(4)
    )


def test_varying_the_query_adds_one_instruction():
    # T_2(2) = 7, and ε = 8.
    assert ib.mixed_instruction_bound(
        1, **UNIT, n_demos=1, vary_query=True, sharp=True
    ).value == pytest.approx(71)
    bound = ib.instruction_ball_bound(
        n_demos=3, n_tasks=2, center_odds=1, rate=1, score_norm=1, radius=1, vary_query=True
    )
    assert bound.log == pytest.approx(4 - 3)


def test_constants_by_hand():
    constants = two_tasks(instructions=[[0.75, 0.25], [0.25, 0.75]]).constants(true_task=0)
    assert (constants.rate, constants.beta.value) == pytest.approx((0.3 * math.log(4), 3))
    prompt = ib.Prompt([(0, 1)] * 3, 0, instructions=[-0.5] * 4)
    constants = two_tasks(instructions=LAPLACE).constants(prompt, true_task=0, radius=0.25)
    assert (constants.score_norm, constants.max_odds.log) == pytest.approx((2, 4 + 1))
    with pytest.raises(ib.InputError, match="pass one as rate="):
        ib.TaskModel.arithmetic().constants(true_task="add")


def test_eq129_needs_the_score_of_the_whole_vector():
    model = two_tasks(instructions=LAPLACE)
    prompt = ib.Prompt([(0, 1)] * 13 + [(0, 0)] * 7, 0, 1, instructions=[1e-5] * 21)
    gradient = np.linalg.norm(model.gradient(prompt))
    constants = model.constants(prompt, true_task=0)
    wrong_mass = ib.posterior_bound(
        n_demos=20, n_tasks=2, max_odds=constants.max_odds, rate=constants.rate
    )
    assert gradient == pytest.approx(1.34e-3, rel=0.01)
    assert ib.gradient_bound(wrong_mass, score_norm=1).value == pytest.approx(9.77e-4, rel=0.01)
    assert (
        gradient < ib.gradient_bound(wrong_mass, score_norm=constants.score_norm, sharp=True).value
    )


def test_the_sharp_forms_are_attained():
    model = ib.TaskModel(
        prior=[0.5, 0.5], inputs=[[1], [1]], outputs=[[[0, 1]], [[1, 0]]], instructions=LAPLACE
    )
    prompt = ib.Prompt([], 0, 1, instruction=0.4)
    posterior = model.posterior(prompt)
    wrong_mass = ib.Bound.from_log(posterior.log_wrong_mass(0))
    assert ib.gradient_bound(wrong_mass, score_norm=1, sharp=True).value == pytest.approx(
        model.gradient(prompt)[0]
    )
    assert ib.prediction_bound(wrong_mass, true_probability=1).value == pytest.approx(
        1 - posterior.predictive[1]
    )
    assert ib.gradient_bound(7, score_norm=3, sharp=True).value == pytest.approx(1.5)


@pytest.mark.parametrize("seed", range(10))
def test_swapping_the_instruction_stays_within_eq28(seed):
    model = random_model(seed)
    demos = model.sample(1, true_task=0, n_demos=4, rng=seed).demos
    a, b = (model.posterior(ib.Prompt(demos, 0, instruction=i)) for i in (0, 1))
    wrong_mass = math.exp(max(a.log_wrong_mass(0), b.log_wrong_mass(0)))
    sharp = ib.sensitivity_bound(wrong_mass, sharp=True).value
    assert np.abs(a.predictive - b.predictive).max() <= sharp
    assert ib.sensitivity_bound(wrong_mass, model_error=0.25).value == pytest.approx(
        2 * sharp + 0.5
    )


def test_the_whole_proof_of_theorem_g1():
    n_demos, degree, r, outer, center = 3, 4, 0.2, 0.6, 0.5
    density = ib.InstructionDensity([1.0, -1.0], smoothing=0.2)
    model, rng = two_tasks(instructions=density), np.random.default_rng(0)

    def prompt(x):  # from the unit cube to the cube round the outer ball; the query's is fixed
        return ib.Prompt(
            [(0, 1)] * n_demos, 0, 1, instructions=[*(center + outer * (2 * x - 1)), center]
        )

    def h(points):
        return np.array([model.posterior(prompt(x)).predictive[1] - 0.8 for x in points])

    directions = rng.normal(size=(400, n_demos))
    unit_ball = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    unit_ball[::2] *= rng.random((200, 1))
    inside, outside = (0.5 + unit_ball * radius / (2 * outer) for radius in (r, outer))
    constants = model.constants(prompt(np.full(n_demos, 0.5)), true_task=0)
    inner = ib.instruction_ball_bound(
        n_demos=n_demos,
        n_tasks=2,
        center_odds=constants.max_odds,
        rate=constants.rate,
        score_norm=1,
        radius=r,
    )
    balls = {"n_demos": n_demos, "score_norm": 1, "inner_radius": r, "outer_radius": outer}
    theorem = ib.mixed_instruction_bound(inner, dim=1, degree=degree, **balls)
    surrogate = ib.Bernstein.from_function(h, degree, dim=n_demos)

    def top(values):
        return np.abs(values).max()

    assert 0 < top(h(inside)) <= inner.value < 1  # Eq. 154
    assert (
        0 < top(surrogate(outside) - h(outside)) <= theorem.terms["approximation"].value
    )  # Eq. 143
    growth = ib.chebyshev_factor(ratio=outer / r, degree=degree * n_demos, sharp=True)
    assert 1 < top(surrogate(outside)) / top(surrogate(inside)) <= growth.value  # Eq. 164
    direct = ib.mixed_instruction_lipschitz_bound(inner, **balls)
    assert direct.value == pytest.approx(inner.value + math.sqrt(3) * 0.2)
    assert top(h(outside)) <= direct.value <= theorem.value  # Eq. 142

    real = np.array([model.gradient(prompt(x))[:-1, 0] for x in outside])
    smooth = np.transpose(
        [surrogate.derivative(axis)(outside) / (2 * outer) for axis in range(n_demos)]
    )
    gap = np.linalg.norm(real - smooth, axis=1).max()
    corollary = ib.mixed_instruction_gradient_bound(
        inner, dim=1, degree=degree, gradient_error=ib.Estimate(gap), **balls
    )
    assert (
        gap < np.linalg.norm(real, axis=1).max() <= corollary.ceiling <= corollary.value
    )  # Eq. 175


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ib.posterior_bound(n_demos=1, n_tasks=2, max_odds=1, rate=math.inf), "rate"),
        (lambda: ib.posterior_bound(n_demos=1, n_tasks=2, max_odds=1, rate=ib.Estimate(1)), "rate"),
        (lambda: ib.gradient_bound(-1, score_norm=1), "wrong_mass"),
        (
            lambda: ib.mixed_instruction_bound(0, n_demos=1, **{**UNIT, "outer_radius": 0.5}),
            "outer_radius",
        ),
        (
            lambda: ib.odds_bound(
                prior=[0.5, 0.5],
                query_likelihood=[1],
                instruction_likelihood=[1, 1],
                true_task=0,
                score_norm=0,
                radius=0,
            ),
            "'prior': 2, 'query_likelihood': 1",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ib.InputError, match=message):
        call()
