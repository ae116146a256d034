import functools
import re

import numpy as np
import pytest

import iclbounds as ib
from iclbounds.adapters import LanguageModel
from tests.tiny_models import ANCHOR, TEST, as_text, plain_log_prob

pytestmark = [pytest.mark.pretrained, pytest.mark.filterwarnings("ignore:the anchor")]

ROTARY, LEARNED = "HuggingFaceTB/SmolLM2-135M", "distilbert/distilgpt2"
load = functools.cache(functools.partial(LanguageModel.load, device="cpu"))


@pytest.mark.parametrize("name", [LEARNED, ROTARY])
def test_both_ends_are_the_plain_prompts(name):
    lm = load(name)
    plain = np.array([plain_log_prob(lm.model, lm.tokenizer, *as_text(p)) for p in (ANCHOR, TEST)])
    assert lm.path(ANCHOR, TEST, points=2).loss == pytest.approx(1 - np.exp(plain), abs=1e-4)
    samples = lm.path(ANCHOR, TEST, points=2, loss="nll")
    assert samples.loss == pytest.approx(-plain, abs=1e-4)
    metadata = samples.metadata
    assert (metadata["model"], metadata["dtype"], metadata["device"]) == (name, "float32", "cpu")
    assert re.fullmatch("[0-9a-f]{40}", metadata["revision"])


@pytest.mark.parametrize(
    "test",
    [
        ib.Prompt(ANCHOR.demos, "United Kingdom", "London"),
        ib.Prompt([("go", "went"), ("see", "saw")], "take", "took"),
    ],
)
def test_33_points_find_the_slope_of_257(test):
    lm = load(ROTARY)
    adaptive = lm.path(ANCHOR, test)
    assert len(adaptive) <= 33
    assert adaptive.converged or lm.path(ANCHOR, test, max_points=49).converged
    assert adaptive.slope >= 0.95 * lm.path(ANCHOR, test, points=257).slope


def test_half_precision_does_not_converge():
    test = ib.Prompt(ANCHOR.demos, "United Kingdom", "London")
    assert not LanguageModel.load(ROTARY, dtype="bfloat16").path(ANCHOR, test).converged


def test_an_unknown_model():
    with pytest.raises(ib.InputError, match="cannot load 'distilbert/no-such-model'"):
        LanguageModel.load("distilbert/no-such-model")
