"""Work that prompts have in common is done once by default, and changes no result."""

import contextlib

import pytest

import iclbounds as ib
from iclbounds.adapters import LanguageModel
from iclbounds.backends.huggingface import _masks, _tree_decoding
from tests.tiny_models import CAPITALS, as_text, plain_log_prob, tiny_model, tokenizer

PROMPTS = [ib.Prompt(CAPITALS * 2, x, y) for x, y in [*CAPITALS, ("xyzzy", "qj"), ("ab", "k")]]


@contextlib.contextmanager
def tokens_fed(lm):
    counts = []
    table = lm.model.get_input_embeddings()
    with table.register_forward_pre_hook(lambda _, given: counts.append(given[0].numel())):
        yield counts


@pytest.mark.parametrize("method", ["log_prob", "token_scores", "greedy_match", "generate"])
def test_shared_demonstrations_are_read_once(method):
    lm = LanguageModel(tiny_model("llama"), tokenizer())
    options = {"max_tokens": 3} if method == "generate" else {}
    getattr(lm, method)(PROMPTS, **options)  # the self-check
    with tokens_fed(lm) as counts:
        getattr(lm, method)(PROMPTS, **options)
    assert sum(counts) < 2 * len(tokenizer()(lm.render(PROMPTS[0]))["input_ids"])


def test_the_default_equals_plain_passes_and_false_keeps_them():
    lm = LanguageModel(model := tiny_model("llama"), tokenizer())
    expected = [plain_log_prob(model, tokenizer(), *as_text(prompt)) for prompt in PROMPTS]
    assert lm.log_prob(PROMPTS) == pytest.approx(expected, abs=1e-4)
    with tokens_fed(lm) as counts:
        lm.log_prob(PROMPTS, share_prefixes=False)
    assert sum(counts) > 5 * len(tokenizer()(lm.render(PROMPTS[0]))["input_ids"])


def test_a_tree_that_leaks_is_caught_and_generation_stays_right(monkeypatch):
    lm = LanguageModel(tiny_model("llama"), tokenizer())
    alone = [lm.generate(prompt, max_tokens=5) for prompt in PROMPTS]

    def leaking(sees, *more):
        return _masks.decoding_masks(sees | (sees.shape[0] < sees.shape[1]), *more)

    monkeypatch.setattr(_tree_decoding, "decoding_masks", leaking)
    assert lm.generate(PROMPTS, max_tokens=5) == alone
    assert not lm._backend.passes.may_try("tree cache", 1)
