"""Ways to run a model that change its noise, its kernels or its mode."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers
from transformers.integrations.sdpa_attention import sdpa_attention_forward

import iclbounds as ib
from iclbounds.adapters import LanguageModel
from tests import zoo
from tests.tiny_models import ANCHOR, CAPITALS, TEST, as_text, plain_log_prob, tiny_model, tokenizer

pytestmark = pytest.mark.filterwarnings("ignore:the anchor's own loss")


def plain_sweep(model, prompt):
    shorter = [prompt.first(n) for n in range(len(prompt.demos) + 1)]
    return [plain_log_prob(model, tokenizer(), *as_text(each)) for each in shorter]


def test_a_path_across_phi3s_limit_is_refused():
    short, long = ib.Prompt([], "a", "b"), ib.Prompt([], "x" * zoo.ROPE_LIMIT, "b")
    with pytest.raises(ib.InputError, match="frequencies"):
        LanguageModel(zoo.build("Phi-3 (longrope)"), tokenizer()).path(short, long)


def test_flash_attention_never_gets_a_4d_mask(monkeypatch):
    masks = []

    def kernel(module, query, key, value, mask, **options):
        masks.append(mask)
        return sdpa_attention_forward(module, query, key, value, None, **options)

    model = tiny_model("llama")
    expected = plain_sweep(model, ANCHOR)
    monkeypatch.setitem(
        transformers.AttentionInterface._global_mapping, "flash_attention_2", kernel
    )
    model.config._attn_implementation = "flash_attention_2"
    lm = LanguageModel(model, tokenizer())
    assert lm.sweep(ANCHOR) == pytest.approx(expected, abs=1e-4)
    with pytest.raises(ib.InputError, match="4D attention mask; load the model"):
        lm.path(ANCHOR, TEST)
    assert {None if mask is None else mask.ndim for mask in masks} <= {None, 2}


def test_threads_never_turn_dropout_on_for_each_other():
    model = tiny_model("gpt2", resid_pdrop=0.5)
    expected = plain_log_prob(model, tokenizer(), *as_text(ANCHOR))
    models = [LanguageModel(model.train(), tokenizer()) for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda lm: [lm.log_prob(ANCHOR) for _ in range(20)], models))
    assert np.ravel(found) == pytest.approx(expected, abs=1e-4)
    assert model.training


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_quantised_layers_are_judged_by_their_own_noise():
    exact = tiny_model("llama")
    model = torch.ao.quantization.quantize_dynamic(exact, {torch.nn.Linear})
    expected, lm = plain_sweep(model, ANCHOR), LanguageModel(model, tokenizer())
    noise = np.abs(np.subtract(expected, plain_sweep(exact, ANCHOR))).max()
    assert lm.sweep(ANCHOR) == pytest.approx(expected, abs=3 * noise)
    path = lm.path(ANCHOR, ib.Prompt(CAPITALS[:3], "xyzzy", "Rome"), points=5)
    assert np.log(path.q0[0]) == pytest.approx(expected[-1], abs=3 * noise)
    assert "noise" in path.metadata
    with pytest.raises(ib.InputError, match="gradient"):
        lm.instruction_gradient(ib.Prompt([], "Italy", "Rome", instruction="Capital:"))


@pytest.mark.pretrained
def test_pythias_rounding_is_not_taken_for_a_fault():
    lm = LanguageModel.load("EleutherAI/pythia-70m", device="cpu")
    for query in [*TEST.demos, (TEST.query, TEST.answer), ("Spain", "Madrid")]:
        test = ib.Prompt(ANCHOR.demos, *query)
        expected = plain_log_prob(lm.model, lm.tokenizer, *as_text(test))
        assert np.log(lm.path(ANCHOR, test, points=5).q1[-1]) == pytest.approx(expected, abs=0.01)
