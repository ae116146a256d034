"""What a measurement adds to a study of a task: jobs, tables, sentences and sections."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Protocol

import numpy as np

from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.studies.curves import Curve
from iclbounds.studies.engine.jobs import Job, Measurement, Row
from iclbounds.studies.plan import Plan
from iclbounds.studies.sections import Section


class Findings(Protocol):
    """What a measurement may read of a `Study`."""

    @property
    def settings(self) -> dict[str, Any]: ...
    @property
    def measurements(self) -> dict[str, list[Row]]: ...
    @property
    def delta(self) -> float: ...
    @property
    def tolerance(self) -> float: ...
    @property
    def loss(self) -> dict[int, Curve]: ...
    @property
    def sensitivity(self) -> dict[tuple[int, int], Curve]: ...
    @property
    def tables(self) -> dict[str, list[Row]]: ...


class TaskMeasurement(Measurement):
    """A measurement of `run_study`. The methods that read a study are called only if it ran."""

    #: How the header of each of its tables starts, which tells its CSV file from a user's own.
    first_columns: ClassVar[Mapping[str, str]] = {}

    def jobs(self, plan: Plan) -> Iterable[Job]:
        """Yield its jobs, unless they are among those that `version1` has frozen."""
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
    """Return 1 − q for each value of a column, with a row for each prompt."""
    return {
        value: checks.frozen(0 - np.expm1(column_of(group, "log_prob")).reshape(-1, width))
        for (value,), group in grouped(rows, column).items()
    }
