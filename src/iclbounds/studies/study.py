"""The result of a study: its measurements, and the tables that follow from them."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.printing import confidence, counted
from iclbounds.studies.curves import Curve, tabulated
from iclbounds.studies.measurement import Measurement, table_of
from iclbounds.studies.measurements import SUMMARIES, built_in
from iclbounds.studies.measurements.accuracy import error_curves
from iclbounds.studies.measurements.candidates import Candidates, held_out_scope
from iclbounds.studies.measurements.common import BuiltIn, rows_name
from iclbounds.studies.measurements.labels import label_curves
from iclbounds.studies.measurements.loss import fit_in_table, loss_curves, sensitivity_curves
from iclbounds.studies.result import Finding, Result, Tables, as_tables
from iclbounds.studies.rows import grouped


@dataclass(frozen=True, kw_only=True, repr=False)
class Study(Result):
    """The `Result` of `run_study`. Print it for the answers.

    For another tolerance or δ, use ``dataclasses.replace(study, tolerance=0.05)``. That call
    recomputes the bounds and verdicts, even for a study that was opened from a file.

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

    _KIND, _MAIN_TABLE = "study", "loss"
    _STORED = (*Result._STORED, "tolerance", "task_name")

    tolerance: float
    task_name: str | None = None
    _also: tuple[Measurement, ...] = field(default=(), compare=False)

    def _check_settings(self) -> None:
        checks.real("tolerance", self.tolerance, checks.OPEN_UNIT)
        if self.sharp and self.settings.keys() & {"max_prompts", "each_once"}:
            raise InputError(
                "sharp needs independent prompts whose number is fixed beforehand, so it cannot "
                "be used with max_prompts or each_once"
            )
        if len(loss_curves(self)[0].samples) < self.settings["n_prompts"]:
            raise InputError("some of the study's samples are missing")

    @property
    def title(self) -> str:
        """The heading of its report."""
        rows = counted(self.settings["n_rows"], "row")
        return f"{self.metadata['model']} on {self.task_name or 'a task'} ({rows})"

    @functools.cached_property
    def loss(self) -> dict[int, Curve]:
        """The curve of 1 − q for each format; 0 stands for no instruction."""
        rows = grouped(self.tables["loss"], "format")
        return {
            format: tabulated(curve, rows[format], fit=fit_in_table(self, format))
            for format, curve in loss_curves(self).items()
        }

    @functools.cached_property
    def sensitivity(self) -> dict[tuple[int, int], Curve]:
        """The curve of Eq. 30's left side for the formats (1, 2), (3, 4) and (5, 6)."""
        rows = grouped(self.tables.get("sensitivity", []), "formats")
        return {
            (a, b): tabulated(curve, rows[f"{a} and {b}"], fit=fit_in_table(self, (a, b)))
            for (a, b), curve in sensitivity_curves(self.loss).items()
        }

    @functools.cached_property
    def error(self) -> dict[int, Curve]:
        """For each format, the error rate of greedy decoding, if the model reports it."""
        return self._from_table("error", error_curves(self))

    @functools.cached_property
    def label_error(self) -> dict[int, Curve]:
        """With `labels`, for each format: how often the true label is not the likeliest."""
        return self._from_table("label_error", label_curves(self, "error"))

    @functools.cached_property
    def label_loss(self) -> dict[int, Curve]:
        """With `labels`, for each format: 1 minus the true label's normalised probability."""
        return self._from_table("label_loss", label_curves(self, "loss"))

    def _from_table(self, table: str, curves: dict[int, Curve]) -> dict[int, Curve]:
        rows = grouped(self.tables.get(table, []), "format")
        return {format: tabulated(curve, rows[format]) for format, curve in curves.items()}

    @property
    def _built_in(self) -> list[BuiltIn]:
        return [each for each in built_in() if each.table in self.measurements]

    def _analyse(self) -> Tables:
        return {k: rows for each in self._built_in for k, rows in each.analyse(self).items()}

    def _sentences(self) -> Iterator[str]:
        for each in self._built_in:
            yield from each.sentences(self)
        for table, reason in self.settings.get("left_out", {}).items():
            yield f"The table of {table} is left out: {reason}."
        yield self._scope()

    def _sections(self) -> Iterator[Finding]:
        for each in self._built_in:
            yield from each.sections(self)
        yield from (each for each in self._own_findings() if each.heading)

    def _add_users_findings(self) -> None:
        for finding in self._own_findings():
            place = -1 - len(self.settings.get("left_out", ()))
            self.answers[place:place] = filter(None, [finding.sentence])
            self.tables.update(as_tables({finding.table: finding.rows or ()}))

    def _own_findings(self) -> Iterator[Finding]:
        for measurement in (each for each in self._also if table_of(each) in self.measurements):
            for finding in measurement.findings(self):
                checks.instance("each finding", finding, Finding)
                name, taken = finding.table, {"", *SUMMARIES, *self.measurements}
                if finding.rows is not None and name in taken:
                    raise InputError(
                        "a finding's rows need a table of their own, but the table name "
                        f"{name!r} is empty or already in use"
                    )
                yield finding

    def _scope(self) -> str:
        over = f"over prompts drawn independently from {rows_name(self)}"
        if self.settings.get("each_once"):
            over = f"over {rows_name(self)}, each asked once, and over its random demonstrations"
        if "queries_digest" in self.settings:
            over += f", with demonstrations from {self.task_name or 'the task'}"
        sentences = [
            "The loss is 1 minus the answer's probability, and N is the number of demonstrations.",
            "The upper bounds of one curve hold simultaneously at all the measured N with "
            f"{confidence(self.delta)} confidence, and so do its lower bounds. They do not cover "
            "other N.",
            f"The bounds are on the mean {over}. The query is never among its own demonstrations.",
            "The bounds say nothing of other inputs: the mean over a wider task, of which these "
            "rows are a sample, may be higher.",
        ]
        if self.settings.get("each_once") and "queries_digest" in self.settings:
            sentences[-1] = (
                "If the queries are independent draws from a wider task, the bounds also hold "
                "for the mean over that task."
            )
        if self.settings.get("each_once"):
            sentences += self._asking_fewer()
        if self.sharp:
            sentences.append("The bounds use Gaffke's method, whose proof is a preprint.")
        return " ".join(sentences)

    def _asking_fewer(self) -> Iterator[str]:
        """Yield a sentence for each measurement that does not ask all the queries."""
        if max(self.loss) > 2 and (count := self.settings["n_other"]) < self.settings["n_rows"]:
            yield (
                f"Formats 3 and up ask only {count:,} of the queries, drawn without replacement, "
                "but their bounds are still on the mean over all the queries."
            )
        if Candidates.table in self.measurements:
            yield held_out_scope(self)
