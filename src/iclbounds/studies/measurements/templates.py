"""Several templates, compared on the same prompts."""

from collections.abc import Iterator, Sequence

from iclbounds.adapters.inspection import inspector_of
from iclbounds.adapters.scorer import HasTemplates
from iclbounds.core.errors import InputError
from iclbounds.studies.curves import Curve, keep_bounds
from iclbounds.studies.engine.jobs import Job, Row
from iclbounds.studies.measurements.measurement import (
    Findings,
    TaskMeasurement,
    comparisons,
    curve_rows,
    grouped,
    judged_rows,
    leader_sentence,
    losses_by,
    main_jobs,
    sweep_rows,
    under_own_template,
)
from iclbounds.studies.measurements.rival_labels import TemplateLabels
from iclbounds.studies.plan import Plan
from iclbounds.studies.sections import Section


class Templates(TaskMeasurement):
    """A row for each template, prompt and N."""

    table = "templates"
    needs = HasTemplates
    is_asked_for = True
    summary_tables = ("template_loss", "template_comparisons")

    def jobs(self, plan: Plan, drawn: Sequence[Job]) -> Iterator[Job]:
        for template in plan.templates:
            for job in main_jobs(plan, drawn):
                labels = {"template": template, **job.labels[0]}
                yield Job(self.table, (labels,), job.prompts, job.n_demos)

    def check(self, scorer: HasTemplates, job: Job) -> None:
        template = job.labels[0]["template"]
        try:
            inspector = inspector_of(scorer.with_template(template))
            for prompt in job.scored():
                inspector.encode(prompt)
        except InputError as error:
            raise InputError(f"under the template {template!r}, {error}") from None

    def measure(self, scorer: HasTemplates, jobs: Sequence[Job]) -> Iterator[list[Row]]:
        yield from under_own_template(sweep_rows, scorer, jobs)

    def _judged(self, study: Findings) -> tuple[list[Row], str]:
        return judged_rows(study, self.table, TemplateLabels.table)

    def _curves(self, study: Findings) -> dict[str, Curve]:
        """Return curves whose bounds all hold together, so that the winner's does too."""
        sizes = study.settings["n_demos"]
        losses = losses_by(self._judged(study)[0], "template", len(sizes))
        share = study.delta / len(losses)
        return {name: Curve(sizes, each, share, study.sharp) for name, each in losses.items()}

    def summaries(self, study: Findings) -> dict[str, list[Row]]:
        curves, sizes, compared = self._curves(study), study.settings["n_demos"], []
        for i, n in enumerate(sizes):
            losses = {name: curve.samples[:, i] for name, curve in curves.items()}
            compared += [
                {"n_demos": n, **row}
                for row in comparisons(losses, study.delta / len(sizes), study.sharp)
            ]
        means = [{"template": name, **row} for name, c in curves.items() for row in curve_rows(c)]
        return {"template_loss": means, "template_comparisons": compared}

    def answers(self, study: Findings) -> Iterator[str]:
        last = study.settings["n_demos"][-1]
        means = {name: float(curve.mean[-1]) for name, curve in self._curves(study).items()}
        rows = grouped(study.tables["template_comparisons"], "n_demos")[last,]
        yield leader_sentence(
            f"Of the templates at N = {last}", self._judged(study)[1], means, rows
        )

    def sections(self, study: Findings) -> Iterator[Section]:
        from iclbounds.plot.study_figures import plot_curves

        curves, rows = self._curves(study), study.tables["template_loss"]
        for (name,), own in grouped(rows, "template").items():
            keep_bounds(curves[name], own)
        yield Section(
            "Which template is better?",
            f"The {self._judged(study)[1]} under each template, on the same prompts.",
            rows,
            lambda _: plot_curves({repr(name): curve for name, curve in curves.items()}),
        )
        yield Section(
            "The templates, two by two",
            "The first one's loss minus the second's, on each prompt. The intervals hold together.",
            study.tables["template_comparisons"],
        )
