"""Guarantees from problems that repeat, whether as true draws or as copies."""

import dataclasses
import json
import math
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

from iclbounds import studies
from iclbounds.studies.trust import Trust
from tests.studies.repeated_runs import (
    Answerer,
    Solver,
    one_hard_problem,
    problem,
    question,
    repeated_comparison,
)

STORED = Path(__file__).parents[1] / "stored"
DELTA = 0.1


def allowed_rate(n_runs):
    """An exact bound fails δ of the time, so a count of failures needs room for its own noise."""
    return stats.binom.isf(0.01, n_runs, DELTA) / n_runs


def beta_tail(rate, size, limit):
    return mp.betainc(rate * size + 1, (1 - rate) * size, limit, 1, regularized=True)


def beta_limit(rate, size, delta):
    return float(mp.findroot(lambda u: beta_tail(rate, size, u) - delta, (0, 1), solver="bisect"))


@pytest.mark.parametrize("copies", [1, 10])
def test_a_repeat_keeps_its_weight_and_is_no_further_sample(copies):
    prompts = one_hard_problem() * copies
    chain = studies.chain_guarantee(Solver(), prompts)
    assert chain.bound.value == chain.answer_bound.value == pytest.approx(0.4089767792723598)
    by_step = [beta_limit(rate, 31, 0.025) for rate in (0, 0.25)]
    assert chain.step_bounds.value == pytest.approx(by_step)
    assert studies.stepwise_guarantee(Solver(), [prompts] * 2).value == pytest.approx(sum(by_step))
    assert not chain.weakest_is_clear


def test_past_a_delta_of_one_half_repeats_get_the_bound_at_one_half():
    chain = studies.chain_guarantee(Solver(), one_hard_problem(), delta=0.9)
    assert chain.bound.value == pytest.approx(beta_limit(0.25, 31, 0.5))


def test_copies_of_right_problems_hide_no_wrong_one():
    prompts = [problem(i, [0] * (i < 10)) for i in range(20)] + [problem(19)] * 500
    assert studies.chain_guarantee(Solver(), prompts).bound.value == pytest.approx(
        beta_limit(0.5, 20, 0.05)
    )


@pytest.mark.parametrize(("copies", "sharp"), [(1, False), (1, True), (10, True)])
def test_an_interval_takes_each_product_to_the_power_of_the_share_of_distinct_rows(copies, sharp):
    direct = [problem(p.query[0], (), 1) for p in one_hard_problem()]
    chains = {"a": one_hard_problem() * copies}
    result = studies.compare_chains(Solver(), chains, direct=direct * copies, sharp=sharp)
    stakes = [mp.mpf(0.8) ** j for j in range(32)]

    def wealth(mean):
        """The scaled differences are ten of 1 and 30 of one half."""
        products = [
            (1 + c * (mean - 1) / (1 - mean)) ** 10 * (1 + c * (mean - 0.5) / (1 - mean)) ** 30
            for c in stakes
        ]
        return mp.fdot(stakes, [abs(each) ** (mp.mpf(31) / 40) for each in products]) / sum(stakes)

    limit = mp.findroot(lambda mean: wealth(mean) - 40, (0.6, 0.9), solver="bisect")
    assert result.intervals["a"][1] == pytest.approx(float(2 * limit - 1))


def true_repeats(rng, size):
    """Return names, of which five make 40% of the draws and the others never recur."""
    is_common = rng.random(size) < 0.4
    return np.where(is_common, rng.integers(5, size=size), 5 + rng.integers(10**12, size=size))


def chain_of(names, wrong_steps, chain=None):
    """Return the rows that a run gives for these problems, which a simulation cannot wait for."""
    seen = set()
    return [
        {
            "chain": chain,
            "problem": index,
            "step_errors": errors,
            "answer_error": any(errors),
            "unfinished": False,
            "is_exact": True,
            "is_repeat": name in seen or bool(seen.add(name)),
        }
        for index, (name, errors) in enumerate(zip(names, wrong_steps.tolist(), strict=True))
    ]


def drawn_problems(kind, rng):
    """Return names, and errors of two steps and of the direct answer, at 0.4, 0.4 and 0.64."""
    if kind == "copies":
        errors = rng.random((60, 3)) < [0.4, 0.4, 0.64]
        names = np.repeat(np.arange(60), np.where(errors[:, 0], 1, rng.integers(1, 9, size=60)))
        return names, errors[names]
    names = true_repeats(rng, 60)
    # The common problems fail at step 0, and the rare ones at step 1.
    is_common, chance = names < 5, rng.random((2, 60))
    rare_errors = ~is_common & (chance < [[2 / 3], [0.4]])
    errors = np.column_stack([is_common, rare_errors[0], is_common | rare_errors[1]])
    copies = 10 if kind == "copied repeats" else 1
    return np.tile(names, copies), np.tile(errors, (copies, 1))


def chain_failures(kind, n_runs):
    """Return how often the guarantee, a step's bound, the weakest step and the interval fail."""
    rng, failures, error = np.random.default_rng(0), [], 0.64 if kind == "copies" else 0.8
    template = repeated_comparison()
    for _ in range(n_runs):
        names, errors = drawn_problems(kind, rng)
        rows = chain_of(names, errors[:, :2], "a") + chain_of(names, errors[:, 2:])
        result = dataclasses.replace(template, measurements={"problems": rows}, delta=DELTA)
        chain, (low, high) = result.chains["a"], result.intervals["a"]
        failures.append(
            [
                chain.bound.value < error,
                (chain.step_bounds.value < 0.4).any(),
                chain.weakest_is_clear,
                not low <= error - 0.64 <= high,
            ]
        )
    return np.mean(failures, axis=0)


@pytest.mark.parametrize("kind", ["true repeats", "copies", "copied repeats"])
@pytest.mark.slow
def test_chains_fail_at_most_delta_of_the_time(kind):
    assert chain_failures(kind, 150).max() <= allowed_rate(150)


def drawn_questions(kind, rng):
    """Return names, scores and errors, such that every threshold's risk is just over 0.2."""
    if kind == "copies":
        scores, wrong = rng.random(200), rng.random(200) < 0.205
        names = np.repeat(np.arange(200), np.where(wrong, 1, rng.integers(1, 5, size=200)))
        return names, scores[names], wrong[names]
    names = true_repeats(rng, 200)
    # The common queries are the surest, and two of them are wrong.
    scores = np.where(names < 5, 0.9, 0.9 * rng.random(200))
    scores[names == 0] = 0.95
    wrong = np.where(names < 5, names < 2, rng.random(200) < 0.075)
    return tuple(
        np.tile(each, 10 if kind == "copied repeats" else 1) for each in (names, scores, wrong)
    )


def trust_failures(kind, has_unlabelled, n_runs):
    rng, failures = np.random.default_rng(0), 0
    for _ in range(n_runs):
        names, scores, wrong = drawn_questions(kind, rng)
        is_first = np.isin(np.arange(names.size), np.unique(names, return_index=True)[1])
        rows = zip(scores.tolist(), wrong.tolist(), is_first.tolist(), strict=True)
        tables = {"labelled": [{"score": s, "wrong": w, "is_repeat": not f} for s, w, f in rows]}
        if has_unlabelled:
            tables["unlabelled"] = [{"score": each} for each in drawn_questions(kind, rng)[1]]
        trust = Trust(settings={"risk": 0.2}, metadata={}, measurements=tables, delta=DELTA)
        failures += trust.threshold < math.inf
    return failures / n_runs


@pytest.mark.parametrize("has_unlabelled", [False, True])
@pytest.mark.parametrize("kind", ["true repeats", "copies", "copied repeats"])
@pytest.mark.slow
def test_trust_fails_at_most_delta_of_the_time(kind, has_unlabelled):
    assert trust_failures(kind, has_unlabelled, 200) <= allowed_rate(200)


def test_common_wrong_queries_keep_their_weight_in_trust():
    names = true_repeats(np.random.default_rng(0), 500).tolist()
    prompts = [question(name, 0.9, name < 5) for name in names]
    assert studies.when_to_trust(Answerer(), prompts).threshold == math.inf
    assert studies.when_to_trust(Answerer(), prompts, risk=0.6, unlabelled=prompts).threshold == 0.9


@pytest.mark.parametrize("copies", [1, 7])
def test_a_cut_passes_by_the_beta_tail_of_its_distinct_prompts(copies):
    prompts = [question("hard", 0.9, True)] * 10 + [question(i, 0.9, False) for i in range(30)]
    limit = beta_limit(0.25, 31, 0.05 / 20)
    strict, loose = (
        studies.when_to_trust(Answerer(), prompts * copies, risk=limit * factor)
        for factor in (0.999, 1.001)
    )
    assert (strict.threshold, loose.threshold) == (math.inf, 0)


def test_repeats_in_trust_survive_storing():
    opened = studies.read_study(STORED / "version-4/repeats-trust.stored.json")
    assert "only 31 distinct queries" in str(opened)
    assert opened.threshold == dataclasses.replace(opened).threshold == math.inf


def test_a_stored_chain_keeps_its_bound_and_sentences_until_it_is_replaced():
    file = STORED / "0.3.0/repeats-chain.stored.json"
    chain, stored = studies.read_study(file), json.loads(file.read_text())
    assert chain.bound.value == pytest.approx(beta_limit(0.25, 40, 0.05))
    assert str(chain).splitlines()[:3] == stored["answers"][:3]
    assert dataclasses.replace(chain).bound.value == pytest.approx(0.4089767792723598)


def test_a_stored_comparison_keeps_its_interval_until_it_is_replaced():
    file = STORED / "0.3.0/repeats-chains.stored.json"
    opened, (row,) = studies.read_study(file), json.loads(file.read_text())["tables"]["comparisons"]
    assert opened.intervals["a"] == (row["low"], row["high"])
    assert dataclasses.replace(opened).intervals == repeated_comparison().intervals
    assert repeated_comparison().intervals["a"][1] > row["high"]
