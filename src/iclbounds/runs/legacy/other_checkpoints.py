"""Replays the jobs of chains, and of the comparison with the predictor, as 0.2.0 made them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from iclbounds.backends.base import Backend
from iclbounds.core.prompt import Prompt
from iclbounds.runs.legacy.jobs import Job, OldCheckpoint, shuffled
from iclbounds.runs.legacy.study_checkpoints import query_first
from iclbounds.runs.runner import Runner
from iclbounds.runs.store import first_change, holds

_Lines = list[tuple[int, Any]]


def migrate_chains(
    groups: Sequence[Sequence[Prompt]], runner: Runner, lines: _Lines
) -> Callable[[Backend], None]:
    """Fill the runner's store with the steps' errors. The text of a wrong chain was not kept."""
    old = OldCheckpoint(runner, lines)
    for table in ("chains", "steps", "final answers"):  # each chain function had its own
        jobs = [
            Job(table, ({"group": number, "problem": index},), (prompt,))
            for number, group in enumerate(groups)
            for index, prompt in enumerate(group)
        ]
        if old.has_digest_of(jobs):
            return old.take(jobs, [], {})
    raise old.other_settings()


def migrate_predictor(task: Any, runner: Runner, lines: _Lines) -> Callable[[Backend], None]:
    """Fill the runner's store with the draws from a `TrueTask`, and with their scores."""
    old, jobs, draws = OldCheckpoint(runner, lines), [], {}
    if not holds(old.settings, n_demos=list, n_prompts=int):
        raise old.other_settings()
    if runner.settings["sharp"] and (change := first_change(old.settings, runner.settings)):
        raise old.other_settings(str(change))
    sizes = old.settings["n_demos"]
    for index in range(old.settings["n_prompts"]):
        rng = np.random.default_rng([runner.settings["rng"], index])
        places = rng.choice(len(task.probs), sizes[-1] + 1, p=task.probs).tolist()
        rng.random()  # an instruction that was drawn and never used
        draws[f"pairs/{index}"] = [places[-1], *places[:-1]]
        *demos, query = map(task.pair, places)
        for format, own in task.wordings.items():
            picks = rng.integers(len(own), size=len(places)).tolist()
            draws[f"wordings/{index}/{format}"] = query_first(format, picks)
            whole = Prompt(demos, *query, instructions=[own[i] for i in picks])
            if format < 5:
                whole = Prompt(demos, *query, instruction=own[picks[0]], repeat=format > 2)
            prompts = [whole.first(n) for n in sizes]
            orders = {f"shuffle/{index}/{format}/{n}": rng.permutation(n).tolist() for n in sizes}
            draws |= orders
            labels = tuple({"format": format, "prompt": index, "n_demos": n} for n in sizes)
            jobs.append(
                Job("shuffles", labels, (*prompts, *map(shuffled, prompts, orders.values())))
            )
    if not old.has_digest_of(jobs):
        raise old.other_settings()
    return old.take(jobs, [], draws)
