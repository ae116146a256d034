"""Decides what still holds in a checkpoint of format version 1.

That format has no fingerprint, and version 0.1.0 scored some layouts and models wrongly.
"""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from iclbounds.adapters.inspection import inspector_of
from iclbounds.adapters.scorer import Scorer
from iclbounds.studies import version1
from iclbounds.studies.engine.checkpoint import Stored
from iclbounds.studies.engine.jobs import Job, Row
from iclbounds.studies.engine.probe import gaps_in_rounding
from iclbounds.studies.engine.work import Work
from iclbounds.studies.engine.workers import measure
from iclbounds.studies.plan import Plan

_START_AGAIN = "Delete this file to start again, or choose another checkpoint"
_SPOTS_A_TABLE = {"samples": 8, "orderings": 1, "gradients": 1, "tokens": 1}
# Rounding reaches its limit in few rows, so that of many the root mean square is far below it.
_MANY_ROWS, _TYPICAL_GAP = 8, 0.25


def _released_identity(x: Any) -> str:
    return " ".join(str(x).split()).casefold()


def refuse_other_draw(plan: Plan, jobs: Sequence[Job], stored: Stored) -> None:
    """Refuse prompts that were drawn with two Unicode forms of one input taken as two inputs."""
    digest = stored.settings.get("prompts_digest")
    if stored.version > 1 or digest == version1.digest(jobs):
        return
    if digest == version1.digest(version1.draw_jobs(plan, _released_identity)):
        raise stored.refusal(
            "version 0.1.0 started it, and took one input in two Unicode forms for two inputs, so "
            "a query could be among its own demonstrations. The prompts are now drawn without that",
            _START_AGAIN,
        )


def whole_jobs(jobs: Sequence[Job], finished: dict[int, list[Row]]) -> dict[int, list[Row]]:
    """Return the finished jobs, without those that version 1 stored too little of."""

    def is_whole(job: Job, rows: list[Row]) -> bool:
        lacks_bytes = job.table == "tokens" and any("\ufffd" in str(row["token"]) for row in rows)
        return job.table != "paths" and not lacks_bytes  # a path lacks the model's own slope

    return {index: rows for index, rows in finished.items() if is_whole(jobs[index], rows)}


def refuse_other_tokens(scorer: Scorer, work: Work, stored: Stored) -> None:
    """Refuse finished work whose prompts are now tokenised in another way."""
    inspector = inspector_of(scorer)
    scored = [prompt for index in stored.finished for prompt in work.jobs[index].scored()]
    for prompt in [*work.probe_prompts, *scored]:
        if change := inspector.version1_change(prompt):
            was, now = change
            raise stored.refusal(
                "version 0.1.0 started it, and scored other tokens than the text holds, so its "
                "results cannot be mixed with new ones. A stop is now tokenised as inside a text, "
                "a cell is never a control token, and a chat is rendered on its real messages. For "
                f"the query {reprlib.repr(prompt.query)} it read {was} where {now} is right",
                _START_AGAIN,
            )


def _spots(jobs: Sequence[Job], stored: Stored) -> list[int]:
    """Return a few finished jobs of each table, spread evenly from the longest down."""
    by_length = sorted(stored.finished, key=lambda i: -len(repr(jobs[i].prompts)))
    spots = []
    for table, most in _SPOTS_A_TABLE.items():
        own = [index for index in by_length if jobs[index].table == table]
        spots += own[:: len(own) // most or 1][:most]
    return spots


def refuse_other_scores(scorer: Scorer, work: Work, stored: Stored) -> None:
    """Do a few finished jobs again, and refuse results that rounding does not explain."""
    is_local = inspector_of(scorer).tokens_a_pass is not None
    if not is_local or not (spots := _spots(work.jobs, stored)):
        return
    prompts, before, now = [], [], []
    for index in spots:
        job = work.jobs[index]
        (rows,) = measure(scorer, work.measurements[job.table], [job])
        for place, (old, new) in enumerate(zip(stored.finished[index], rows, strict=False)):
            is_swept = bool(job.n_demos)
            prompts.append(job.prompts[0].first(new["n_demos"]) if is_swept else job.prompts[place])
            before.append(old["log_prob"])
            now.append(new["log_prob"])
    gaps = gaps_in_rounding(scorer, prompts, before, now)
    is_shifted = len(gaps) >= _MANY_ROWS and np.sqrt(np.mean(gaps**2)) > _TYPICAL_GAP
    if gaps.max() > 1 or is_shifted:
        worst = int(gaps.argmax())
        raise stored.refusal(
            f"the query {reprlib.repr(prompts[worst].query)} had the log-probability "
            f"{float(before[worst]):.4g}, and now has {float(now[worst]):.4g}. Either it was "
            "started with another model, or version 0.1.0 scored this architecture wrongly",
            _START_AGAIN,
        )
