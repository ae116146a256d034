"""Reads the sheet of an .xlsx workbook that holds the table."""

import datetime
import io
from collections.abc import Iterator
from typing import Any

from iclbounds.core.errors import InputError, needs_extra
from iclbounds.files import _grids, decoding
from iclbounds.files._grids import Grid, Row
from iclbounds.files._request import Record, Request


class _Sheet:
    """A sheet's cells as text, and which of them Excel shows in some other way."""

    def __init__(self, sheet: Any, budget: int) -> None:
        self.title, self.size = sheet.title, 0
        self.formatted: set[tuple[int, int]] = set()
        self.rows: list[Row] = []
        sheet.reset_dimensions()  # some programs store wrong ones, which would cut rows off
        for line, cells in enumerate(sheet.iter_rows(), 1):
            texts = [_as_text(cell.value) for cell in cells]
            self.size += len(texts) + sum(map(len, texts))
            decoding.refuse_large(budget + self.size, unpacked=True)
            self.formatted.update((line, i) for i, cell in enumerate(cells) if _is_formatted(cell))
            while texts and not texts[-1].strip():
                texts.pop()
            if texts:
                self.rows.append(Row(line, texts))
        self._width = max((len(row.cells) for row in self.rows), default=0)
        decoding.refuse_large(self._width * len(self.rows), unpacked=True)
        self.grid = Grid(self._padded, unit=f"sheet {self.title!r}, row")

    def _padded(self) -> Iterator[Row]:
        for line, cells, _ in self.rows:
            yield Row(line, cells + [""] * (self._width - len(cells)))


def _as_text(value: Any) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    if isinstance(value, bool):
        return str(value).upper()
    return "" if value is None else str(value)


def _is_formatted(cell: Any) -> bool:
    return not isinstance(cell.value, str | None) and cell.number_format not in ("General", "@")


def _sheets(data: bytes) -> list[_Sheet]:
    with needs_extra("tables"):
        import openpyxl
    sheets: list[_Sheet] = []
    try:
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheets.append(_Sheet(sheet, sum(each.size for each in sheets)))
    except InputError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl each have their own
        raise InputError(f"the workbook is damaged ({type(error).__name__}: {error})") from None
    return sheets


def excel_records(data: bytes, request: Request) -> Iterator[Record]:
    """Yield the wanted cells of each row. A formula gives the value that was saved with it."""
    sheets = _sheets(data)
    tables = {sheet: _grids.find_table([sheet.grid], request) for sheet in sheets}
    found = [(sheet, table) for sheet, table in tables.items() if table is not None]
    if not found:
        raise _grids.no_header([sheet.grid for sheet in sheets], request)
    if len(found) > 1:
        titles = " and ".join(repr(sheet.title) for sheet, _ in found)
        raise InputError(f"the sheets {titles} could each be the table; keep one")
    ((sheet, table),) = found
    is_due = not request.numeric
    for record in _grids.body(table, request):
        for place, cell in zip(table.places, record.cells, strict=True):
            if is_due and (record.number, place) in sheet.formatted:
                is_due = False
                request.warn(
                    f"{record.where} holds a number or a date that Excel formats, and it is read "
                    f"as {cell!r}. To keep such cells as they are shown, save the sheet as CSV"
                )
        yield record
