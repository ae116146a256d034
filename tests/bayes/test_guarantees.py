import math

import mpmath as mp
import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import binom

import iclbounds as ib
from tests.support import reference
from tests.task_models import random_model, two_tasks


@reference("ville_N0")
def test_burn_in_reference(given, expected):
    model = two_tasks(given["p"], given["q"])
    assert (
        ib.burn_in(model, true_task=0, rate=given["alpha"], delta=given["delta"]) == expected["N0"]
    )
    far = ib.burn_in(model, true_task=0, rate=given["alpha"], delta=1e-300)
    assert far == mp.ceil(300 * mp.log(10) / mp.mpf(expected["rate"]))


NOISE_FREE = ib.TaskModel.from_functions(
    {"a": lambda x: 0, "b": lambda x: int(x == 0)}, inputs=range(10)
)


@pytest.mark.parametrize(
    ("model", "needed"),
    [
        (two_tasks((0.8, 0.2), (0.2, 0.8)), [23, 72]),
        (two_tasks((0.6, 0.4), (0.4, 0.6)), [247, 786]),
        (two_tasks((0.5, 0.4, 0.1), (0.2, 0.8, 0)), [29, 111]),
        (NOISE_FREE, [29, 132]),
        (two_tasks((1, 0), (0, 1)), [1, 1]),
    ],
)
def test_the_table_of_demonstrations_needed(model, needed):
    assert [
        ib.demos_needed(model, true_task=0, tolerance=0.01, delta=d) for d in (0.05, 1e-6)
    ] == needed


@pytest.mark.slow
def test_inverting_eq117_asks_for_too_few():
    assert (
        ib.posterior_bound(n_demos=12, n_tasks=2, max_odds=1, rate=0.3 * math.log(4)).value < 0.01
    )
    run = two_tasks().simulate(2, true_task=0, n_demos=200, n_prompts=20_000, rng=0)
    assert (run.log_wrong_mass[:, 12:].max(axis=1) > math.log(0.01)).mean() > 0.1


def failure_on_a_grid(model, n, tolerance, query, probs):
    """Both sums of Ville's inequality, straight from their definition, over a grid of s."""
    s = np.geomspace(1e-9, 1e3, 30_000)[:, None, None]
    joint = (model.inputs[..., None] * model.outputs).reshape(len(model.prior), -1)
    log_r = logsumexp(np.log(joint[0]) + s * np.log(joint[1:] / joint[0]), axis=2)
    log_m = logsumexp(s * np.log(model.instructions[1:] / model.instructions[0]), b=probs, axis=2)
    odds = model.prior * model.inputs[:, query]
    start = np.log(odds[1:] / odds[0] * (1 - tolerance) / tolerance)
    terms = np.where(log_r + log_m <= 0, s[:, 0] * start + n * log_r + (n + 1) * log_m, np.inf)
    shared = logsumexp(terms[s.ravel() <= 1], axis=1).min()
    return math.exp(min(shared, logsumexp((terms + s[:, 0] * np.log(len(start))).min(axis=0))))


@pytest.mark.parametrize("seed", range(4))
def test_several_rivals_against_a_grid_search(seed):
    model, probs = random_model(seed), [0.55, 0.15, 0.15, 0.15]
    given = {"true_task": 0, "tolerance": 0.02, "delta": 0.01, "instruction_probs": probs}
    needed = [ib.demos_needed(model, query=x, **given) for x in range(3)]
    assert failure_on_a_grid(model, needed[1], 0.02, 1, probs) <= 0.01
    assert failure_on_a_grid(model, needed[1] - 1, 0.02, 1, probs) > 0.01
    assert ib.demos_needed(model, **given) == max(needed)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("noise_free", [False, True])
@pytest.mark.parametrize(("format", "probs"), [(2, [0, 1, 0, 0]), (6, [0.4, 0.2, 0.2, 0.2])])
@pytest.mark.slow
def test_the_promise_is_kept_and_the_two_are_inverses(seed, noise_free, format, probs):
    model, delta = random_model(seed, noise_free=noise_free), 0.1
    shown = {"instruction": 1} if format == 2 else {"instruction_probs": probs}
    given = {"true_task": 0, "delta": delta, **shown}
    needed = ib.demos_needed(model, tolerance=0.01, **given)
    run = model.simulate(
        format,
        true_task=0,
        n_demos=4 * needed + 20,
        n_prompts=4000,
        instruction_probs=probs,
        rng=seed,
    )
    failures = (run.log_wrong_mass[:, needed:].max(axis=1) > math.log(0.01)).sum()
    assert failures <= binom.isf(1e-4, 4000, delta)
    before, at = ib.finite_sample_bound(model, n_demos=[needed - 1, needed], **given)
    assert at.value <= 0.01 < before.value
    assert (at.failure_probability, at.caveats) == (delta, frozenset())
    if at.value:
        assert ib.demos_needed(model, tolerance=at.value, **given) == needed


@pytest.mark.parametrize("seed", range(3))
def test_theorem_4_3_holds_after_the_burn_in(seed):
    model = random_model(seed)
    constants = model.constants(true_task=0)
    start = ib.burn_in(model, true_task=0, rate=constants.rate, delta=0.05)
    n = np.arange(start, 3 * start)
    bound = ib.posterior_bound(
        n_demos=n, n_tasks=4, max_odds=constants.max_odds, rate=constants.rate
    )
    run = model.simulate(2, true_task=0, n_demos=n[-1], n_prompts=2000, rng=seed)
    assert (run.log_wrong_mass[:, n] > bound.log).any(axis=1).mean() <= 0.05


def test_the_limits_of_s():
    # The rival survives only on one output, at half the likelihood: the odds are 2^−N or 0.
    model = two_tasks((1, 0), (0.5, 0.5))
    assert ib.finite_sample_bound(
        model, true_task=0, n_demos=2000, delta=1e-9
    ).log == pytest.approx(-2000 * math.log(2))
    bound = ib.finite_sample_bound(NOISE_FREE, true_task=0, n_demos=[28, 29], delta=0.05)
    assert bound.value == pytest.approx([0.5, 0])
    assert (
        ib.demos_needed(two_tasks((1, 0), (0.5, 0.5)), true_task=0, tolerance=0.6, delta=0.01) == 0
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"instruction_probs": {"minus": 1}}, "rival task 'subtract' wins"),
        ({"instruction": "plus", "instruction_probs": {"plus": 1}}, "not both"),
        ({"tolerance": 0}, "tolerance"),
        ({"delta": 1}, "delta"),
        ({"query": (10, 10)}, "unknown input"),
    ],
)
def test_bad_input(options, message):
    model = ib.TaskModel.arithmetic(noise=0.5)
    with pytest.raises(ib.InputError, match=message):
        ib.demos_needed(model, **{"true_task": "add", "tolerance": 0.01, "delta": 0.05, **options})


def test_no_n_suffices():
    given = {"true_task": 0, "tolerance": 0.01, "delta": 0.05}
    level = two_tasks(instructions=[[0.8, 0.2], [0.2, 0.8]])
    with pytest.raises(ib.InputError, match="task 1 never falls behind"):
        ib.demos_needed(level, instruction_probs=[0.2, 0.8], **given)
    with pytest.raises(ib.InputError, match="rules out the true task 0, in favour of 1"):
        ib.demos_needed(two_tasks(instructions=np.eye(2)), instruction=1, **given)
    with pytest.raises(ib.InputError, match=r"below 0\.831776"):
        ib.burn_in(level, true_task=0, rate=0.9, delta=0.05)


@pytest.mark.parametrize("p", [0.9, 0.8, 0.7, 0.99, 0.61])
def test_a_tied_drift_is_zero(p):
    # KL = (2p − 1)·ln(p/(1 − p)), and the instructions take away just as much.
    rows = [[p, 1 - p], [1 - p, p]]
    model = two_tasks(*rows, instructions=rows)
    given = {"true_task": 0, "instruction_probs": [1 - p, p]}
    assert model.drift(**given).tolist() == [0, 0]
    with pytest.raises(ib.InputError, match="no number of demonstrations"):
        ib.demos_needed(model, tolerance=0.01, delta=0.05, **given)
    assert model.drift(true_task=0, instruction_probs=[1 - p + 1e-9, p - 1e-9])[1] > 0
