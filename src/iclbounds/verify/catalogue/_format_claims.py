"""Claims about the Bayesian predictor on tables: Theorem 4.3 and Corollary 4.5."""

import dataclasses
import functools
from collections import Counter
from typing import Any

import numpy as np
from hypothesis import strategies as st
from mpmath import mp

from iclbounds.bayes.model import TaskModel
from iclbounds.bayes.theorems.convergence import (
    posterior_bound,
    prediction_bound,
    sensitivity_bound,
)
from iclbounds.bayes.theorems.means import tight_sensitivity_bound
from iclbounds.core.bound import Bound
from iclbounds.core.prompt import Prompt
from iclbounds.verify._objects import as_bound
from iclbounds.verify.claim import REFUTED, Claim
from iclbounds.verify.strategies import numbers, prompts, task_models


class _Bayes:
    """Eq. 88 multiplied out, apart from the library's own posterior. Task 0 is the true one."""

    def __init__(self, model: TaskModel, prompt: Prompt, *, count_repeats: bool = False) -> None:
        inputs, outputs = model.inputs.tolist(), model.outputs.tolist()
        table: Any = model.instructions
        repeats = len(prompt.demos) + 1 if count_repeats else 1
        shown = Counter(prompt.instructions or [prompt.instruction] * repeats)
        tasks, demos = range(len(inputs)), Counter(prompt.demos)
        #: The likelihood of the demonstrations alone, for each task.
        self.evidence = [
            mp.fprod((mp.mpf(inputs[t][x]) * outputs[t][x][y]) ** n for (x, y), n in demos.items())
            for t in tasks
        ]
        weights = [
            mp.fprod(mp.mpf(table[t, i]) ** n for i, n in shown.items())
            * model.prior[t]
            * inputs[t][prompt.query]
            * self.evidence[t]
            for t in tasks
        ]
        self.chances = [mp.mpf(outputs[t][prompt.query][prompt.answer]) for t in tasks]
        self.wrong_mass = mp.fsum(weights[1:]) / mp.fsum(weights)
        #: The prediction minus the true task's.
        self.gap = mp.fdot(weights, [c - self.chances[0] for c in self.chances]) / mp.fsum(weights)


def _telling(model: TaskModel, prompt: Prompt) -> Prompt:
    """Return the prompt with each demonstration replaced by the one that favours the truth most."""
    own, *rivals = model.inputs[..., None] * model.outputs
    x, y = np.unravel_index(np.argmax(own / np.max(rivals, axis=0)), own.shape)
    return dataclasses.replace(prompt, demos=((int(x), int(y)),) * len(prompt.demos))


def _cases(*formats: int, **more: st.SearchStrategy[Any]) -> st.SearchStrategy[dict[str, Any]]:
    models, kinds, others = task_models(), st.sampled_from(formats), st.fixed_dictionaries(more)

    @st.composite
    def case(draw: st.DrawFn) -> dict[str, Any]:
        model = draw(models)
        prompt = draw(prompts(model, draw(kinds), max_demos=100))
        # The theorems speak of prompts that point to the true task, which are too rare among all.
        if draw(st.booleans()):
            prompt = _telling(model, prompt)
        return {"model": model, "prompt": prompt, **draw(others)}

    return case()


def _eq117(model: TaskModel, prompt: Prompt) -> Bound:
    """Return Eq. 117 at the best rate for which Eq. 95 holds on this prompt; 1 if none does."""
    own, *rivals = _Bayes(model, prompt).evidence
    if max(rivals) > own:
        return Bound.from_log(0.0)
    n_demos = len(prompt.demos)
    return posterior_bound(
        n_demos=n_demos,
        n_tasks=len(model.prior),
        max_odds=model.constants(true_task=0).max_odds,
        rate=mp.log(own / max(rivals)) / max(1, n_demos),
    )


def _both(model: TaskModel, prompt: Prompt) -> list[_Bayes]:
    """Return the predictor under a correct instruction and under an incorrect one."""
    return [
        _Bayes(model, Prompt(prompt.demos, prompt.query, prompt.answer, instruction=i))
        for i in (0, 1)
    ]


def _swap_effect(model: TaskModel, prompt: Prompt, errors: Any = (0, 0), **_: Any) -> Any:
    """Return how far swapping the instruction moves a predictor that is off by `errors` at most.

    It keeps half of the exact prediction or more, and so stays positive (Assumption F.5).
    """

    def offset(exact: _Bayes, error: Any) -> Any:
        """Return the prediction minus the true task's, which would absorb a tiny gap."""
        p = exact.chances[0] + exact.gap
        return exact.gap + min(max(0, 1 - p), max(-p / 2, error))

    first, second = map(offset, _both(model, prompt), errors)
    return abs(first - second)


def _sensitivity(model: TaskModel, prompt: Prompt, error: Any = 0, *, sharp: bool) -> Bound:
    wrong_mass = max(each.wrong_mass for each in _both(model, prompt))
    return sensitivity_bound(as_bound(wrong_mass), model_error=error, sharp=sharp)


def _tight_sensitivity(model: TaskModel, prompt: Prompt, errors: Any) -> Bound:
    error = (abs(mp.mpf(errors[0])) + abs(errors[1])) / 2
    own = _swap_effect(model, prompt)
    return tight_sensitivity_bound(as_bound(own), model_error=as_bound(error))


def _prediction(model: TaskModel, prompt: Prompt) -> Bound:
    exact = _Bayes(model, prompt)
    return prediction_bound(as_bound(exact.wrong_mass), true_probability=exact.chances[0])


_COINS = TaskModel(
    prior=[0.5, 0.5],
    inputs=[[1], [1]],
    outputs=[[[0.2, 0.8]], [[0.8, 0.2]]],
    instructions=[[0.75, 0.25], [0.25, 0.75]],
)
_TYPICAL = Prompt([(0, 1)] * 80 + [(0, 0)] * 20, 0, 1, instruction=1, repeat=True)
# The paper's regime, in which both sides are far below the rounding of 1.
_LONG = Prompt([(0, 1)] * 800 + [(0, 0)] * 200, 0, 1, instruction=1)
_SURE = TaskModel(
    prior=[0.5, 0.5],
    inputs=[[1], [1]],
    outputs=[[[2**-10, 1 - 2**-10]], [[1 - 2**-10, 2**-10]]],
    instructions=[[1 - 2**-10, 2**-10], [2**-10, 1 - 2**-10]],
)
_ATTAINING = [{"model": _SURE, "prompt": Prompt([(0, 1)] * 40, 0, 1, instruction=1)}]
_ERROR = numbers(-1, 1)
_ERRORS = st.tuples(_ERROR, _ERROR)
_RARE_ERROR = st.tuples(st.just(0.0), st.sampled_from([-1.0, 1.0]))

CLAIMS = [
    Claim(
        "convergence",
        source="Theorem 4.3, Eq. 117",
        statement="in formats 1 to 5, error ≤ (|T| − 1)·A_max·exp(−αN) wherever Eq. 95 holds",
        premises=_cases(1, 2, 3, 4, 5),
        left=lambda model, prompt: abs(_Bayes(model, prompt).gap),
        right=_eq117,
        witnesses=[*_ATTAINING, {"model": _COINS, "prompt": _LONG}],
    ),
    Claim(
        "burn-in-fixed",
        source="Lemma F.1, with a fixed N₀",
        statement="B_t ≤ exp(−αN) surely, at N ≥ 100; tried on coins of 0.8 and 0.2",
        premises={"heads": st.integers(0, 100), "tails": st.integers(100, 200)},
        left=lambda heads, tails: mp.mpf(4) ** (tails - heads),
        right=lambda heads, tails: mp.exp(-0.3 * mp.log(4) * (heads + tails)),
        expected=REFUTED,
    ),
    Claim(
        "convergence-counting-repeats",
        source="Eq. 22, with each repeat counted",
        statement="Eq. 117 in format 4, if the instruction counts at each appearance",
        premises=_cases(4),
        left=lambda model, prompt: abs(_Bayes(model, prompt, count_repeats=True).gap),
        right=_eq117,
        expected=REFUTED,
        witnesses=[{"model": _COINS, "prompt": _TYPICAL}],
    ),
    Claim(
        "convergence-sharp",
        source="Theorem 4.3, Eq. 114, sharp",
        statement="in every format, error ≤ max(p*, 1 − p*)·w",
        premises=_cases(1, 2, 3, 4, 5, 6),
        left=lambda model, prompt: abs(_Bayes(model, prompt).gap),
        right=_prediction,
        witnesses=_ATTAINING,
    ),
    Claim(
        "instruction-swap",
        source="Theorem 4.3, Eq. 28",
        statement="swapping the instruction moves the prediction by at most 2·max(w, w′)",
        premises=_cases(1),
        left=_swap_effect,
        right=functools.partial(_sensitivity, sharp=False),
    ),
    Claim(
        "learned-predictor",
        source="Corollary 4.5, Eq. 31",
        statement="swapping the instruction moves a learned predictor by at most 2w + 2·E|error|, "
        "where the mean gives the second instruction the weight `rarity`",
        premises=_cases(1, errors=_ERRORS | _RARE_ERROR, rarity=numbers(1e-100, 0.5)),
        left=_swap_effect,
        right=lambda model, prompt, errors, rarity: _sensitivity(
            model, prompt, (1 - rarity) * abs(errors[0]) + rarity * abs(errors[1]), sharp=False
        ),
        expected=REFUTED,
        witnesses=[{"model": _COINS, "prompt": _TYPICAL, "errors": (0.0, -0.5), "rarity": 0.0625}],
    ),
    Claim(
        "learned-predictor-repaired",
        source="Corollary 4.5, repaired and sharp",
        statement="swapping the instruction moves a predictor by at most max(w, w′) + 2·(its "
        "larger error)",
        premises=_cases(1, errors=_ERRORS),
        left=_swap_effect,
        right=lambda model, prompt, errors: _sensitivity(
            model, prompt, max(map(abs, errors)), sharp=True
        ),
        witnesses=[{**case, "errors": (0.0, 0.0)} for case in _ATTAINING],
    ),
    Claim(
        "learned-predictor-tight",
        source="Corollary 4.5, tight",
        statement="swapping the instruction moves a predictor by at most as much as it moves the "
        "exact one, plus its errors under both instructions",
        premises=_cases(1, errors=_ERRORS),
        left=_swap_effect,
        right=_tight_sensitivity,
    ),
]
