"""The mixture of hidden Markov models, beside sums over all paths of the hidden state."""

import itertools
import math

import mpmath
import numpy as np
import pandas as pd
import pytest

import iclbounds as ib
from iclbounds.bayes.predictor import forward_filter
from tests.own_laws import hidden_chains

MOVES = [[[0.9, 0.1], [0.2, 0.8]], [[0.5, 0.5], [0.6, 0.4]]]
EMITS = [[0.7, 0.3], [0.1, 0.9]]


@pytest.fixture(params=[False, True], ids=["in logs", "compiled"])
def either_method(request, monkeypatch):
    monkeypatch.setattr(forward_filter, "wants_kernels", lambda *_: request.param)


def sequences(symbols):
    symbols = np.array(symbols)
    return ib.PromptBatch(inputs=symbols[:, :-1], outputs=symbols[:, 1:])


def likelihoods(model, symbols):
    """Return each task's probability of the symbols."""
    paths = np.array(list(itertools.product(range(model.start.size), repeat=len(symbols))))
    moves = model.transitions[:, paths[:, :-1], paths[:, 1:]].prod(axis=2)
    emitted = model.emissions[:, paths, np.array(symbols)].prod(axis=2)
    return (model.start[paths[:, 0]] * moves * emitted).sum(axis=1)


def test_the_reference_values(either_method):
    found = ib.HiddenMarkovModel(MOVES, EMITS).predict_batch(sequences([[0, 0, 1, 1, 0]]))
    expected = [0.5025, 0.46326633165829145, 0.5214220631304914, 0.5766098743704481]
    assert found[0, :, 1] == pytest.approx(expected, abs=1e-15)


@pytest.mark.parametrize("sizes", [(1, 1, 2), (3, 3, 4), (9, 2, 3), (2, 4, 2)])
def test_both_predictions_are_sums_over_all_state_paths(sizes, either_method):
    model = hidden_chains(*sizes)
    batch = model.sample_batch(4, n_demos=4, rng=0)
    found, truths = model.predict_batch(batch), model.true_predictions(batch)
    for p, n in itertools.product(range(4), range(5)):
        joint = np.array(
            [likelihoods(model, [*batch.inputs[p, : n + 1], y]) for y in range(sizes[2])]
        )
        mixed, own = joint @ model.prior, joint[:, batch.tasks[p]]
        assert found[p, n] == pytest.approx(mixed / mixed.sum(), rel=1e-12, abs=0)
        assert truths[p, n] == pytest.approx(own / own.sum(), rel=1e-12, abs=0)


@pytest.mark.parametrize("is_shared", [False, True])
def test_sequences_come_as_often_as_their_probability(is_shared):
    model = ib.HiddenMarkovModel(MOVES, EMITS) if is_shared else hidden_chains(2, 3, 2)
    for task, weights in [(None, model.prior), (1, [0, 1])]:
        batch = model.sample_batch(40_000, n_demos=1, true_task=task, rng=0)
        assert (batch.inputs[:, 1] == batch.outputs[:, 0]).all()
        shares = np.bincount(4 * batch.inputs[:, 0] + batch.outputs @ [2, 1]) / len(batch)
        exact = [likelihoods(model, each) @ weights for each in itertools.product([0, 1], repeat=3)]
        assert shares == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize("as_tasks", [False, True])
def test_what_10000_symbols_all_but_ruled_out_can_come_back(as_tasks, either_method):
    emits = np.array([[0.9, 0.1], [0.1, 0.9]])
    model = ib.HiddenMarkovModel([np.eye(2)], emits)
    if as_tasks:
        model = ib.HiddenMarkovModel(np.ones((2, 1, 1)), emits[:, None])
    found = model.predict_batch(sequences([[0] * 5000 + [1] * 5002]))[0, :, 1]
    assert found[[4999, 9999, 10_000]] == pytest.approx([0.1, 0.5, 0.82], abs=1e-9)


def test_tiny_probabilities_keep_their_digits(either_method):
    tiny = 1e-200
    model = ib.HiddenMarkovModel([[[1, tiny], [0.5, 0.5]]], [[1, 0], [1, tiny]], start=[1, 0])
    found = model.predict_batch(sequences([[0, 1, 0]]))[0]
    assert found[1, 1] == pytest.approx(float(mpmath.mpf(tiny) / 2), rel=1e-12, abs=0)


def test_an_impossible_prompt_is_named(either_method):
    model = ib.HiddenMarkovModel([np.eye(2)], np.eye(2))
    with pytest.raises(ib.InputError, match=r"prompt 1 of the batch has probability 0.*position 1"):
        model.predict_batch(sequences([[0, 0, 0], [0, 1, 1]]))


def test_the_regret_reaches_the_priors_entropy():
    model = hidden_chains(3, 2, 4)
    entropy = -(model.prior @ np.log(model.prior))
    assert ib.regret_bound(model).value == pytest.approx(entropy)
    assert ib.regret_bound(model, true_task=2).value == pytest.approx(-math.log(model.prior[2]))
    audit = ib.audit_network(model.predict_batch, model, n_demos=60, n_prompts=1000)
    assert 0.5 * entropy < audit.regret[-1] < audit.bounds["regret"]["entropy"].value[-1]


def test_pandas_tables_are_read_by_their_labels():
    states = ["calm", "wild"]
    moves = [pd.DataFrame(each, states, states) for each in MOVES]
    emits = pd.DataFrame(EMITS, states).iloc[::-1, ::-1]
    start = pd.Series({"wild": 0.25, "calm": 0.75})
    model = ib.HiddenMarkovModel([moves[0], moves[1].iloc[::-1]], emits, start=start)
    assert model.transitions.tolist() == MOVES and model.start.tolist() == [0.75, 0.25]
    assert model.emissions == pytest.approx(np.array([EMITS, EMITS]))


MODEL = ib.HiddenMarkovModel(MOVES, EMITS)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ib.HiddenMarkovModel(MOVES[0], EMITS), r"\(tasks, states, states\)"),
        (lambda: ib.HiddenMarkovModel([[[0.5, 0.5]]], [[1]]), r"\(tasks, states, states\)"),
        (lambda: ib.HiddenMarkovModel(MOVES, EMITS[:1]), r"\(2 states, symbols\)"),
        (lambda: ib.HiddenMarkovModel(MOVES, [EMITS] * 3), "2 tasks"),
        (lambda: ib.HiddenMarkovModel(MOVES, np.transpose(EMITS)), "each row of emissions"),
        (lambda: ib.HiddenMarkovModel(MOVES, EMITS, start=[1]), "start must have"),
        (lambda: MODEL.sample_batch(2, n_demos=1, prompt_format=1), "has none"),
        (lambda: MODEL.sample_batch(2, n_demos=1, true_task=2), "unknown task"),
        (lambda: MODEL.predict_batch(sequences([[0, 2]])), "from 0 to 1"),
        (lambda: MODEL.predict_batch(ib.PromptBatch(inputs=[[0, 0]], outputs=[[1, 0]])), "next"),
        (lambda: MODEL.true_predictions(sequences([[0, 1]])), "with tasks"),
        (lambda: ib.demos_needed(MODEL, true_task=0, tolerance=0.1, delta=0.1), "a TaskModel"),
    ],
)
def test_bad_input_gets_the_cause(call, message):
    with pytest.raises(ib.InputError, match=message):
        call()
