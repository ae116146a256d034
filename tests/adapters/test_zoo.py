"""Every operation on every architecture equals plain forward passes, or is refused with a cause."""

import copy
import os
import re

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import iclbounds as ib
from iclbounds.adapters import LanguageModel
from iclbounds.backends.huggingface._generation import greedy_tokens
from tests import zoo
from tests.tiny_models import ANCHOR, CAPITALS, tokenizer
from tests.zoo_checks import (
    EVEN,
    LONG,
    SWEEP,
    UNEVEN,
    documented,
    ids,
    logits_of,
    plain,
    plain_gradient,
    tokens,
)

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:the anchor's own loss")]

DEVICE = os.environ.get("ICLBOUNDS_TEST_DEVICE", "cpu")
CAUSES = {
    "ALiBi": "ALiBi",
    "recurrent": "recurrent or convolutional",
    "window": "index in the sequence",
    "positions": "fractional positions",
    "virtual tokens": "virtual tokens",
    "activation": "switched on by",
}


@pytest.fixture(autouse=True, scope="module")
def no_cudnn_attention():
    """It would build a plan for each shape of the plain passes, and they have hundreds."""
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        yield


class Subject:
    """A model, and the distance from its plain passes that its rounding allows."""

    def __init__(self, model, name=None):
        self.model, self.name = model, name
        self.lm = LanguageModel(model, tokenizer())
        self.tolerance = 2e-4
        if model.dtype == torch.bfloat16:
            exact = copy.deepcopy(model).float()
            prompts = [*SWEEP, *EVEN, *UNEVEN]
            errors = [plain(exact, *tokens(p)) - plain(model, *tokens(p)) for p in prompts]
            self.tolerance = 3 * max(abs(error.item()) for error in errors)

    def plain(self, context, answer):
        with torch.no_grad():
            return plain(self.model, context, answer).item()

    def close_to(self, expected):
        return pytest.approx(expected, abs=self.tolerance)

    def outcome(self, column, operation):
        """Return the operation's result, or None after the refusal that the manual gives."""
        expected = documented()[self.name][column]
        if expected == "yes":
            return operation()
        with pytest.raises(ib.InputError, match=CAUSES[expected.removeprefix("refused: ")]):
            operation()
        return None

    def log_q(self, ends, **options):
        path = self.lm.path(*ends, points=5, **options)
        return path.t, np.log([path.q0, path.q1])

    def with_rows(self, mix):
        """Return a copy in which each token of `mix` is a weighted sum of others in each table."""
        model = copy.deepcopy(self.model)
        for table in model.modules():
            if isinstance(table, torch.nn.Embedding) and len(table.weight) == len(tokenizer()):
                for token, weights in mix.items():
                    row = sum(w * table.weight[i].float() for i, w in weights)
                    table.weight.data[token] = row
        return model


@pytest.fixture(
    scope="module",
    params=[(name, dtype) for name in zoo.NAMES for dtype in ("float32", "bfloat16")],
    ids=lambda param: re.sub(r"\W+", "-", " ".join(param)),
)
def subject(request):
    name, dtype = request.param
    return Subject(zoo.build(name, getattr(torch, dtype)).to(DEVICE), name)


def spare_tokens(n):
    return [ids(letter)[0] for letter in "0123456789"[:n]]


def test_the_manual_lists_the_zoo():
    assert sorted(documented()) == sorted(zoo.NAMES)


def test_scores_and_sweeps(subject):
    expected = [subject.plain(*tokens(prompt)) for prompt in SWEEP]
    assert subject.lm.log_prob(SWEEP) == subject.close_to(expected)
    assert subject.lm.sweep(LONG) == subject.close_to(expected)


def test_a_row_is_shared_only_where_the_manual_says(subject):
    prompts = [ib.Prompt(CAPITALS, x, y) for x, y in CAPITALS]
    subject.lm.log_prob(prompts, share_prefixes=True)
    rows = []
    with subject.model.get_input_embeddings().register_forward_pre_hook(
        lambda _, arguments: rows.append(len(arguments[0]))
    ):
        found = subject.lm.log_prob(prompts, share_prefixes=True)
    assert found == subject.close_to([subject.plain(*tokens(prompt)) for prompt in prompts])
    assert (sum(rows) == 1) == (documented()[subject.name]["shares"] == "yes")


def test_generation_past_windows_and_limits(subject):
    context = tokens(LONG.first(2))[0]
    n_new = zoo.ROPE_LIMIT + 3 - len(context)
    (written,) = greedy_tokens(subject.lm._backend.passes, [context], n_new, [lambda _: False])
    assert len(written) == n_new > 5
    for step, token in enumerate(written):
        logits = logits_of(subject.model, context + written[:step])[-1]
        assert logits[token].item() == subject.close_to(logits.max().item())


def test_generation_in_one_row_is_that_of_each_context_alone(subject):
    demos = LONG.demos[:1] if "longrope" in subject.name.lower() else LONG.demos[:2]
    contexts = [tokens(ib.Prompt(demos, x, "y"))[0] for x in ("ab", "xyz", "ab", "q")]
    ends = [lambda written, n=n: len(written) == n for n in (4, 1, 2, 4)]
    written = greedy_tokens(subject.lm._backend.passes, contexts, 4, ends)
    assert list(map(len, written)) == [4, 1, 2, 4]
    for context, new in zip(contexts, written, strict=True):
        for step, token in enumerate(new):
            logits = logits_of(subject.model, context + new[:step])[-1]
            assert logits[token].item() == subject.close_to(logits.max().item())
    assert subject.lm._backend.passes.may_try(
        "tree cache", 1
    )  # the self-check had nothing to catch


def test_a_path_between_prompts_of_one_shape(subject):
    result = subject.outcome("even", lambda: subject.log_q(EVEN))
    if result is None:
        return
    (start, first), (end, second) = map(tokens, EVEN)
    differing = [i for i, (a, b) in enumerate(zip(start, end, strict=True)) if a != b]
    spare = dict(zip(differing, spare_tokens(len(differing)), strict=True))
    context = [spare.get(i, token) for i, token in enumerate(start)]
    for t, log_q in zip(result[0], result[1].T, strict=True):
        model = subject.with_rows({spare[i]: [(start[i], 1 - t), (end[i], t)] for i in spare})
        assert log_q == subject.close_to([plain(model, context, a).item() for a in (first, second)])


@pytest.mark.parametrize("ends", [UNEVEN, UNEVEN[::-1]], ids=["growing", "shrinking"])
def test_a_path_between_prompts_of_two_shapes(subject, ends):
    result = subject.outcome("uneven", lambda: subject.log_q(ends))
    if result is None:
        return
    contexts, answers = zip(*map(tokens, ends), strict=True)
    expected = [[subject.plain(context, answer) for context in contexts] for answer in answers]
    assert result[1][:, [0, -1]] == subject.close_to(np.array(expected))
    alone = LanguageModel(subject.model, tokenizer(), batch_tokens=1).path(*ends, points=5)
    assert result[1] == subject.close_to(np.log([alone.q0, alone.q1]))


def test_padding(subject):
    effect = subject.outcome("pads", lambda: subject.lm.padding_effect(ANCHOR, n_pads=3, at=4))
    if effect is None:
        return
    (context, answer), (zero,) = tokens(ANCHOR), spare_tokens(1)
    padded = plain(subject.with_rows({zero: []}), [*context[:4], *[zero] * 3, *context[4:]], answer)
    assert effect.zero == subject.close_to(padded.item())
    assert effect.masked == subject.close_to(subject.plain(context, answer))


def test_the_gradient(subject):
    prompt = LONG.first(1)
    total, expected = plain_gradient(subject.model, prompt)
    longer = ib.Prompt(prompt.demos, "Italyx", "Rome", instruction=prompt.instruction)
    found, _ = subject.lm.instruction_gradient([prompt, longer])
    assert found.log_prob == subject.close_to(total)
    assert found.log_prob_norm == pytest.approx(expected, rel=max(1e-3, subject.tolerance / 10))
