"""The audit of a network, beside sums over every prompt and closed forms."""

import contextlib
import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest

import iclbounds as ib
from iclbounds.plot import plot_network

HEADS, WORDS, PRIOR = np.array([0.8, 0.3]), np.array([[0.7, 0.3], [0.2, 0.8]]), np.array([0.4, 0.6])


def coins(heads=HEADS, prior=PRIOR):
    outputs = [[[1 - p, p]] for p in heads]
    return ib.TaskModel(prior=prior, inputs=[[1], [1]], outputs=outputs, instructions=WORDS)


MODEL, BELIEVED = coins(), np.array([0.9, 0.4])
NETWORK = coins(BELIEVED).predict_batch
STORED = Path(__file__).parents[1] / "stored" / "network-audit-1.json"


def kl(p, q):
    return p * math.log(p / q) + (1 - p) * math.log((1 - p) / (1 - q))


def by_enumeration(n, prior=PRIOR, truth=HEADS):
    """Return the excess loss, the model error, the loss over the truth's and the sensitivity."""

    def predicts(heads, i, k):
        weights = PRIOR * WORDS[:, i] * heads**k * (1 - heads) ** (n - k)
        return weights @ heads / weights.sum()

    total = np.zeros(4)
    for t, i, k in itertools.product(range(2), range(2), range(n + 1)):
        chance = (
            prior[t] * WORDS[t, i] * math.comb(n, k) * truth[t] ** k * (1 - truth[t]) ** (n - k)
        )
        q, exact = predicts(BELIEVED, i, k), predicts(HEADS, i, k)
        moved = abs(predicts(BELIEVED, 0, k) - predicts(BELIEVED, 1, k))
        lost = kl(truth[t], q)
        total += chance * np.array([lost - kl(truth[t], exact), abs(q - exact), lost, moved])
    return total


@pytest.mark.parametrize(
    ("options", "law", "bounds"),
    [
        ({}, {}, 8),
        ({"true_task": 1}, {"prior": [0, 1]}, 8),
        ({"drawn_from": coins([0.95, 0.5])}, {"truth": [0.95, 0.5]}, 6),
    ],
)
def test_each_quantity_is_its_sum_over_all_prompts_and_under_its_bounds(options, law, bounds):
    audit = ib.audit_network(NETWORK, MODEL, n_demos=5, n_prompts=4000, **options)
    excess, error, lost, moved = np.transpose([by_enumeration(n, **law) for n in range(6)])
    regret = np.cumsum([0, *lost[:-1]])
    expected = {"excess_loss": excess, "model_error": error, "regret": regret, "sensitivity": moved}
    for name, exact in expected.items():
        assert (abs(audit.measured[name] - exact) <= 4 * audit.standard_errors[name] + 1e-12).all()
        assert audit.standard_errors[name].max() < 0.02
        assert all((bound >= exact).all() for bound in audit.bounds.get(name, {}).values())
    assert sum(map(len, audit.bounds.values())) == bounds
    assert audit.is_pretraining_law == (not options)
    tight = audit.bounds["sensitivity"]["tight"]
    assert (tight.value < moved + 4 * error.max()).all() and not tight.caveats
    assert tight.failure_probability * 6 == pytest.approx(0.05)
    assert ib.Caveat.ESTIMATED in audit.bounds["model_error"]["pinsker"].caveats


def test_the_regret_meets_its_bound_once_the_task_is_learnt():
    joint = PRIOR[:, None] * WORDS
    entropy = -(joint * np.log(joint / joint.sum(axis=0))).sum()
    assert ib.regret_bound(MODEL).value == pytest.approx(entropy)
    assert ib.regret_bound(MODEL, true_task=1).value == pytest.approx(-math.log(0.6))
    bare = ib.RegressionModel([0, 1], noise=1, prior=[1, 1e-30])
    assert ib.regret_bound(bare).value == pytest.approx(
        1e-30 * (1 + 30 * math.log(10)), rel=1e-12, abs=0
    )
    model = ib.TaskModel(prior=PRIOR, inputs=MODEL.inputs, outputs=MODEL.outputs)
    audit = ib.audit_network(NETWORK, model, n_demos=40, n_prompts=5000)
    assert audit.sensitivity is None
    assert audit.bounds["regret"]["entropy"].value[-1] == pytest.approx(audit.regret[-1], rel=0.03)


def test_ridges_regret_bound_is_above_the_mean_log_determinant():
    model, x = (
        ib.RidgeModel(3, noise=0.5, scale=2),
        np.random.default_rng(0).normal(size=(999, 40, 3)),
    )
    regret = np.linalg.slogdet(np.eye(3) + 16 * x.mT @ x)[1].mean() / 2
    assert regret < ib.regret_bound(model, n_demos=40).value < 1.02 * regret
    fixed = ib.regret_bound(model, n_demos=[0, 40], true_task=[2, 2, 0]).value
    assert fixed == pytest.approx([1, 1 + 1.5 * math.log(641)])
    with pytest.raises(ib.InputError, match="needs n_demos"):
        ib.regret_bound(model)


def test_regression_is_in_squared_errors_with_no_guarantee():
    model = ib.RidgeModel(2, noise=1)
    audit = ib.audit_network(lambda batch: model.predict_batch(batch) + 0.5, model, n_demos=3)
    assert audit.excess_loss == pytest.approx(0.25) and audit.model_error == pytest.approx(0.5)
    assert audit.regret[1] == pytest.approx(2.25, abs=4 * audit.standard_errors["regret"][1])
    assert list(audit.bounds) == ["model_error"] and "confidence" not in str(audit)
    finite = ib.RegressionModel([[1, 0], [0, 1]], noise=1, instructions=WORDS)
    shifted = ib.audit_network(model.predict_batch, finite, n_demos=9, drawn_from=model)
    assert shifted.excess_loss[-1] < -1 and shifted.sensitivity is None
    own = ib.audit_network(finite.predict_batch, finite, n_demos=3)
    assert own.bounds["sensitivity"]["tight"].value == pytest.approx(own.sensitivity)


CHAINS = ib.MarkovModel([[[0.9, 0.1], [0.2, 0.8]], [[0.3, 0.7], [0.6, 0.4]]])
EXACT = ib.TaskModel.arithmetic(max_operand=2)


@pytest.mark.parametrize("model", [MODEL, CHAINS, EXACT, ib.RidgeModel(2, noise=1)], ids=repr)
@pytest.mark.parametrize("position", [0, 3, 6])
def test_a_small_leak_at_one_position_is_found_and_the_predictor_passes(model, position):
    # Without noise the predictor refuses changed prompts, so the leaky one stands on another.
    base = ib.TaskModel.arithmetic(max_operand=2, noise=0.1) if model is EXACT else model

    def leaky(batch):
        q, answers = base.predict_batch(batch), batch.outputs[:, position]
        seen = answers if q.ndim == 2 else np.eye(q.shape[2])[answers]
        q[:, position] += 0.002 * (seen - q[:, position])
        return q

    asked = {"n_demos": 6, "n_prompts": 20}
    assert ib.audit_network(model.predict_batch, model, **asked).model_error.max() < 1e-15
    with pytest.raises(ib.InputError, match=f"reads the answer.*at position {position}"):
        ib.audit_network(leaky, model, **asked)


def test_a_chains_next_input_is_its_answer():
    with pytest.raises(ib.InputError, match="reads the answer"):
        ib.audit_network(lambda b: np.eye(2)[np.roll(b.inputs, -1, axis=1)], CHAINS, n_demos=3)


NOISE = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("predict", "message"),
    [
        (lambda batch: NETWORK(batch)[:, :-1], r"shape \(50, 4, 2\).*got \(50, 3, 2\)"),
        (lambda batch: np.log(NETWORK(batch)), "softmax"),
        (lambda batch: NETWORK(batch) * 1.01, "sum of"),
        (lambda batch: NETWORK(batch) * np.nan, "finite"),
        (lambda batch: {"logits": 1}, "what predict returns"),
        (lambda batch: NOISE.dirichlet([1, 1], batch.outputs.shape), "dropout"),
        (None, "predict must be a function"),
    ],
)
def test_predictions_that_cannot_be_audited_get_the_cause(predict, message):
    with pytest.raises(ib.InputError, match=message):
        ib.audit_network(predict, MODEL, n_demos=3, n_prompts=50)


def test_a_size_past_the_limit_is_refused_before_any_call():
    with pytest.raises(ib.InputError, match="limit"):
        ib.audit_network(pytest.fail, MODEL, n_demos=10**4, n_prompts=10**4)


def test_a_network_may_change_its_batch_and_return_a_half_precision_tensor():
    torch = pytest.importorskip("torch")

    def predict(batch):
        q = torch.tensor(NETWORK(batch), requires_grad=True).bfloat16()
        batch.outputs[:] = 0
        return q

    found, plain = (ib.audit_network(f, MODEL, n_demos=3, n_prompts=99) for f in (predict, NETWORK))
    assert found.model_error == pytest.approx(plain.model_error, abs=2e-3)


def test_the_true_tasks_outputs_are_matched_by_label():
    tasks, options = {"up": str.upper, "low": str.lower}, {"inputs": ["a", "B"], "noise": 0.2}
    model = ib.TaskModel.from_functions(tasks, **options)
    other = ib.TaskModel.from_functions(tasks, outputs=model.output_labels[::-1], **options)
    own, moved = (
        ib.audit_network(model.predict_batch, model, n_demos=4, drawn_from=each)
        for each in (None, other)
    )
    assert moved.regret == pytest.approx(own.regret, abs=0.08)


def test_an_audit_is_stored_whole_even_with_an_infinite_loss(tmp_path):
    sure = ib.audit_network(lambda b: np.eye(2)[0 * b.inputs], MODEL, n_demos=12, n_prompts=9)
    assert np.isinf(sure.excess_loss).all() and sure.bounds["model_error"]["pinsker"].vacuous.all()
    for audit in (sure, ib.audit_network(NETWORK, MODEL, n_demos=2, n_prompts=9)):
        ib.write_network_audit(audit, tmp_path / "audit.json")
        opened = ib.read_network_audit(tmp_path / "audit.json")
        assert (opened.to_dict(), str(opened)) == (audit.to_dict(), str(audit))


def test_version_1_opens_and_a_damaged_file_is_refused(tmp_path):
    stored, file = json.loads(STORED.read_text("utf-8")), tmp_path / "audit.json"
    audit = ib.read_network_audit(STORED)
    assert audit.sensitivity.tolist() == stored["sensitivity"]
    assert (
        audit.bounds["regret"]["entropy"].log.tolist()
        == stored["bounds"]["regret"]["entropy"]["log"]
    )
    for change, message in [({"regret": [0]}, "each N"), ({"format_version": 3}, "upgrade")]:
        file.write_text(json.dumps(stored | change))
        with pytest.raises(ib.InputError, match=message):
            ib.read_network_audit(file)


def in_bfloat16(values):
    mantissas, exponents = np.frexp(values)
    return np.ldexp(np.round(mantissas * 256) / 256, exponents).astype(np.float32)


@pytest.mark.parametrize("rounded", [in_bfloat16, lambda q: np.exp(in_bfloat16(np.log(q)))])
def test_half_precision_is_recognised_after_a_conversion_to_float32(rounded):
    asked = {"model": MODEL, "n_demos": 3, "n_prompts": 99}
    found = ib.audit_network(lambda batch: rounded(NETWORK(batch)), **asked)
    assert found.model_error == pytest.approx(
        ib.audit_network(NETWORK, **asked).model_error, abs=2e-3
    )
    with pytest.raises(ib.InputError, match="the sum of"):
        ib.audit_network(lambda batch: np.float32(0.999 * NETWORK(batch)), **asked)


def test_a_network_that_reads_its_answer_in_a_rare_probability_is_refused():
    rare = coins([1e-9, 2e-9])

    def predict(batch):
        q = rare.predict_batch(batch)
        q[..., 1] *= np.where(batch.outputs == 1, 1000, 1)
        return q

    with pytest.raises(ib.InputError, match="reads the answer"):
        ib.audit_network(predict, rare, n_demos=2, n_prompts=50)


def edits(value, others):
    """Yield the value with one entry deleted, renamed or replaced; in a list, its first."""
    yield from others
    if isinstance(value, dict):
        for key, item in value.items():
            rest = {name: each for name, each in value.items() if name != key}
            yield from (rest, rest | {"$\\frac$": item})
            yield from (value | {key: each} for each in edits(item, others))
    elif isinstance(value, list) and value:
        yield value[1:]
        yield from ([each, *value[1:]] for each in edits(value[0], others))


def test_an_edited_audit_is_refused_on_opening_or_else_usable(tmp_path):
    stored, file = json.loads(STORED.read_text("utf-8")), tmp_path / "audit.json"
    stored["bounds"] = {"model_error": {"direct": stored["bounds"]["model_error"]["direct"]}}
    opened = {}
    for edited in edits(stored, [None, "text", "nan", "-inf", True, -1, 10**400, [], [[1]], {}]):
        file.write_text(json.dumps(edited))
        with contextlib.suppress(ib.InputError):
            audit = ib.read_network_audit(file)
            opened[json.dumps(vars(audit), default=repr)] = audit
    assert 5 < len(opened) < 50
    for audit in opened.values():
        plot_network(audit)
        ib.write_network_audit(audit, file)
        assert str(ib.read_network_audit(file)) == str(audit)
