"""The two slopes of a real model's path, against plain forward passes."""

import json

import numpy as np
import pytest

import iclbounds as ib
from iclbounds.cli import main

torch = pytest.importorskip("torch")

from iclbounds.adapters import LanguageModel  # noqa: E402

pytestmark = [pytest.mark.pretrained, pytest.mark.filterwarnings("ignore:the anchor")]

MODEL = "distilbert/distilgpt2"
PLURALS = [("cat", "cats"), ("dog", "dogs"), ("book", "books"), ("tree", "trees")]


def plain_probabilities(lm, t, answer):
    """Blend the embeddings of two prompts of one length, and run each point on its own."""
    shown = "".join(f"{x} -> {y}\n" for x, y in PLURALS)
    scored = lm.tokenizer(f" {answer}\n")["input_ids"]
    ids = [lm.tokenizer(f"{shown}{query} ->")["input_ids"] + scored for query in ("lake", "car")]
    found = []
    with torch.no_grad():
        anchor, test = lm.model.get_input_embeddings()(torch.tensor(ids))
        for share in t.tolist():
            logits = lm.model(inputs_embeds=torch.lerp(anchor, test, share)[None]).logits[0]
            steps = logits[-len(scored) - 1 : -1].softmax(-1)
            found.append(steps[range(len(scored)), scored].prod().item())
    return np.array(found)


def test_a_slope_of_1_from_the_target_is_marked_and_the_models_own_is_beside_it(tmp_path, capsys):
    lm, file = LanguageModel.load(MODEL, device="cpu"), tmp_path / "path.json"
    samples = lm.path(ib.Prompt(PLURALS, "lake", "lakes"), ib.Prompt(PLURALS, "car", "cars"))
    t = samples.t
    q0, q1 = (plain_probabilities(lm, t, answer) for answer in ("lakes", "cars"))
    assert np.array([samples.q0, samples.q1]) == pytest.approx(np.array([q0, q1]), abs=1e-4)
    own = np.abs(np.diff([q0, q1]) / np.diff(t)).max()
    loss = 1 - np.minimum(q0, 1 - t) - np.minimum(q1, t)
    of_loss = np.abs(np.diff(loss) / np.diff(t)).max()
    assert own < 0.1 * of_loss

    ib.write_path(samples, file)
    assert main(["audit", str(file), "--coverage", "0.25", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["lipschitz"], result["model_slope"]) == pytest.approx((of_loss, own), abs=2e-3)
    assert result["target_sets_slope"]
    assert main(["audit", str(file)]) == 0
    assert "The moving target sets the loss's slope" in capsys.readouterr().out
