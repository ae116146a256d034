"""The runs whose results and checkpoints the releases stored in tests/stored.

The stored scores are these models', so what they give must stay as it is.
"""

import math
import zlib

import numpy as np

import iclbounds as ib
from iclbounds import studies
from iclbounds.adapters import FunctionModel, InstructionGradient, TokenScores

REVIEWS = [(f"{kind} {i}", kind) for i in range(5) for kind in ("good", "bad", "fair")]
TEMPLATES = ["{x} -> {y}", "{x} = {y}"]
SETS = {"a": REVIEWS[:2], "b": REVIEWS[2:5]}
SIZES = {"n_demos": [0, 2], "n_prompts": 4, "n_other": 0, "n_gradients": 0, "rng": 3}


class Hashing:
    """Gives each prompt a probability of its own, so that another draw gives other samples."""

    def __init__(self, template="{x} -> {y}", scored=None):
        self.metadata = {"model": "hashing", "template": template, "step_separator": "; "}
        self.scored = [] if scored is None else scored

    def with_template(self, template):
        return Hashing(template, self.scored)

    def q(self, prompt, *more):
        parts = prompt.demos, prompt.query, prompt.answer, prompt.instruction, prompt.instructions
        text = repr((self.metadata["template"], *parts, prompt.repeat, *more))
        return (1 + zlib.crc32(text.encode()) % 999) / 1001

    def log_prob(self, prompts):
        self.scored += [(self.metadata["template"], prompt) for prompt in prompts]
        return np.log([self.q(prompt) for prompt in prompts])

    def token_scores(self, prompts):
        found = []
        for prompt in prompts:
            self.scored.append(("tokens", prompt))
            steps = prompt.answer if isinstance(prompt.answer, tuple) else (prompt.answer,)
            q = np.array([self.q(prompt, k) for k in range(len(steps))])
            places = tuple(range(len(steps)))
            found.append(TokenScores(tuple(map(str, steps)), np.log(q), q > 0.3, places))
        return found

    def generate(self, prompts, max_tokens):
        """End a wrong chain in the right answer, in that answer as a float, or in another."""
        texts = []
        for prompt in prompts:
            is_chain = isinstance(prompt.answer, tuple)
            answer = prompt.answer[-1] if is_chain else prompt.answer
            endings = [answer if is_chain else "no", f"{answer}.0", "no"]
            texts.append(f"{'so; ' * is_chain}{endings[int(3 * self.q(prompt, 'end'))]}")
        return texts

    def instruction_gradient(self, prompt):
        return InstructionGradient(math.log(self.q(prompt)), *(self.q(prompt, k) for k in "abc"))

    def path(self, anchor, test):
        self.scored.append(("path", test))
        return ib.PathSamples([0, 0.5, 1], [self.q(anchor), self.q(test, "half"), self.q(test)])


def _study(**options):
    return lambda model, **more: studies.run_study(model, REVIEWS, **SIZES | options | more)


def _chains(model, **more):
    pairs = [(a, b) for a in range(8) for b in range(5)]
    chains = [ib.Prompt([("1+1", ("2", 2))], f"{a}+{b}", (f"{a + b}?", a + b)) for a, b in pairs]
    direct = [ib.Prompt([("1+1", 2)], f"{a}+{b}", a + b) for a, b in pairs]
    return studies.compare_chains(model, {"twice": chains}, direct=direct, **more)


def _predictor(model, **more):
    tasks = ib.TaskModel.arithmetic(max_operand=2, noise=0.2)
    sizes = {"n_demos": [0, 3], "n_prompts": 4, "rng": 3}
    return studies.compare_to_predictor(model, tasks, true_task="add", **sizes, **more)


STUDIES = {
    "labels": _study(labels=True, correct="Rate."),
    "templates": _study(templates=TEMPLATES),
    "labels-and-templates": _study(labels=True, templates=TEMPLATES),
    "shuffles": _study(shuffle=True, correct="Rate.", incorrect="Copy.", n_other=2, n_gradients=1),
    "candidates": _study(candidates=SETS, n_paths=3),
}
RUNS = STUDIES | {"chains": _chains, "predictor": _predictor}

#: A study on a real model, whose checkpoint holds hashes of the weights and of the tokens.
REAL_MODEL = "distilbert/distilgpt2"
real_study = _study(
    labels=True, shuffle=True, correct="Rate.", n_gradients=1, candidates=SETS, n_paths=1
)


def reading(seen):
    """Return a model whose scores follow from the text, which it adds to `seen`."""

    def score(pairs):
        seen.extend(context for context, _ in pairs)
        return [math.log((1 + zlib.crc32("".join(pair).encode()) % 999) / 1001) for pair in pairs]

    return FunctionModel(score, name="reading")


CHOICES = [
    ({"question": f"Q{i}", "options": ["ice", "rain", "fog"][: 2 + i % 2], "span": (i, 9)}, "rain")
    for i in range(12)
]


def _trust(model, **more):
    prompts = [ib.Prompt([], f"q{i}", "no") for i in range(48)]
    return studies.when_to_trust(model, prompts, risk=0.5, **more)


def list_study(model, **more):
    return studies.run_study(model, CHOICES, **SIZES | {"n_prompts": 50} | more)


#: Version 0.3.0 was stopped in each of these, and in `list_study`, after its first batch.
STOPPED_RUNS = {
    "study": _study(n_prompts=50),
    "chains": _chains,
    "predictor": _predictor,
    "trust": _trust,
}
