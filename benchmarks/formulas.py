"""`simulate` and the closed-form bounds against NumPy, on one core."""

from functools import partial

import numpy as np

import iclbounds as ib
from benchmarks._peers import numpy_simulation
from benchmarks._timing import COMPARISON, compare, header, peak_memory, print_shares, verdict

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


def run():
    model, steps = random_model(TASKS), PROMPTS * (DEMOS + 1)
    header("`simulate`, time a demonstration; closed forms, time a parameter set", *COMPARISON)
    ours, name = partial(simulate, model), "`simulate`, 16 tasks, 1,000 demonstrations"
    for peer_name, target in (("gather, `cumsum`, `logsumexp`", 15), ("our best NumPy", None)):
        peer = partial(numpy_simulation, model, DEMOS, PROMPTS, 0, tuned=target is None)
        time = compare(
            name, peer_name, ours, peer, tolerance=1e-9, target=target, per=(steps, steps)
        )
    for bound, call, bare in closed_forms():
        compare(
            bound,
            "bare NumPy in logs",
            call,
            bare,
            tolerance=1e-11,
            target=0.5,
            per=(SETS, SETS),
            rounds=15,
        )
    share = peak_memory(ours) / (16 * steps)
    print(
        f"\nThe peak memory of `simulate` is {share:.2f}× its output ({verdict(share <= 2, '2×')})."
    )
    # For each rival: a sum of logs, a product, and the two totals.
    print_shares({"`simulate`": (4 * (TASKS - 1), time)})
