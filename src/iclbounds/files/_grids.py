"""Rows of cells, and the rows of data under a header."""

import contextlib
import itertools
import re
import reprlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from iclbounds.core.errors import InputError
from iclbounds.files._records import Record, Selection
from iclbounds.files._request import Request, folded, is_number

LINES_ABOVE_HEADER = 50


class Row(NamedTuple):
    """A row that is not blank."""

    line: int
    cells: list[Any]
    opens_with_hash: bool = False
    #: Whether quotes or a tab close its first cell, and so no comma that belongs to the text.
    has_closed_start: bool = False
    #: Whether it has a byte-order mark, as the first line of a joined file has.
    opens_file: bool = False

    @property
    def names(self) -> list[str]:
        """The cells as a header, which NumPy writes as a comment."""
        if self.opens_with_hash:
            return re.findall(r"[^\s,;#]+", " ".join(self.cells))
        return [cell if isinstance(cell, str) else "" for cell in self.cells]


class Grid:
    """One way to split a file into rows, from the header's line on if that was given."""

    def __init__(
        self,
        rows: Callable[[], Iterator[Row]],
        request: Request,
        *,
        unit: str = "line",
        advice: str = "",
        is_last_resort: bool = False,
        has_header: bool = False,
        is_json: bool = False,
    ) -> None:
        self._rows, self._start = rows, request.header or 1
        self.unit, self.advice = unit, advice
        self.is_last_resort, self.has_header, self.is_json = is_last_resort, has_header, is_json
        self.top: list[Row] = []
        with contextlib.suppress(InputError):  # the wrong delimiter may trip on quotes
            self.top.extend(itertools.islice(self.rows(), LINES_ABOVE_HEADER))
        self.uncommented = [row for row in self.top if not row.opens_with_hash]

    def rows(self) -> Iterator[Row]:
        """Return the rows anew."""
        return itertools.dropwhile(lambda row: row.line < self._start, self._rows())

    def where(self, row: Row) -> str:
        """Return a row's place in words."""
        return f"{self.unit} {row.line}"


class Table(NamedTuple):
    """A grid, the line of its header (0 if it has none), and the wanted columns."""

    grid: Grid
    header_line: int
    selection: Selection

    @property
    def width(self) -> int:
        """The number of cells in a row, without the nameless ones at the header's end."""
        names = self.selection.names
        if not self.header_line or self.grid.is_json:
            return len(names)
        named = [place for place, name in enumerate(names) if name.strip()]
        return max(*named, *self.selection.places) + 1

    def rows(self) -> Iterator[Row]:
        """Return the rows under the header, without R's row names."""
        rows = (row for row in self.grid.rows() if row.line > self.header_line)
        if not self._has_row_names():
            return rows
        return (row if row.opens_file else row._replace(cells=row.cells[1:]) for row in rows)

    def _has_row_names(self) -> bool:
        """Tell R's numbered rows, whose column the header leaves out, from a cell too many."""
        top = self.grid.uncommented
        rows = [row for row in top if row.line > self.header_line and not row.opens_file]
        return (
            all(len(row.cells) == len(self.selection.names) + 1 for row in rows)
            and all(row.has_closed_start and row.cells[0].isdecimal() for row in rows)
            and any(row.cells[-1].strip() for row in rows)
            and len({row.cells[0] for row in rows}) == len(rows)
        )


def fits(row: Row, table: Table, width: int) -> bool:
    """Return whether a row has a cell for each column, and none that a stray delimiter made."""
    beyond = row.cells[width:]
    if len(row.cells) < width or (beyond and table.grid.is_json):
        return False
    # A spreadsheet saves a note beside the table after an empty cell, and pads the header.
    is_padded = len(row.cells) == len(table.selection.names)
    return not "".join(beyond[:1] if is_padded else beyond).strip()


def body(table: Table, request: Request) -> Iterator[Record]:
    """Yield every row of data."""
    grid, selection, width = table.grid, table.selection, table.width
    header = [folded(name) for name in selection.names[:width]] if table.header_line else []
    for row in table.rows():
        if row.opens_with_hash and _is_comment(row, table, request):
            continue
        if len(row.cells) != width and not fits(row, table, width):
            raise _misfit(row, table)
        if header and _is_joined_header(row, header, grid):
            continue
        yield Record(grid.unit, row.line, selection, row.cells[:width])


def _misfit(row: Row, table: Table) -> InputError:
    advice = table.grid.advice
    if len(row.cells) < table.width:
        advice = (
            "Give the row a cell for each column, even an empty one; or if it is a note, remove it"
        )
    elif table.header_line and len(row.cells) == table.width + 1 and not table.grid.is_json:
        advice += ". If every row starts with its name, give that column a name in the header"
    return InputError(
        f"{table.grid.where(row)} has {len(row.cells)} cells where {table.width} are expected: "
        f"{reprlib.repr(row.cells)}. {advice}".strip()
    )


def _is_joined_header(row: Row, header: list[str], grid: Grid) -> bool:
    """Return whether a row is the header of a further file, and refuse one that only may be."""
    first = row.cells[0]
    if not row.opens_file and not (isinstance(first, str) and folded(first) in header):
        return False
    names = [folded(name) for name in row.names[: len(header)]]
    if row.opens_file and names != header:
        raise InputError(
            f"{grid.where(row)} starts another file, with a byte-order mark and without the same "
            f"header as the first file: {reprlib.repr(row.cells)}. Join only files that have the "
            "same columns"
        )
    if not row.opens_file and sorted(names) == sorted(header):
        raise InputError(
            f"{grid.where(row)} repeats the header. Remove that row; or if it is data, rename a "
            "column"
        )
    return row.opens_file


def _is_comment(row: Row, table: Table, request: Request) -> bool:
    """Tell a comment from a row whose first cell is a label such as "#2"."""
    places = table.selection.places
    is_full = len(row.cells) > max(places) and 0 not in places
    if not is_full or not any(is_number(row.cells[place]) for place in places):
        return True
    if request.quoted is None and not row.cells[0][1:2].strip():
        raise InputError(
            f"{table.grid.where(row)}, {reprlib.repr(row.cells)}, could be a comment or a row. "
            "Remove it; or if it is a row, remove the space after its #"
        )
    return False
