"""What a reader asks of a table: which columns, and how its text was written."""

import numbers
import re
import reprlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.files.atomic import FileName

_NUMBER = re.compile(r"[-+−]?(\d++([.,]\d*+)?|[.,]\d++)([eE][-+]?\d++)?")


def is_number(cell: str) -> bool:
    """Return whether a cell is a decimal number, with a point or a comma."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def _folded(name: str) -> str:
    return name.strip().casefold()


@dataclass(frozen=True)
class Column:
    """A column to find: what it holds, the names that it may have, and the one asked for."""

    role: str
    usual_names: tuple[str, ...]
    chosen: str | int | None = None
    #: Names that count only where no usual one is present.
    spare_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        is_index = isinstance(self.chosen, numbers.Integral) and not isinstance(self.chosen, bool)
        if not isinstance(self.chosen, str | None) and not (is_index and self.chosen >= 0):
            raise InputError(
                f"{self.role}_column must be a name, or a number from 0; "
                f"got {reprlib.repr(self.chosen)}"
            )

    @property
    def number(self) -> int | None:
        """The place that was asked for. A command line gives it as text."""
        return int(str(self.chosen)) if re.fullmatch("[0-9]{1,9}", str(self.chosen)) else None

    def is_usual(self, name: Any) -> bool:
        """Return whether a column of this kind often has that name."""
        return isinstance(name, str) and _folded(name) in self.usual_names

    def named_in(self, names: Sequence[str]) -> list[int]:
        """Return the places in `names` that have this column's name."""
        if self.chosen is None:
            usual = [i for i, name in enumerate(names) if self.is_usual(name)]
            return usual or [i for i, name in enumerate(names) if _folded(name) in self.spare_names]
        if not isinstance(self.chosen, str):
            return []
        exact = [i for i, name in enumerate(names) if name == self.chosen]
        return exact or [i for i, name in enumerate(names) if _folded(name) == _folded(self.chosen)]

    def matches(self, names: Sequence[str]) -> list[int]:
        """Return the places in `names` that could be this column, by name or else by number."""
        by_number = [self.number] if self.number is not None and self.number < len(names) else []
        return self.named_in(names) or by_number

    def find(self, names: Sequence[str], where: str) -> int:
        """Return this column's one place in `names`."""
        places = self.matches(names)
        if len(places) == 1:
            return places[0]
        found = reprlib.repr(list(names))
        if places:
            rivals = " and ".join(reprlib.repr(names[i]) for i in places[:5])
            problem = f"{rivals} could each be the {self.role}"
        elif self.number is not None:
            problem = f"there is no column {self.number} among the {len(names)} of {found}"
        else:
            wanted = repr(self.chosen) if self.chosen else " or ".join(self.usual_names)
            problem = f"no column is named {wanted}; found {found}"
        raise InputError(
            f"{where}: {problem}. Give its name with {self.role}_column= or --{self.role}-column, "
            "or with no header, both columns' numbers from 0"
        )


class Record(NamedTuple):
    """The wanted cells of one row, and the row's place for messages."""

    unit: str
    number: int
    cells: Sequence[Any]

    @property
    def where(self) -> str:
        """The place in words, such as "line 3"."""
        return f"{self.unit} {self.number}"


@dataclass(frozen=True)
class Request:
    """One call of a reader. A `numeric` table may be split by spaces, and hold # comments."""

    file: FileName
    columns: tuple[Column, Column]
    numeric: bool
    encoding: str | None
    quoted: bool | None

    def __post_init__(self) -> None:
        if self.quoted is not None:
            checks.flag("quoted", self.quoted)
        if not isinstance(self.encoding, str | None):
            raise InputError(f"encoding must be a name or None, got {reprlib.repr(self.encoding)}")

    @property
    def numbers(self) -> list[int] | None:
        """The columns' places, if all were asked for by number."""
        places = [column.number for column in self.columns if column.number is not None]
        return places if len(places) == len(self.columns) else None

    def is_header(self, names: Sequence[str]) -> bool:
        """Return whether a row holds every column that was asked for by name."""
        if self.numbers is not None:
            return all(column.named_in(names) for column in self.columns)
        return all(column.matches(names) for column in self.columns)

    def places(self, names: Sequence[str], where: str) -> list[int]:
        """Return the place of each column in `names`."""
        places = [column.find(names, where) for column in self.columns]
        if len(set(places)) < len(places):
            raise InputError(f"{where}: the column {names[places[0]]!r} cannot serve twice")
        return places

    def opens_with_header(self, first: Sequence[Any], where: str) -> bool:
        """Return whether the first row is a header, where columns are taken by number."""
        places = self.places(list(map(str, first)), where)
        if self.numeric:
            return not any(is_number(str(first[place])) for place in places)
        usual = [c.is_usual(first[place]) for c, place in zip(self.columns, places, strict=True)]
        if all(usual):
            return True
        counted = [cell for cell in first if cell != ""]
        if any(usual) or counted == list(map(str, range(len(counted)))):  # as pandas names them
            self.warn(
                f"{where}, {reprlib.repr(list(first))}, is taken as a header. If it is data, "
                "add a header above it"
            )
            return True
        return False

    def warn(self, message: str) -> None:
        """Warn of something in the file."""
        warnings.warn(f"{self.file}: {message}", stacklevel=1)
