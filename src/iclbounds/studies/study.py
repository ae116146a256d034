"""The result of a study: its measurements, and the tables that follow from them."""

import functools
from dataclasses import dataclass
from typing import Any

from iclbounds.core import checks
from iclbounds.core.printing import confidence, printable
from iclbounds.core.strict_json import strict
from iclbounds.files.versioned import envelope
from iclbounds.studies.curves import Curve, keep_bounds
from iclbounds.studies.engine.jobs import Row
from iclbounds.studies.measurements import MEASUREMENTS
from iclbounds.studies.measurements.label_sets import label_curves
from iclbounds.studies.measurements.loss import (
    curve_names,
    loss_curves,
    sensitivity_curves,
    stored_fit,
)
from iclbounds.studies.measurements.measurement import TaskMeasurement, grouped, rows_name
from iclbounds.studies.measurements.written import is_missing_the_answer, missed_answer_sentence

FORMAT_VERSION = 3


@dataclass(frozen=True, repr=False)
class Study:
    """The result of `run_study` or `read_study`. Print it for the answers.

    For other limits, use ``dataclasses.replace(study, tolerance=0.05, sharp=True)``. That works
    out the bounds and verdicts anew, also for a study that was opened with its stored ones.

    Attributes
    ----------
    settings, metadata : dict
        What was asked for, and the model's `Scorer.metadata`.
    measurements : dict
        The rows that the model gave, by table.
    delta, tolerance : float
    task_name, example : str or None
        For the report: the task's name, and one prompt as the model read it.
    sharp : bool
        Whether the bounds are Gaffke's.

    Examples
    --------
    >>> from iclbounds.adapters import LanguageModel
    >>> from iclbounds.studies import run_study
    >>> lm = LanguageModel.load("HuggingFaceTB/SmolLM2-135M")
    >>> list(run_study(lm, [("go", "went"), ("eat", "ate")], n_prompts=2).tables["loss"][0])
    ['format', 'n_demos', 'n_prompts', 'mean', 'bound']
    """

    settings: dict[str, Any]
    metadata: dict[str, Any]
    measurements: dict[str, list[Row]]
    delta: float
    tolerance: float
    task_name: str | None = None
    example: str | None = None
    sharp: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "sharp", checks.flag("sharp", self.sharp))
        checks.real("delta", self.delta, checks.OPEN_UNIT)
        checks.real("tolerance", self.tolerance, checks.OPEN_UNIT)

    @functools.cached_property
    def loss(self) -> dict[int, Curve]:
        """The curve of 1 − q for each format; 0 stands for no instruction."""
        return loss_curves(self)

    @functools.cached_property
    def sensitivity(self) -> dict[tuple[int, int], Curve]:
        """The curve of Eq. 30's left side for the formats (1, 2), (3, 4) and (5, 6)."""
        return sensitivity_curves(self)

    @functools.cached_property
    def label_error(self) -> dict[int, Curve]:
        """With `labels`, for each format: how often the true label is not the likeliest."""
        return label_curves(self, "error")

    @functools.cached_property
    def label_loss(self) -> dict[int, Curve]:
        """With `labels`, for each format: 1 minus the true label's share of their probability."""
        return label_curves(self, "loss")

    @functools.cached_property
    def tables(self) -> dict[str, list[Row]]:
        """Every summary and measurement as a list of rows, for ``pandas.DataFrame``."""
        tables: dict[str, list[Row]] = {}
        for measurement in measured_in(self):
            tables |= measurement.summaries(self)
        return strict({name: rows for name, rows in (tables | self.measurements).items() if rows})

    @functools.cached_property
    def answers(self) -> list[str]:
        """The findings in plain sentences, and last what the bounds are over."""
        findings = [sentence for each in measured_in(self) for sentence in each.answers(self)]
        if is_missing_the_answer(self):
            findings.insert(0, missed_answer_sentence(self))
        for table, reason in self.settings.get("left_out", {}).items():
            findings.append(f"The table of {table} is left out: {reason}.")
        scope = (
            "The loss is 1 minus the answer's probability, and N the number of demonstrations. The "
            "bounds of each curve hold together, at the measured N only, with "
            f"{confidence(self.delta)} confidence. They bound the mean over prompts drawn "
            f"independently from {rows_name(self)}, with the query never among its own "
            "demonstrations. They say nothing of other inputs: the mean over a wider task, of "
            "which these rows are a sample, may be higher."
        )
        if self.sharp:
            scope += " They are Gaffke's, whose proof is a preprint."
        return [*findings, scope]

    def to_dict(self) -> dict[str, Any]:
        """Return the answers, settings and tables as strict JSON: what `write_study` stores."""
        names = ["answers", "delta", "tolerance", "sharp", "settings", "metadata", "tables"]
        names += [name for name in ("task_name", "example") if getattr(self, name) is not None]
        content = strict({name: getattr(self, name) for name in names})
        return envelope("study", FORMAT_VERSION, content)

    def __repr__(self) -> str:
        return "\n".join(map(printable, self.answers))


def measured_in(study: Study) -> list[TaskMeasurement]:
    """Return the measurements of which the study has rows."""
    return [each for each in MEASUREMENTS if study.measurements.get(each.table)]


def keep_stored(study: Study, tables: dict[str, list[Row]], answers: list[str]) -> None:
    """Give a study the findings that were stored, in place of those of today's methods."""
    if not (isinstance(answers, list) and answers and all(isinstance(s, str) for s in answers)):
        raise ValueError("its answers are not sentences")
    if len(study.loss[0].samples) != study.settings["n_prompts"]:
        raise ValueError("some of its samples are missing")
    for name in ("loss", "label_error", "label_loss"):
        for format, curve in getattr(study, name).items():
            keep_bounds(curve, grouped(tables[name], "format")[format,])
    for (a, b), curve in study.sensitivity.items():
        keep_bounds(curve, grouped(tables["sensitivity"], "formats")[f"{a} and {b}",])
    fits = {row["curve"]: stored_fit(row) for row in tables.get("fits", [])}
    for name, curve in curve_names(study).items():
        vars(curve)["fit"] = fits.get(name)
    vars(study).update(tables=tables, answers=answers)
