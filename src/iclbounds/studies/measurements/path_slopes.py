"""The slope of the path from a candidate's own first demonstration to a held-out query."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from iclbounds.adapters.inspection import inspector_of
from iclbounds.adapters.scorer import HasPaths, Scorer
from iclbounds.studies.engine.jobs import Job, Row
from iclbounds.studies.measurements.measurement import Findings, TaskMeasurement, column_of


class PathSlopes(TaskMeasurement):
    """A row for each path. The table of candidates shows their medians."""

    table = "paths"
    needs = HasPaths
    option = "n_paths"
    column = "slope"

    def jobs_a_call(self, scorer: Scorer) -> int:
        return 1

    def check(self, scorer: HasPaths, job: Job) -> None:
        inspector_of(scorer).align(*job.prompts)

    def measure(self, scorer: HasPaths, jobs: Sequence[Job]) -> Iterator[list[Row]]:
        for job in jobs:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "the anchor's own loss")  # it is a column instead
                path = scorer.path(*job.prompts)
            found = {
                "slope": path.slope.value,
                "converged": path.converged,
                "anchor_loss": path.loss[0],
                "model_slope": None if path.model_slope is None else path.model_slope.value,
            }
            yield [job.labels[0] | found]


def slope_columns(study: Findings, candidate: str) -> Row:
    """Return what one candidate's paths show, with None where there are none."""
    paths = study.measurements.get(PathSlopes.table, [])
    own = [row for row in paths if row["candidate"] == candidate]
    model_slopes = [row["model_slope"] for row in own if row.get("model_slope") is not None]
    return {
        "estimated_slope": np.median(column_of(own, "slope")) if own else None,
        "model_slope": np.median(model_slopes) if model_slopes else None,
        "share_converged": column_of(own, "converged").mean() if own else None,
        "anchor_loss": column_of(own, "anchor_loss").mean() if own else None,
    }
