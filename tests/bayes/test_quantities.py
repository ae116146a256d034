"""The wrong mass, the error and the mean error each get their own number of demonstrations."""

import math

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit
from scipy.stats import binom, norm

import iclbounds as ib
from tests.bayes.test_two_sided import coin_failure
from tests.task_models import random_model, two_tasks

ASKED = {"true_task": 0, "tolerance": 0.01, "delta": 0.05}


def coins(p, **more):
    return two_tasks((p, 1 - p), (1 - p, p), **more)


def test_close_coins_need_fewer_demonstrations_for_the_error_than_for_the_wrong_mass():
    # The error is a tenth of the wrong mass, so the odds may reach 1/9 and not 1/99.
    for of, odds, count in [("wrong_mass", 1 / 99, 717), ("error", 1 / 9, 541)]:
        assert ib.demos_needed(coins(0.55), **ASKED, of=of, sharp=True) == count
        assert ib.demos_necessary(coins(0.55), **ASKED, of=of) == count
        failures = [coin_failure(0.55, n, math.log(odds)) for n in (count, count - 1)]
        assert failures[0] <= 0.05 < failures[1]
        assert count < ib.demos_needed(coins(0.55), **ASKED, of=of) < 1.6 * count


def test_tasks_that_answer_within_the_tolerance_need_none_even_if_the_rival_wins():
    model = coins(0.504, instructions=[[0.9, 0.1], [0.1, 0.9]])
    assert ib.demos_needed(model, **ASKED) > 100_000
    for more in ({}, {"instruction_probs": [0, 1]}):
        for of in ("error", "mean_error"):
            assert ib.demos_needed(model, **ASKED, **more, of=of, sharp=True) == 0
        assert ib.demos_necessary(model, **ASKED, **more, of="error") == 0


@pytest.mark.parametrize("of", ["wrong_mass", "error", "mean_error"])
def test_a_rival_that_wins_and_answers_otherwise_is_named(of):
    model = coins(0.55, instructions=[[0.9, 0.1], [0.1, 0.9]])
    with pytest.raises(ib.NoConvergenceError, match="suffices: the rival task 1 wins"):
        ib.demos_needed(model, **ASKED, instruction_probs=[0, 1], of=of)


@pytest.mark.parametrize("p", [0.55, 0.8, 0.99])
@pytest.mark.parametrize("tolerance", [0.03, 1e-3, 1e-30])
def test_the_mean_error_of_coins(p, tolerance):
    needed = ib.demos_needed(coins(p), true_task=0, tolerance=tolerance, of="mean_error")
    # By symmetry s = ½ is best.
    gap, r = 2 * p - 1, 2 * math.sqrt(p * (1 - p))
    assert needed == math.ceil(math.log(2 * tolerance / gap) / math.log(r))
    heads = np.arange(needed + 1)
    masses = expit((needed - 2 * heads) * math.log(p / (1 - p)))
    assert gap * binom.pmf(heads, needed, p) @ masses <= tolerance


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("format", [2, 5])
def test_each_guarantee_holds_in_simulation(seed, format):
    model, probs = random_model(seed), np.eye(4)[1 if format == 2 else 0]
    given = {"instruction": 1} if format == 2 else {"instruction_probs": probs}
    asked = {"true_task": 0, "tolerance": 0.05, "delta": 0.1, **given}
    counts = {of: ib.demos_needed(model, **asked, of=of) for of in ("wrong_mass", "mean_error")}
    needed = ib.demos_needed(model, **asked, of="error", sharp=True)
    assert ib.demos_necessary(model, **asked, of="error") <= needed < counts["wrong_mass"]
    assert needed <= ib.demos_needed(model, **asked, of="error", sharp=True, all_queries=True)
    horizon = 2 * max(counts.values())
    error = model.simulate(
        format, true_task=0, n_demos=horizon, n_prompts=1000, instruction_probs=probs, rng=0
    ).error
    assert (error[:, needed:] > 0.05).any(axis=1).mean() <= 0.1
    assert error[:, counts["mean_error"] :].mean(axis=0).max() <= 0.05
    limit = ib.finite_sample_bound(
        model, true_task=0, n_demos=needed, delta=0.1, of="error", sharp=True, **given
    )
    assert (error[:, needed:] > limit.value).any(axis=1).mean() <= 0.1


def test_rivals_whose_errors_can_cancel_prove_nothing_necessary():
    model = ib.TaskModel(
        prior=[1 / 3] * 3, inputs=[[1]] * 3, outputs=[[[0.5, 0.5]], [[0.2, 0.8]], [[0.8, 0.2]]]
    )
    assert ib.demos_necessary(model, **ASKED, of="error") == 0 < ib.demos_necessary(model, **ASKED)


def test_a_query_on_which_the_tasks_agree_has_no_error():
    model = ib.TaskModel.arithmetic(noise=0.5)
    given = {"true_task": "add", "delta": 0.05, "query": (0, 0), "of": "error"}
    assert ib.demos_needed(model, **given, tolerance=1e-9) == 0
    assert ib.finite_sample_bound(model, **given, n_demos=0).value == 0


@pytest.mark.parametrize("x", [0.01, -0.5, 3, 1e200])
def test_the_error_of_two_lines_is_the_largest_gap_of_their_densities_times_the_mass(x):
    lines, shift = ib.RegressionModel([1, 0], noise=2), min(abs(x) / 2, 50)
    gap = -minimize_scalar(lambda y: norm.pdf(y + shift) - norm.pdf(y), bounds=(-1, 2)).fun
    given = {"true_task": 0, "n_demos": 100, "delta": 0.05, "query": [x]}
    error, mass = (ib.finite_sample_bound(lines, **given, of=of) for of in ("error", "wrong_mass"))
    assert error.value == pytest.approx(gap / norm.pdf(0) * mass.value, rel=1e-8)


def test_tolerances_and_deltas_broadcast():
    tolerances, deltas = [0.01, 0.1, 1], [[0.05], [1e-6]]

    def exact(tolerance, delta):
        limit = math.log(tolerance / (1 - tolerance))
        return next(n for n in range(99) if coin_failure(0.8, n, limit) <= delta)

    counts = [[exact(0.01, delta), exact(0.1, delta), 0] for (delta,) in deltas]
    asked = {"true_task": 0, "tolerance": tolerances, "delta": deltas}
    assert ib.demos_needed(coins(0.8), **asked, sharp=True).tolist() == counts
    assert ib.demos_necessary(coins(0.8), **asked).tolist() == counts
    assert type(ib.demos_needed(coins(0.8), **ASKED)) is int


@pytest.mark.parametrize(
    ("function", "change", "message"),
    [
        (ib.demos_needed, {"of": "loss"}, "one of wrong_mass, error, mean_error"),
        (ib.demos_needed, {"delta": None}, "needs delta"),
        (ib.demos_needed, {"tolerance": [0.1] * 2, "delta": [0.1] * 3}, "broadcast"),
        (ib.demos_necessary, {"of": "mean_error"}, "one of wrong_mass, error;"),
    ],
)
def test_bad_input(function, change, message):
    with pytest.raises(ib.InputError, match=message):
        function(coins(0.8), **ASKED | change)
