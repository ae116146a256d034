"""How much of a 257-point slope adaptive sampling finds in 33 points, on real paths."""

import warnings

import numpy as np

import iclbounds as ib
from benchmarks._timing import header, row

# Model-labelled, and apart from the paths on which the sampler's constants were chosen.
TASKS = [
    "Spain Madrid, Kenya Nairobi, Norway Oslo, Chile Santiago, Greece Athens, Cuba Havana, "
    "Poland Warsaw, Iran Tehran, Ireland Dublin, Thailand Bangkok",
    "hot cold, big small, fast slow, early late, rich poor, wet dry, hard soft, young old, "
    "empty full, strong weak",
    "sing sang, write wrote, eat ate, buy bought, swim swam, teach taught, fly flew, sit sat, "
    "drive drove, speak spoke",
]
PATHS = 24


def run():
    from iclbounds.adapters import LanguageModel

    lm, rng = LanguageModel.load("HuggingFaceTB/SmolLM2-135M"), np.random.default_rng(0)

    def prompt(task, n_demos):
        pairs = rng.permutation([pair.split() for pair in TASKS[task % 3].split(", ")])
        return ib.Prompt(pairs[:n_demos], *pairs[-1])

    shares, converged, end_errors = [], [], []
    for i in range(PATHS):
        anchor, test = prompt(i, 3), prompt(i + i // 3 % 2, 2 + i % 2)
        if i % 4 == 3:
            test = ib.Prompt(anchor.demos, test.query, test.answer)
        with warnings.catch_warnings(action="ignore"):
            adaptive, fine = lm.path(anchor, test), lm.path(anchor, test, points=257)
        shares.append(float(adaptive.slope / fine.slope))
        converged.append(adaptive.converged)
        plain = 1 - np.exp(lm.log_prob([anchor, test]))
        end_errors.append(np.abs(adaptive.loss[[0, -1]] - plain).max())
    header(f"Adaptive sampling on {PATHS} paths of SmolLM2-135M", "Measure", "Value")
    row("Paths with 95% of the slope or more", sum(share >= 0.95 for share in shares))
    row("Least and median share", f"{min(shares):.3f} and {np.median(shares):.3f}")
    row("Reported as converged", sum(converged))
    row("Largest error at an end", f"{max(end_errors):.1e}")
