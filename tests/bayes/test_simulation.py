import itertools

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom

import iclbounds as ib
from iclbounds.bayes.simulation import trajectories
from iclbounds.bayes.simulation._walk import Walk
from tests.task_models import random_model, two_tasks

LEANING = [[0.75, 0.25], [0.25, 0.75]]


def follow(model, prompt, compiled=True):
    """Run the kernel on one given prompt with varying instructions."""
    tables, size = model._family, len(model.instruction_labels)
    possible = tables.possible_pairs(0)
    walk = Walk(tables.log_joint(possible), 0, tables.mixture(np.full(size, 1 / size)))
    demos = np.searchsorted(possible, [x * model.outputs.shape[2] + y for x, y in prompt.demos])
    items = np.empty((1, 2 * len(demos) + 1), np.uint32)
    items[0, 1::2], items[0, ::2] = demos, np.roll(prompt.instructions, 1) + walk.n_pairs
    error, log_wrong_mass = np.empty((2, *items.shape))
    with np.errstate(divide="ignore"):
        start = np.log(model.prior * model.inputs[:, prompt.query])[:, None]
    walk.follow(
        start,
        model.outputs[:, [prompt.query], prompt.answer],
        items,
        error,
        log_wrong_mass,
        compiled=compiled,
    )
    return error[0, ::2], log_wrong_mass[0, ::2]


def assert_follows_the_posterior(model, prompt, stride=1):
    both = follow(model, prompt), follow(model, prompt, compiled=False)
    for n, (error, log_wrong_mass) in itertools.product(
        range(0, len(prompt.demos) + 1, stride), both
    ):
        exact = model.posterior(prompt.first(n))
        assert log_wrong_mass[n] == pytest.approx(exact.log_wrong_mass(0), rel=1e-9, abs=1e-300)
        assert error[n] == pytest.approx(
            np.exp(exact.log_error(0, prompt.answer)), rel=1e-8, abs=1e-300
        )


@pytest.mark.parametrize("format", [5, 6])
@pytest.mark.parametrize("options", [{}, {"tasks": 19}, {"noise_free": True}])
def test_the_kernel_follows_the_exact_posterior(format, options):
    model = random_model(3, **options)
    assert_follows_the_posterior(model, model.sample(format, true_task=0, n_demos=150, rng=0))


@pytest.mark.parametrize("small", [0.1, 1e-30, 1e-200])
def test_the_kernel_brings_back_a_rival_that_underflowed(small):
    # The second task leads the rivals until the output 2 rules it out.
    outputs = [[[0.4, 0.4, 0.2]], [[0.6, 0.4, 0]], [[small, 0.9 - small, 0.1]]]
    model = ib.TaskModel(
        prior=[1 / 3] * 3, inputs=[[1]] * 3, outputs=outputs, instructions=[[1]] * 3
    )
    demos = [(0, 0)] * 500 + [(0, 2)] + [(0, 1)] * 1000
    assert_follows_the_posterior(model, ib.Prompt(demos, 0, 0, instructions=[0] * 1502), stride=3)


def test_an_instruction_that_rules_out_the_true_task():
    model = two_tasks(instructions=[[1, 0], [0.5, 0.5]])
    assert_follows_the_posterior(model, ib.Prompt([(0, 1)] * 4, 0, 1, instructions=[0, 0, 1, 0, 0]))
    with pytest.raises(ib.InputError, match="no task allows"):
        two_tasks((1, 0), (0, 1), np.eye(2)).simulate(2, true_task=0, n_demos=3, n_prompts=2)


@pytest.mark.parametrize(
    ("format", "count_repeats", "wrong_instructions"),
    [
        (1, False, -1),
        (2, True, 1),
        (3, True, -6),
        (4, False, 1),
        (4, True, 6),
        (5, False, -6),
        (6, False, 6),
    ],
)
def test_the_mean_error_is_the_exact_one(format, count_repeats, wrong_instructions):
    ones = np.arange(6)
    wrong_mass = expit((5 - 2 * ones) * np.log(4) + wrong_instructions * np.log(3))
    run = two_tasks(instructions=LEANING).simulate(
        format, true_task=0, n_demos=5, n_prompts=40_000, count_repeats=count_repeats, rng=0
    )
    last = run.error[:, 5]
    assert abs(last.mean() - 0.6 * binom.pmf(ones, 5, 0.8) @ wrong_mass) < 4 * last.std() / 200


@pytest.mark.parametrize("format", range(1, 6))
def test_formats_1_to_5_converge(format):
    run = ib.TaskModel.arithmetic(noise=0.6).simulate(
        format, true_task="add", n_demos=200, n_prompts=300, rng=0
    )
    assert run.error[:, -1].max() < 1e-20 < run.error[:, 0].mean()


@pytest.mark.parametrize("share", [0.5, 0.8, 0.95, 1])
def test_format_6_goes_as_the_drift_says(share):
    model, given = (
        two_tasks(instructions=LEANING),
        {"true_task": 0, "instruction_probs": [1 - share, share]},
    )
    drift = model.drift(**given)[1]
    last = model.simulate(6, n_demos=5000, n_prompts=100, rng=0, **given).log_wrong_mass[:, -1]
    assert (drift > 0) == (share < 0.87)
    assert last.mean() / 5000 == pytest.approx(min(-drift, 0), abs=0.01)
    assert ((last < -100) == (drift > 0)).all()


def test_workers_change_nothing_and_prompts_differ():
    one, three = (
        random_model(0).simulate(6, true_task=0, n_demos=999, n_prompts=300, rng=5, workers=w)
        for w in (1, 3)
    )
    assert np.array_equal(one.error, three.error)
    assert len(np.unique(one.log_wrong_mass[:, 60])) == 300


@pytest.mark.parametrize("format", [2, 3, 6])
@pytest.mark.parametrize("tasks", [2, 9, 10, 26])
def test_the_kernels_draw_and_follow_as_numpy_does(monkeypatch, format, tasks):
    model, runs = random_model(1, tasks=tasks), []
    for most_plain in (0, np.inf):
        monkeypatch.setattr(trajectories, "_MOST_PLAIN_VALUES", most_plain)
        runs.append(model.simulate(format, true_task=0, n_demos=300, n_prompts=20, rng=0))
    compiled, plain = runs
    np.testing.assert_allclose(compiled.log_wrong_mass, plain.log_wrong_mass, rtol=1e-11)
    np.testing.assert_allclose(compiled.error, plain.error, rtol=1e-8, atol=1e-300)
