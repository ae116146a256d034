"""Sets of demonstrations, compared by their loss on queries that are in none of them."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np

from iclbounds.adapters import defaults
from iclbounds.adapters.scorer import Scorer
from iclbounds.confidence.intervals import paired_interval, paired_verdict
from iclbounds.confidence.upper_bounds import mean_bound
from iclbounds.core.checks import Floats
from iclbounds.studies.engine.jobs import Job, Row
from iclbounds.studies.measurements.measurement import Findings, TaskMeasurement, losses_by
from iclbounds.studies.measurements.path_slopes import slope_columns
from iclbounds.studies.sections import Section


class Candidates(TaskMeasurement):
    """A row for each set, query and ordering."""

    table = "orderings"
    first_columns: ClassVar = {
        "orderings": "candidate,prompt,query,",
        "candidates": "candidate,n_demos,mean,",
        "comparisons": "first,second,difference,",
    }

    def measure(self, scorer: Scorer, jobs: Sequence[Job]) -> Iterator[list[Row]]:
        prompts = [prompt for job in jobs for prompt in job.prompts]
        log_probs = iter(defaults.log_probs(scorer, prompts, alike=True))
        for job in jobs:
            yield [{**labels, "log_prob": next(log_probs)} for labels in job.labels]

    def summaries(self, study: Findings) -> dict[str, list[Row]]:
        rows, n_orderings = study.measurements[self.table], study.settings["n_orderings"]
        by_ordering = losses_by(rows, "candidate", n_orderings)
        losses = {name: each.mean(axis=1) for name, each in by_ordering.items()}
        ranked = [
            {
                "candidate": name,
                "n_demos": len(study.settings["candidates"][name]),
                "mean": losses[name].mean(),
                "bound": mean_bound(losses[name], delta=study.delta / len(losses)).value,
                **slope_columns(study, name),
            }
            for name in sorted(losses, key=lambda name: losses[name].mean())
        ]
        return {"candidates": ranked, "comparisons": list(_comparisons(losses, study.delta))}

    def answers(self, study: Findings) -> Iterator[str]:
        if "comparisons" not in study.tables:
            return
        leader, *rest = study.tables["candidates"]
        name, beaten = leader["candidate"], set()
        for row in study.tables["comparisons"]:
            if (row["first"], row["verdict"]) == (name, "better"):
                beaten.add(row["second"])
            if (row["second"], row["verdict"]) == (name, "worse"):
                beaten.add(row["first"])
        close = [f"“{row['candidate']}”" for row in rest if row["candidate"] not in beaten]
        lead = f"Of the candidate sets, “{name}” has the lowest held-out loss, {leader['mean']:.3g}"
        if close:
            yield f"{lead}, but these data cannot tell it from {', '.join(close)}."
        else:
            yield f"{lead}, and is better than each of the others."

    def sections(self, study: Findings) -> Iterator[Section]:
        yield Section(
            "Which demonstrations are better?",
            "The loss on queries that are in no set, over random orderings. The slope is the "
            "median over paths from a set's own first demonstration, asked again, to a held-out "
            "query. It is an estimate, and does not rank the sets: a confidently wrong model is "
            "flat too. The model slope is that of the two answers' own probabilities, without the "
            "moving target.",
            study.tables["candidates"],
        )
        yield Section(
            "The sets, two by two",
            "The first set's loss minus the second's, query by query. The intervals hold together.",
            study.tables.get("comparisons", []),
        )


def _comparisons(losses: Mapping[str, Floats], delta: float) -> Iterator[Row]:
    """Yield an interval for the difference in loss of each two sets; all hold together."""
    pairs = list(itertools.combinations(losses, 2))
    for first, second in pairs:
        low, high = paired_interval(losses[first], losses[second], delta / len(pairs))
        yield {
            "first": first,
            "second": second,
            "difference": float(np.mean(losses[first] - losses[second])),
            "low": low,
            "high": high,
            "verdict": paired_verdict(low, high),
        }
