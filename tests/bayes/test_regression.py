import math

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import iclbounds as ib
from iclbounds.bayes.tasks.log_ratio import NormalRatio

WEIGHTS, PRIOR = np.array([[1, 0, 2], [0, 1, 2], [1, 1, 0.5]]), np.array([0.5, 0.2, 0.3])
TABLE = np.array([[0.6, 0.2, 0.2], [0.2, 0.6, 0.2], [0.2, 0.2, 0.6]])
MODEL = ib.RegressionModel(WEIGHTS, noise=1.5, prior=PRIOR, instructions=TABLE)
DISTANCES = np.array([0, 2, 3.25]) / 1.5**2


@pytest.mark.parametrize("format", range(1, 7))
def test_each_format_against_bayes_rule(format):
    prompt = MODEL.sample(format, true_task=0, n_demos=5, rng=format)
    assert MODEL.format_of(prompt, true_task=0) == format
    xs, ys = map(np.array, zip(*prompt.demos, strict=True))
    weights = PRIOR * stats.norm(WEIGHTS @ xs.T, 1.5).pdf(ys).prod(axis=1)
    weights *= TABLE[:, list(prompt.instructions or [prompt.instruction])].prod(axis=1)
    probs, means = weights / weights.sum(), WEIGHTS @ prompt.query
    posterior, densities = MODEL.posterior(prompt), stats.norm(means, 1.5).pdf(prompt.answer)
    assert posterior.probs == pytest.approx(probs)
    assert posterior.mean == pytest.approx(probs @ means)
    assert posterior.probability(prompt.answer) == pytest.approx(probs @ densities)
    assert posterior.predictive.pdf(prompt.answer) == pytest.approx(probs @ densities)
    error = abs(probs @ densities - densities[0]) / stats.norm(0, 1.5).pdf(0)
    assert math.exp(posterior.log_error(0, prompt.answer)) == pytest.approx(error)


def test_the_rates():
    assert MODEL.kl(true_task=0) == pytest.approx(DISTANCES / 2)
    assert MODEL.chernoff_information(true_task=0) == pytest.approx(np.log1p(DISTANCES / 4) / 2)
    drift = MODEL.drift(true_task=0, instruction_probs={1: 1.0})
    assert drift == pytest.approx(DISTANCES / 2 - [0, math.log(3), 0])
    assert MODEL.constants(true_task=0).rate == pytest.approx(DISTANCES[1] / 4)
    with pytest.raises(ib.NoConvergenceError, match="task 1 wins"):
        ib.demos_needed(MODEL, true_task=0, tolerance=0.1, delta=0.1, instruction_probs={1: 1.0})


@pytest.mark.parametrize("c", [0.05, 1, 200])
def test_the_cells_have_the_ratios_moments(c):
    width = min(c / 200, 0.02)
    lows, highs, log_probs, _ = NormalRatio(c).cells(width)
    assert special.logsumexp(log_probs) == pytest.approx(0, abs=1e-10)
    below, above = (special.logsumexp(log_probs + ends / 2) for ends in (lows, highs))
    assert below < -math.log1p(c / 4) / 2 < above


@pytest.mark.parametrize("format", [1, 4, 6])
def test_a_simulation_has_the_law_of_sampled_prompts(format):
    given = {"true_task": 0, "n_demos": 4}
    run = MODEL.simulate(format, **given, n_prompts=20_000, rng=0, workers=2)
    again = MODEL.simulate(format, **given, n_prompts=20_000, rng=0, workers=1)
    np.testing.assert_array_equal(run.error, again.error)
    prompts = [MODEL.sample(format, **given, rng=seed) for seed in range(600)]
    masses = [MODEL.posterior(prompt).log_wrong_mass(0) for prompt in prompts]
    errors = [math.exp(MODEL.posterior(prompt).log_error(0, prompt.answer)) for prompt in prompts]
    assert stats.ks_2samp(run.log_wrong_mass[:, -1], masses).pvalue > 1e-3
    assert stats.ks_2samp(run.error[:, -1], errors).pvalue > 1e-3


def test_the_guarantees_hold_and_the_sharp_ones_meet():
    model, rng = ib.RegressionModel([0, 1], noise=1), np.random.default_rng(0)
    x, y = rng.standard_normal((2, 20_000, 160))
    log_odds = np.cumsum(y * x - x**2 / 2, axis=1)

    def failure(n, log_limit):
        return (log_odds[:, n - 1 :].max(axis=1) > log_limit).mean()

    asked = {"true_task": 0, "tolerance": 0.01, "delta": 0.05}
    necessary, needed = (
        ib.demos_necessary(model, **asked),
        ib.demos_needed(model, **asked, sharp=True),
    )
    assert necessary <= needed <= necessary + 1 < ib.demos_needed(model, **asked)
    assert failure(needed, special.logit(0.01)) < 0.054
    assert failure(necessary - 1, special.logit(0.01)) > 0.046
    bound = ib.finite_sample_bound(model, true_task=0, n_demos=20, delta=0.05, sharp=True)
    assert failure(20, special.logit(bound.value)) == pytest.approx(0.049, abs=0.005)
    start = ib.burn_in(model, true_task=0, rate=0.1, delta=0.05)
    assert (log_odds > -0.1 * np.arange(1, 161))[:, start - 1 :].any(axis=1).mean() <= 0.05


def test_pandas_is_read_by_its_labels():
    weights = pd.DataFrame([[1.0], [2.0]], index=["a", "b"])
    model = ib.RegressionModel(weights, noise=1, prior=pd.Series({"b": 0.9, "a": 0.1}))
    assert model.prior.tolist() == [0.1, 0.9]
    assert model.kl(true_task="b").tolist() == [0.5, 0]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ib.RegressionModel([[1, 2], [1, 2]], noise=1), "same weights"),
        (lambda: ib.RegressionModel([[1, 2]], noise=1), "two tasks or more"),
        (lambda: ib.RegressionModel([1, 2], noise=0), "noise"),
        (lambda: ib.RegressionModel([1, 2], noise=1e-300), "weights/noise"),
        (lambda: ib.RegressionModel([1, 2], noise=1, prior=[1]), "prior"),
        (lambda: MODEL.posterior(ib.Prompt([([1, 2], 0)], [1, 2, 3])), "3 entries"),
        (lambda: MODEL.posterior(ib.Prompt([([1, 2, 3], "a")], [1, 2, 3])), "output"),
        (lambda: MODEL.posterior(ib.Prompt([([1, 2, 3], 1e200)], [1, 2, 3])), "float64"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ib.InputError, match=cause):
        call()


def test_the_sharp_count_for_distant_lines_holds_and_is_near_the_truth():
    rng = np.random.default_rng(0)
    model = ib.RegressionModel(rng.normal(size=(8, 4)), noise=0.3)
    x, noise = rng.normal(size=(20_000, 20, 4)), rng.normal(size=(20_000, 20, 1))
    shifts = x @ (model.weights[1:] - model.weights[0]).T / 0.3
    odds = np.exp(np.cumsum(noise * shifts - shifts**2 / 2, axis=1)).sum(axis=2)
    truth = next(n for n in range(1, 20) if (odds[:, n - 1 :].max(axis=1) > 1 / 99).mean() <= 0.05)
    asked = {"true_task": 0, "tolerance": 0.01, "delta": 0.05}
    assert (
        ib.demos_necessary(model, **asked) <= truth <= ib.demos_needed(model, **asked, sharp=True)
    )
    assert ib.demos_needed(model, **asked, sharp=True) <= truth + 1
