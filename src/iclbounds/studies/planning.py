"""Says, before a study runs, what its numbers of prompts cannot show."""

import bisect
from collections.abc import Iterator

import numpy as np

from iclbounds.confidence.upper_bounds import mean_bound
from iclbounds.core.printing import counted, in_full, rounded_down
from iclbounds.studies.plan import Plan

_MOST_PROMPTS = 10**6


def least_bound(n_prompts: int, n_sizes: int, delta: float, sharp: bool) -> float:
    """Return a curve's bound when every sample is 0."""
    return float(mean_bound(np.zeros(n_prompts), delta=delta / n_sizes, sharp=sharp))


def prompts_needed(tolerance: float, n_sizes: int, delta: float, sharp: bool) -> str:
    """Return the fewest prompts whose bound can be under the tolerance."""
    counts = range(1, _MOST_PROMPTS + 1)
    place = bisect.bisect(
        counts, False, key=lambda n: least_bound(n, n_sizes, delta, sharp) < tolerance
    )
    return f"{counts[place]:,}" if place < len(counts) else f"over {_MOST_PROMPTS:,}"


def out_of_reach(
    plan: Plan, *, delta: float, tolerance: float, sharp: bool, chose_other: bool
) -> Iterator[str]:
    """Yield a warning for each number of prompts with which no bound can be under the tolerance."""
    limits = len(plan.n_demos), delta, sharp
    counts = {"n_prompts": (plan.n_prompts, "no bound")}
    if plan.max_prompts:
        counts = {"max_prompts": (plan.max_prompts, "no bound")}
    elif plan.each_once:
        counts = {"queries": (plan.n_prompts, "no bound")}
    # By default formats 3 to 6 get a first look only, and their findings say so.
    if chose_other and plan.n_other and (plan.correct or plan.incorrect):
        counts["n_other"] = plan.n_other, "no bound for formats 3 to 6"
    for name, (count, subject) in counts.items():
        if (least := least_bound(count, *limits)) >= tolerance:
            flag = f"--{name.replace('_', '-')}"
            yield (
                f"with {counted(count, 'prompt')}, {subject} can be under "
                f"{rounded_down(least, 2)}, but the tolerance is {in_full(tolerance)}. Even if "
                f"the mean is 0, a bound under the tolerance needs {name} ({flag}) of "
                f"{prompts_needed(tolerance, *limits)}"
            )
