"""Eq. 117 for a task model, with the least constants that cover some instructions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.bayes.convergence import posterior_bound
from iclbounds.bayes.latent import LatentTaskModel, family_of
from iclbounds.core.bound import Bound
from iclbounds.core.prompt import Prompt


def eq117(
    model: LatentTaskModel, true_task: Any, n_demos: ArrayLike, instructions: Sequence[Any]
) -> Bound | None:
    """Return Eq. 117 at the worst query and instruction; None if it has no finite constants."""
    family, truth = family_of(model, true_task)
    shown = [each for each in instructions if each is not None]
    if np.isinf(np.delete(family.kl(truth), truth)).all() or (
        shown and np.isneginf(family.instruction_logs(shown)[truth]).any()
    ):
        return None
    prompts = (
        Prompt([], x, instruction=each)
        for x in family.distinct_queries(truth)
        for each in instructions
    )
    worst = max(
        (model.constants(p, true_task=true_task) for p in prompts), key=lambda c: c.max_odds.log
    )
    return posterior_bound(
        n_demos=n_demos, n_tasks=worst.n_tasks, max_odds=worst.max_odds, rate=worst.rate
    )
