"""The guarantees for Markov chains, beside enumeration and simulation."""

import itertools
import math

import numpy as np
import pytest
from mpmath import mp
from scipy.optimize import minimize_scalar
from scipy.stats import binom

import iclbounds as ib
from iclbounds.bayes.demos._chain_transform import _Transform
from iclbounds.bayes.demos.chain_rival import ChainRival

STICKY = ib.MarkovModel([[[0.99, 0.01], [0.01, 0.99]], [[0.99, 0.01], [0.5, 0.5]]])
ASKED = {"true_task": 0, "tolerance": 0.01, "delta": 0.05}


def random_chains(seed):
    rng = np.random.default_rng(seed)
    table = rng.dirichlet(np.full(3, 1.5), (3, 3))
    if seed % 2:  # a step that one rival cannot take, and one that the truth cannot
        table[1, 0], table[0, 2] = [0.5, 0.5, 0], [0, 0.3, 0.7]
    return ib.MarkovModel(table, prior=rng.dirichlet(np.full(3, 3)), start=[0.9, 0.1, 0])


def log_ratios(model, length, n_chains=10_000):
    """Return each rival's ln B_n, of shape (rivals, chains, length + 1), with no library code."""
    rng, table = np.random.default_rng(0), model.transitions
    states = [rng.choice(len(model.start), n_chains, p=model.start)]
    for _ in range(length):
        states.append((rng.random((n_chains, 1)) > table[0, states[-1]].cumsum(axis=1)).sum(axis=1))
    path = np.transpose(states)
    with np.errstate(divide="ignore"):
        steps = np.log(table[:, path[:, :-1], path[:, 1:]])
    return np.insert(np.cumsum(steps[1:] - steps[0], axis=2), 0, 0, axis=2)


def from_each_n_on(events):
    return np.logical_or.accumulate(events[:, ::-1], axis=1)[:, ::-1].mean(axis=0)


def wrong_masses(model, length):
    odds = np.tensordot(model.prior[1:] / model.prior[0], np.exp(log_ratios(model, length)), 1)
    return odds / (1 + odds)


def test_the_sticky_chain_is_within_its_factor_of_the_truth():
    failures = from_each_n_on(wrong_masses(STICKY, 900) > 0.01)
    truth = (failures > 0.05).sum()
    least, sharp = ib.demos_necessary(STICKY, **ASKED), ib.demos_needed(STICKY, **ASKED, sharp=True)
    assert truth == pytest.approx(283, abs=12) and failures[45] > 0.35
    assert truth < ib.demos_needed(STICKY, **ASKED) <= 568
    assert 275 <= least <= sharp <= 290


@pytest.mark.slow
def test_chains_that_tell_little_at_each_step_are_counted_closely():
    model = ib.MarkovModel(np.random.default_rng(0).dirichlet([30] * 10, (2, 10)))
    failures = from_each_n_on(wrong_masses(model, 1200) > 0.01)
    least, sharp = ib.demos_necessary(model, **ASKED), ib.demos_needed(model, **ASKED, sharp=True)
    assert failures[sharp] < 0.056 and failures[least - 1] > 0.044
    assert sharp < 1.1 * least
    limits = ib.finite_sample_bound(model, true_task=0, n_demos=[sharp, 9], delta=0.05, sharp=True)
    assert limits.value[0] == pytest.approx(0.01, rel=0.03)


def test_both_counts_enclose_the_exact_one_of_a_chain_that_is_a_coin():
    heads, horizon = 0.55, 15_000
    later, failures = np.zeros(horizon + 2), {}
    for n in range(horizon, 2799, -1):  # the chance of failing from n on, by the number of heads
        k = np.arange(n + 1)
        is_over = k * math.log(2 * heads) + (n - k) * math.log(2 - 2 * heads) > math.log(1 / 99)
        later = np.where(is_over, 1, (later[:-1] + later[1:]) / 2)
        if n < 3000:
            failures[n] = binom.pmf(k, n, 0.5) @ later
    exact = min(n for n, chance in failures.items() if chance <= 0.05)
    model = ib.MarkovModel([[[0.5, 0.5]] * 2, [[heads, 1 - heads]] * 2])
    least, sharp = ib.demos_necessary(model, **ASKED), ib.demos_needed(model, **ASKED, sharp=True)
    assert 0.99 * exact < least <= exact <= sharp < 1.01 * exact


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("log_start", [-3, 0, 4])
def test_the_transform_encloses_a_sum_over_all_paths(seed, log_start):
    model, paths = random_chains(seed), np.array(list(itertools.product(range(3), repeat=7)))
    own, other, _ = model.transitions[:, paths[:, :-1], paths[:, 1:]].prod(axis=2)
    exact = model.start[paths[:, 0]] @ np.minimum(own, math.exp(log_start) * other)
    rival = ChainRival(model._family, 0, 1)
    low, high = _Transform(rival, 14).between(6, log_start)
    assert low < exact < high < 1.05 * low
    assert rival.would_win == (seed == 0)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_each_guarantee_holds_in_simulation(seed):
    model = random_chains(seed)
    needed, sharp = (ib.demos_needed(model, **ASKED, sharp=each) for each in (False, True))
    least, masses = ib.demos_necessary(model, **ASKED), wrong_masses(model, 2 * needed)
    failures = from_each_n_on(masses > 0.01)
    assert 0 < least <= sharp <= needed
    assert failures[sharp] < 0.056 and failures[least - 1] > 0.044
    sizes = [least, needed]
    plain, tight = (
        ib.finite_sample_bound(model, true_task=0, n_demos=sizes, delta=0.05, sharp=each).value
        for each in (False, True)
    )
    assert (tight < plain).all() and plain[1] <= 0.01
    for n, limit in zip(sizes, tight, strict=True):
        assert from_each_n_on(masses > limit)[n] < 0.056
    rate = model.kl(true_task=0)[1:].min() / 2
    start = ib.burn_in(model, true_task=0, rate=rate, delta=0.05)
    lags = log_ratios(model, 2 * start, 2000) > -rate * np.arange(2 * start + 1)
    failures = from_each_n_on(lags.any(axis=0))
    assert failures[start] <= 0.05 < failures[start // 12]


@pytest.mark.parametrize("seed", range(2))
def test_the_mean_bound_is_its_formula_summed_over_all_paths(seed):
    model, paths = random_chains(seed), np.array(list(itertools.product(range(3), repeat=7)))
    chances = model.transitions[:, paths[:, :-1], paths[:, 1:]].prod(axis=2)
    chances = (model.start[paths[:, 0]] * chances)[:, model.start[paths[:, 0]] * chances[0] > 0]
    odds = model.prior[1:, None] * chances[1:] / (model.prior[0] * chances[0])

    def least(own):
        return minimize_scalar(
            lambda s: s**s * (1 - s) ** (1 - s) * chances[0] @ own**s, bounds=(0, 1)
        ).fun

    bound = ib.mean_error_bound(model, true_task=0, n_demos=6).value
    assert bound == pytest.approx(min(1, sum(map(least, odds))), rel=1e-6)
    assert chances[0] @ (1 - 1 / (1 + odds.sum(axis=0))) <= bound


def test_a_chain_that_forgets_its_state_is_a_coin():
    rows = [[0.8, 0.2], [0.3, 0.7]]
    chains = ib.MarkovModel([[row, row] for row in rows])
    coins = ib.TaskModel(prior=[0.5, 0.5], inputs=[[1], [1]], outputs=[[row] for row in rows])
    for of in ("wrong_mass", "error", "mean_error"):
        assert ib.demos_needed(chains, **ASKED, of=of) == ib.demos_needed(coins, **ASKED, of=of)
    for rate in ("kl", "chernoff_information"):
        assert getattr(chains, rate)(true_task=0) == pytest.approx(
            getattr(coins, rate)(true_task=0)
        )
    asked = {"true_task": 0, "n_demos": [3, 10**9], "delta": 0.05}
    expected = ib.finite_sample_bound(coins, **asked).log
    assert ib.finite_sample_bound(chains, **asked).log == pytest.approx(expected)


def test_the_kl_rate_weighs_each_state_by_its_long_run_share():
    in_state_1 = 0.99 * math.log(0.99 / 0.5) + 0.01 * math.log(0.01 / 0.5)
    assert STICKY.kl(true_task=0) == pytest.approx([0, in_state_1 / 2])


def test_a_simulation_and_a_prompt_are_one_chain():
    model = random_chains(0)
    run = model.simulate(0, true_task=0, n_demos=12, n_prompts=10_000, rng=1)
    expected = wrong_masses(model, 12).mean(axis=0)
    assert np.exp(run.log_wrong_mass).mean(axis=0) == pytest.approx(expected, abs=0.015)
    assert (run.error <= np.exp(run.log_wrong_mass) + 1e-15).all() and run.error.min() > 0
    prompt = model.sample(0, true_task=0, n_demos=30, rng=0)
    assert [y for _, y in prompt.demos] == [*(x for x, _ in prompt.demos[1:]), prompt.query]


def test_a_rival_that_agrees_where_the_chain_gets_stuck_is_named():
    model = ib.MarkovModel([[[0.5, 0.5], [0, 1]], [[0.1, 0.9], [0, 1]]])
    with pytest.raises(ib.NoConvergenceError, match="rival task 1 agrees"):
        ib.demos_needed(model, **ASKED)
    with pytest.raises(ib.NoConvergenceError):
        ib.burn_in(model, true_task=0, rate=0.01, delta=0.05)


def test_a_rival_that_is_ruled_out_at_once_needs_one_transition():
    model = ib.MarkovModel([[[0, 1], [1, 0]], np.eye(2)])
    assert ib.demos_needed(model, **ASKED) == ib.demos_necessary(model, **ASKED) == 1
    assert ib.burn_in(model, true_task=0, rate=5, delta=0.05) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ib.MarkovModel([np.eye(2)]), "two tasks"),
        (lambda: ib.MarkovModel([np.eye(2)] * 2), "told apart"),
        (lambda: ib.MarkovModel(np.full((2, 2, 4), 0.25)), "states, states"),
        (lambda: ib.MarkovModel(STICKY.transitions, start=[1, 0, 0]), "start"),
        (lambda: ib.demos_needed(STICKY, **ASKED, query=0), "last state"),
        (lambda: ib.demos_needed(ib.MarkovModel([np.eye(129), np.eye(129)[::-1]]), **ASKED), "128"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ib.InputError, match=message):
        call()


def walk(down):
    """Return a walk that steps down from each state with its chance, and otherwise up."""
    states = np.arange(len(down))
    table = np.zeros((len(down), len(down)))
    table[states, np.maximum(states - 1, 0)] += down
    table[states, np.minimum(states + 1, states[-1])] += 1 - np.array(down)
    return table


@pytest.mark.parametrize(
    "down", [[0.001] * 120, [1 - 2.0**-30] * 60 + [2.0**-30] * 60, [0.999] * 120], ids=range(3)
)
def test_the_kl_of_walks_whose_stationary_law_passes_float64(down):
    law = [mp.one]  # by detailed balance
    for below, above in itertools.pairwise(down):
        law.append(law[-1] * (1 - below) / above)
    by_state = [p * mp.log(p / 0.1) + (1 - p) * mp.log((1 - p) / 0.9) for p in down]
    expected = float(mp.fdot(law, by_state) / mp.fsum(law))
    tables = np.array([walk(down), walk([0.1] * 120), np.eye(120)])
    for order in (np.arange(120), np.r_[0, 119, 1:119]):
        model = ib.MarkovModel(tables[:, order][:, :, order])
        assert model.kl(true_task=0) == pytest.approx([0, expected, np.inf], rel=1e-10)


@pytest.mark.parametrize(("p", "q"), [(1e-9, 1.001e-9), (0.5, 0.5 + 2.0**-30), (0.3, 0.3002)])
def test_the_kl_of_tasks_that_nearly_agree(p, q):
    rows = [[p, 1 - p], [q, 1 - q]]
    with mp.workdps(60):
        a, b = mp.mpf(p), mp.mpf(q)
        expected = float(a * mp.log(a / b) + (1 - a) * mp.log((1 - a) / (1 - b)))
    coins = ib.TaskModel(prior=[0.5, 0.5], inputs=[[1], [1]], outputs=[[row] for row in rows])
    for model in (coins, ib.MarkovModel([[row, row] for row in rows])):
        assert model.kl(true_task=0)[1] == pytest.approx(expected, rel=1e-9, abs=0)


def test_a_chain_of_rare_independent_steps_has_the_burn_in_of_its_coins():
    rows, asked = [[1e-9, 1 - 1e-9], [2e-9, 1 - 2e-9]], {"true_task": 0, "delta": 0.05}
    coins = ib.TaskModel(prior=[0.5, 0.5], inputs=[[1], [1]], outputs=[[row] for row in rows])
    found = ib.burn_in(ib.MarkovModel([[row, row] for row in rows]), rate=1e-10, **asked)
    assert found == pytest.approx(ib.burn_in(coins, rate=1e-10, **asked), rel=0.01)


ABSORBING = ib.MarkovModel([[[0, 1], [0, 1]], [[0.999, 0.001], [0, 1]]], start=[1, 0])


@pytest.mark.parametrize("of", ["wrong_mass", "error", "mean_error"])
def test_a_wrong_mass_that_stays_under_the_tolerance_suffices(of):
    # After one transition the rival's odds are 0.001 for ever.
    for sharp in (False, True):
        assert ib.demos_needed(ABSORBING, **ASKED, of=of, sharp=sharp) == 1
    with pytest.raises(ib.NoConvergenceError):
        ib.demos_needed(ABSORBING, **ASKED | {"tolerance": 0.0009}, of=of)


def test_the_bounds_on_a_lasting_wrong_mass_never_fall_below_it():
    asked = {"true_task": 0, "n_demos": [1, 10**6, 1e30]}
    assert ib.demos_necessary(ABSORBING, **ASKED) == 1
    found = ib.finite_sample_bound(ABSORBING, **asked, delta=0.05).value
    assert (found >= 1 / 1001).all() and (found[:2] < 0.0011).all()
    assert (ib.mean_error_bound(ABSORBING, **asked).value >= 1 / 1001 * (1 - 1e-12)).all()


@pytest.mark.parametrize("sharp", [False, True])
@pytest.mark.parametrize(("stay", "rivals_stay"), [(0.5, 0.1), (0.5, 0.6), (0.2, 0.999)])
def test_the_bound_on_a_chain_that_gets_stuck_holds_exactly(stay, rivals_stay, sharp):
    tables = [[[p, 1 - p], [0, 1]] for p in (stay, rivals_stay)]
    model, sizes = ib.MarkovModel(tables, start=[1, 0]), np.array([0, 1, 3, 10, 50])
    masses = ib.finite_sample_bound(model, true_task=0, n_demos=sizes, delta=0.05, sharp=sharp)
    stays, steps = np.arange(200)[:, None], np.arange(202)  # a row for each path
    odds = (rivals_stay / stay) ** np.minimum(stays, steps)
    odds *= np.where(steps > stays, (1 - rivals_stay) / (1 - stay), 1)
    chances = (1 - stay) * stay ** stays[:, 0]
    for n, mass in zip(sizes, masses.value, strict=True):
        assert chances @ (odds[:, n:].max(axis=1) > mass / (1 - mass)) <= 0.05
    assert masses.value.max() < 0.995
