"""Opens a workbook with openpyxl, and reads from its XML what openpyxl's reader leaves out."""

import io
import re
from collections.abc import Iterator
from typing import IO, Any
from xml.etree import ElementTree

from iclbounds.core.errors import needs_extra

_MAIN = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"


class Workbook:
    """A workbook whose sheets are read row by row."""

    def __init__(self, data: bytes) -> None:
        with needs_extra("tables"):
            from openpyxl.reader.excel import ExcelReader
        self._reader = ExcelReader(
            io.BytesIO(data), read_only=True, data_only=True, keep_links=False
        )
        self._reader.read()
        self.sheets: list[Any] = self._reader.wb.worksheets
        self._restore_escapes()
        # A program that cannot compute formulas stores 0 for each, and leaves this flag.
        settings = self._reader.archive.read("xl/workbook.xml")
        self._awaits_computing = bool(re.search(rb'fullCalcOnLoad="(1|true)"', settings))

    def _restore_escapes(self) -> None:
        """Keep a typed "_x000D_" apart from a carriage return, which openpyxl does not."""
        from openpyxl.cell.text import Text
        from openpyxl.xml.constants import SHARED_STRINGS

        part = self._reader.package.find(SHARED_STRINGS)
        xml = self._reader.archive.read(part.PartName[1:]) if part else b""
        if b"x005F_" in xml:
            strings = _elements(io.BytesIO(xml), "si")
            self._reader.shared_strings[:] = [Text.from_tree(each).content for each in strings]

    def stored_rows(self, sheet: Any) -> Iterator[tuple[int, list[Any]]]:
        """Yield each row's number and the cells that it stores.

        openpyxl's `iter_rows` fills in all cells before a formatted one, of which a row has 16,384.
        """
        from openpyxl.cell.read_only import ReadOnlyCell
        from openpyxl.worksheet._reader import WorkSheetParser

        book = self._reader.wb
        with sheet._get_source() as source:
            parser = WorkSheetParser(
                source,
                self._reader.shared_strings,
                data_only=True,
                epoch=book.epoch,
                date_formats=book._date_formats,
            )
            parser.timedelta_formats = book._timedelta_formats
            for line, cells in parser.parse():
                yield line, [ReadOnlyCell(sheet, **cell) for cell in cells]

    def merges_and_formulas(self, sheet: Any) -> tuple[list[Any], set[tuple[int, int]]]:
        """Return a sheet's merged ranges, and the row and column of each uncomputed formula."""
        from openpyxl.utils import coordinate_to_tuple
        from openpyxl.worksheet.cell_range import CellRange

        merges, formulas, line = [], set(), 0
        with sheet._get_source() as source:
            xml = source.read()
        if not re.search(rb"[<:](f[ />]|mergeCell )", xml):
            return [], set()
        for element in _elements(io.BytesIO(xml), "row", "mergeCell"):
            if element.tag == f"{_MAIN}mergeCell":
                merges.append(CellRange(element.get("ref")))
                continue
            line, column = int(element.get("r", line + 1)), 0
            for cell in element:
                column = coordinate_to_tuple(cell.get("r"))[1] if cell.get("r") else column + 1
                if self._is_uncomputed(cell):
                    formulas.add((line, column))
        return merges, formulas

    def _is_uncomputed(self, cell: ElementTree.Element) -> bool:
        if cell.find(f"{_MAIN}f") is None:
            return False
        value = cell.findtext(f"{_MAIN}v")
        if not value:
            return value is None or cell.get("t") != "str"
        return value == "0" and self._awaits_computing


def _elements(xml: IO[bytes], *tags: str) -> Iterator[ElementTree.Element]:
    wanted = {_MAIN + tag for tag in tags}
    for _, element in ElementTree.iterparse(xml):
        if element.tag in wanted:
            yield element
            element.clear()
