import math
import operator
import tracemalloc

import mpmath as mp
import numpy as np
import pytest
from scipy.stats import norm

import iclbounds as ib
from tests.support import GROUPS, assert_log, reference
from tests.task_models import random_model, two_tasks


def log_of(expected, key):
    if f"log10_{key}" in expected:
        return mp.mpf(expected[f"log10_{key}"]) * mp.log(10)
    return mp.log(mp.mpf(expected[key]))


@reference("posterior")
def test_reference(given, expected):
    tables = GROUPS["posterior"]["models"][given["model"]]
    model = ib.TaskModel(
        prior=tables["prior"],
        inputs=tables["p_x"],
        outputs=tables["p_y_given_x"],
        instructions=np.transpose(list(tables["p_instruction"].values())),
        instruction_labels=list(tables["p_instruction"]),
    )
    demos = [(x, y) for x, y, count in given["demos"] for _ in range(count)]
    shown = [name for name, count in given["instructions"] for _ in range(count)]
    if given["format"] >= 5:
        options = {"instructions": shown}
    else:
        options = {"instruction": next(iter(shown), None), "repeat": given["format"] >= 3}
    prompt = ib.Prompt(demos, given["x_query"], **options)
    posterior = model.posterior(prompt, count_repeats=given["counting"] == "each")
    is_bare = prompt.instruction is None and prompt.instructions is None
    assert model.format_of(prompt, true_task=0) == (0 if is_bare else given["format"])
    for found, key in [(posterior.log_probs, "ln_posterior"), (posterior.predictive, "predictive")]:
        assert found == pytest.approx([float(x) for x in expected[key]], rel=1e-11, abs=0)
    assert_log(posterior.log_wrong_mass(0), log_of(expected, "wrong_mass"))
    assert_log(posterior.log_error(0, 1), log_of(expected, "error"))


def test_a_task_that_underflows_comes_back():
    prompt = ib.Prompt([(0, 0)] * 400 + [(0, 1)] * 401, 0)
    assert two_tasks((0.9, 0.1), (0.1, 0.9)).posterior(prompt).probs[1] == pytest.approx(0.9)


def test_an_impossible_prompt_names_its_first_impossible_item():
    prompt = ib.Prompt([((2, 2), 4), ((1, 2), 3), ((2, 3), 6), ((1, 1), 7)], (0, 0))
    with pytest.raises(ib.InputError, match=r"demos\[2\] = \(\(2, 3\), 6\)"):
        ib.TaskModel.arithmetic().posterior(prompt)
    with pytest.raises(ib.InputError, match="observation 1"):
        ib.Posterior.from_log_likelihoods(
            [[-np.inf, 0, 0], [0, -np.inf, -np.inf]], prior=[0.5, 0.5]
        )


def test_continuous_data():
    data = np.array([0.9, 1.4, 0.2, 40.0])
    posterior = ib.Posterior.from_log_likelihoods(
        norm(loc=[[0], [1]]).logpdf(data), prior=[0.75, 0.25], outputs=np.eye(2)
    )
    odds = 3 * math.exp(-(data - 0.5).sum())
    assert posterior.predictive[0] == pytest.approx(odds / (1 + odds), rel=1e-10, abs=0)


def test_from_functions_by_hand():
    model = ib.TaskModel.from_functions(
        {"sum": sum, "product": operator.mul},
        inputs=[(2, 2), (2, 3)],
        noise=0.2,
        prior={"product": 0.75, "sum": 0.25},
        instructions={"sum": ["+", "and"], "product": ["*", "and"]},
    )
    assert model.output_labels == (4, 5, 6)
    assert model.outputs[1, 1] == pytest.approx([0.1, 0.1, 0.8])
    assert model.instructions[0] == pytest.approx([0.45, 0.45, 0.1])
    prompt = ib.Prompt([((2, 3), 5)], (2, 3), instruction="and")
    assert model.posterior(prompt).probs == pytest.approx([8 / 11, 3 / 11])
    assert model.format_of(prompt, true_task="sum") == 2  # a tie is incorrect


def test_kl_and_drift_by_hand():
    model = two_tasks(instructions=[[0.75, 0.25], [0.25, 0.75]])
    kl = 0.6 * math.log(4)
    assert model.kl(true_task=0) == pytest.approx([0, kl])
    assert model.drift(true_task=0, instruction_probs=[0.25, 0.75]) == pytest.approx(
        [0, kl - math.log(3) / 2]
    )
    assert two_tasks((0.5, 0.5), (1, 0)).kl(true_task=0)[1] == math.inf
    with pytest.raises(ib.InputError, match="∞ − ∞"):
        two_tasks((1, 0), (0, 1), np.eye(2)).drift(true_task=0, instruction_probs={1: 1})


@pytest.mark.parametrize("format", ib.PromptFormat)
def test_sampled_prompts_have_their_format_and_frequencies(format):
    model = random_model(0)
    prompt = model.sample(format, true_task=1, n_demos=5000, rng=0)
    assert model.format_of(prompt, true_task=1) is format
    assert prompt == model.sample(format, true_task=1, n_demos=5000, rng=0)
    counts = np.zeros((3, 3))
    np.add.at(counts, tuple(np.transpose(prompt.demos)), 1 / 5000)
    assert counts == pytest.approx(model.inputs[1, :, None] * model.outputs[1], abs=0.025)


@pytest.mark.parametrize(
    ("format", "count_repeats"), [(1, False), (4, False), (4, True), (6, False)]
)
def test_the_gradient_agrees_with_finite_differences(format, count_repeats):
    rng = np.random.default_rng(format)
    density = ib.InstructionDensity(rng.normal(size=(4, 2)), score_norm=0.7, smoothing=0.3)
    model, demos = random_model(1, instructions=density), [(0, 1), (2, 0), (1, 1)]
    point = rng.normal(size=(4, 2) if format == 6 else 2)

    def prompt(i):
        options = {"instructions": i} if format == 6 else {"instruction": i, "repeat": format == 4}
        return ib.Prompt(demos, 1, 2, **options)

    def f(i):
        return model.posterior(prompt(i), count_repeats=count_repeats).predictive[2]

    steps = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    numeric = np.reshape([(f(point + h) - f(point - h)) / 2e-6 for h in steps], point.shape)
    gradient = model.gradient(prompt(point), count_repeats=count_repeats)
    assert gradient == pytest.approx(numeric, abs=1e-9)
    assert np.abs(gradient).max() > 1e-4


def test_a_thousand_tasks_and_many_demonstrations_need_little_memory():
    model = random_model(0, tasks=1000)
    prompt = model.sample(
        6, true_task=7, n_demos=100_000, instruction_probs={7: 0.5, 8: 0.5}, rng=0
    )
    tracemalloc.start()
    posterior = model.posterior(prompt)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert posterior.probs[7] == 1
    assert peak < 20e6  # their product would take 800e6


TABLES = {"prior": [0.5, 0.5], "inputs": [[1], [1]], "outputs": [[[0.2, 0.8]], [[0.8, 0.2]]]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prior": [0, 1]}, r"prior must be in \(0, 1\]"),
        ({"prior": [0.5, 0.6]}, "sum of prior must be 1, got 1.1"),
        ({"outputs": [[[0.2, 0.8]], [[0.7, 0.2]]]}, r"row of outputs must be 1.*\(1, 0\)"),
        ({"inputs": [[1]]}, r"\(2 tasks, inputs\), got \(1, 1\)"),
        ({"outputs": [[[0.2, 0.8]]] * 2, "task_labels": ["a", "b"]}, "'a' and 'b' cannot be told"),
        ({"task_labels": ["a", "a"]}, "twice"),
        ({"instructions": ib.InstructionDensity([1, 2, 3])}, "2 tasks and 3 centers"),
    ],
)
def test_bad_tables(change, message):
    with pytest.raises(ib.InputError, match=message):
        ib.TaskModel(**{**TABLES, **change})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.posterior(ib.Prompt([(0, 2)], 0)), "unknown output 2"),
        (lambda m: m.posterior(ib.Prompt([], -1)), "unknown input -1"),
        (lambda m: m.posterior(ib.Prompt([], 0, instruction=0)), "no instructions"),
        (lambda m: m.gradient(ib.Prompt([], 0, 1)), "InstructionDensity"),
        (lambda m: m.kl(true_task="add"), "unknown task 'add'"),
        (lambda m: m.sample(7, true_task=0, n_demos=1), "format"),
        (lambda m: m.sample(2, true_task=0, n_demos=1, rng="x"), "rng"),
        (lambda m: m.simulate(2, true_task=0, n_demos=10**6, n_prompts=10**6), "at most"),
        (lambda _: random_model(0).drift(true_task=0, instruction_probs=[1]), "4 instructions"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ib.InputError, match=message):
        call(two_tasks())


@pytest.mark.parametrize(
    ("table", "odds"),
    [
        ([[-1e17], [-1e17]], 1 / 9),
        ([[-1e17, -1], [-1e17, -2]], np.e / 9),
        ([[-1e17, -1], [-2, -1e17]], np.e / 9),
    ],
)
def test_huge_likelihoods_swallow_neither_the_prior_nor_small_ones(table, odds):
    probs = ib.Posterior.from_log_likelihoods(table, prior=[0.1, 0.9]).probs
    assert probs == pytest.approx([odds / (1 + odds), 1 / (1 + odds)])


def test_count_repeats_is_refused_where_there_is_nothing_to_count():
    with pytest.raises(ib.InputError, match="needs a prompt"):
        ib.TaskModel.arithmetic(noise=0.5).constants(true_task="add", count_repeats=True)
