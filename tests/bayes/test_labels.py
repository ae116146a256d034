"""A labelled pandas object gives what a list in the right order gives."""

import math

import numpy as np
import pandas as pd
import pytest

import iclbounds as ib

TASKS, WORDINGS = ["a", "b"], ["say a", "say b"]
PRIOR = pd.Series([0.3, 0.7], TASKS)
INPUTS = pd.DataFrame([[0.2, 0.8], [0.6, 0.4]], TASKS, ["x", "y"])
OUTPUTS = [
    pd.DataFrame(table, ["x", "y"], ["no", "yes"])
    for table in ([[0.9, 0.1], [0.7, 0.3]], [[0.4, 0.6], [0.2, 0.8]])
]
INSTRUCTIONS = pd.DataFrame([[0.99, 0.01], [0.01, 0.99]], TASKS, WORDINGS)
LABELS = {"task_labels": TASKS, "input_labels": ["x", "y"], "output_labels": ["no", "yes"]}


def backwards(table):
    return table.iloc[::-1] if table.ndim == 1 else table.iloc[::-1, ::-1]


@pytest.fixture(scope="module")
def model():
    return ib.TaskModel(
        prior=backwards(PRIOR),
        inputs=backwards(INPUTS),
        outputs=[OUTPUTS[0], backwards(OUTPUTS[1])],
        instructions=backwards(INSTRUCTIONS),
        instruction_labels=WORDINGS,
        **LABELS,
    )


def test_a_models_tables_follow_its_labels(model):
    assert model.prior == pytest.approx(PRIOR.to_numpy())
    assert model.inputs == pytest.approx(INPUTS.to_numpy())
    assert model.outputs == pytest.approx(np.array(OUTPUTS))
    assert model.instructions == pytest.approx(INSTRUCTIONS.to_numpy())


def test_instruction_probs_as_a_series(model):
    mostly_wrong = pd.Series({"say b": 0.9, "say a": 0.1})
    kl = sum(
        INPUTS.loc["a", x] * p * math.log(INPUTS.loc["a", x] * p / (INPUTS.loc["b", x] * q))
        for x in "xy"
        for p, q in zip(OUTPUTS[0].loc[x], OUTPUTS[1].loc[x], strict=True)
    )
    given = {"true_task": "a", "instruction_probs": mostly_wrong}
    assert model.drift(**given)[1] == pytest.approx(kl - 0.8 * math.log(99))
    with pytest.raises(ib.InputError, match="no number of demonstrations"):
        ib.demos_needed(model, tolerance=0.01, delta=0.05, **given)
    drawn = model.sample(6, n_demos=500, rng=0, **given).instructions
    assert drawn.count("say b") / len(drawn) == pytest.approx(0.9, abs=0.05)


def test_from_functions_reads_series_as_dicts():
    model = ib.TaskModel.from_functions(
        {"a": len, "b": lambda x: 0},
        inputs=["x", "y"],
        prior=backwards(PRIOR),
        input_probs=backwards(INPUTS),
    )
    assert model.prior == pytest.approx([0.3, 0.7])
    assert model.inputs == pytest.approx(INPUTS.to_numpy())


def test_a_prior_follows_the_rows_of_the_likelihoods():
    likelihoods = pd.DataFrame(np.log([[0.5], [0.25]]), TASKS)
    posterior = ib.Posterior.from_log_likelihoods(likelihoods, prior=backwards(PRIOR))
    assert posterior.probs == pytest.approx(np.array([0.15, 0.175]) / 0.325)


def test_losses_follow_the_labels_of_their_points():
    t = pd.Series([0, 0.5, 1], ["start", "middle", "end"])
    loss = pd.Series({"end": 0.9, "start": 0.1, "middle": 0.2})
    assert ib.PathSamples(t, loss).loss.tolist() == [0.1, 0.2, 0.9]


def test_labels_that_cannot_be_matched_are_refused():
    strangers = pd.Series([0.3, 0.7], ["a", "c"])
    with pytest.raises(ib.InputError, match="prior must have the labels"):
        ib.TaskModel(prior=strangers, inputs=INPUTS, outputs=OUTPUTS, **LABELS)
    with pytest.raises(ib.InputError, match="give task_labels="):
        ib.TaskModel(prior=backwards(PRIOR), inputs=INPUTS, outputs=OUTPUTS)
    with pytest.raises(ib.InputError, match="different orders"):
        ib.lipschitz_bound(lipschitz=PRIOR, coverage=backwards(PRIOR), pretrain_loss=0)
