"""Two threads against one, and time and memory at ten times each usual size."""

import multiprocessing
import time
from functools import partial

import numpy as np

import iclbounds as ib
from benchmarks._timing import best_times, duration, header, peak_memory, row
from benchmarks.formulas import random_model, simulate
from iclbounds.adapters import FunctionModel
from iclbounds.studies import run_study

RNG = np.random.default_rng(0)


def polynomial(shape, points):
    p = ib.Bernstein(RNG.uniform(-1, 1, shape))
    return partial(p, RNG.random(points if p.dim == 1 else (points, p.dim)), workers=1)


def posterior(n_tasks, n_demos):
    model = random_model(n_tasks)
    return partial(model.posterior, model.sample(2, true_task=0, n_demos=n_demos, rng=0))


def closed_form(size):
    x = RNG.uniform(0.1, 1, size)
    return partial(ib.generalization_bound, lipschitz=x, coverage=x, pretrain_loss=x, degree=3)


def chain(size):
    return partial(ib.cot_drift, RNG.random(size), carry=0.9, injection=1.0)


def planning(n_rows, n_prompts):
    """Return a whole study with a scorer that costs nothing."""
    free = FunctionModel(lambda pairs: [-1.0] * len(pairs), name="free")
    task = [(f"x{i}", f"y{i}") for i in range(n_rows)]
    return partial(run_study, free, task, n_prompts=n_prompts)


#: What grows tenfold, the call at a scale of 1 or 10, and by how much its work grows.
GROWTH = [
    ("Degree 64, from 10⁵ points", lambda k: polynomial(65, k * 10**5), 10),
    ("Degree 10⁴, from 10⁵ points", lambda k: polynomial(10**4, k * 10**5), 10),
    ("10⁵ points, from degree 10⁵", lambda k: polynomial(k * 10**5, 10**5), 1),
    ("3 axes, from 10⁴ points", lambda k: polynomial((33,) * 3, k * 10**4), 10),
    (
        "`simulate`, from 1,000 demonstrations",
        lambda k: partial(simulate, random_model(16), k * 1000),
        10,
    ),
    ("`simulate`, from 16 tasks", lambda k: partial(simulate, random_model(16 * k)), 10),
    ("Posterior of 1,000 tasks, from 10⁴ demonstrations", lambda k: posterior(1000, k * 10**4), 10),
    ("Posterior of 10⁵ demonstrations, from 100 tasks", lambda k: posterior(100 * k, 10**5), 10),
    ("Eq. 42, from 10⁶ parameter sets", lambda k: closed_form(k * 10**6), 10),
    (
        "A study's own work, from 10⁴ rows and 200 prompts, both at once",
        lambda k: planning(k * 10**4, k * 200),
        10,
    ),
    ("Eq. 80, from 10⁴ steps", lambda k: chain(k * 10**4), 10),
    (
        "`mean_bound`, from 10⁴ samples",
        lambda k: partial(ib.mean_bound, RNG.random(k * 10**4), delta=0.05),
        10,
    ),
]


def in_two_processes(call, rounds=40):
    """Return the least time in which two processes, started together, each make the call."""
    context = multiprocessing.get_context("fork")
    barrier, queue = context.Barrier(2), context.SimpleQueue()

    def work():
        times = []
        for _ in range(rounds):
            barrier.wait()
            start = time.perf_counter()
            call()
            barrier.wait()
            times.append(time.perf_counter() - start)
        queue.put(min(times))

    processes = [context.Process(target=work) for _ in range(2)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return max(queue.get() for _ in processes)


def run():
    header("Two threads", "Work", "One", "Two", "Ratio", "Two processes")
    for name, call in [
        ("Degree 64, 10⁷ points", polynomial(65, 10**7)),
        ("Degree 10⁴, 2·10⁶ points", polynomial(10**4, 2 * 10**6)),
        ("3 axes, degree 32, 2·10⁵ points", polynomial((33,) * 3, 2 * 10**5)),
        ("`simulate`, 10⁴ prompts", partial(simulate, random_model(16), n_prompts=10**4)),
    ]:
        results, (one, two) = best_times(call, partial(call, workers=2), rounds=40)
        np.testing.assert_array_equal(*results)
        row(
            name,
            duration(one),
            duration(two),
            f"{one / two:.2f}×",
            f"{2 * one / in_two_processes(call):.2f}×",
        )

    header(
        "Ten times the size",
        "Work",
        "Work grows",
        "Time grows",
        "Memory grows",
        "At the larger size",
    )
    for name, build, work in GROWTH:
        calls = build(1), build(10)
        _, (short, long) = best_times(*calls, rounds=3)
        small, large = map(peak_memory, calls)
        cells = (f"{ratio:.1f}×" for ratio in (work, long / short, large / small))
        row(name, *cells, f"{duration(long)}, {large / 2**20:.1f} MiB")
