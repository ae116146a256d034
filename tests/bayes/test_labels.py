"""A labelled pandas object gives what a list in the right order gives."""

import io
import math

import numpy as np
import pandas as pd
import pytest

import iclbounds as ib
from iclbounds.studies import Curve, fit_decay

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


CHAINS = np.array([[[0.9, 0.1], [0.3, 0.7]], [[0.2, 0.8], [0.6, 0.4]]])


@pytest.mark.parametrize("states", [[0, 1], [1, 2], ["sun", "rain"]])
@pytest.mark.parametrize("through_csv", [False, True])
def test_transitions_and_the_start_follow_their_labels(states, through_csv):
    a, b = (pd.DataFrame(table, states, states) for table in CHAINS)
    tables = [a.iloc[:, ::-1], backwards(b)]
    if through_csv:  # which turns the numbers in the header into text
        tables = [pd.read_csv(io.StringIO(table.to_csv()), index_col=0) for table in tables]
    model = ib.MarkovModel(tables, start=backwards(pd.Series([0.25, 0.75], states)))
    assert model.transitions == pytest.approx(CHAINS)
    assert model.start.tolist() == [0.25, 0.75]
    assert model.posterior(ib.Prompt([(0, 0)], 0)).probs[0] == pytest.approx(0.9 / 1.1)


def test_states_whose_order_is_unknown_are_refused():
    a = pd.DataFrame(CHAINS[0], ["sun", "rain"], ["rain", "sun"])
    with pytest.raises(ib.InputError, match="different orders"):
        ib.MarkovModel([a, CHAINS[1]])
    with pytest.raises(ib.InputError, match="must have the labels"):
        ib.MarkovModel([pd.DataFrame(each, ["sun", "rain"], ["hail", "sun"]) for each in CHAINS])


def test_columns_are_matched_to_the_numbers_of_demonstrations():
    frame = pd.DataFrame([[0.9, 0.1, 0.5]] * 2, columns=["0", "16", "4"])
    rows = [row for _, row in frame.iterrows()]
    for samples in (frame, rows, pd.DataFrame([[0.9, 0.5, 0.1]])):
        assert Curve([0, 4, 16], samples, delta=0.05).mean.tolist() == [0.9, 0.5, 0.1]
    for columns in (["N=0", "N=16", "N=4"], [0, 16, 8]):
        with pytest.raises(ib.InputError, match="must have the labels"):
            Curve([0, 4, 16], frame.set_axis(columns, axis=1), delta=0.05)
    sizes = np.array([1, 2, 4, 8, 16])
    samples = np.outer(np.linspace(0.5, 1.5, 50), np.exp(-0.3 * sizes)) + 0.1
    shuffled = pd.DataFrame(samples, columns=sizes.astype(str)).sort_index(axis=1)
    assert fit_decay(sizes, shuffled).rate.value == pytest.approx(0.3, rel=1e-4)


def test_rows_in_a_list_follow_their_labels():
    weights = [pd.Series({"x": 1, "y": 2}), pd.Series({"y": 4, "x": 3})]
    assert ib.RegressionModel(weights, noise=1).weights.tolist() == [[1, 2], [3, 4]]
    outputs = [[backwards(row) for _, row in table.iterrows()] for table in OUTPUTS]
    model = ib.TaskModel(prior=PRIOR, inputs=INPUTS, outputs=outputs, **LABELS)
    assert model.outputs == pytest.approx(np.array(OUTPUTS))


@pytest.mark.parametrize("labels", [["a", "b", "c"], [1, 2, 3]])
@pytest.mark.parametrize(
    "call",
    [
        lambda a, b: ib.lipschitz_bound(lipschitz=a, coverage=b, pretrain_loss=0),
        lambda a, b: ib.cot_drift(a, carry=b, injection=1),
        lambda a, b: ib.difference_interval(a, b, delta=0.1),
        lambda a, b: ib.Posterior.from_log_likelihoods(a.to_frame(), prior=b),
    ],
)
def test_labels_that_overlap_in_part_are_not_paired_by_position(call, labels):
    with pytest.raises(ib.InputError, match="must have the labels"):
        call(pd.Series([0.3, 0.7], labels[:2]), pd.Series([0.4, 0.6], labels[1:]))


def test_row_numbers_beside_names_are_positions():
    prior = pd.Series([0.3, 0.7], [7, 2])  # as sorting and filtering leave them
    model = ib.TaskModel(prior=prior, inputs=INPUTS, outputs=OUTPUTS, **LABELS)
    assert model.prior == pytest.approx([0.3, 0.7])
