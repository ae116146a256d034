"""What every run gives: rows, and the findings that follow from them."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.strict_json import strict
from iclbounds.files.versioned import envelope
from iclbounds.studies.rows import Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 4


class Finding(NamedTuple):
    """A sentence of a result, a table of it, or both.

    Attributes
    ----------
    sentence : str, optional
    table : str, optional
        The table's name in `Result.tables`.
    rows : sequence of dict, optional
        Its rows. Leave them out to show a measurement's own.
    heading, note : str, optional
        With a heading, the report shows the table, under the note.
    draw : callable, optional
        Makes a figure from the rows.
    shown : callable, optional
        Makes the rows that the report shows from those of the table.

    Examples
    --------
    >>> from iclbounds.studies import Finding
    >>> Finding("Order matters.", "swaps", [{"mean": 0.3}], heading="Swaps").table
    'swaps'
    """

    sentence: str = ""
    table: str = ""
    rows: Sequence[Row] | None = None
    heading: str = ""
    note: str = ""
    draw: "Callable[[list[Row]], Figure] | None" = None
    shown: Callable[[list[Row]], list[Row]] | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(ABC):
    """What a study, a chain function, a comparison or `when_to_trust` gives.

    `write_study`, `read_study`, `write_tables` and `write_report` take each of them.

    Attributes
    ----------
    settings, metadata : dict
        What was asked for, and the model's `Scorer.metadata`.
    measurements : dict
        The measured rows, by table.
    delta : float
    sharp : bool
        Whether the bounds on means are Gaffke's.
    example : str or None
        One prompt as the model read it.
    warnings : tuple of str
        What was warned of while it ran.

    Examples
    --------
    >>> from iclbounds import studies
    >>> from iclbounds.adapters import FunctionModel
    >>> model = FunctionModel(lambda pairs: [-0.1] * len(pairs), name="mine")
    >>> isinstance(studies.run_study(model, [("go", "went")]), studies.Result)
    True
    """

    #: Names the class in a stored file.
    _KIND: ClassVar[str]
    #: The fields that a stored file holds beside its tables.
    _STORED: ClassVar[tuple[str, ...]] = ("delta", "sharp", "settings", "metadata", "example")

    settings: dict[str, Any]
    metadata: dict[str, Any]
    measurements: dict[str, list[Row]]
    delta: float
    sharp: bool = False
    example: str | None = None
    warnings: tuple[str, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        vars(self).update(
            sharp=checks.flag("sharp", self.sharp),
            delta=checks.real("delta", self.delta, checks.OPEN_UNIT),
        )

    @property
    @abstractmethod
    def title(self) -> str:
        """The heading of its report."""

    @abstractmethod
    def _findings(self) -> Iterable[Finding]:
        """Yield the findings. The last sentence says what the bounds are over."""

    @abstractmethod
    def _keep_bounds(self) -> None:
        """Take the bounds and verdicts of the members from the stored tables."""

    @functools.cached_property
    def _found(self) -> list[Finding]:
        findings = list(self._findings())
        for finding in findings:
            checks.instance("each finding", finding, Finding)
            if finding.rows is not None and (
                not finding.table or finding.table in self.measurements
            ):
                raise InputError(
                    f"a finding's rows need a table of their own, got {finding.table!r}"
                )
        return findings

    @functools.cached_property
    def tables(self) -> dict[str, list[Row]]:
        """Every summary and measurement as a list of rows, for ``pandas.DataFrame``."""
        summaries = {each.table: list(each.rows) for each in self._found if each.rows}
        return strict(summaries) | self.measurements

    @functools.cached_property
    def answers(self) -> list[str]:
        """The findings in plain sentences, and last what the bounds are over."""
        return [finding.sentence for finding in self._found if finding.sentence]

    @functools.cached_property
    def _headings(self) -> list[Row]:
        shown = (each for each in self._found if each.heading and each.table in self.tables)
        return [{"table": each.table, "heading": each.heading, "note": each.note} for each in shown]


def sections(result: Result) -> list[Finding]:
    """Return the parts of the report. A stored table that no finding knows is shown plainly."""
    known = {each.table: each for each in result._found if each.heading}
    headings = {row["table"]: row for row in result._headings}
    parts = [known.get(name) or Finding(**row) for name, row in headings.items()]
    return [part._replace(rows=result.tables[part.table]) for part in parts]


def document(result: Result) -> dict[str, Any]:
    """Return what `write_study` stores."""
    content = {
        "kind": result._KIND,
        "answers": result.answers,
        "warnings": result.warnings,
        **{name: getattr(result, name) for name in result._STORED},
        "measured": list(result.measurements),
        "headings": result._headings,
    }
    return envelope("study", FORMAT_VERSION, strict(content) | {"tables": result.tables})


def from_document(kinds: Iterable[type[Result]], stored: dict[str, Any]) -> Result:
    """Return a result with the findings that were stored, in place of those of today's methods."""
    kind = {each._KIND: each for each in kinds}[stored["kind"]]
    tables, answers = stored["tables"], stored["answers"]
    if not (answers and all(isinstance(each, str) for each in [*answers, *stored["warnings"]])):
        raise ValueError("its answers are not sentences")
    if not all(isinstance(row, dict) for rows in tables.values() for row in rows):
        raise ValueError("its tables are not lists of rows")
    if not all(isinstance(stored[name], dict) for name in ("settings", "metadata")):
        raise ValueError("its settings or its metadata are not an object")
    result = kind(
        measurements={name: tables[name] for name in stored["measured"]},
        warnings=tuple(stored["warnings"]),
        **{name: stored[name] for name in kind._STORED},
    )
    vars(result).update(tables=tables, answers=list(answers))
    if "headings" in stored:
        vars(result)["_headings"] = [row for row in stored["headings"] if row["table"] in tables]
    result._keep_bounds()
    return result
