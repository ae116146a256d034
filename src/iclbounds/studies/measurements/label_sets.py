"""Classification: the error among a set of labels, and the loss normalised over them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from iclbounds.adapters import defaults
from iclbounds.adapters.scorer import Scorer
from iclbounds.core.checks import Floats
from iclbounds.core.printing import rounded_up
from iclbounds.studies.curves import Curve
from iclbounds.studies.engine.jobs import Job, Row
from iclbounds.studies.measurements.measurement import (
    Findings,
    TaskMeasurement,
    column_of,
    curve_rows,
    grouped,
    loss_jobs,
    main_format,
    rows_name,
)
from iclbounds.studies.plan import Plan
from iclbounds.studies.sections import Section

#: Closer than this many nats, two labels are tied: rounding must not pick the winner.
_TIE = 1e-9


def label_job(table: str, job: Job, labels: Sequence[Any]) -> Job:
    """Return a job that scores every label, the true one first, on each prompt of another job."""
    prompts = [
        replace(prompt, answer=label)
        for prompt in job.scored()
        for label in [prompt.answer, *(x for x in labels if str(x) != str(prompt.answer))]
    ]
    columns = tuple({**job.labels[0], "n_demos": n} for n in job.n_demos) or job.labels
    return Job(table, columns, tuple(prompts))


class AmongLabels(TaskMeasurement):
    """The error and the loss among the labels, for each row of a `label_job`."""

    needs: ClassVar[type] = Scorer
    column = "loss"

    def measure(self, scorer: Any, jobs: Sequence[Job]) -> Iterator[list[Row]]:
        log_probs = defaults.grouped_log_probs(scorer, [job.prompts for job in jobs])
        for job, found in zip(jobs, log_probs, strict=True):
            by_row = zip(job.labels, found.reshape(len(job.labels), -1), strict=True)
            yield [columns | _judged(among) for columns, among in by_row]


class LabelSets(AmongLabels):
    """A row for each format, prompt and N."""

    table = "labels"
    summary_tables = ("label_error", "label_loss")

    def jobs(self, plan: Plan, drawn: Sequence[Job]) -> Iterator[Job]:
        for job in loss_jobs(drawn) if plan.labels else ():
            yield label_job(self.table, job, plan.labels)

    def summaries(self, study: Findings) -> dict[str, list[Row]]:
        tables = {"label_error": study.label_error, "label_loss": study.label_loss}
        return {
            name: [
                {"format": format, **row}
                for format, curve in curves.items()
                for row in curve_rows(curve)
            ]
            for name, curves in tables.items()
        }

    def answers(self, study: Findings) -> Iterator[str]:
        format = main_format(study)
        error, loss = study.label_error[format], study.label_loss[format]
        condition = "under a correct instruction" if format else "with no instruction"
        top, n = float(error.bounds[-1]), error.n_demos
        sentence = (
            f"Among the {len(study.settings['labels'])} labels, the error {condition} is "
            f"{error.mean[0]:.3g} at N = {n[0]} and {error.mean[-1]:.3g} at N = {n[-1]}, where it "
            f"is at most {rounded_up(top)}."
        )
        if (baseline := _baseline(study)) is not None:
            verdict = "is better than" if top < baseline else "does not clearly beat"
            sentence += (
                f" That {verdict} always giving the commonest label, which is wrong on "
                f"{baseline:.3g} of {rows_name(study)}."
            )
        yield sentence
        yield (
            f"The loss among the labels goes from {loss.mean[0]:.3g} to {loss.mean[-1]:.3g}. "
            "Unlike the plain loss, it does not fall when the model learns only the format."
        )

    def sections(self, study: Findings) -> Iterator[Section]:
        from iclbounds.plot.study_figures import plot_loss

        notes = {
            "error": "How often the true label is not the likeliest; a tie is broken at random.",
            "loss": "1 minus the true label's share of the probability of all the labels.",
        }
        for column, note in notes.items():
            name = f"{column} among the labels"
            draw = partial(plot_loss, name=name, baseline=_baseline(study))
            yield Section(f"The {name}", note, study.tables[f"label_{column}"], draw)


def _judged(log_probs: Floats) -> Row:
    """Return the error and the loss of the first label among all."""
    top = log_probs.max()
    gaps = np.zeros_like(log_probs) if top == -np.inf else log_probs - top
    is_likeliest, weights = gaps >= -_TIE, np.exp(gaps)
    return {
        "error": 1 - is_likeliest[0] / is_likeliest.sum(),
        "loss": min(1.0, weights[1:].sum() / weights.sum()),
    }


def _baseline(study: Findings) -> float | None:
    """Return the least error, and loss, of a constant answer. Older studies did not record it."""
    counts = study.settings.get("label_counts")
    return None if counts is None else 1 - max(counts) / sum(counts)


def label_curves(study: Findings, column: str) -> dict[int, Curve]:
    """Return the curve of "error" or of "loss" for each format."""
    sizes, rows = study.settings["n_demos"], study.measurements.get(LabelSets.table, [])
    return {
        format: Curve(
            sizes, column_of(own, column).reshape(-1, len(sizes)), study.delta, study.sharp
        )
        for (format,), own in grouped(rows, "format").items()
    }
