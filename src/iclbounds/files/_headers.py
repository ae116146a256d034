"""Finds a table's header among rows of cells, or refuses where a row could be data too."""

import contextlib
import itertools
import reprlib
from collections.abc import Sequence
from typing import Any

from iclbounds.core.errors import InputError
from iclbounds.files._grids import Grid, Row, Table, fits
from iclbounds.files._records import Selection
from iclbounds.files._request import Request, folded, is_number

_NO_HEADER = "header=False (--header none)"
_LINES_NAMED = 10


def find_table(grids: Sequence[Grid], request: Request) -> Table | None:
    """Return the table under the first header that any grid has, or else one with no names."""
    headers = [
        (row, grid)
        for grid in grids
        for row in _possible_headers(grid, request)
        if _has_names(row.names, request)
    ]
    # A comment counts as the header only if nothing else is, and if it is as wide as the data.
    headers.sort(
        key=lambda found: (found[0].opens_with_hash, found[1].is_last_resort, found[0].line)
    )
    for row, grid in headers:
        below = [each for each in grid.uncommented if each.line > row.line]
        if row.opens_with_hash and not (below and len(below[0].cells) == len(row.names)):
            continue
        table = Table(grid, row.line, Selection(request, row.names, grid.where(row)))
        _refuse_data_above(table, request)
        return table
    return _by_place(grids, request)


def _possible_headers(grid: Grid, request: Request) -> list[Row]:
    if request.header is not None:
        return [row for row in grid.top[:1] if row.line == request.header]
    return grid.top[:1] if grid.is_json else grid.top


def _has_names(names: Sequence[str], request: Request) -> bool:
    """Return whether a row holds every column that was asked for by name."""
    if request.numbers is None:
        return all(column.matches(names) for column in request.columns)
    # Digits from a command line are names only where they cannot be places.
    are_names = max(request.numbers) >= len(names)
    return are_names and all(column.named_in(names) for column in request.columns)


def _by_place(grids: Sequence[Grid], request: Request) -> Table | None:
    """Return a table whose columns are taken by their numbers, or are just two, in order."""

    def first_row(grid: Grid) -> Row | None:
        rows = _possible_headers(grid, request) if request.header else grid.uncommented
        return rows[0] if rows and len(rows[0].names) > 1 else None

    def rank(found: tuple[Row, Grid]) -> tuple[bool, bool, int]:
        width, grid = len(found[0].names), found[1]
        misfits = sum(len(row.cells) != width for row in grid.uncommented)
        return width <= max(request.numbers or [1]), grid.is_last_resort, misfits

    starts = [(row, grid) for grid in grids if (row := first_row(grid))]
    in_order = request.numbers is None
    if (
        in_order and request.numeric and not request.header
    ):  # only the right delimiter gives numbers
        starts = [(r, grid) for r, grid in starts if grid.is_json or all(map(is_number, r.cells))]
    if not starts:
        return None
    first, grid = min(starts, key=rank)
    if in_order and not _are_pairs(first, grid, request):
        return None
    where = grid.where(first)
    nameless = Selection(request, [""] * len(first.names), where, in_order=in_order)
    if request.header is None:
        is_header = _opens_with_header(first, grid, nameless.places, request)
    else:
        is_header = request.header is not False
    if is_header:
        return Table(grid, first.line, Selection(request, first.names, where, in_order=in_order))
    return Table(grid, 0, nameless)


def _are_pairs(first: Row, grid: Grid, request: Request) -> bool:
    """Return whether the table's two columns can be taken in order, with no choice made."""
    if not request.chooses_nothing or len(first.names) != len(request.columns):
        return False
    if request.header:
        return not any(column.named_in(first.names) for column in request.columns)
    return request.header is False or grid.is_json or request.numeric


def _opens_with_header(first: Row, grid: Grid, places: list[int], request: Request) -> bool:
    """Return whether the first row is a header, where no name was asked for."""
    names = first.names
    counting = list(map(str, range(len(names))))
    if grid.has_header or (not grid.is_json and names == ["", *counting[:-1]]):  # as pandas' index
        return True
    if request.numeric:
        return not any(is_number(names[place]) for place in places)
    columns = list(zip(request.columns, places, strict=True))
    if all(column.is_usual(names[place]) for column, place in columns):
        return True
    below = grid.uncommented[1:]
    if any(column.is_usual(names[place]) for column in request.columns for place in places):
        sign = "it holds a column's usual name"
    elif not grid.is_json and (
        names == counting or all(column.named_in(names) for column in request.columns)
    ):
        sign = "columns are often named by their numbers"
    elif below and any(_heads_numbers(name, place, below) for place, name in enumerate(names)):
        sign = "it has text above a column of numbers"
    else:
        return False
    raise InputError(
        f"{grid.where(first)}, {reprlib.repr(first.cells)}, could be a header or data, since "
        f"{sign}. Give header={first.line} (--header {first.line}), or {_NO_HEADER}"
    )


def _heads_numbers(name: str, place: int, below: list[Row]) -> bool:
    def is_value(cell: Any) -> bool:
        return is_number(cell) or folded(str(cell)) in ("true", "false")

    cells = [cell for row in below for cell in row.cells[place : place + 1] if cell != ""]
    return bool(name.strip() and cells) and not is_value(name) and all(map(is_value, cells))


def _refuse_data_above(table: Table, request: Request) -> None:
    """Refuse to pass over rows that could be data, or the true header, as if they were a title."""
    grid, line, selection = table
    is_filled = is_number if request.numeric else str.strip
    rivals = [
        row
        for row in grid.uncommented
        if row.line < line
        and len(row.cells) == len(selection.names)
        and all(is_filled(row.cells[place]) for place in selection.places)
    ]
    if not rivals:
        return
    misfits, width = list[Row](), table.width
    with contextlib.suppress(InputError):  # it is raised again once the header is settled
        rows = (row for row in table.rows() if not (row.opens_with_hash or fits(row, table, width)))
        misfits.extend(itertools.islice(rows, _LINES_NAMED))
    also = f". Also correct or remove the rows that do not fit the table: {_lines(grid, misfits)}"
    raise InputError(
        f"{grid.unit} {line} looks like the header, but what is above it could be data or the "
        f"header: {_lines(grid, rivals)}. To skip everything above it, give header={line} "
        f"(--header {line}). Otherwise give the header's line or "
        f"{_NO_HEADER}{also if misfits else ''}"
    )


def _lines(grid: Grid, rows: list[Row]) -> str:
    named = [f"{grid.where(row)}, {reprlib.repr(row.cells)}" for row in rows[:_LINES_NAMED]]
    return "; ".join(named) + "; ..." * (len(rows) > _LINES_NAMED)


def no_header(grids: Sequence[Grid], request: Request) -> InputError:
    """Return what is wrong with the row that comes nearest to being the header."""

    def filled(row: Row) -> int:
        return sum(bool(name.strip()) for name in row.names)

    def promise(found: tuple[Row, Grid]) -> tuple[int, bool, int, int]:
        row, grid = found
        named = sum(bool(column.named_in(row.names)) for column in request.columns)
        alike = sum(len(each.cells) == len(row.cells) for each in grid.top)
        return named, filled(row) > 1, alike, -row.line

    if request.header is False and request.numbers is None and any(grid.top for grid in grids):
        return InputError(
            "with no header, give every column's number, counting from 0. The numbers can be left "
            "out only if the table has exactly two columns"
        )
    candidates = [
        (row, grid)
        for grid in grids
        for row in (_possible_headers(grid, request) if request.header else grid.top[:5])
    ]
    try:
        if not candidates:
            for grid in grids:
                next(grid.rows(), None)
            if request.header:
                return InputError(f"header={request.header} names a line that is blank or absent")
            return InputError("it has no rows of data")
        row, grid = max(candidates, key=promise)
        Selection(request, row.names, grid.where(row))
    except InputError as error:
        return error
    if request.numbers is not None:
        return InputError(
            "its first row is one cell, which may be a title. Remove that row, or give the "
            "header's line with header= or --header"
        )
    return InputError(
        f"{grid.where(row)} has the columns' names, and the rows around it do not match. Give the "
        "header's line with header= or --header"
    )
