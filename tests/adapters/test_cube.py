"""The instruction cube against plain passes, on every model of the zoo."""

import itertools

import numpy as np
import pytest
import torch

import iclbounds as ib
from iclbounds.adapters import LanguageModel
from tests import zoo
from tests.tiny_models import CAPITALS, tiny_model, tokenizer

PROMPT = ib.Prompt(CAPITALS[:2], "Italy", "Rome", instruction="ab", repeat=True)
CORNERS = list(itertools.product((0, 1), repeat=3))
INSIDE = list(itertools.product((0.3, 0.8), repeat=3))


def plain_loss(model, wordings):
    lines = [
        f"{i}\n{x} -> {y}\n"
        for i, (x, y) in zip(wordings, [*PROMPT.demos, CAPITALS[3]], strict=True)
    ]
    ids = tokenizer()("".join(lines))["input_ids"]
    size = len(tokenizer()(" Rome\n")["input_ids"])
    with torch.no_grad():
        logits = model.eval()(input_ids=torch.tensor([ids[:-1]])).logits[0, -size:]
    return -np.expm1(float(logits.double().log_softmax(-1)[range(size), ids[-size:]].sum()))


def log_q(losses):
    return np.log1p(-np.asarray(losses))


@pytest.mark.parametrize("other", ["xy", "wxyz."])
@pytest.mark.parametrize("name", zoo.NAMES)
def test_corners_are_plain_prompts_and_sharing_changes_nothing_or_it_is_refused(name, other):
    model = zoo.build(name, torch.float32)
    try:
        f = LanguageModel(model, tokenizer()).instruction_cube(PROMPT, other)
    except ib.InputError as error:
        assert "cannot blend" in str(error)
        assert name not in ("Llama 3", "GPT-2", "Mistral", "Gemma 3")
        return
    expected = [plain_loss(model, [other if u else "ab" for u in corner]) for corner in CORNERS]
    assert log_q(f(CORNERS)) == pytest.approx(log_q(expected), abs=2e-4)
    assert log_q(f(INSIDE)) == pytest.approx(log_q([f(point) for point in INSIDE]), abs=2e-4)


def test_an_interior_point_is_a_pass_on_blended_embeddings():
    model, u = tiny_model("llama").eval(), [0.2, 0.9, 0.5]
    lm = LanguageModel(model, tokenizer())
    texts = [lm.render(PROMPT), lm.render(PROMPT).replace("ab\n", "xy\n")]
    first, second = (torch.tensor(tokenizer()(text)["input_ids"]) for text in texts)
    share = torch.zeros(len(first))
    share[first != second] = torch.tensor(u).repeat_interleave(2)
    embed, size = model.get_input_embeddings(), len(tokenizer()(" Rome\n")["input_ids"])
    with torch.no_grad():
        blended = torch.lerp(embed(first), embed(second), share[:, None])
        logits = model(inputs_embeds=blended[None, :-1]).logits[0, -size:]
    expected = float(logits.log_softmax(-1)[range(size), first[-size:]].sum())
    assert log_q(lm.instruction_cube(PROMPT, "xy")(u)) == pytest.approx(expected, abs=1e-4)


def test_a_wording_of_another_length_fades_without_a_jump():
    f = LanguageModel(tiny_model("llama"), tokenizer()).instruction_cube(
        PROMPT, ["x", "wxyz", "ab"]
    )
    corners = np.array(CORNERS, dtype=float)
    assert log_q(f(np.abs(corners - 1e-6))) == pytest.approx(log_q(f(corners)), abs=1e-2)
    assert (f(np.zeros((2, 0, 3))).shape, f(np.zeros((2, 1, 3))).shape) == ((2, 0), (2, 1))


@pytest.mark.parametrize(
    ("prompt", "other", "message"),
    [
        (ib.Prompt(CAPITALS[:2], "a", "b", instruction="once"), "x", "repeat=True"),
        (PROMPT, ["x", "y"], "one wording or 3"),
        (PROMPT, ib.Prompt([], "a", "b", instruction="x"), "instructions alone"),
        (PROMPT, "猫" * 40, "context length"),
    ],
)
def test_bad_input(prompt, other, message):
    with pytest.raises(ib.InputError, match=message):
        LanguageModel(tiny_model("llama"), tokenizer()).instruction_cube(prompt, other)
