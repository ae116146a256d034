"""The loss among the labels under each template and each candidate, by which those are judged."""

from collections.abc import Iterator, Sequence

from iclbounds.adapters.scorer import HasTemplates
from iclbounds.studies.engine.jobs import Job, Row
from iclbounds.studies.measurements.label_sets import AmongLabels, label_job
from iclbounds.studies.measurements.measurement import main_jobs, under_own_template
from iclbounds.studies.plan import Plan


class TemplateLabels(AmongLabels):
    """A row for each template, prompt and N."""

    table = "template_labels"
    needs = HasTemplates
    is_asked_for = True
    first_version = 3

    def jobs(self, plan: Plan, drawn: Sequence[Job]) -> Iterator[Job]:
        for template in plan.templates if plan.labels else ():
            for job in main_jobs(plan, drawn):
                named = job._replace(labels=({"template": template, **job.labels[0]},))
                yield label_job(self.table, named, plan.labels)

    def measure(self, scorer: HasTemplates, jobs: Sequence[Job]) -> Iterator[list[Row]]:
        yield from under_own_template(super().measure, scorer, jobs)


class CandidateLabels(AmongLabels):
    """A row for each set, query and ordering."""

    table = "candidate_labels"
    first_version = 3

    def jobs(self, plan: Plan, drawn: Sequence[Job]) -> Iterator[Job]:
        for job in drawn if plan.labels else ():
            if job.table == "orderings":
                yield label_job(self.table, job, plan.labels)
