"""Paths and sweeps against one plain forward pass a point, on SmolLM2-135M and one core."""

import itertools
import warnings

import numpy as np
import torch

import iclbounds as ib
from benchmarks._timing import COMPARISON, compare, header
from benchmarks.sampling import TASKS
from iclbounds.adapters import LanguageModel

MODEL = "HuggingFaceTB/SmolLM2-135M"
PAIRS = [tuple(pair.split()) for task in TASKS for pair in task.split(", ")]
SHARED = ib.Prompt(PAIRS[4:20], *PAIRS[0]), ib.Prompt(PAIRS[4:20], *PAIRS[1])
UNRELATED = ib.Prompt(PAIRS[:4], *PAIRS[4]), ib.Prompt(PAIRS[20:24], *PAIRS[24])


def plain_log_prob(lm, prompt):
    text = lm.render(prompt)
    start = len(lm.tokenizer(text[: text.rindex(" ")])["input_ids"])
    ids = torch.tensor(lm.tokenizer(text)["input_ids"], device=lm.model.device)
    with torch.no_grad():
        logits = lm.model(ids[None, :-1], use_cache=False).logits[0, start - 1 :]
    return logits.float().log_softmax(-1).gather(1, ids[start:, None]).sum().item()


def compare_path(lm, name, ends, target):
    """The peer runs each end for half of the points; only the ends have a plain pass to match."""
    compare(
        name,
        "a plain pass a point",
        lambda: lm.path(*ends, points=33, loss="nll").loss[[0, -1]],
        lambda: [-plain_log_prob(lm, ends[i % 2]) for i in range(33)][:2],
        tolerance=1e-4,
        target=target,
        rounds=3,
    )


def compare_sweep(lm, target):
    prompt = ib.Prompt((PAIRS[1:] * 2)[:32], *PAIRS[0])
    compare(
        "Sweep over N = 0..32",
        "a plain pass for each N",
        lambda: lm.sweep(prompt),
        lambda: np.array([plain_log_prob(lm, prompt.first(n)) for n in range(33)]),
        tolerance=2e-4,
        target=target,
        rounds=3,
    )


def compare_cube(lm, target):
    """The peer runs a plain prompt for each point of the grid, and is checked at one corner."""
    prompt = ib.Prompt(PAIRS[:4], *PAIRS[4], instruction="Answer:", repeat=True)
    f = lm.instruction_cube(prompt, "Copy it:")
    grid = list(itertools.product((0, 0.5, 1), repeat=5))
    compare(
        "Instruction cube, 3⁵ points",
        "a plain pass a point",
        lambda: f(grid)[:1],
        lambda: [-np.expm1(plain_log_prob(lm, prompt)) for _ in grid][:1],
        tolerance=1e-4,
        target=target,
        rounds=1,
    )


def run():
    warnings.filterwarnings("ignore", "the anchor")
    lm, threads = LanguageModel.load(MODEL, device="cpu"), torch.get_num_threads()
    torch.set_num_threads(1)
    header("SmolLM2-135M, time a call", *COMPARISON)
    compare_path(lm, "33-point path, 16 shared demonstrations", SHARED, 12)
    compare_sweep(lm, 10)
    compare_cube(lm, 3)
    compare_path(lm, "33-point path, unrelated prompts", UNRELATED, 1.5)
    torch.set_num_threads(threads)
