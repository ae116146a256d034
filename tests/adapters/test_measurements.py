import numpy as np
import pytest
import torch

import iclbounds as ib
from iclbounds.adapters import LanguageModel
from tests.tiny_models import ANCHOR, CAPITALS, TEST, as_text, plain_log_prob, tiny_model, tokenizer

KINDS = ["gpt2", "llama", "gemma2"]


def ids(text):
    return tokenizer()(text)["input_ids"]


def from_embeddings(model, embeddings, answer):
    log_probs = model(inputs_embeds=embeddings[None]).logits[0].log_softmax(-1)
    return log_probs[-len(answer) - 1 : -1][range(len(answer)), answer].sum().item()


@pytest.mark.parametrize("kind", KINDS)
def test_each_step_is_scored_on_the_correct_prefix(kind):
    model = tiny_model(kind)
    prompt = ib.Prompt([("a", ("Peru", "Lima"))], "b", ("Italy", "Rome"))
    scores = LanguageModel(model, tokenizer()).token_scores(prompt)
    context = "a -> Peru; Lima\nb ->"
    expected = [
        plain_log_prob(model, tokenizer(), context, " Italy;"),
        plain_log_prob(model, tokenizer(), context + " Italy;", " Rome\n"),
    ]
    assert scores.step_log_probs == pytest.approx(expected, abs=1e-4)
    assert "".join(scores.tokens) == " Italy; Rome\n"


@pytest.mark.parametrize("kind", [*KINDS, "bloom"])
def test_generation_is_repeated_argmax(kind):
    model = tiny_model(kind)
    prompts = [ANCHOR, TEST, ib.Prompt(CAPITALS[2::-1], "Italy")]
    texts = LanguageModel(model, tokenizer()).generate(prompts, max_tokens=8)
    for prompt, text in zip(prompts, texts, strict=True):
        tokens = ids(as_text(prompt)[0])
        for _ in range(8):
            tokens.append(int(model(torch.tensor([tokens])).logits[0, -1].argmax()))
        assert text == tokenizer().decode(tokens[-8:]).partition("\n")[0].strip(" ")


def test_generation_stops_at_the_context_length():
    length = len(ids(as_text(ANCHOR)[0]))
    lm = LanguageModel(tiny_model("gpt2", max_position_embeddings=length + 1), tokenizer())
    open_ended = ib.Prompt(ANCHOR.demos, ANCHOR.query)
    assert lm.generate(open_ended) == lm.generate(open_ended, max_tokens=2)


@pytest.mark.parametrize("kind", KINDS)
def test_zero_pads_are_real_zeros_and_masked_pads_change_nothing(kind):
    model = tiny_model(kind)
    context, answer = as_text(ANCHOR)
    rows = model.get_input_embeddings()(torch.tensor(ids(context + answer)))
    padded = torch.cat([rows[:5], torch.zeros(3, rows.shape[1]), rows[5:]])
    effect = LanguageModel(model, tokenizer()).padding_effect(ANCHOR, n_pads=3, at=5)
    plain = plain_log_prob(model, tokenizer(), context, answer)
    assert effect.zero == pytest.approx(from_embeddings(model, padded, ids(answer)), abs=1e-4)
    assert (effect.plain, effect.masked) == pytest.approx((plain, plain), abs=1e-4)
    assert abs(effect.zero - plain) > 1e-3


def test_the_instruction_gradient_matches_finite_differences():
    model = tiny_model("gpt2").double()
    prompt = ib.Prompt(CAPITALS[:1], "Peru", "Lima", instruction="ab")
    context, answer = as_text(prompt)
    rows = model.get_input_embeddings()(torch.tensor(ids(context + answer))).detach()
    slopes = np.zeros((len(ids("ab")), rows.shape[1]))
    for index in np.ndindex(slopes.shape):
        step = torch.zeros_like(rows)
        step[index] = 1e-6
        ends = [from_embeddings(model, rows + sign * step, ids(answer)) for sign in (1, -1)]
        slopes[index] = (ends[0] - ends[1]) / 2e-6
    with torch.inference_mode():
        found = LanguageModel(model, tokenizer()).instruction_gradient(prompt)
    p = np.exp(from_embeddings(model, rows, ids(answer)))
    assert found.log_prob_norm == pytest.approx(np.linalg.norm(slopes), rel=1e-5)
    assert found.prob_norm == pytest.approx(p * np.linalg.norm(slopes), rel=1e-5, abs=0)
    assert found.token_norm == pytest.approx(np.linalg.norm(slopes, axis=1).mean(), rel=1e-5)
    assert all(parameter.grad is None for parameter in model.parameters())


def test_bad_input():
    lm = LanguageModel(tiny_model("gpt2"), tokenizer())
    with pytest.raises(ib.InputError, match="needs an instruction"):
        lm.instruction_gradient(ANCHOR)
    with pytest.raises(ib.InputError, match="at must be in"):
        lm.padding_effect(ANCHOR, n_pads=1, at=999)
    with pytest.raises(ib.InputError, match="context length"):
        lm.padding_effect(ANCHOR, n_pads=999)
