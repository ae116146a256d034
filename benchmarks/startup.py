"""The cost of one point, and of whole programs from their start."""

import subprocess
import sys
import tempfile
import timeit
from functools import partial

import numpy as np

import iclbounds as ib
from benchmarks._timing import best_times, duration, header, row, verdict

LONG_PROMPT = """
import resource, sys, iclbounds as ib
from benchmarks.models import MODEL, PAIRS, LanguageModel, plain_log_prob
lm = LanguageModel.load(MODEL, device="cpu")
lm.log_prob(ib.Prompt([], *PAIRS[0]))
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
before, demos = peak(), (PAIRS * 40)[:int(sys.argv[1])]
ends = [ib.Prompt(demos, *pair) for pair in PAIRS[:2]]
loss = lm.path(*ends, points=33, loss="nll").loss
extra, tokens = peak() - before, len(lm.tokenizer(lm.render(ends[1]))["input_ids"])
print(f"{tokens:,}|{extra:,.0f} MiB|{abs(loss[-1] + plain_log_prob(lm, ends[1])):.0e}")
"""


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
    for n_demos in (85, 850):
        row(*python("-c", LONG_PROMPT, str(n_demos)).strip().split("|"))
