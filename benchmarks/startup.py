"""The cost of one point, and of whole programs from their start."""

import subprocess
import sys
import tempfile
import timeit
import warnings
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import numpy as np
import psutil

import iclbounds as ib
from benchmarks._timing import best_times, duration, header, row, verdict
from benchmarks.models import MODEL, PAIRS, plain_log_prob
from iclbounds.adapters import LanguageModel


def long_prefix(lm, n_demos):
    """Return a path's tokens, the most memory that it adds to the process, and its end's error."""
    ends = [ib.Prompt((PAIRS * 40)[:n_demos], *pair) for pair in PAIRS[:2]]
    process = psutil.Process()
    before = peak = process.memory_info().rss
    with ThreadPoolExecutor(1) as background:
        path = background.submit(lm.path, *ends, points=33, loss="nll")
        while not wait([path], timeout=0.002).done:
            peak = max(peak, process.memory_info().rss)
    tokens = len(lm.tokenizer(lm.render(ends[1]))["input_ids"])
    error = abs(path.result().loss[-1] + plain_log_prob(lm, ends[1]))
    return f"{tokens:,}", f"{(peak - before) / 2**20:,.0f} MiB", f"{error:.0e}"


def python(*arguments, folder=None):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def run():
    header("Small jobs", "Work", "Time", "Target")
    for name, call in [
        ("One point, degree 8", partial(ib.Bernstein(np.arange(9)), 0.3)),
        ("One point, degree 10⁶", partial(ib.Bernstein(np.arange(10**6)), 0.3)),
        (
            "One value of Eq. 43",
            partial(ib.generalization_bound, lipschitz=1, coverage=0.5, pretrain_loss=0.1),
        ),
    ]:
        row(name, duration(min(timeit.repeat(call, number=200, repeat=5)) / 200), "microseconds")
    with tempfile.TemporaryDirectory() as folder:
        for name, arguments, limit, rounds in [
            ("`import iclbounds`", ["-c", "import iclbounds"], 0.5, 5),
            ("`iclbounds demo`", ["-m", "iclbounds", "demo"], 3, 5),
            ("`iclbounds verify`", ["-m", "iclbounds", "verify"], 45, 1),
        ]:
            _, (time,) = best_times(partial(python, *arguments, folder=folder), rounds=rounds)
            row(name, duration(time), verdict(time < limit, f"{limit:g} s"))
    header(
        "A 33-point path under a long prefix, SmolLM2-135M",
        "Tokens",
        "Memory beyond the model's",
        "Error at the end",
    )
    lm = LanguageModel.load(MODEL, device="cpu")
    lm.log_prob(ib.Prompt([], *PAIRS[0]))  # reads the weights into memory
    with warnings.catch_warnings(action="ignore"):
        for n_demos in (90, 900):
            row(*long_prefix(lm, n_demos))
