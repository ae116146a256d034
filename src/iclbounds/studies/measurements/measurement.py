"""What a measurement adds to a study of a task: jobs, tables, sentences and sections."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np

from iclbounds.adapters import defaults
from iclbounds.adapters.scorer import HasTemplates, Scorer
from iclbounds.confidence.intervals import difference_interval, paired_verdict
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.printing import counted
from iclbounds.studies.curves import Curve
from iclbounds.studies.engine.jobs import Job, Measurement, Row
from iclbounds.studies.plan import NO_INSTRUCTION, Plan
from iclbounds.studies.sections import Section


class Findings(Protocol):
    """What a measurement may read of a `Study`."""

    @property
    def settings(self) -> dict[str, Any]: ...
    @property
    def metadata(self) -> dict[str, Any]: ...
    @property
    def task_name(self) -> str | None: ...
    @property
    def measurements(self) -> dict[str, list[Row]]: ...
    @property
    def delta(self) -> float: ...
    @property
    def tolerance(self) -> float: ...
    @property
    def sharp(self) -> bool: ...
    @property
    def loss(self) -> dict[int, Curve]: ...
    @property
    def sensitivity(self) -> dict[tuple[int, int], Curve]: ...
    @property
    def label_error(self) -> dict[int, Curve]: ...
    @property
    def label_loss(self) -> dict[int, Curve]: ...
    @property
    def tables(self) -> dict[str, list[Row]]: ...


class TaskMeasurement(Measurement):
    """A measurement of `run_study`. The methods that read a study are called only if it ran."""

    #: The names of the tables that `summaries` gives.
    summary_tables: ClassVar[tuple[str, ...]] = ()

    #: The first format version of a checkpoint that holds its jobs, which follow all older ones.
    first_version: ClassVar[int] = 2

    #: Whether it has jobs only when the user asks, so that it is never left out.
    is_asked_for: ClassVar[bool] = False

    def jobs(self, plan: Plan, drawn: Sequence[Job]) -> Iterable[Job]:
        """Yield its jobs, unless `version1` has frozen them. `drawn` are the frozen ones."""
        return ()

    def summaries(self, study: Findings) -> dict[str, list[Row]]:
        """Return the tables that follow from its rows."""
        return {}

    def answers(self, study: Findings) -> Iterable[str]:
        """Yield its findings, as plain sentences."""
        return ()

    def sections(self, study: Findings) -> Iterable[Section]:
        """Yield its parts of the report."""
        return ()


def grouped(rows: Iterable[Row], *columns: str) -> dict[tuple[Any, ...], list[Row]]:
    """Return the rows for each value of these columns."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[name] for name in columns)].append(row)
    return groups


def column_of(rows: Iterable[Row], name: str) -> Floats:
    """Return one column as numbers."""
    return np.array([row[name] for row in rows], dtype=float)


def losses_by(rows: Iterable[Row], column: str, width: int) -> dict[Any, Floats]:
    """Return the loss among the labels, or else 1 − q, by a column, with a row for each prompt."""

    def losses(group: list[Row]) -> Floats:
        if "loss" in group[0]:
            return column_of(group, "loss")
        return 0 - np.expm1(column_of(group, "log_prob"))

    return {
        value: checks.frozen(losses(group).reshape(-1, width))
        for (value,), group in grouped(rows, column).items()
    }


def judged_rows(study: Findings, plain: str, among_labels: str) -> tuple[list[Row], str]:
    """Return the rows by which rivals are judged, and the name of their loss."""
    if among_labels in study.measurements:
        return study.measurements[among_labels], "loss among the labels"
    return study.measurements[plain], "loss"


def loss_jobs(drawn: Sequence[Job]) -> list[Job]:
    """Return the jobs of the loss, in every format."""
    return [job for job in drawn if job.table == "samples"]


def main_jobs(plan: Plan, drawn: Sequence[Job]) -> list[Job]:
    """Return the loss's jobs under a correct instruction or, if none was given, under none."""
    format = 1 if plan.correct else NO_INSTRUCTION
    return [job for job in loss_jobs(drawn) if job.labels[0]["format"] == format]


def main_format(study: Findings) -> int:
    """Return the format of those jobs."""
    return 1 if 1 in study.loss else NO_INSTRUCTION


def rows_name(study: Findings) -> str:
    """Return what the prompts were drawn from, which is all that a guarantee covers."""
    total, distinct = study.settings["n_rows"], study.settings.get("n_distinct_rows")
    rows = counted(total, "distinct row" if distinct == total else "row")
    if distinct not in (None, total):
        rows += f" ({distinct:,} distinct)"
    return f"the {rows} of {study.task_name or 'the given table'}"


def under_own_template(
    measure: Callable[[Scorer, Sequence[Job]], Iterable[list[Row]]],
    scorer: HasTemplates,
    jobs: Sequence[Job],
) -> list[list[Row]]:
    """Return the rows of each job, measured under the template that it names."""
    found: dict[int, list[Row]] = {}
    for template in dict.fromkeys(job.labels[0]["template"] for job in jobs):
        own = {i: job for i, job in enumerate(jobs) if job.labels[0]["template"] == template}
        rows = measure(scorer.with_template(template), list(own.values()))
        found |= dict(zip(own, rows, strict=True))
    return [found[index] for index in range(len(jobs))]


def sweep_rows(scorer: Scorer, jobs: Sequence[Job]) -> Iterator[list[Row]]:
    """Yield for each job a row for each of its numbers of demonstrations."""
    table = defaults.sweeps(scorer, [job.prompts[0] for job in jobs], jobs[0].n_demos)
    for job, log_probs in zip(jobs, table, strict=True):
        points = zip(job.n_demos, log_probs, strict=True)
        yield [{**job.labels[0], "n_demos": n, "log_prob": value} for n, value in points]


def curve_rows(curve: Curve) -> Iterator[Row]:
    """Yield a curve's mean and bound at each N."""
    for n, mean, bound in zip(curve.n_demos, curve.mean, curve.bounds, strict=True):
        yield {"n_demos": n, "n_prompts": len(curve.samples), "mean": mean, "bound": bound.value}


def comparisons(losses: Mapping[str, Floats], delta: float, sharp: bool) -> Iterator[Row]:
    """Yield an interval for the difference in loss of each two rivals; all hold together."""
    pairs = list(itertools.combinations(losses, 2))
    for first, second in pairs:
        low, high = difference_interval(
            losses[first], losses[second], delta=delta / len(pairs), sharp=sharp
        )
        yield {
            "first": first,
            "second": second,
            "difference": float(np.mean(losses[first] - losses[second])),
            "low": low,
            "high": high,
            "verdict": paired_verdict(low, high),
        }


def leader_sentence(among: str, what: str, means: Mapping[str, float], compared: list[Row]) -> str:
    """Return which rival has the lowest mean, and from which others it cannot be told."""
    name, *rest = sorted(means, key=means.__getitem__)
    beaten = {
        row["second"] for row in compared if (row["first"], row["verdict"]) == (name, "better")
    }
    beaten |= {
        row["first"] for row in compared if (row["second"], row["verdict"]) == (name, "worse")
    }
    close = [f"“{other}”" for other in rest if other not in beaten]
    lead = f"{among}, “{name}” has the lowest {what}, {means[name]:.3g}"
    if close:
        return f"{lead}, but these data cannot tell it from {', '.join(close)}."
    return f"{lead}, and is better than each of the others."
