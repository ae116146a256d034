"""Finds the header among rows of cells, and takes the wanted columns from the rows under it."""

import contextlib
import itertools
import re
import reprlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from iclbounds.core.errors import InputError
from iclbounds.files._request import Record, Request, is_number

LINES_ABOVE_HEADER = 50


class Row(NamedTuple):
    """A row that is not blank."""

    line: int
    cells: list[str]
    opens_with_hash: bool = False

    @property
    def names(self) -> list[str]:
        """The cells as a header, which NumPy writes as a comment."""
        if self.opens_with_hash:
            return re.findall(r"[^\s,;#]+", " ".join(self.cells))
        return self.cells


class Grid:
    """One way to split a file into rows."""

    def __init__(
        self,
        rows: Callable[[], Iterator[Row]],
        *,
        unit: str = "line",
        advice: str = "",
        is_last_resort: bool = False,
        has_header: bool = False,
    ) -> None:
        self.rows, self.unit, self.advice = rows, unit, advice
        self.is_last_resort, self.has_header = is_last_resort, has_header
        self.top: list[Row] = []
        with contextlib.suppress(InputError):  # the wrong delimiter may trip on quotes
            self.top.extend(itertools.islice(rows(), LINES_ABOVE_HEADER))
        self.uncommented = [row for row in self.top if not row.opens_with_hash]

    def where(self, row: Row) -> str:
        """Return a row's place in words."""
        return f"{self.unit} {row.line}"


class Table(NamedTuple):
    """A grid, its header (on line 0 if it has none), and the places of the wanted columns."""

    grid: Grid
    header: Row
    places: Sequence[int]


def find_table(grids: Sequence[Grid], request: Request) -> Table | None:
    """Return the table under the first header that any grid has, or else one with no header."""
    headers = [(row, grid) for grid in grids for row in grid.top if request.is_header(row.names)]
    # A comment counts as the header only if nothing else is, and if it is as wide as the data.
    headers.sort(
        key=lambda found: (found[0].opens_with_hash, found[1].is_last_resort, found[0].line)
    )
    for row, grid in headers:
        header = Row(row.line, row.names)
        above = [each for each in grid.uncommented if each.line < header.line]
        below = [each for each in grid.uncommented if each.line > header.line]
        if row.opens_with_hash and not (below and len(below[0].cells) == len(header.cells)):
            continue
        full = [each for each in above if len(each.cells) == len(header.cells) and all(each.cells)]
        if full and request.numbers is not None:  # a row of data that holds those digits
            continue
        places = request.places(header.cells, grid.where(header))
        _refuse_data_above(grid, header, full, request)
        return Table(grid, header, places)
    if request.numbers is not None:
        return _by_number(grids, request)
    if request.numeric and not any(column.chosen for column in request.columns):
        for grid in grids:
            cells = grid.uncommented[0].cells if grid.uncommented else []
            if len(cells) == len(request.columns) and all(map(is_number, cells)):
                return Table(grid, Row(0, ["?"] * len(cells)), range(len(cells)))
    return None


def _by_number(grids: Sequence[Grid], request: Request) -> Table | None:
    def misfits(grid: Grid) -> int:
        return sum(len(row.cells) != len(grid.uncommented[0].cells) for row in grid.uncommented)

    split = [grid for grid in grids if grid.uncommented and len(grid.uncommented[0].cells) > 1]
    wide = [grid for grid in split if len(grid.uncommented[0].cells) > max(request.numbers or [])]
    if not split:
        return None
    grid = min(wide or split, key=lambda each: (each.is_last_resort, misfits(each)))
    first = grid.uncommented[0]
    places = request.places([""] * len(first.cells), grid.where(first))
    is_header = grid.has_header or request.opens_with_header(first.cells, grid.where(first))
    return Table(grid, first if is_header else Row(0, ["?"] * len(first.cells)), places)


def no_header(grids: Sequence[Grid], request: Request) -> InputError:
    """Return what is wrong with the row that comes nearest to being the header."""

    def promise(found: tuple[Row, Grid]) -> tuple[int, bool]:
        names = found[0].names
        return sum(bool(column.named_in(names)) for column in request.columns), len(names) > 1

    candidates = [(row, grid) for grid in grids for row in grid.top[:5]]
    try:
        if not candidates:
            for grid in grids:
                next(grid.rows(), None)
            return InputError("it has no rows of data")
        row, grid = max(candidates, key=promise)
        request.places(row.names, grid.where(row))
    except InputError as error:
        return error
    if request.numbers is not None:
        return InputError("its first row is one cell; remove the title, or name the columns")
    return InputError(f"the rows under {grid.where(row)} do not match that header")


def _refuse_data_above(grid: Grid, header: Row, full: list[Row], request: Request) -> None:
    """Refuse to pass over rows of data as if they were a title."""
    for row in full:
        if all(map(is_number, row.cells)) or (not request.numeric and len(full) > 1):
            raise InputError(
                f"{grid.where(row)} looks like data, and is above the header on "
                f"{grid.where(header)}"
            )
        if not request.numeric:  # a title may hold the delimiter, so one row of text is no proof
            request.warn(
                f"{grid.where(row)}, {reprlib.repr(row.cells)}, is above the header and is taken "
                "as a title"
            )


def body(table: Table, request: Request) -> Iterator[Record]:
    """Yield the wanted cells of every row under the header."""
    grid, header, (first, second) = table
    width = max(i + 1 for i, name in enumerate(header.cells) if name.strip())
    width, last = max(width, first + 1, second + 1), max(first, second)
    has_warned = False
    for row in grid.rows():
        line, cells, opens_with_hash = row
        if line <= header.line or (opens_with_hash and _is_comment(row, table, request)):
            continue
        if len(cells) != width:
            count = f"{grid.where(row)} has {len(cells)} cells where {width} are expected"
            if len(cells) <= last or "".join(cells[width:]).strip():
                raise InputError(f"{count}: {reprlib.repr(cells)}. {grid.advice}".strip())
            if len(cells) < width and not has_warned:
                has_warned = True
                request.warn(
                    f"{count}: {reprlib.repr(cells)}. It and any later short rows are taken to "
                    "lack their last cells; if one lacks an earlier cell, its columns are shifted"
                )
        if cells == header.cells and header.line:
            if request.quoted is None:
                raise InputError(f"{grid.where(row)} repeats the header; remove it")
            request.warn(f"{grid.where(row)} repeats the header, and is read as data")
        yield Record(grid.unit, line, (cells[first], cells[second]))


def _is_comment(row: Row, table: Table, request: Request) -> bool:
    """Tell a comment from a row whose first cell is a label such as "#2"."""
    is_full = len(row.cells) > max(table.places) and 0 not in table.places
    if not is_full or not any(is_number(row.cells[place]) for place in table.places):
        return True
    if request.quoted is None and not row.cells[0][1:2].strip():
        request.warn(
            f"{table.grid.where(row)}, {reprlib.repr(row.cells)}, is taken as a comment. If it "
            "is a row, remove the space after its #"
        )
        return True
    return False
