"""The audit in each prompt format, beside a sum over every prompt."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import iclbounds as ib
from iclbounds.plot import plot_network

HEADS, BELIEVED, PRIOR = np.array([0.8, 0.3]), np.array([0.9, 0.4]), np.array([0.4, 0.6])
WORDS = np.array([[0.7, 0.25, 0.05], [0.1, 0.3, 0.6]])
STORED = Path(__file__).parents[1] / "stored"


def coins(heads):
    outputs = [[[1 - p, p]] for p in heads]
    return ib.TaskModel(prior=PRIOR, inputs=[[1], [1]], outputs=outputs, instructions=WORDS)


MODEL, NETWORK = coins(HEADS), coins(BELIEVED).predict_batch


def mean_error(heads, n, format, probs):
    """Return E abs(q − 0.8) under task 0, for a predictor that believes in these coins."""
    total, n_counted = 0, n + 1 if format > 4 else min(1, format)
    for words in map(list, itertools.product(range(3), repeat=n_counted)):
        for tosses in itertools.product(range(2), repeat=n):
            k = sum(tosses)
            weights = PRIOR * WORDS[:, words].prod(axis=1) * heads**k * (1 - heads) ** (n - k)
            chance = np.prod(np.take(probs, words)) * 0.8**k * 0.2 ** (n - k)
            total += chance * abs(weights @ heads / weights.sum() - 0.8)
    return total


@pytest.mark.parametrize(
    ("format", "given"), [*((f, None) for f in range(7)), (2, [0, 0.2, 0.8]), (6, [0, 0.99, 0.01])]
)
def test_both_errors_are_their_sums_over_all_prompts_and_under_their_bounds(format, given):
    asked = {"true_task": 0, "prompt_format": format, "instruction_probs": given}
    audit = ib.audit_network(NETWORK, MODEL, n_demos=3, **asked)
    probs = given or ([1, 0, 0] if format % 2 else [0, 0.5, 0.5])
    for name, heads in {"error": BELIEVED, "predictor_error": HEADS}.items():
        exact = np.array([mean_error(heads, n, format, probs) for n in range(4)])
        assert (abs(audit.measured[name] - exact) <= 4 * audit.standard_errors[name] + 1e-12).all()
        assert len(audit.bounds[name]) == 2
        assert all(
            (each >= exact).all() and not each.caveats for each in audit.bounds[name].values()
        )
        assert (audit.bounds[name]["direct"] < exact + 0.03).all()
    assert audit.prompt_format == format and not audit.is_pretraining_law
    assert "regret" not in audit.bounds and (audit.sensitivity is None) == (format == 0)
    assert ("paper" in audit.bounds.get("sensitivity", {})) == (1 <= format <= 4)


@pytest.mark.parametrize(("probs", "converges"), [([0, 1, 0], True), ([0, 0, 1], False)])
def test_format_6_converges_where_the_drift_is_positive(probs, converges):
    asked = {"true_task": 0, "instruction_probs": probs}
    audit = ib.audit_network(NETWORK, MODEL, n_demos=60, n_prompts=300, prompt_format=6, **asked)
    assert (MODEL.drift(**asked)[1] > 0) == converges
    assert audit.predictor_error[-1] == pytest.approx(0 if converges else 0.5, abs=0.01)
    assert (audit.error[-1] < 0.2) == converges
    assert audit.bounds["predictor_error"]["theorem"][-1].vacuous != converges
    assert len(plot_network(audit).axes) == 5


def test_the_theorem_is_the_mean_of_each_instructions_bound_and_is_left_out_when_costly():
    asked = {"true_task": 0, "prompt_format": 4, "n_prompts": 2}
    bounds = ib.audit_network(NETWORK, MODEL, n_demos=5, **asked).bounds["predictor_error"]
    each = [ib.mean_error_bound(MODEL, true_task=0, n_demos=5, instruction=i).value for i in (1, 2)]
    assert bounds["theorem"].value[-1] == pytest.approx(np.mean(each))
    lines = np.linspace(0.1, 0.9, 300)[:, None, None]
    many = ib.TaskModel(
        prior=np.full(300, 1 / 300), inputs=np.ones((300, 1)), outputs=np.c_[lines, 1 - lines]
    )
    audit = ib.audit_network(many.predict_batch, many, n_demos=7, **asked | {"prompt_format": 0})
    assert list(audit.bounds["predictor_error"]) == ["direct"]


def test_the_network_sees_only_the_layout_that_was_asked_for():
    seen = set()

    def predict(batch):
        seen.add((batch.prompt_format, batch.instructions.shape, batch.tasks))
        return NETWORK(batch)

    ib.audit_network(predict, MODEL, n_demos=2, n_prompts=9, prompt_format=6)
    assert seen == {(5, (9, 3), None), (6, (9, 3), None)}


def test_a_batch_draws_its_instructions_from_the_given_probabilities():
    asked = {"n_demos": 3, "prompt_format": 6, "rng": 0}
    batch = MODEL.sample_batch(5000, instruction_probs={2: 0.25, 0: 0.75}, **asked)
    assert np.bincount(batch.instructions.ravel()) / 20000 == pytest.approx(
        [0.75, 0, 0.25], abs=0.01
    )
    lines = ib.RegressionModel([0, 1], noise=1, instructions=ib.InstructionDensity([3, -3]))
    assert (lines.sample_batch(2, instruction_probs={(0.5,): 1}, **asked).instructions == 0.5).all()
    with pytest.raises(ib.InputError, match="needs a prompt_format"):
        MODEL.sample_batch(2, n_demos=1, instruction_probs={0: 1})


def test_version_2_opens_whole():
    stored = json.loads((STORED / "network-audit-2.json").read_text("utf-8"))
    audit = ib.read_network_audit(STORED / "network-audit-2.json")
    assert audit.prompt_format is ib.PromptFormat.VARYING_INCORRECT
    for name in ("error", "predictor_error", "left_out"):
        assert audit.to_dict()[name] == stored[name]
    theorem = stored["bounds"]["predictor_error"]["theorem"]["log"]
    assert audit.bounds["predictor_error"]["theorem"].log.tolist() == theorem
