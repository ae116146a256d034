"""Sets of demonstrations, compared by their loss on queries that are in none of them."""

import itertools
from collections import Counter
from collections.abc import Iterator

import numpy as np

from iclbounds.backends.requests import Request
from iclbounds.confidence.intervals import mean_interval
from iclbounds.confidence.upper_bounds import mean_bound
from iclbounds.core.checks import Floats
from iclbounds.core.printing import rounded_down, rounded_up
from iclbounds.core.prompt import Prompt
from iclbounds.studies.draws import Draws
from iclbounds.studies.measurements.common import (
    Measured,
    RowPerRequest,
    among_labels,
    comparisons,
    judged_rows,
    leader_sentence,
)
from iclbounds.studies.plan import Plan
from iclbounds.studies.result import Finding, Tables
from iclbounds.studies.rows import Row, by_prompt, column_of, grouped, query_columns


def _orderings(draws: Draws, plan: Plan) -> Iterator[tuple[Row, Prompt]]:
    indices = range(draws._n_under_candidates)
    for name, index, ordering in itertools.product(
        plan.candidates, indices, range(plan.n_orderings)
    ):
        prompt = draws.under_candidate(name, index, ordering)
        yield {"candidate": name, **query_columns(index, prompt), "ordering": ordering}, prompt


class CandidateLabels(RowPerRequest):
    """With labels, the loss among them, by which the sets are then judged."""

    table = "candidate_labels"

    def asked(self, draws: Draws, plan: Plan) -> Iterator[tuple[Row, Request]]:
        for columns, prompt in _orderings(draws, plan) if plan.labels else ():
            yield columns, among_labels(prompt, plan.labels)


class PathSlopes(RowPerRequest):
    """The path from a set's own first demonstration, asked again, to a held-out query."""

    table = "paths"

    def asked(self, draws: Draws, plan: Plan) -> Iterator[tuple[Row, Request]]:
        for name, index in itertools.product(
            plan.candidates, range(min(plan.n_paths, draws._n_under_candidates))
        ):
            prompt = draws.under_candidate(name, index)
            anchor = Prompt(prompt.demos, *prompt.demos[0])
            yield (
                {"candidate": name, **query_columns(index, prompt)},
                Request("path", [anchor, prompt]),
            )


class Candidates(RowPerRequest):
    """A row for each set, query and ordering."""

    table = "orderings"

    def asked(self, draws: Draws, plan: Plan) -> Iterator[tuple[Row, Request]]:
        return (
            (columns, Request("log_prob", prompt)) for columns, prompt in _orderings(draws, plan)
        )

    def analyse(self, study: Measured) -> Tables:
        measured, _ = judged_rows(study, self.table, CandidateLabels.table)
        sets, plain = (
            study.settings["candidates"],
            grouped(study.measurements[self.table], "candidate"),
        )
        judged, share = grouped(measured, "candidate"), study.delta / len(sets)
        losses = {name: by_prompt(judged[name], "ordering").mean(axis=1) for name in sets}
        means = {name: float(each.mean()) for name, each in losses.items()}
        ranked = [
            {
                "candidate": name,
                "n_demos": len(sets[name]),
                "mean": means[name],
                "bound": mean_bound(losses[name], delta=share, sharp=study.sharp).value,
                **_slope_columns(study, name),
                **_order_columns(by_prompt(plain[name], "ordering"), share, study.sharp),
            }
            for name in sorted(means, key=means.__getitem__)
        ]
        return {"candidates": ranked, "comparisons": comparisons(losses, study.delta, study.sharp)}

    def sentences(self, study: Measured) -> Iterator[str]:
        _, what = judged_rows(study, self.table, CandidateLabels.table)
        ranked = study.tables["candidates"]
        if compared := study.tables.get("comparisons"):
            means = {row["candidate"]: row["mean"] for row in ranked}
            yield leader_sentence("Of the candidate sets", f"held-out {what}", means, compared)
        if not study.settings.get("fixed_orders"):
            yield from _on_order(study.settings["candidates"], ranked)

    def sections(self, study: Measured) -> Iterator[Finding]:
        _, what = judged_rows(study, self.table, CandidateLabels.table)
        order = "in the given order" if study.settings.get("fixed_orders") else "in random orders"
        yield Finding(
            table="candidates",
            heading="Which demonstrations are better?",
            note=f"The {what} on queries that are in no candidate set, with each set shown "
            f"{order}. The slope is the median over paths that start at a prompt whose query is "
            "the set's own first demonstration, and end at a held-out query. It is an estimate, "
            "and does not rank the sets, because a confidently wrong model also has a small "
            "slope. The model slope is the slope of the two answers' own probabilities; it "
            "leaves out the change of the target answer along the path.",
        )
        yield Finding(
            table="comparisons",
            heading="Pairwise comparisons of the sets",
            note="The first set's loss minus the second's, on the same queries. The intervals "
            "hold simultaneously.",
        )


def held_out_scope(study: Measured) -> str:
    """Return what the sets' bounds are over, in a study that asks each query once."""

    def queries(rows: list[Row]) -> Counter[tuple[str, str]]:
        return Counter({row["prompt"]: (row["query"], row["answer"]) for row in rows}.values())

    asked = queries(study.measurements[Candidates.table])
    # The rows of version 0.3.0 were drawn with replacement, and `dataclasses.replace` keeps them.
    if asked <= queries(study.measurements["samples"]):
        return (
            "The candidate sets' bounds are over the queries that are in no set, "
            f"{asked.total():,} in all, each asked once."
        )
    return (
        "The candidate sets' queries were drawn with replacement, so their bounds and verdicts "
        "hold for the given rows only, and for no wider task."
    )


def _on_order(sets: Row, ranked: list[Row]) -> Iterator[str]:
    for first, second in itertools.combinations(sets, 2):
        if sets[first] == sets[second]:
            yield (
                f"“{first}” and “{second}” contain the same demonstrations, and sets are shown in "
                "random orders, so their difference of 0 says nothing about the effect of order. "
                "To compare the orders as given, set fixed_orders=True (--fixed-orders)."
            )
    if "order_effect" in ranked[0]:
        most = max(ranked, key=lambda row: row["order_effect"])
        yield (
            f"Reordering “{most['candidate']}” changes the answer's probability by "
            f"{most['order_effect']:.3g} on average (confidence interval "
            f"{rounded_down(most['order_low'])} to {rounded_up(most['order_high'])}), which is "
            "the largest change of any set."
        )


def _order_columns(by_ordering: Floats, delta: float, sharp: bool) -> Row:
    """Return how far two random orderings differ, with an interval, if there are two."""
    if by_ordering.shape[1] < 2:
        return {}
    changes = np.abs(by_ordering[:, 0] - by_ordering[:, 1])
    low, high = mean_interval(changes, delta=delta, sharp=sharp)
    return {"order_effect": changes.mean(), "order_low": low, "order_high": high}


def _slope_columns(study: Measured, candidate: str) -> Row:
    """Return what one candidate's paths show, with None where there are none."""
    own = grouped(study.measurements.get(PathSlopes.table, []), "candidate").get(candidate, [])
    model_slopes = [row["model_slope"] for row in own if row.get("model_slope") is not None]
    return {
        "estimated_slope": np.median(column_of(own, "slope")) if own else None,
        "model_slope": np.median(model_slopes) if model_slopes else None,
        "share_converged": column_of(own, "converged").mean() if own else None,
        "anchor_loss": column_of(own, "anchor_loss").mean() if own else None,
    }
