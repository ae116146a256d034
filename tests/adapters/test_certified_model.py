"""`LanguageModel.path(certify=True)` beside the model's own dense samples in float64."""

import gc
import json

import numpy as np
import pytest

import iclbounds as ib
from iclbounds.cli import main

torch = pytest.importorskip("torch")

from iclbounds.adapters import LanguageModel  # noqa: E402
from iclbounds.tracing.graph import Step  # noqa: E402
from tests.tiny_models import ANCHOR, CAPITALS, TEST, tiny_model, tokenizer  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:the anchor's own loss")

NEAR = ib.Prompt(CAPITALS[:3], "Peru", "Lima")


def loaded(kind, seed=0, attention=None):
    return LanguageModel(tiny_model(kind, seed, attention).double(), tokenizer())


def assert_encloses(path, dense):
    lower, upper = path.certificate.enclosure(dense.t)
    rounding = 1e-5 * dense.loss.max()  # some models pass through float32
    assert (lower - rounding <= dense.loss).all() and (dense.loss <= upper + rounding).all()
    assert (upper - lower).max() < 1e-4 * dense.loss.max()
    assert path.certificate.converged and dense.slope <= path.certificate.slope


@pytest.mark.parametrize(
    ("kind", "attention", "test", "options"),
    [
        ("gpt2", "eager", TEST, {}),
        ("gpt2", "sdpa", NEAR, {}),
        ("gpt_neox", "sdpa", TEST, {"scheme": "zero_padding"}),
        ("llama", "sdpa", TEST, {}),
        ("mistral", "eager", NEAR, {}),
        ("opt", "eager", NEAR, {}),
    ],
)
@pytest.mark.slow
def test_the_certificate_holds_the_models_own_loss(kind, attention, test, options):
    model, options = loaded(kind, attention=attention), {"loss": "nll", **options}
    path = model.path(ANCHOR, test, certify=True, **options)
    assert_encloses(path, model.path(ANCHOR, test, points=129, **options))
    refined = model.path(ANCHOR, test, max_points=65, **options)
    assert path.certificate.slope <= 1.03 * refined.slope


def confident(seed):
    """Return a model with few likely tokens, so that the losses have kinks inside the path."""
    model = tiny_model("gpt2", seed, tie_word_embeddings=False).double()
    unused = sorted(set(range(len(tokenizer()))) - set(tokenizer()(" Rome Lima")["input_ids"]))
    with torch.no_grad():
        model.transformer.ln_f.bias[0], model.transformer.ln_f.weight[0] = 1, 0
        model.lm_head.weight[unused, 0] = -30
    return LanguageModel(model, tokenizer(), stop="")


@pytest.mark.parametrize("loss", ["total_variation", "reference"])
@pytest.mark.parametrize("answer", ["Lima", "Rome"])
def test_a_loss_with_kinks_takes_the_steeper_branch(loss, answer):
    model, test = confident(0), ib.Prompt(CAPITALS[:3], "Peru", answer)
    options = {"loss": loss, "reference": confident(1) if loss == "reference" else None}
    path = model.path(ANCHOR, test, certify=True, **options)
    assert_encloses(path, model.path(ANCHOR, test, points=257, **options))
    assert path.certificate.slope <= 1.03 * model.path(ANCHOR, test, max_points=99, **options).slope


def test_the_default_loss_starts_with_a_slope_of_one_however_unlikely_the_answers():
    test = ib.Prompt(CAPITALS[:3], "Italy", "no such city at all")
    path = loaded("gpt2").path(ANCHOR, test, certify=True)
    assert path.q1.max() < 1e-20 and path.slope < 0.9
    assert path.certificate.converged and 1 <= path.certificate.slope < 1.01


def test_what_has_no_rule_is_refused():
    with pytest.raises(ib.InputError, match="to certify a path, loss must be one of"):
        loaded("gpt2").path(ANCHOR, NEAR, loss=lambda t, q0, q1: q0, certify=True)


def test_the_command_stores_a_certificate_that_the_audit_uses(tmp_path, capsys):
    for part in (tiny_model("gpt2"), tokenizer()):
        part.save_pretrained(tmp_path)
    file, prompts = str(tmp_path / "path.json"), ["--anchor", "a -> b", "--test", "c -> b"]
    assert main(["sample", "--model", str(tmp_path), *prompts, "-o", file, "--certify"]) == 0
    printed = capsys.readouterr().out
    assert "Certified slope: at most" in printed and "ESTIMATED" not in printed
    assert main(["audit", file, "--coverage", "0.5", "--json"]) == 0
    audit = json.loads(capsys.readouterr().out)
    assert audit["certified"] and audit["bounds"]["lipschitz"]["caveats"] == []
    assert np.isclose(audit["lipschitz"], float(ib.read_path(file).certificate.slope))


def test_long_rotary_scaling_is_named_in_the_refusal():
    factors = {"long_factor": [2.0] * 4, "short_factor": [1.0] * 4}
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "original_max_position_embeddings": 128}
    model = tiny_model("llama", head_dim=8, rope_parameters=rope | factors).double()
    lm = LanguageModel(model, tokenizer())
    with pytest.raises(ib.InputError, match="rotary scaling"):
        lm.path(ANCHOR, TEST, loss="nll", certify=True)


def test_a_model_too_large_for_float64_is_refused_before_any_pass(monkeypatch):
    lm, empty = loaded("gpt2"), torch.empty
    size = 16 * sum(each.numel() for each in tiny_model("gpt2").parameters())
    monkeypatch.setattr(torch, "empty", lambda n, **k: empty(2**60 if n == size else n, **k))
    monkeypatch.setattr("iclbounds.backends.huggingface._path_sampling.measure_path", None)
    with pytest.raises(ib.InputError, match=f"needs {size / 1e9:.3g} GB more"):
        lm.path(ANCHOR, NEAR, certify=True)


def test_a_finished_certificate_frees_its_copies_of_the_weights():
    lm = loaded("gpt2")
    gc.collect()
    gc.disable()
    try:
        before = sum(type(each) is Step for each in gc.get_objects())
        lm.path(ANCHOR, NEAR, loss="nll", certify=True)
        assert sum(type(each) is Step for each in gc.get_objects()) == before
    finally:
        gc.enable()


def test_the_time_limit_covers_the_sampling():
    lm = loaded("gpt2")
    with pytest.warns(UserWarning, match="time limit"):
        path = lm.path(ANCHOR, NEAR, loss="nll", certify=True, timeout=0)
    assert (path.t.tolist(), path.certificate.n_pieces) == ([0, 1], 0)
    assert path.loss == pytest.approx(lm.path(ANCHOR, NEAR, loss="nll", points=2).loss)
