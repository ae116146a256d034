"""Reads the sheet of an .xlsx workbook that holds the table."""

import bisect
from collections.abc import Iterator
from typing import Any

from iclbounds.core.errors import InputError, MissingExtraError
from iclbounds.files import _grids, _headers, decoding
from iclbounds.files._excel_cells import cell_text
from iclbounds.files._excel_workbook import Workbook
from iclbounds.files._grids import Grid, Row, Table
from iclbounds.files._records import Record, Unreadable
from iclbounds.files._request import Request, listed


class _Sheet:
    """A sheet's cells as text."""

    def __init__(self, book: Workbook, sheet: Any, request: Request, budget: int) -> None:
        self.title, self.size = sheet.title, 0
        self._merges, formulas = book.merges_and_formulas(sheet)
        self._rows: list[Row] = []
        for line, cells in book.stored_rows(sheet):
            texts = {
                cell.column: _uncomputed(cell)
                if (line, cell.column) in formulas
                else cell_text(cell, by_value=request.numeric)
                for cell in cells
            }
            width = max((column for column, text in texts.items() if text.strip()), default=0)
            self.size += width + sum(map(len, texts.values()))
            decoding.refuse_large(budget + self.size, unpacked=True)
            if width:
                self._rows.append(Row(line, [texts.get(i, "") for i in range(1, width + 1)]))
        self._width = max((len(row.cells) for row in self._rows), default=0)
        decoding.refuse_large(self._width * len(self._rows), unpacked=True)
        advice = "Give each column a name, or leave an empty column before a note"
        self.grid = Grid(self._padded, request, unit=f"sheet {self.title!r}, row", advice=advice)

    def _padded(self) -> Iterator[Row]:
        for row in self._rows:
            yield Row(row.line, row.cells + [""] * (self._width - len(row.cells)))

    def crop(self, table: Table) -> None:
        """Keep the rows of data, without the notes beside them."""
        width = table.width
        rows = [row for row in self._rows if row.line > table.header_line]
        rows = [row for row in rows if "".join(row.cells[:width]).strip()]
        # What fills most of the next column is no note, and stays to be refused.
        end = width + (2 * sum(_is_filled(row, width) for row in rows) > len(rows))
        self._rows = [Row(row.line, row.cells[:end]) for row in rows]

    def unmerge(self) -> None:
        """Give each row the cells that are merged down over it."""
        lines = [row.line for row in self._rows]
        for merge in self._merges:
            top, place = bisect.bisect_left(lines, merge.min_row), merge.min_col - 1
            if lines[top : top + 1] == [merge.min_row] and _is_filled(self._rows[top], place):
                for row in self._rows[top + 1 : bisect.bisect_right(lines, merge.max_row)]:
                    row.cells.extend([""] * (place + 1 - len(row.cells)))
                    row.cells[place] = self._rows[top].cells[place]


def _is_filled(row: Row, place: int) -> bool:
    return place < len(row.cells) and bool(row.cells[place].strip())


def _uncomputed(cell: Any) -> Unreadable:
    return Unreadable(
        "=",
        f"cell {cell.coordinate} holds a formula that was never computed; open the workbook in "
        "a spreadsheet program, and save it",
    )


def _chosen(sheets: list[Any], chosen: str | int | None) -> list[Any]:
    if chosen is None:
        return sheets
    titles = [sheet.title for sheet in sheets]
    named = [sheet for sheet in sheets if isinstance(chosen, str) and _is_named(sheet, chosen)]
    found = named or [sheet for i, sheet in enumerate(sheets) if str(i) == str(chosen)]
    if not found:
        raise InputError(f"there is no sheet {chosen!r} among {listed(titles)}")
    return found


def _is_named(sheet: Any, name: str) -> bool:
    return sheet.title.casefold() == name.casefold()  # as Excel compares them


def _sheets(data: bytes, request: Request) -> list[_Sheet]:
    sheets: list[_Sheet] = []
    try:
        book = Workbook(data)
        for sheet in _chosen(book.sheets, request.sheet):
            sheets.append(_Sheet(book, sheet, request, sum(each.size for each in sheets)))
    except (InputError, MissingExtraError, MemoryError):
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl each have their own
        raise InputError(f"the workbook is damaged ({type(error).__name__}: {error})") from None
    return sheets


def excel_records(data: bytes, request: Request) -> Iterator[Record]:
    """Return the rows of data. A formula gives the value that was saved with it."""
    sheets = _sheets(data, request)
    tables = {sheet: _headers.find_table([sheet.grid], request) for sheet in sheets}
    found = [(sheet, table) for sheet, table in tables.items() if table is not None]
    if not found:
        raise _headers.no_header([sheet.grid for sheet in sheets], request)
    if len(found) > 1:
        titles = " and ".join(repr(sheet.title) for sheet, _ in found)
        raise InputError(
            f"the sheets {titles} could each be the table; choose one with sheet= or --sheet"
        )
    ((sheet, table),) = found
    sheet.crop(table)
    sheet.unmerge()
    return _grids.body(table, request)
