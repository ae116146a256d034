"""Tables as other programs write them."""

import io
from pathlib import Path

import pytest

INPUTS = Path(__file__).parent / "inputs"
VERBS = [("go", "went"), ("eat", "ate")]


def written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def workbook(*sheets, formats=(), merges=()):
    book = pytest.importorskip("openpyxl").Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    for cell, shown in formats:
        sheet[cell].number_format = shown
    for cells in merges:
        sheet.merge_cells(cells)
    return written(book.save)


def parquet(frame):
    pytest.importorskip("pyarrow")
    return frame.to_parquet(compression="zstd")
