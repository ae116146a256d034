"""Eq. 117 for a task model, with the least constants that cover some instructions."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from iclbounds.bayes.latent import LatentTaskModel, family_of
from iclbounds.bayes.theorems.convergence import posterior_bound
from iclbounds.core.bound import Bound
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt


def eq117(
    model: LatentTaskModel, true_task: Any, n_demos: ArrayLike, instructions: Sequence[Any]
) -> Bound | None:
    """Return Eq. 117 at the worst query and instruction; None if it has no finite constants."""
    family, truth = family_of(model, true_task)
    prompts = (
        Prompt([], x, instruction=each)
        for x in family.distinct_queries(truth)
        for each in instructions
    )
    try:
        constants = [model.constants(prompt, true_task=true_task) for prompt in prompts]
    except InputError:  # no finite rate, or no finite odds
        return None
    worst = max(constants, key=lambda each: each.max_odds.log)
    return posterior_bound(
        n_demos=n_demos, n_tasks=worst.n_tasks, max_odds=worst.max_odds, rate=worst.rate
    )
