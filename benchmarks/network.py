"""Trains the notebook's network, and records the demo's samples: python -m benchmarks.network."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.special import kl_div

import iclbounds as ib
from iclbounds.bayes.network.sensitivity import at_answers
from iclbounds.cli._demo_network import FORMAT_VERSION, KIND
from iclbounds.files.versioned import envelope
from notebooks.lab import mixture, transformer

N_DEMOS, STEPS, PROMPTS = 16, 8000, 2000
RECORDED = Path(ib.__file__).parent / "cli" / "recorded" / "network.json"


def trained_network():
    """Return the model and the network of the notebook's first section."""
    rng, model = np.random.default_rng(0), mixture.eight_tasks()
    torch.manual_seed(0)
    network = transformer.TableTransformer(model, N_DEMOS)
    transformer.train(network, partial(model.sample_batch, 64, n_demos=N_DEMOS, rng=rng), STEPS)
    return model, network


def record(model, network):
    def short(values):
        return [float(f"{value:.4g}") for value in values]

    def both(batch):
        return network(batch).double().numpy(), model.predict_batch(batch)

    formats = []
    for format in (1, 2):
        batch = model.sample_batch(PROMPTS, n_demos=N_DEMOS // 2, prompt_format=format, rng=1)
        q, exact = (short(at_answers(each, batch)[:, -1]) for each in both(batch))
        formats.append({"q": q, "q_exact": exact})
    batch = model.sample_batch(PROMPTS, n_demos=N_DEMOS - 1, rng=2)
    (q, exact), truths = both(batch), model.outputs[batch.tasks[:, None], batch.inputs]
    tables = ("prior", "inputs", "outputs", "instructions")
    content = {
        "model": {name: getattr(model, name).tolist() for name in tables},
        "sensitivity": {"n_demos": N_DEMOS // 2, "formats": formats},
        "regret": {
            "n_demos": N_DEMOS,
            "regrets": short(kl_div(truths, q).sum(axis=(1, 2))),
            "excess_losses": short(kl_div(exact, q).sum(axis=(1, 2))),
        },
    }
    document = envelope(KIND, FORMAT_VERSION, content)
    RECORDED.write_text(json.dumps(document, separators=(",", ":")) + "\n", encoding="utf-8")


if __name__ == "__main__":
    record(*trained_network())
