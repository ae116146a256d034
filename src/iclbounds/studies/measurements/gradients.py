"""The gradient of the answer's probability in the instruction (Eq. 29)."""

from collections.abc import Iterator, Sequence

from iclbounds.adapters import defaults
from iclbounds.adapters.base import Adapter
from iclbounds.adapters.scorer import HasGradients, Scorer
from iclbounds.studies.engine.jobs import Job, Row
from iclbounds.studies.measurements.measurement import (
    Findings,
    TaskMeasurement,
    column_of,
    grouped,
)
from iclbounds.studies.sections import Section

_NORMS = ("prob_norm", "log_prob_norm", "token_norm")
_JOBS_A_CALL = 20  # enough for prompts of like length to fill their batches


class Gradients(TaskMeasurement):
    """Three norms for each prompt and N."""

    table = "gradients"
    needs = HasGradients
    option = "n_gradients"
    summary_tables = ("mean_gradients",)

    def jobs_a_call(self, scorer: Scorer) -> int:
        return _JOBS_A_CALL if isinstance(scorer, Adapter) else 1

    def measure(self, scorer: HasGradients, jobs: Sequence[Job]) -> Iterator[list[Row]]:
        found = iter(defaults.gradients(scorer, [each for job in jobs for each in job.scored()]))
        for job in jobs:
            rows = []
            for n, gradient in zip(job.n_demos, found, strict=False):
                values = {name: getattr(gradient, name) for name in ("log_prob", *_NORMS)}
                rows.append({**job.labels[0], "n_demos": n, **values})
            yield rows

    def summaries(self, study: Findings) -> dict[str, list[Row]]:
        means = []
        for (format, n), rows in grouped(
            study.measurements[self.table], "format", "n_demos"
        ).items():
            norms = {name: column_of(rows, name).mean() for name in _NORMS}
            means.append({"format": format, "n_demos": n, "n_prompts": len(rows), **norms})
        return {"mean_gradients": means}

    def sections(self, study: Findings) -> Iterator[Section]:
        from iclbounds.plot.study_figures import plot_gradients

        yield Section(
            "Gradients in the instruction",
            "The left side of Eq. 29 and two other norms, as means over prompts, without bounds. "
            "‖∇p‖ is small wherever p is, and a whole norm grows with the instruction's length.",
            study.tables["mean_gradients"],
            plot_gradients,
        )
