"""`simulate` and the closed-form bounds against NumPy, on one core."""

from functools import partial

import numpy as np

import iclbounds as ib
from benchmarks._peers import numpy_simulation
from benchmarks._timing import (
    COMPARISON,
    best_times,
    compare,
    duration,
    header,
    peak_memory,
    print_shares,
)

TASKS, DEMOS, PROMPTS, SETS = 16, 1000, 1300, 10**6


def random_model(n_tasks):
    rng = np.random.default_rng(0)
    return ib.TaskModel(
        prior=rng.dirichlet(np.full(n_tasks, 5)),
        inputs=rng.dirichlet(np.full(8, 5), n_tasks),
        outputs=rng.dirichlet(np.full(4, 5), (n_tasks, 8)),
    )


def simulate(model, n_demos=DEMOS, n_prompts=PROMPTS, workers=1):
    options = {"n_demos": n_demos, "n_prompts": n_prompts, "workers": workers}
    result = model.simulate(2, true_task=0, rng=0, **options)
    return result.error, result.log_wrong_mass


def closed_forms():
    """Yield each bound's name, our call, and the bare expression."""
    rng = np.random.default_rng(0)
    slope, e, s = rng.uniform(0.01, 1, (3, SETS))
    n, given = rng.integers(1, 100, SETS), {"lipschitz": slope, "coverage": e, "pretrain_loss": s}

    def eq_42():
        growth = n * np.log(4 / e)
        return np.logaddexp(
            growth + np.log(s), np.logaddexp(0, growth) + np.log(slope / 2 / np.sqrt(n))
        )

    yield "Eq. 42", lambda: ib.generalization_bound(**given, degree=n).log, eq_42
    yield (
        "Lipschitz bound",
        lambda: ib.lipschitz_bound(**given).log,
        lambda: np.logaddexp(np.log(s), np.log(slope) + np.log1p(-e)),
    )
    yield "Lemma 2.1", lambda: ib.remez_factor(coverage=e, degree=n).log, lambda: n * np.log(4 / e)


def guarantees():
    """Compare one call for many N with a call for each."""
    bound = partial(ib.finite_sample_bound, ib.TaskModel.arithmetic(noise=0.5), true_task=0)
    sizes = np.arange(1000)
    compare(
        "`finite_sample_bound`, 1,000 values of N",
        "a call for each",
        lambda: bound(n_demos=sizes, delta=0.05).log[::20],
        lambda: [bound(n_demos=n, delta=0.05).log for n in sizes[::20]],
        tolerance=1e-8,
        per=(1000, 50),
        rounds=3,
    )


def sharp_count():
    weights = np.random.default_rng(0).normal(size=(32, 8))
    asked = {"true_task": 0, "tolerance": 0.01, "delta": 0.05, "sharp": True}
    count = partial(ib.demos_needed, ib.RegressionModel(weights, noise=0.5), **asked)
    _, (seconds,) = best_times(count, rounds=2)
    print(f"\n`demos_needed(sharp=True)` for regression with 32 tasks takes {duration(seconds)}.")


def run():
    model, steps = random_model(TASKS), PROMPTS * (DEMOS + 1)
    header("Time a demonstration, a value of N, or a set of parameters", *COMPARISON)
    ours, name = partial(simulate, model), "`simulate`, 16 tasks, 1,000 demonstrations"
    for peer_name, tuned in (("gather, `cumsum`, `logsumexp`", False), ("our best NumPy", True)):
        peer = partial(numpy_simulation, model, DEMOS, PROMPTS, 0, tuned=tuned)
        time = compare(name, peer_name, ours, peer, tolerance=1e-9, per=(steps, steps), rounds=9)
    guarantees()
    for bound, call, bare in closed_forms():
        compare(
            bound, "bare NumPy in logs", call, bare, tolerance=1e-11, per=(SETS, SETS), rounds=15
        )
    print(f"\nThe peak memory of `simulate` is {peak_memory(ours) / (16 * steps):.2f}× its output.")
    sharp_count()
    # For each rival: a sum of logs, a product, and the two totals.
    print_shares({"`simulate`": (4 * (TASKS - 1), time)})
