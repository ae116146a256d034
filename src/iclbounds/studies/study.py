"""The result of a study: its measurements, and the tables that follow from them."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.printing import confidence, counted, printable
from iclbounds.studies.curves import Curve, keep_bounds
from iclbounds.studies.measurement import Measurement, table_of
from iclbounds.studies.measurements import built_in
from iclbounds.studies.measurements.accuracy import error_curves
from iclbounds.studies.measurements.candidates import Candidates, held_out_scope
from iclbounds.studies.measurements.common import rows_name
from iclbounds.studies.measurements.labels import label_curves
from iclbounds.studies.measurements.loss import (
    curve_names,
    loss_curves,
    sensitivity_curves,
    stored_fit,
)
from iclbounds.studies.result import Finding, Result, document
from iclbounds.studies.rows import grouped


@dataclass(frozen=True, kw_only=True, repr=False)
class Study(Result):
    """The `Result` of `run_study`. Print it for the answers.

    For other limits, use ``dataclasses.replace(study, tolerance=0.05)``. That works
    out the bounds and verdicts anew, also for a study that was opened with its stored ones.

    Attributes
    ----------
    tolerance : float
    task_name : str or None

    Examples
    --------
    >>> from iclbounds.adapters import LanguageModel
    >>> from iclbounds.studies import run_study
    >>> lm = LanguageModel.load("HuggingFaceTB/SmolLM2-135M")
    >>> list(run_study(lm, [("go", "went"), ("eat", "ate")], n_prompts=2).tables["loss"][0])
    ['format', 'n_demos', 'n_prompts', 'mean', 'low', 'bound', 'verdict']
    """

    _KIND = "study"
    _STORED = (*Result._STORED, "tolerance", "task_name")

    tolerance: float
    task_name: str | None = None
    _also: tuple[Measurement, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.real("tolerance", self.tolerance, checks.OPEN_UNIT)
        if self.sharp and self.settings.keys() & {"max_prompts", "each_once"}:
            raise InputError(
                "sharp needs independent prompts, and a number of them fixed beforehand"
            )

    @property
    def title(self) -> str:
        """The heading of its report."""
        rows = counted(self.settings["n_rows"], "row")
        return f"{self.metadata['model']} on {self.task_name or 'a task'} ({rows})"

    @functools.cached_property
    def loss(self) -> dict[int, Curve]:
        """The curve of 1 − q for each format; 0 stands for no instruction."""
        return loss_curves(self)

    @functools.cached_property
    def sensitivity(self) -> dict[tuple[int, int], Curve]:
        """The curve of Eq. 30's left side for the formats (1, 2), (3, 4) and (5, 6)."""
        return sensitivity_curves(self)

    @functools.cached_property
    def error(self) -> dict[int, Curve]:
        """For each format, how often greedy decoding writes another text; if the model can tell."""
        return error_curves(self)

    @functools.cached_property
    def label_error(self) -> dict[int, Curve]:
        """With `labels`, for each format: how often the true label is not the likeliest."""
        return label_curves(self, "error")

    @functools.cached_property
    def label_loss(self) -> dict[int, Curve]:
        """With `labels`, for each format: 1 minus the true label's share of their probability."""
        return label_curves(self, "loss")

    def _findings(self) -> Iterator[Finding]:
        for measurement in (*built_in(), *self._also):
            if table_of(measurement) in self.measurements:
                yield from measurement.findings(self)
        for table, reason in self.settings.get("left_out", {}).items():
            yield Finding(f"The table of {table} is left out: {reason}.")
        yield Finding(self._scope())

    def _scope(self) -> str:
        over = f"over prompts drawn independently from {rows_name(self)}"
        if self.settings.get("each_once"):
            over = f"over {rows_name(self)}, each asked once, and over its random demonstrations"
        if "queries_digest" in self.settings:
            over += f", with demonstrations from {self.task_name or 'the task'}"
        sentences = [
            "The loss is 1 minus the answer's probability, and N the number of demonstrations.",
            "A curve's upper bounds hold together, at the measured N only, with "
            f"{confidence(self.delta)} confidence, and so do its lower ones.",
            f"They bound the mean {over}. The query is never among its own demonstrations.",
            "They say nothing of other inputs: the mean over a wider task, of which these rows are "
            "a sample, may be higher.",
        ]
        if self.settings.get("each_once") and "queries_digest" in self.settings:
            sentences[-1] = (
                "If the queries are independent draws from a wider task, they bound its mean too."
            )
        if self.settings.get("each_once"):
            sentences += self._asking_fewer()
        if self.sharp:
            sentences.append("They are Gaffke's, whose proof is a preprint.")
        return " ".join(sentences)

    def _asking_fewer(self) -> Iterator[str]:
        """Yield a sentence for each measurement that does not ask all the queries."""
        if max(self.loss) > 2 and (count := self.settings["n_other"]) < self.settings["n_rows"]:
            yield (
                f"Formats 3 and up ask only {count:,} of the queries, drawn without replacement, "
                "and bound the same mean."
            )
        if Candidates.table in self.measurements:
            yield held_out_scope(self)

    def _keep_bounds(self) -> None:
        if len(self.loss[0].samples) < self.settings["n_prompts"]:
            raise ValueError("some of its samples are missing")
        for name in ("loss", "error", "label_error", "label_loss"):
            for format, curve in getattr(self, name).items():
                keep_bounds(curve, grouped(self.tables[name], "format")[format])
        for (a, b), curve in self.sensitivity.items():
            keep_bounds(curve, grouped(self.tables["sensitivity"], "formats")[f"{a} and {b}"])
        fits = {row["curve"]: stored_fit(row) for row in self.tables.get("fits", [])}
        for name, curve in curve_names(self).items():
            vars(curve)["fit"] = fits.get(name)

    def to_dict(self) -> dict[str, Any]:
        """Return the answers, settings and tables as strict JSON: what `write_study` stores."""
        return document(self)

    def __repr__(self) -> str:
        return "\n".join(map(printable, self.answers))
