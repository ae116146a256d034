"""What a reader asks of a table: which columns, and how the file was written."""

import numbers
import re
import reprlib
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from iclbounds.core import checks
from iclbounds.core.errors import InputError

_NUMBER = re.compile(r"[-+−]?(\d++([.,]\d*+)?|[.,]\d++)([eE][-+]?\d++)?")
#: A message lists no more than these.
MOST_NAMES = 30
_NAMES = reprlib.Repr()
_NAMES.maxlist, _NAMES.maxstring = MOST_NAMES, 80


def is_number(cell: Any) -> bool:
    """Return whether a cell is a decimal number, with a point or a comma."""
    return isinstance(cell, str) and _NUMBER.fullmatch(cell.strip()) is not None


def folded(name: str) -> str:
    """Return what two spellings of a column's name share."""
    return name.strip().casefold()


def listed(names: Sequence[Any]) -> str:
    """Return names for a message, whole unless they are very many or very long."""
    return _NAMES.repr(list(names))


def as_option(role: str, names: Sequence[str | int]) -> str:
    """Return the keyword, and the flags of a command, that choose these columns."""
    flags = " ".join(f"--{role}-column {shlex.quote(str(name))}" for name in names[:MOST_NAMES])
    flags += " ..." * (len(names) > MOST_NAMES)
    return f"{role}_column={listed(names) if len(names) > 1 else repr(names[0])} ({flags})"


def _is_count(value: Any, least: int) -> bool:
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    return is_whole and int(value) >= least


@dataclass(frozen=True)
class Column:
    """A column to find: what it holds, the names that it may have, and the one asked for."""

    role: str
    usual_names: tuple[str, ...]
    chosen: str | int | None = None
    #: Names that count only where no usual one is present.
    spare_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.chosen, str | None) and not _is_count(self.chosen, 0):
            raise InputError(
                f"{self.role}_column must be a name, or a number counting from 0; got "
                f"{reprlib.repr(self.chosen)}"
            )

    @property
    def number(self) -> int | None:
        """The place that was asked for. A command line gives it as text."""
        return int(str(self.chosen)) if re.fullmatch("[0-9]{1,9}", str(self.chosen)) else None

    def is_usual(self, name: str) -> bool:
        """Return whether a column of this kind often has that name."""
        return folded(name) in self.usual_names

    def named_in(self, names: Sequence[str]) -> list[int]:
        """Return the places in `names` of this column, or of the one that it is nested in."""
        if self.chosen is None:
            usual = [i for i, name in enumerate(names) if self.is_usual(name)]
            return usual or [i for i, name in enumerate(names) if folded(name) in self.spare_names]
        return leading_names(self.chosen, names) if isinstance(self.chosen, str) else []

    def matches(self, names: Sequence[str]) -> list[int]:
        """Return the places in `names` that could be this column, by name or else by number."""
        by_number = [self.number] if self.number is not None and self.number < len(names) else []
        return self.named_in(names) or by_number

    def find(self, names: Sequence[str], where: str) -> int:
        """Return this column's one place in `names`."""
        places = self.matches(names)
        if len(places) == 1:
            return places[0]
        if places:
            rivals = " and ".join(reprlib.repr(names[i]) for i in places[:5])
            problem = f"{rivals} could each be the {self.role}; found {listed(names)}"
        elif self.number is not None:
            problem = (
                f"there is no column {self.number} among the {len(names)} columns "
                f"{listed(names)}, which are numbered from 0"
            )
        else:
            wanted = repr(self.chosen) if self.chosen else " or ".join(self.usual_names)
            problem = f"no column is named {wanted}; found {listed(names)}"
        raise InputError(
            f"{where}: {problem}. Give its name with {self.role}_column= or --{self.role}-column, "
            "or if there is no header, give the columns' numbers, counting from 0"
        )


def leading_names(path: str, names: Sequence[str]) -> list[int]:
    """Return the places of the longest name that a path such as "question.stem" starts with."""
    while True:
        exact = [i for i, name in enumerate(names) if name == path]
        places = exact or [i for i, name in enumerate(names) if folded(name) == folded(path)]
        path = path.rpartition(".")[0]
        if places or not path:
            return places


@dataclass(frozen=True)
class Request:
    """One call of a reader. A `numeric` table may be split by spaces, and hold # comments."""

    columns: tuple[Column, ...]
    numeric: bool
    header: int | None
    sheet: str | int | None
    encoding: str | None
    quoted: bool | None

    def __post_init__(self) -> None:
        if self.quoted is not None:
            checks.flag("quoted", self.quoted)
        if not isinstance(self.encoding, str | None):
            raise InputError(f"encoding must be a name or None, got {reprlib.repr(self.encoding)}")
        if not (self.header is None or self.header is False or _is_count(self.header, 1)):
            raise InputError(
                "header must be the header's line number, counting from 1, or False (--header "
                f"none) if there is no header; got {reprlib.repr(self.header)}"
            )
        if not isinstance(self.sheet, str | None) and not _is_count(self.sheet, 0):
            raise InputError(
                f"sheet must be a name, or a number counting from 0; got {reprlib.repr(self.sheet)}"
            )

    @property
    def numbers(self) -> list[int] | None:
        """The columns' places, if all were asked for by number."""
        places = [column.number for column in self.columns if column.number is not None]
        return places if len(places) == len(self.columns) else None

    @property
    def chooses_nothing(self) -> bool:
        """Whether every column is left to its usual names."""
        return all(column.chosen is None for column in self.columns)

    @property
    def needs_further_columns(self) -> bool:
        """Whether the other columns must be seen, since they could belong to the task."""
        return any(c.chosen is None and c.role in ("input", "steps") for c in self.columns)

    def refuse_header(self, kind: str) -> None:
        """Refuse `header` for a format that has no row of names."""
        if self.header is not None:
            raise InputError(f"{kind} has no header row; leave out header= or --header")

    def refuse_sheet(self) -> None:
        """Refuse `sheet` for a file that is no workbook."""
        if self.sheet is not None:
            raise InputError("it is not an Excel workbook; leave out sheet= or --sheet")
