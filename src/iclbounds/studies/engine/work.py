"""All that the engine is told about a study."""

import reprlib
from collections.abc import Iterable, Sequence
from typing import Any

from iclbounds.adapters.inspection import Inspector
from iclbounds.adapters.scorer import Scorer
from iclbounds.core.prompt import Prompt
from iclbounds.core.strict_json import strict
from iclbounds.studies.engine.checkpoint import Stored, is_number
from iclbounds.studies.engine.jobs import Job, Measurement, Row
from iclbounds.studies.engine.probe import first_change


class Work:
    """Jobs in a fixed order, with what a checkpoint needs to know them again.

    Parameters
    ----------
    jobs, measurements
    settings : dict
        A checkpoint resumes only under the same ones. They hold a "prompts_digest".
    probe_prompts : tuple of Prompt
        Two prompts whose scores identify the model, or none to take it on trust.
    optional : set of str
        The tables that are left out if the scorer cannot give them. Any other is refused.
    """

    def __init__(
        self,
        jobs: Sequence[Job],
        measurements: Iterable[Measurement],
        settings: dict[str, Any],
        probe_prompts: tuple[Prompt, ...],
        optional: Iterable[str] = (),
    ) -> None:
        self.jobs, self.settings, self.probe_prompts = jobs, settings, probe_prompts
        self.measurements = {measurement.table: measurement for measurement in measurements}
        self.optional = frozenset(optional)
        #: Prompts to show in the report, as the model read them.
        self.examples: list[Prompt] = []

    def header(self) -> dict[str, Any]:
        """Return what a checkpoint stores of the study."""
        return {"settings": self.settings}

    def culprit(self, inspector: Inspector, prompt: Prompt) -> str:
        """Return which of the user's inputs keeps a prompt from being scored."""
        return f"the prompt with the query {reprlib.repr(prompt.query)} cannot be scored"

    def kept(self, stored: Stored) -> dict[int, list[Row]]:
        """Return the finished jobs that still hold, or refuse a checkpoint of other work."""
        if change := first_change(stored.settings, self.settings):
            raise stored.refusal(f"it was started with other settings: {change}")
        for index, rows in stored.finished.items():
            if not (0 <= index < len(self.jobs) and self._belong_to(self.jobs[index], rows)):
                raise stored.refusal(
                    f"the line of job {index} is damaged", "Remove it to do that job again"
                )
        return stored.finished

    def refuse_stale(self, scorer: Scorer, stored: Stored) -> None:
        """Refuse a checkpoint that an earlier release scored in another way."""

    def _belong_to(self, job: Job, rows: list[Row]) -> bool:
        measurement = self.measurements[job.table]
        values = [row.get(measurement.column) for row in rows]
        expected = [strict(labels).items() for labels in job.labels]
        return (
            measurement.n_rows(job) in (None, len(rows))
            and all(map(is_number, values))
            and all(any(each <= row.items() for each in expected) for row in rows[:1])
        )
