"""The necessary and the needed demonstrations, for coins and beside a simulation."""

import numpy as np

import iclbounds as ib
from benchmarks._timing import header, row

COINS = [((0.8, 0.2), (0.2, 0.8)), ((0.6, 0.4), (0.4, 0.6)), ((0.5, 0.4, 0.1), (0.2, 0.8, 0))]
TOLERANCE, DELTA, PROMPTS = 0.01, 0.05, 20_000
NAMES = ("Necessary", "Sharp", "Default")


def counts(model, delta):
    asked = {"true_task": 0, "tolerance": TOLERANCE, "delta": delta}
    needed = [ib.demos_needed(model, **asked, sharp=sharp) for sharp in (True, False)]
    return ib.demos_necessary(model, **asked), *needed


def ratios_to_the_truth(rng, n_tasks):
    """All tasks draw their inputs alike, so a simulated query is as hard as the worst one."""
    model = ib.TaskModel(
        prior=rng.dirichlet(np.full(n_tasks, 5)),
        inputs=np.tile(rng.dirichlet(np.full(3, 5)), (n_tasks, 1)),
        outputs=rng.dirichlet(np.full(3, 3), (n_tasks, 3)),
    )
    found = counts(model, DELTA)
    run = model.simulate(2, true_task=0, n_demos=3 * found[-1] + 20, n_prompts=PROMPTS, rng=0)
    is_over = run.log_wrong_mass > np.log(TOLERANCE)
    fails_from = np.logical_or.accumulate(is_over[:, ::-1], axis=1)[:, ::-1].mean(axis=0)
    return np.array(found) / np.argmax(fails_from <= DELTA)


def run():
    header("Two tasks", "Tasks", "δ", *NAMES)
    for truth, rival in COINS:
        model = ib.TaskModel(prior=[0.5, 0.5], inputs=[[1], [1]], outputs=[[truth], [rival]])
        for delta in (DELTA, 1e-6):
            row(f"{truth} and {rival}", delta, *counts(model, delta))
    header("A fair coin against a nearly fair one", "Heads", "As a", *NAMES)
    for heads in (0.52, 0.501):
        rows = [[0.5, 0.5]], [[heads, 1 - heads]]
        table = ib.TaskModel(prior=[0.5, 0.5], inputs=[[1], [1]], outputs=rows)
        for model in (table, ib.MarkovModel([2 * each for each in rows])):
            row(heads, type(model).__name__, *counts(model, DELTA))
    header("Random models, as a ratio to the simulated truth", "Tasks", "Models", *NAMES)
    rng = np.random.default_rng(0)
    for n_tasks, n_models in ((2, 1), (3, 1), (5, 1), (8, 16)):
        table = np.array([ratios_to_the_truth(rng, n_tasks) for _ in range(n_models)])
        row(n_tasks, n_models, *(f"{each.min():.2f} to {each.max():.2f}" for each in table.T))
