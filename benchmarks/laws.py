"""The hidden Markov predictor beside NumPy, and the test of a law: python -m benchmarks.laws."""

import argparse
import contextlib

import numpy as np

import iclbounds as ib
from benchmarks._timing import COMPARISON, compare, header, peak_memory, row
from tests.own_laws import RIGHT_LAWS, Wrapped, hidden_chains

PROMPTS, LENGTH, BLOCK = 10_000, 64, 500


def numpy_filter(model, batch):
    """Filter all tasks at once, with the prompts along the last axis and no guard on underflow."""
    n_tasks, n_states, n_symbols = model.emissions.shape
    moves, emits = model.transitions.mT.copy(), model.emissions.reshape(-1, n_symbols).copy()
    out = np.empty((*batch.inputs.shape, n_symbols))
    for rows in (slice(first, first + BLOCK) for first in range(0, len(batch), BLOCK)):
        joint = np.outer(model.prior, model.start).reshape(-1, 1)
        for n, symbols in enumerate(batch.inputs[rows].T):
            seen = emits.take(symbols, axis=1)
            seen *= joint
            joint = (moves @ seen.reshape(n_tasks, n_states, -1)).reshape(len(emits), -1)
            chances = emits.T @ joint
            out[rows, n] = (chances / chances.sum(axis=0)).T
    return out


def speed(_):
    model = hidden_chains(8, 10, 16)
    batch = model.sample_batch(PROMPTS, n_demos=LENGTH - 1, rng=0)
    header(f"`HiddenMarkovModel`, {PROMPTS:,} prompts of {LENGTH} symbols", *COMPARISON)
    calls = lambda: model.predict_batch(batch), lambda: numpy_filter(model, batch)
    compare("`predict_batch`", "our best NumPy", *calls, tolerance=1e-13, rounds=9)
    header("Peak memory over the output", "Prompts", "`predict_batch`")
    for size in (PROMPTS, 10 * PROMPTS):
        own = model.sample_batch(size, n_demos=LENGTH - 1, rng=0)
        peak = peak_memory(lambda own=own: model.predict_batch(own))
        row(f"{size:,}", f"{peak / (16 * own.inputs.nbytes):.2f}")


def n_refused(law, count):
    n_passed = 0
    for seed in range(count):
        with contextlib.suppress(ib.InputError):
            ib.audit_network(law.predict_batch, law, n_demos=4, rng=seed)
            n_passed += 1
    return count - n_passed


def refusals(arguments):
    header(f"Refusals in {arguments.count:,} audits of 2,000 prompts, N = 4", "Law", "Refused")
    for name, law in RIGHT_LAWS.items():
        row(name, n_refused(law, arguments.count))
    for dim, noise in [(2, 0.5), (20, 0.5), (2, 3), (3, 0)]:
        halved = Wrapped(ib.RidgeModel(dim, noise=noise), lambda means: means / 2)
        row(
            f"Wrong: ridge shrunk by half, d = {dim}, σ = {noise}",
            n_refused(halved, arguments.count),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.laws")
    parts = parser.add_subparsers(required=True)
    parts.add_parser("speed").set_defaults(run=speed)
    part = parts.add_parser("refusals")
    part.add_argument("--count", type=int, default=1000)
    part.set_defaults(run=refusals)
    chosen = parser.parse_args()
    chosen.run(chosen)
