"""The constants of Theorem 4.3 and Corollary 4.4, read off a task model."""

import math
from dataclasses import dataclass

import numpy as np

from iclbounds.bayes.predictor.posterior import instruction_evidence, shown_instructions
from iclbounds.bayes.tasks.family import Family
from iclbounds.bayes.tasks.instructions import InstructionDensity, InstructionTable
from iclbounds.bayes.theorems.convergence import odds_from_logs
from iclbounds.core import checks, logs
from iclbounds.core.bound import Bound
from iclbounds.core.errors import InputError
from iclbounds.core.formula import Formula
from iclbounds.core.prompt import Prompt


@dataclass(frozen=True)
class Constants:
    """The result of `TaskModel.constants`.

    Attributes
    ----------
    n_tasks : int
    rate : float
        α, half the least KL divergence (Eq. 94).
    max_odds : Bound
        A_max (Eq. 109).
    score_norm : float or None
        G for the prompt's whole instruction vector; None unless instructions are vectors.
    """

    n_tasks: int
    rate: float
    max_odds: Bound
    score_norm: float | None

    @property
    def beta(self) -> Bound:
        """β = (|T| − 1)·A_max (Eq. 117)."""
        return (self.n_tasks - 1) * self.max_odds


def _rate(family: Family, truth: int, rate: float | None) -> float:
    least = float(np.delete(family.kl(truth), truth).min())
    if rate is not None:
        return checks.real("rate", rate, checks.Interval(0, least, "()"))
    if least == math.inf:
        raise InputError(
            "every rival's KL divergence is infinite, so Eq. 94 gives no rate; any finite rate "
            "is valid, so pass one as rate="
        )
    return least / 2


def _score_norm(family: Family, prompt: Prompt | None, count_repeats: bool) -> float | None:
    if not isinstance(family.instructions, InstructionDensity):
        return None
    shown, repeats = ((None,), 1) if prompt is None else shown_instructions(prompt, count_repeats)
    return family.instructions.score_norm * repeats * math.sqrt(len(shown))


def constants_of(
    family: Family,
    truth: int,
    prompt: Prompt | None,
    *,
    radius: float,
    rate: float | None,
    count_repeats: bool,
    sharp: bool,
) -> Constants:
    """Return the constants for one prompt, or for the worst query and single instruction."""
    if prompt is None:
        if isinstance(family.instructions, InstructionDensity):
            raise InputError(
                "a model with vector instructions needs a prompt, whose instructions give the "
                "centre"
            )
        if count_repeats and family.instructions is not None:
            raise InputError(
                "count_repeats=True needs a prompt: A_max then grows with the number of times "
                "that its instruction is repeated"
            )
        queries = family.query_logs(truth)
        given = family.instructions
        instructions = (
            logs.log(given.table)
            if isinstance(given, InstructionTable)
            else np.zeros((len(queries), 1))
        )
    else:
        checks.instance("prompt", prompt, Prompt)
        queries = family.query_logs(truth, prompt.query)
        instructions = instruction_evidence(family, prompt, count_repeats)[:, None]
    score_norm = _score_norm(family, prompt, count_repeats)
    if checks.real("radius", radius, checks.NON_NEGATIVE) and score_norm is None:
        raise InputError(f"radius={radius} needs a model whose instructions are vectors")
    log_ratios = []
    for name, table in {
        "prior": np.log(family.prior)[:, None],
        "query": queries,
        "instruction": instructions,
    }.items():
        if np.isneginf(table[truth]).any():
            raise InputError(f"the true task gives some {name} probability 0, so A_max is infinite")
        log_ratios.append(np.delete((table - table[truth]).max(axis=1), truth))
    max_odds = odds_from_logs(Formula(), log_ratios, score_norm or 0.0, radius, sharp=sharp)
    return Constants(len(family.prior), _rate(family, truth, rate), max_odds, score_norm)
