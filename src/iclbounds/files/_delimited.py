"""Splits text into rows of cells: CSV, TSV, their kin, and Markdown."""

import collections
import csv
import functools
import io
import itertools
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from iclbounds.core.errors import InputError
from iclbounds.files import _grids, _headers, decoding
from iclbounds.files._grids import Grid, Row, Table
from iclbounds.files._records import Record
from iclbounds.files._request import Request

_PLAIN = "quoted=False or --no-quoted"
_RULE = re.compile(r"(?=.*?[|+])(?=.*?[-=])[-|+:= \t]++\s*+")
_R_HEADER = re.compile(r'"[^"\n]*" "')  # write.table puts a space between cells
_FIELD_LIMIT_LOCK = threading.RLock()


@contextmanager
def long_cells() -> Iterator[None]:
    """Lift the csv module's limit on a cell, which the whole process shares, for a while."""
    with _FIELD_LIMIT_LOCK:
        before = csv.field_size_limit(max(csv.field_size_limit(), decoding.MAX_BYTES))
        try:
            yield
        finally:
            csv.field_size_limit(before)


def delimited_records(text: str, request: Request) -> Iterator[Record]:
    """Return the rows of data, split by whichever delimiter gives the header."""
    is_quoted = request.quoted is None or request.quoted
    tabs = _grid(text, "\t", request, quoted=is_quoted)
    others = [
        _grid(text, delimiter, request, quoted=is_quoted)
        for delimiter in (";,| " if request.numeric or _R_HEADER.match(text) else ";,|")
    ]
    grids = [*_markdown(text, request), tabs, *others]
    is_unsure = request.quoted is None and "\t" in text and '"' in text
    if is_unsure and (fault := _fault(tabs)):
        plain = _grid(text, "\t", request, quoted=False)
        plain.advice = (
            f"The file was read with quotes as text (not as the boundaries of cells), since {fault}"
        )
        grids.insert(grids.index(tabs), plain)
    table = _headers.find_table(grids, request)
    if table is None:
        for number, line in enumerate(_first_lines(text)[1:], 2):
            if decoding.looks_like_json(line):
                raise InputError(
                    f"JSON starts on line {number}; remove the text before and after it"
                )
        raise _headers.no_header(grids, request)
    if is_unsure and table.grid is tabs:
        _refuse_two_readings(text, table, request)
    return _grids.body(table, request)


def _first_lines(text: str) -> list[str]:
    return list(itertools.islice(_lines(text), _grids.LINES_ABOVE_HEADER))


def _lines(text: str, request: Request | None = None) -> Iterator[str]:
    """Yield the lines. Those above a given header are blank, whatever quotes they hold."""
    skipped = (request.header or 1) - 1 if request else 0
    # With quoted=True, the line breaks inside a cell stay as they were written.
    lines = io.StringIO(text, newline="" if request and request.quoted else None)
    for index, line in enumerate(lines):
        yield "\n" if index < skipped else line


def _fault(grid: Grid) -> InputError | None:
    try:
        collections.deque(grid.rows(), maxlen=0)
    except InputError as error:
        return error
    return None


def _grid(text: str, delimiter: str, request: Request, *, quoted: bool) -> Grid:
    advice = (
        "Put quotes around any cell that contains the delimiter; if the quotes are part of the "
        f"cells' text, give {_PLAIN}"
        if quoted
        else "If quotes enclose its cells, give quoted=True or --quoted"
    )
    rows = functools.partial(_rows, text, delimiter, request, quoted=quoted)
    return Grid(rows, request, advice=advice, is_last_resort=delimiter == " ")


def _opens_with_hash(cell: str, delimiter: str) -> bool:
    """Tell a comment from a column that is named "#", and from a spreadsheet's "#N/A"."""
    if cell == "#":
        return delimiter == " "
    return cell.startswith("#") and not re.fullmatch(r"#(N/A|[A-Z/0]+[!?])", cell)


def _rows(text: str, delimiter: str, request: Request, *, quoted: bool) -> Iterator[Row]:
    written: list[str] = []  # the lines of the row that is being read

    def lines() -> Iterator[str]:
        for line in _lines(text, request):
            written.append(line)
            bare = line.removeprefix("\ufeff")
            yield " ".join(bare.split()) if delimiter == " " and request.numeric else bare

    reader = csv.reader(
        lines(),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line, numeric = 1, request.numeric
    try:
        for cells in reader:
            if "".join(cells).strip():
                has_hash = numeric and _opens_with_hash(cells[0], delimiter)
                if has_hash and reader.line_num > line and request.quoted is None:
                    raise csv.Error(
                        "a quote opens in this comment and does not close on the same line"
                    )
                is_closed = delimiter == "\t" or (quoted and written[0][0] == '"')
                yield Row(line, cells, has_hash, is_closed, written[0][0] == "\ufeff")
            written.clear()
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"line {line} cannot be split into cells ({error}); check its quotes, or if they are "
            f"part of the cells' text, give {_PLAIN}"
        ) from None


def _refuse_two_readings(text: str, table: Table, request: Request) -> None:
    """Refuse a TSV in which a quoted cell spans lines that could each be a row."""
    lines = list(_lines(text, request))
    reader, start = csv.reader(lines, delimiter="\t", skipinitialspace=True), 0
    for _ in reader:
        end = reader.line_num
        if end - start > 1 and start >= table.header_line:
            widths = {line.count("\t") + 1 for line in lines[start:end] if line.strip()}
            if widths == {len(table.selection.names)}:
                raise InputError(
                    f"line {start + 1} opens a quote that closes on line {end}, and each of those "
                    f"lines could be a row. If they are rows, give {_PLAIN}; if they are one row, "
                    "give quoted=True or --quoted"
                )
        start = end


def _markdown(text: str, request: Request) -> list[Grid]:
    """Return the grid of a table drawn with bars, if its first row has a rule under it."""
    lines = _first_lines(text)
    at = next((i for i, line in enumerate(lines) if "|" in line and not _RULE.fullmatch(line)), -1)
    if at < 0 or not _RULE.fullmatch("".join(lines[at + 1 : at + 2])):
        return []
    if request.quoted is not None and not lines[at + 1].lstrip().startswith(("|", "+")):
        return []  # a program's row of dashes

    def rows() -> Iterator[Row]:
        for index, line in enumerate(_lines(text)):
            is_rule = index == at + 1 or (re.search("---|===", line) and _RULE.fullmatch(line))
            if index >= at and not is_rule and line.strip() and not line.startswith("```"):
                inner = re.sub(r"^\||(?<!\\)\|$", "", line.strip())
                cells = re.split(r"(?<!\\)\|", inner)
                if "".join(cells).strip():
                    yield Row(index + 1, [cell.strip().replace(r"\|", "|") for cell in cells])

    advice = r"Write a bar inside a cell as \|, and remove any text under the table"
    return [Grid(rows, request, advice=advice, has_header=True)]
