"""What every run gives: measured rows, and the tables and sentences that follow from them.

A result is analysed once, when it is made. Its members then only read its tables, so a fresh result
and one that was opened from a file go by the same path.
"""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from iclbounds.core import checks
from iclbounds.core.printing import printable
from iclbounds.core.strict_json import strict
from iclbounds.files.versioned import envelope
from iclbounds.studies.rows import Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 4

Tables = Mapping[str, Iterable[Row]]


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
    ``dataclasses.replace(result, delta=0.01)`` analyses the same measurements again, or raises an
    error if the measurements cannot be analysed with the new setting.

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
        The warnings that were issued during the run.
    tables : dict
        Every summary and measurement as a list of rows, for ``pandas.DataFrame``.
    answers : list of str
        The findings in plain sentences, of which the last says what distribution the bounds refer
        to.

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
    #: The table that `to_latex` sets.
    _MAIN_TABLE: ClassVar[str]
    #: The fields that a stored file holds beside its tables.
    _STORED: ClassVar[tuple[str, ...]] = ("delta", "sharp", "settings", "metadata", "example")

    settings: dict[str, Any]
    metadata: dict[str, Any]
    measurements: dict[str, list[Row]]
    delta: float
    sharp: bool = False
    example: str | None = None
    warnings: tuple[str, ...] = field(default=(), compare=False)
    tables: dict[str, list[Row]] = field(init=False)
    answers: list[str] = field(init=False)
    _headings: list[Row] = field(init=False, compare=False)
    #: An earlier analysis: its "tables", and any "answers" and "headings". `replace` drops it.
    _analysis: InitVar[Mapping[str, Any] | None] = None

    def __post_init__(self, _analysis: Mapping[str, Any] | None) -> None:
        self._set("sharp", checks.flag("sharp", self.sharp))
        self._set("delta", checks.real("delta", self.delta, checks.OPEN_UNIT))
        self._check_settings()
        known = _analysis or {}
        self._set("tables", known.get("tables") or as_tables(self._analyse()) | self.measurements)
        self._set("answers", known.get("answers") or list(self._sentences()))
        self._add_users_findings()
        headings = known.get("headings") or [
            {"table": each.table, "heading": each.heading, "note": each.note}
            for each in self._sections()
        ]
        self._set("_headings", [row for row in headings if row["table"] in self.tables])

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _check_settings(self) -> None:  # noqa: B027
        """Refuse settings at which these measurements cannot be analysed."""

    def _add_users_findings(self) -> None:  # noqa: B027
        """Add to the tables and sentences. This comes last, so that it can read the members."""

    @property
    @abstractmethod
    def title(self) -> str:
        """The heading of its report."""

    @abstractmethod
    def _analyse(self) -> Tables:
        """Compute every bound and verdict, from the measurements and the settings alone."""

    @abstractmethod
    def _sentences(self) -> Iterable[str]:
        """Put the tables in words. The last sentence says what the bounds are over."""

    @abstractmethod
    def _sections(self) -> Iterable[Finding]:
        """Yield how the report shows each table. This computes nothing."""

    def to_dict(self) -> dict[str, Any]:
        """Return the answers, settings and tables as strict JSON: what `write_study` stores."""
        return document(self)

    def __repr__(self) -> str:
        return "\n".join(map(printable, self.answers))

    def _paper_table(self) -> tuple[list[Row], str]:
        """Return the rows that `to_latex` sets, and the note under them."""
        return self.tables[self._MAIN_TABLE], self.answers[-1]


def figure(function: str, drawn: Any = None, **options: Any) -> "Callable[[list[Row]], Figure]":
    """Return what draws a result, or else a table's rows, and only then loads matplotlib."""
    module = "iclbounds.plot.study_figures" if drawn is None else "iclbounds.plot"
    return lambda rows: getattr(importlib.import_module(module), function)(drawn or rows, **options)


def as_tables(summaries: Tables) -> dict[str, list[Row]]:
    """Return the tables that have any rows, as strict JSON."""
    return strict({name: rows for name, each in summaries.items() if (rows := list(each))})


def sections(result: Result) -> list[Finding]:
    """Return the parts of the report. A stored table that no section knows is shown plainly."""
    known = {each.table: each for each in result._sections()}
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
    return kind(
        measurements={name: tables[name] for name in stored["measured"]},
        warnings=tuple(stored["warnings"]),
        _analysis=stored,
        **{name: stored[name] for name in kind._STORED},
    )
