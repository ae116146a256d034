"""Batches of prompts, beside loops over single prompts and beside our best NumPy code."""

import numpy as np

import iclbounds as ib
from benchmarks._timing import COMPARISON, best_times, compare, duration, header, peak_memory, row
from notebooks.lab.mixture import eight_tasks

PROMPTS, DEMOS, LOOPED = 10_000, 32, 100


def numpy_sampler(model):
    """Return a sampler by Walker's alias method, whose tables are built beforehand."""
    n_tasks, _, n_outputs = model.outputs.shape
    joint = (model.inputs[..., None] * model.outputs).reshape(n_tasks, -1)
    size = joint.shape[1]
    keep, alias = joint * size, np.tile(np.arange(size), (n_tasks, 1))
    for shares, others in zip(keep, alias, strict=True):
        left = list(range(size))
        while len(left) > 1:
            left.sort(key=shares.__getitem__)
            small, large = left.pop(0), left[-1]
            others[small], shares[large] = large, shares[large] - (1 - shares[small])
    edges = (np.arange(size) + keep).ravel()
    xs, ys = np.divmod(np.stack([np.tile(np.arange(size), n_tasks), alias.ravel()], 1), n_outputs)
    instructions = np.cumsum(model.instructions, axis=1)[:, :-1]

    def draw(rng):
        tasks = rng.choice(n_tasks, PROMPTS, p=model.prior)
        inputs, outputs = np.empty((2, PROMPTS, DEMOS + 1), np.int64)
        for rows in (slice(first, first + 500) for first in range(0, PROMPTS, 500)):
            scaled = rng.random(inputs[rows].shape) * size
            cells = scaled.astype(np.intp) + size * tasks[rows, None]
            cells = 2 * cells + (scaled >= edges.take(cells))
            inputs[rows], outputs[rows] = xs.take(cells), ys.take(cells)
        return inputs, outputs, (rng.random((PROMPTS, 1)) > instructions[tasks]).sum(axis=1)

    return draw


def numpy_predictions(model, batch):
    """Step through the positions with linear weights. It has no guard against underflow."""
    n_tasks, n_inputs, n_outputs = model.outputs.shape
    joint = (model.inputs[..., None] * model.outputs).reshape(n_tasks, -1)
    out = np.empty((*batch.outputs.shape, n_outputs))
    for rows in (slice(first, first + 2000) for first in range(0, len(batch), 2000)):
        weights = model.prior * model.instructions.T[batch.instructions[rows]]
        starts = n_inputs * np.arange(len(weights))
        for n, (x, y) in enumerate(zip(batch.inputs[rows].T, batch.outputs[rows].T, strict=True)):
            chances = (weights @ joint).reshape(-1, n_outputs).take(starts + x, axis=0)
            out[rows, n] = chances / (chances @ np.ones(n_outputs))[:, None]
            weights *= joint.T.take(x * n_outputs + y, axis=0)
    return out


def cholesky_ridge(model, batch):
    """Predict from one Cholesky factor of each Gram matrix. It has no guard against rounding."""
    x, y = batch.inputs, batch.outputs
    penalty = (model.noise / model.scale) ** 2
    factor = np.linalg.cholesky(x @ x.transpose(0, 2, 1) + penalty * np.eye(y.shape[1]))
    return y - np.einsum("pii->pi", factor) * np.linalg.solve(factor, y[..., None])[..., 0]


def compare_ridge(noise):
    model = ib.RidgeModel(200, noise=noise)
    batch = model.sample_batch(64, n_demos=40, rng=0)
    compare(
        f"200 dimensions, noise {noise:g}",
        "a batched Cholesky factor",
        lambda: model.predict_batch(batch),
        lambda: cholesky_ridge(model, batch),
        tolerance=1e-11,
        rounds=15,
    )


def shares(outputs):
    return np.bincount(np.ravel(outputs)) / np.size(outputs)


def run():
    model, rng = eight_tasks(), np.random.default_rng(0)
    batch, alias = model.sample_batch(PROMPTS, n_demos=DEMOS, rng=0), numpy_sampler(model)
    prompts = [[batch.prompt(p, n_demos=n) for n in range(DEMOS + 1)] for p in range(LOOPED)]

    def sample(size=PROMPTS):
        return model.sample_batch(size, n_demos=DEMOS, rng=rng)

    def loop():
        asked = {"n_demos": DEMOS, "rng": rng}
        return [
            model.sample(1, true_task=t, instruction_probs=model.instructions[t], **asked)
            for t in batch.tasks[: 10 * LOOPED]
        ]

    header("Batches, a prompt of 32 demonstrations", *COMPARISON)
    (drawn, looped, aliased), times = best_times(sample, loop, lambda: alias(rng), rounds=15)
    for outputs in ([[y for _, y in each.demos] for each in looped], aliased[1]):
        np.testing.assert_allclose(shares(outputs), shares(drawn.outputs), atol=0.02)
    ours, peers = times[0] / PROMPTS, [times[1] / len(looped), times[2] / PROMPTS]
    for name, peer in zip(["a loop of `sample`", "our best NumPy"], peers, strict=True):
        row("`sample_batch`", name, duration(ours), duration(peer), f"{peer / ours:,.1f}×")
    compare(
        "`predict_batch`",
        "a loop of `posterior`",
        lambda: model.predict_batch(batch),
        lambda: [[model.posterior(each).predictive for each in own] for own in prompts],
        tolerance=1e-13,
        per=(PROMPTS, LOOPED),
    )
    compare(
        "`predict_batch`",
        "our best NumPy",
        lambda: model.predict_batch(batch),
        lambda: numpy_predictions(model, batch),
        tolerance=1e-13,
        per=(PROMPTS, PROMPTS),
        rounds=15,
    )
    header("`RidgeModel.predict_batch`, 64 prompts of 40 demonstrations", *COMPARISON)
    for noise in (0.5, 1e-9):
        compare_ridge(noise)
    header("Memory over output", "Prompts", "`sample_batch`", "`predict_batch`")
    for size in (PROMPTS, 10 * PROMPTS):
        own = sample(size)
        drawing = peak_memory(lambda size=size: sample(size)) / (2 * own.inputs.nbytes)
        predicting = peak_memory(lambda own=own: model.predict_batch(own)) / (4 * own.inputs.nbytes)
        row(f"{size:,}", f"{drawing:.2f}", f"{predicting:.2f}")
