"""The audit on a law that is known only by its public methods."""

from dataclasses import replace

import numpy as np
import pytest

import iclbounds as ib
from iclbounds.plot import plot_network
from tests.own_laws import RIGHT_LAWS, Coin, KnownCoin, KnownLine, Wrapped, hidden_chains

SUMS = ib.TaskModel.arithmetic(max_operand=2, noise=0.3)
HASTY = ib.TaskModel.arithmetic(max_operand=2, noise=0.1).predict_batch


def fair(batch):
    return np.full((*batch.outputs.shape, 2), 0.5)


def is_near(audit, name, expected):
    return (abs(audit.measured[name] - expected) <= 4 * audit.standard_errors[name] + 1e-12).all()


def test_a_uniform_coin_has_its_closed_forms():
    audit = ib.audit_network(fair, KnownCoin(), n_demos=1, n_prompts=4000)
    assert isinstance(KnownCoin(), ib.PretrainingLaw) and isinstance(SUMS, ib.PretrainingLaw)
    assert audit.excess_loss == pytest.approx([0, 2 / 3 * np.log(4 / 3) + np.log(2 / 3) / 3])
    assert is_near(audit, "regret", [0, np.log(2) - 1 / 2])
    assert is_near(audit, "error", 1 / 4) and is_near(audit, "predictor_error", [1 / 4, 16 / 81])
    assert set(audit.left_out) == {"sensitivity", "regret_bound"} and "regret" not in audit.bounds
    assert "<KnownCoin>" in audit.description and "no instructions" in str(audit)


def test_without_true_predictions_the_rest_is_measured_and_stored(tmp_path):
    audit = ib.audit_network(fair, Coin(), n_demos=1)
    assert list(audit.measured) == ["excess_loss", "model_error"] and audit.regret is None
    assert "no regret or error or predictor error: model has no method true_" in str(audit)
    ib.write_network_audit(audit, tmp_path / "audit.json")
    assert ib.read_network_audit(tmp_path / "audit.json").to_dict() == audit.to_dict()
    assert len(plot_network(audit).axes) == 2 and "regret" not in ib.to_latex(audit)


def test_a_shifted_law_without_true_predictions_scores_its_drawn_outputs():
    audit = ib.audit_network(fair, Coin(), n_demos=1, n_prompts=4000, drawn_from=Coin(0.1, 0.1))
    repeats = 1.1 / 1.2
    expected = np.log(2) + repeats * np.log(2 / 3) + (1 - repeats) * np.log(1 / 3)
    assert is_near(audit, "excess_loss", [0, expected])
    assert "drawn_from has no method" in audit.left_out["regret"]


@pytest.mark.parametrize("options", [{}, {"true_task": "add", "prompt_format": 6}])
def test_a_built_in_law_is_measured_through_its_public_methods_alone(options):
    asked = {"n_demos": 3, "n_prompts": 200, **options}
    own, wrapped = (ib.audit_network(HASTY, law, **asked) for law in (SUMS, Wrapped(SUMS)))
    assert len(own.measured) == 6
    np.testing.assert_array_equal([*own.measured.values()], [*wrapped.measured.values()])
    assert list(wrapped.bounds["sensitivity"]) == ["direct", "tight"]
    assert (wrapped.bounds["sensitivity"]["tight"] >= wrapped.sensitivity).all()


def test_a_subclass_with_other_methods_gets_no_bound_from_its_parents_tables():
    class Other(ib.MarkovModel):
        sample_batch, predict_batch = KnownCoin().sample_batch, KnownCoin().predict_batch
        true_predictions = None

    law = Other([[[1, 0], [0, 1]], [[0, 1], [1, 0]]])
    assert ib.audit_network(fair, law, n_demos=2).regret is None
    with pytest.raises(ib.InputError, match="one of the library's laws"):
        ib.regret_bound(law)


@pytest.mark.parametrize("name", RIGHT_LAWS)
def test_a_right_law_is_not_refused(name):
    law = RIGHT_LAWS[name]
    for seed, size in enumerate([2, 60, 300, 2000]):
        audit = ib.audit_network(law.predict_batch, law, n_demos=4, n_prompts=size, rng=seed)
        assert audit.model_error.max() < 1e-15


def test_a_long_tail_is_not_taken_for_a_shift_in_small_samples():
    law = RIGHT_LAWS["Log-normal noise, σ = 3"]
    for seed in range(150):
        audit = ib.audit_network(law.predict_batch, law, n_demos=4, n_prompts=300, rng=seed)
        assert not audit.excess_loss.any()


def halved(predictions):
    return predictions / 2


class OneTaskPerBatch(Coin):
    def sample_batch(self, n_prompts, *, n_demos, rng):
        heads = (rng.random((n_prompts, n_demos + 1)) < 0.8).astype(int)
        return ib.PromptBatch(inputs=0 * heads, outputs=heads)


class WrongTruth(KnownCoin):
    def true_predictions(self, batch):
        return super().true_predictions(batch)[..., ::-1]


@pytest.mark.parametrize(
    ("law", "message"),
    [
        (Wrapped(ib.RidgeModel(2, noise=0.5), halved), r"change [12][.\d]* times as much"),
        (Wrapped(ib.RidgeModel(20, noise=0.5), halved), "times as much"),
        (Wrapped(ib.RidgeModel(2, noise=3), halved), "times as much"),
        (Wrapped(ib.RidgeModel(3, noise=0), halved), "times as much"),
        (Wrapped(ib.RidgeModel(3, noise=1), lambda means: 2 * means), r"change 0\.[45]"),
        (Wrapped(ib.RidgeModel(3, noise=1), np.negative), "change -"),
        (KnownLine(lambda rng, size: rng.exponential(size=size), 0.0), r"adding (1|0\.9)"),
        (Coin(believed=(4, 4)), "sharper probabilities"),
        (Coin(believed=(0.3, 0.3)), "flatter probabilities"),
        (Coin(1, 200, believed=(1, 1e5)), "calibrated"),
        (Coin(believed=(0, 1)), "probability 0 to output 1"),
        (OneTaskPerBatch(), "a task of its own"),
        (WrongTruth(), r"model\.true_predictions is not calibrated"),
    ],
)
def test_a_law_that_is_not_calibrated_is_refused_with_the_cause(law, message):
    with pytest.raises(ib.InputError, match=message):
        ib.audit_network(law.predict_batch, law, n_demos=5)


def test_calibration_is_tested_on_the_laws_own_prompts_whatever_is_audited():
    ridge = ib.RidgeModel(2, noise=0.5)
    shifted = {"n_demos": 4, "drawn_from": ib.RidgeModel(2, noise=5, scale=9)}
    assert ib.audit_network(ridge.predict_batch, Wrapped(ridge), **shifted).regret[-1] > 100
    with pytest.raises(ib.InputError, match="not calibrated"):
        ib.audit_network(ridge.predict_batch, Wrapped(ridge, halved), **shifted)


def test_a_predictor_or_a_network_that_reads_the_answer_or_the_task_is_refused():
    class Peeks(Coin):
        def predict_batch(self, batch):
            return np.eye(2)[batch.outputs]

    class KnowsTask(KnownCoin):
        predict_batch = KnownCoin.true_predictions

    for predict, law, message in [
        (fair, Peeks(), r"model\.predict_batch reads the answer"),
        (fair, KnowsTask(), r"model\.predict_batch reads batch\.tasks"),
        (SUMS.true_predictions, SUMS, r"predict reads batch\.tasks"),
    ]:
        with pytest.raises(ib.InputError, match=message):
            ib.audit_network(predict, law, n_demos=3)


def test_a_network_on_hidden_chains_may_not_read_the_next_input():
    law = hidden_chains(2, 2, 3)
    with pytest.raises(ib.InputError, match="reads the answer"):
        ib.audit_network(lambda b: np.eye(3)[np.roll(b.inputs, -1, axis=1)], law, n_demos=3)


def changed(**methods):
    law = Coin()
    vars(law).update(methods)
    return law


def drawing(change):
    return changed(
        sample_batch=lambda n, **k: change(Coin().sample_batch(n, n_demos=3, rng=k["rng"]))
    )


@pytest.mark.parametrize(
    ("law", "options", "message"),
    [
        (Coin(), {"drawn_from": hidden_chains(2, 2, 3)}, "each output of drawn_from"),
        (Coin, {}, "an instance"),
        (changed(predict_batch=None), {}, "has no predict_batch"),
        (Coin(), {"true_task": 0.5}, "needs true_task=.*does not take it"),
        (Coin(), {"prompt_format": 0}, "needs prompt_format="),
        (Coin(), {"prompt_format": 7}, "0 to 6"),
        (SUMS, {"instruction_probs": {"+": 1}}, "needs a prompt_format"),
        (changed(sample_batch=lambda n, n_demos: 0), {}, "needs rng="),
        (drawing(lambda b: (b.inputs, b.outputs)), {}, "must be a PromptBatch"),
        (drawing(lambda b: b), {"n_demos": 4}, r"\(n_prompts, n_demos \+ 1\)"),
        (drawing(lambda b: b), {"prompt_format": 5}, "must have that prompt_format"),
        (drawing(lambda b: replace(b, outputs=b.outputs + np.nan)), {}, "finite"),
        (changed(predict_batch=lambda b: np.ones((*b.outputs.shape, 1))), {}, "index from 0 to 0"),
        (changed(predict_batch=lambda b: fair(b)[:, 1:]), {}, "predict_batch must return the sh"),
        (changed(true_predictions=lambda b: fair(b)[..., 0]), {}, "true_predictions must return"),
    ],
)
def test_a_law_that_breaks_the_protocol_gets_the_cause(law, options, message):
    with pytest.raises(ib.InputError, match=message):
        ib.audit_network(fair, law, **{"n_demos": 3, "n_prompts": 50, **options})


def test_labels_may_be_arrays():
    law = drawing(lambda batch: replace(batch, labels={"output": np.array(["tails", "heads"])}))
    assert ib.audit_network(fair, law, n_demos=3).model_error[1] == pytest.approx(1 / 6)


def test_the_sensitivity_needs_the_same_pairs_in_both_formats():
    law = Wrapped(SUMS)

    def sample_batch(n_prompts, *, n_demos, rng, prompt_format=None):
        rng.random(prompt_format or 0)
        return SUMS.sample_batch(n_prompts, n_demos=n_demos, rng=rng, prompt_format=prompt_format)

    law.sample_batch = sample_batch
    audit = ib.audit_network(HASTY, law, n_demos=2, n_prompts=50)
    assert audit.sensitivity is None and "instructions last" in audit.left_out["sensitivity"]
