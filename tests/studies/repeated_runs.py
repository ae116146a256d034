"""The runs with repeated queries whose results version 0.3.0 stored in tests/stored/0.3.0.

The stored scores are these models', so what they give must stay as it is.
"""

import math

import numpy as np

import iclbounds as ib
from iclbounds import studies
from iclbounds.adapters import TokenScores
from tests.stored_runs import REVIEWS, SETS

#: The first two are in a candidate set, and so are not asked after one.
QUERIES = REVIEWS[:2] + [(f"new {i}", "good") for i in range(10)]


class Solver:
    """Takes the query (name, wrong steps), and gets those steps and the final answer wrong."""

    def __init__(self):
        self.metadata = {"model": "solver", "step_separator": "; "}

    def token_scores(self, prompts):
        found = []
        for prompt in prompts:
            steps = tuple(range(len(prompt.answer)))
            is_greedy = np.array([k not in prompt.query[1] for k in steps])
            found.append(TokenScores(steps, np.zeros(len(steps)), is_greedy, steps))
        return found

    def generate(self, prompts, max_tokens):
        return ["x; no"] * len(prompts)


class Answerer:
    """Takes the query (name, probability, is wrong), and answers accordingly."""

    def __init__(self):
        self.metadata = {"model": "answerer"}

    def generate(self, prompts, max_tokens):
        return ["no" if prompt.query[2] else "yes" for prompt in prompts]

    def log_prob(self, prompts):
        return [math.log(prompt.query[1]) for prompt in prompts]


def problem(name, wrong=(), n_steps=2):
    return ib.Prompt([], (name, tuple(wrong)), ["s"] * n_steps)


def question(name, score, is_wrong):
    return ib.Prompt([], (name, float(score), bool(is_wrong)), "yes")


def one_hard_problem(wrong=(1,), n_steps=2):
    """Return ten draws of one wrong problem, and 30 other right ones."""
    return [problem("hard", wrong, n_steps)] * 10 + [problem(i, (), n_steps) for i in range(30)]


def repeated_chains():
    return studies.chain_guarantee(Solver(), one_hard_problem())


def repeated_comparison():
    direct = one_hard_problem((0,), 1)
    return studies.compare_chains(Solver(), {"a": one_hard_problem()}, direct=direct, sharp=True)


def nearly_sure_questions():
    """Return right answers at 0.9981 to 0.9989, 4% wrong above them, and a fifth wrong below."""
    scores = [*np.linspace(0.9991, 0.9999, 10), *np.linspace(0.9981, 0.9989, 190)]
    scores += list(np.linspace(0.997, 0.99805, 50))
    return [question(i, score, not 10 <= i < 200) for i, score in enumerate(scores)]


def nearly_sure_trust():
    return studies.when_to_trust(Answerer(), nearly_sure_questions(), risk=0.13)


def each_once_study(model, **options):
    given = {"queries": QUERIES, "candidates": SETS, "n_demos": [0, 2], "n_paths": 2, "rng": 3}
    return studies.run_study(model, REVIEWS, each_once=True, **given | options)
