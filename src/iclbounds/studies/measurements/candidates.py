"""Sets of demonstrations, compared by their loss on queries that are in none of them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from iclbounds.adapters import defaults
from iclbounds.adapters.scorer import Scorer
from iclbounds.confidence.intervals import mean_interval
from iclbounds.confidence.upper_bounds import mean_bound
from iclbounds.core.checks import Floats
from iclbounds.core.printing import rounded_down, rounded_up
from iclbounds.studies.engine.jobs import Job, Row
from iclbounds.studies.measurements.measurement import (
    Findings,
    TaskMeasurement,
    comparisons,
    judged_rows,
    leader_sentence,
    losses_by,
)
from iclbounds.studies.measurements.path_slopes import slope_columns
from iclbounds.studies.measurements.rival_labels import CandidateLabels
from iclbounds.studies.plan import Plan
from iclbounds.studies.sections import Section


class Candidates(TaskMeasurement):
    """A row for each set, query and ordering."""

    table = "orderings"
    summary_tables = ("candidates", "comparisons")

    def measure(self, scorer: Scorer, jobs: Sequence[Job]) -> Iterator[list[Row]]:
        prompts = [prompt for job in jobs for prompt in job.prompts]
        log_probs = iter(defaults.log_probs(scorer, prompts, alike=True))
        for job in jobs:
            yield [{**labels, "log_prob": next(log_probs)} for labels in job.labels]

    def _judged(self, study: Findings) -> tuple[list[Row], str]:
        return judged_rows(study, self.table, CandidateLabels.table)

    def summaries(self, study: Findings) -> dict[str, list[Row]]:
        rows, n_orderings = study.measurements[self.table], study.settings["n_orderings"]
        by_ordering = losses_by(rows, "candidate", n_orderings)
        judged = losses_by(self._judged(study)[0], "candidate", n_orderings)
        losses = {name: each.mean(axis=1) for name, each in judged.items()}
        share = study.delta / len(losses)
        ranked = [
            {
                "candidate": name,
                "n_demos": len(study.settings["candidates"][name]),
                "mean": losses[name].mean(),
                "bound": mean_bound(losses[name], delta=share, sharp=study.sharp).value,
                **slope_columns(study, name),
                **_order_columns(by_ordering[name], share, study.sharp),
            }
            for name in sorted(losses, key=lambda name: losses[name].mean())
        ]
        return {
            "candidates": ranked,
            "comparisons": list(comparisons(losses, study.delta, study.sharp)),
        }

    def answers(self, study: Findings) -> Iterator[str]:
        ranked = study.tables["candidates"]
        if "comparisons" in study.tables:
            means = {row["candidate"]: row["mean"] for row in ranked}
            compared = study.tables["comparisons"]
            what = f"held-out {self._judged(study)[1]}"
            yield leader_sentence("Of the candidate sets", what, means, compared)
        if study.settings.get("fixed_orders"):
            return
        for first, second in itertools.combinations(sets := study.settings["candidates"], 2):
            if sets[first] == sets[second]:
                yield (
                    f"“{first}” and “{second}” are one set, and sets are shown in random orders, "
                    "so their difference of 0 says nothing of order. To compare the orders as "
                    "given, set fixed_orders=True (--fixed-orders)."
                )
        if "order_effect" in ranked[0]:
            most = max(ranked, key=lambda row: row["order_effect"])
            yield (
                f"Another order of “{most['candidate']}” moves the answer's probability by "
                f"{most['order_effect']:.3g} on average ({rounded_down(most['order_low'])} to "
                f"{rounded_up(most['order_high'])}), the most of any set."
            )

    def sections(self, study: Findings) -> Iterator[Section]:
        order = "in the given order" if study.settings.get("fixed_orders") else "in random orders"
        yield Section(
            "Which demonstrations are better?",
            f"The {self._judged(study)[1]} on queries that are in no set, with the set {order}. "
            "The slope is the median over paths from a set's own first demonstration, asked "
            "again, to a held-out query. It is an estimate, and does not rank the sets: a "
            "confidently wrong model is flat too. The model slope is that of the two answers' own "
            "probabilities, without the moving target.",
            study.tables["candidates"],
        )
        yield Section(
            "The sets, two by two",
            "The first set's loss minus the second's, query by query. The intervals hold together.",
            study.tables.get("comparisons", []),
        )


def _order_columns(by_ordering: Floats, delta: float, sharp: bool) -> Row:
    """Return how far two random orderings differ, with an interval, if there are two."""
    if by_ordering.shape[1] < 2:
        return {}
    changes = np.abs(by_ordering[:, 0] - by_ordering[:, 1])
    low, high = mean_interval(changes, delta=delta, sharp=sharp)
    return {"order_effect": changes.mean(), "order_low": low, "order_high": high}


def in_given_order(job: Job, plan: Plan) -> Job:
    """Return a candidate's job with its demonstrations as the user listed them."""
    if "candidate" not in job.labels[0]:
        return job
    demos = plan.candidates[job.labels[0]["candidate"]]
    return job._replace(prompts=tuple(replace(each, demos=tuple(demos)) for each in job.prompts))
