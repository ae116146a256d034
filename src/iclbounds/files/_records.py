"""A row as every format hands it over, and the wanted cells in it, nested or not."""

import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from iclbounds.core.errors import InputError
from iclbounds.files._request import Request, leading_names, listed


class Unreadable(str):
    """A cell that is refused if it is wanted, and does no harm in another column."""

    reason: str

    def __new__(cls, text: str, reason: str) -> "Unreadable":
        """Keep the cell's raw text, and why that is not its content."""
        cell = super().__new__(cls, text)
        cell.reason = reason
        return cell


class Selection:
    """Where the wanted columns are among a table's names."""

    def __init__(
        self, request: Request, names: Sequence[str], where: str, *, in_order: bool = False
    ) -> None:
        self.names = names
        self.places: list[int] = []
        #: What each column is called: as it was asked for, or else as the header has it.
        self.keys: list[str] = []
        #: The way into each cell, such as "stem" for "question.stem".
        self.paths: list[str] = []
        for order, column in enumerate(request.columns):
            place = order if in_order else column.find(names, where)
            self.places.append(place)
            if isinstance(column.chosen, str) and column.named_in(names):
                self.keys.append(column.chosen)
                self.paths.append(_after(names[place], column.chosen))
            else:
                self.keys.append(names[place].strip() or f"column{place}")
                self.paths.append("")
        seen = set()
        for key, *field in zip(self.keys, self.places, self.paths, strict=True):
            if tuple(field) in seen:
                raise InputError(
                    f"{where}: the column {key!r} is chosen twice, and each column can be used "
                    "only once"
                )
            seen.add(tuple(field))
        self.further = [place for place in range(len(names)) if place not in self.places]
        self.is_nested = any(self.paths)


class Record(NamedTuple):
    """One row of data, and its place for messages."""

    unit: str
    number: int
    selection: Selection
    row: Sequence[Any]

    @property
    def where(self) -> str:
        """The place in words, such as "line 3"."""
        return f"{self.unit} {self.number}"

    def cells(self) -> list[Any]:
        """Return the wanted cells, in the order of the request."""
        selection = self.selection
        cells = [self.row[place] for place in selection.places]
        for cell in cells:
            if isinstance(cell, Unreadable):
                raise InputError(f"{self.where}: {cell.reason}")
        if not selection.is_nested:
            return cells
        return list(map(self._nested, cells, selection.paths, selection.keys))

    def list_lengths(self, n_columns: int) -> dict[str, int]:
        """Return the length of each list from which the first columns take an item."""
        lengths = {}
        selection = self.selection
        columns = zip(selection.places[:n_columns], selection.paths, selection.keys, strict=False)
        for place, path, key in columns:
            steps = path.split(".")
            for depth in (i for i, step in enumerate(steps) if step.isdecimal()):
                value = self._nested(self.row[place], ".".join(steps[:depth]), key)
                if isinstance(value, list):
                    lengths[key.rsplit(".", len(steps) - depth)[0]] = len(value)
        return lengths

    def _nested(self, value: Any, path: str, key: str) -> Any:
        while path:
            step, _, rest = path.partition(".")
            names = list(value) if isinstance(value, dict) else []
            if len(places := leading_names(path, names)) == 1:
                value, path = value[names[places[0]]], _after(names[places[0]], path)
            elif isinstance(value, list) and step in map(str, range(len(value))):
                value, path = value[int(step)], rest
            else:
                found = f"the keys {listed(names)}" if names else reprlib.repr(value)
                if isinstance(value, list):
                    whole = key.removesuffix(f".{path}")
                    found += f". To read every item, list {whole!r} among the input's columns"
                raise InputError(
                    f"{self.where}: {key!r} is missing: there is no {step!r} in {found}"
                )
        return value


def _after(name: str, path: str) -> str:
    """Return what is left of a path under the name that it starts with."""
    return ".".join(path.split(".")[name.count(".") + 1 :])
