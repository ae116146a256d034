"""Finds two columns in a table, however it was saved: CSV, TSV, JSON or JSON Lines."""

import contextlib
import csv
import io
import itertools
import re
import reprlib
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from iclbounds.core.errors import InputError
from iclbounds.files._text import json_values, looks_like_json

_LINES_ABOVE_HEADER = 50
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


class Column(NamedTuple):
    """A column to find: what it holds, the names that it may have, and the one asked for."""

    role: str
    usual_names: tuple[str, ...]
    chosen: str | None = None

    def matches(self, names: Sequence[str]) -> list[int]:
        """Return the places in `names` that could be this column."""
        if self.chosen in names:
            return [i for i, name in enumerate(names) if name == self.chosen]
        wanted = self.usual_names if self.chosen is None else (_folded(self.chosen),)
        return [i for i, name in enumerate(names) if _folded(name) in wanted]

    def find(self, names: Sequence[str], where: str) -> int:
        """Return this column's one place in `names`."""
        places = self.matches(names)
        if len(places) == 1:
            return places[0]
        if places:
            problem = (
                f"{' and '.join(repr(names[i]) for i in places)} could each be the {self.role}"
            )
        else:
            wanted = repr(self.chosen) if self.chosen else " or ".join(self.usual_names)
            problem = f"no column is named {wanted}; found {reprlib.repr(list(names))}"
        raise InputError(
            f"{where}: {problem}. Name it with {self.role}_column= or --{self.role}-column"
        )


class Record(NamedTuple):
    """The wanted cells of one row, and the row's place for messages."""

    where: str
    cells: tuple[Any, ...]


def _folded(name: str) -> str:
    return name.strip().casefold()


def is_number(cell: str) -> bool:
    """Return whether a cell is a decimal number, with a point or a comma."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def places_of(columns: Sequence[Column], names: Sequence[str], where: str) -> list[int]:
    """Return the place of each column in `names`."""
    places = [column.find(names, where) for column in columns]
    if len(set(places)) < len(places):
        raise InputError(f"{where}: the column {names[places[0]]!r} cannot serve twice")
    return places


def read_records(text: str, columns: Sequence[Column], *, numeric: bool) -> list[Record]:
    """Return every row of a table.

    A `numeric` table may also be split by spaces, hold # comments, or have no header.
    """
    if looks_like_json(text):
        records = _json_records(text, columns)
    else:
        records = _delimited_records(text, columns, numeric)
    if not records:
        raise InputError("it has no rows of data")
    return records


def _json_records(text: str, columns: Sequence[Column]) -> list[Record]:
    values = json_values(text, numbers_as_text=True)
    if len(values) > 1:
        return [_json_record(f"line {line}", row, columns) for line, row in values]
    rows = _json_rows(values[0][1], columns)
    return [_json_record(f"record {i + 1}", row, columns) for i, row in enumerate(rows)]


def _json_rows(document: Any, columns: Sequence[Column]) -> list[Any]:
    """Return the rows of a list of records, of a dict of columns, or of a wrapper round either."""
    if isinstance(document, list):
        return document
    names = list(document)
    if all(column.matches(names) for column in columns):
        keys = [names[place] for place in places_of(columns, names, "the JSON object")]
        first, second = (document[key] for key in keys)
        if isinstance(first, dict) and isinstance(second, dict):  # pandas' default
            pairs = [(first.get(key), second.get(key)) for key in first | second]
        elif isinstance(first, list) and isinstance(second, list):
            if len(first) != len(second):
                raise InputError(
                    f"{keys[0]!r} has {len(first)} entries and {keys[1]!r} has {len(second)}"
                )
            pairs = list(zip(first, second, strict=True))
        else:
            return [document]
        return [dict(zip(keys, pair, strict=True)) for pair in pairs]
    header, data = document.get("columns"), document.get("data")
    if isinstance(header, list) and isinstance(data, list):  # pandas' orient="split"
        if not all(isinstance(row, list) and len(row) == len(header) for row in data):
            raise InputError(
                f"each row of 'data' must have {len(header)} entries, as 'columns' has"
            )
        return [dict(zip(map(str, header), row, strict=True)) for row in data]
    tables = [
        key
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict | list)
    ]
    if len(tables) > 1:
        raise InputError(f"{' and '.join(map(repr, tables))} could each be the table; keep one")
    if tables:
        return document[tables[0]]
    if document and all(isinstance(value, dict) for value in document.values()):
        return list(document.values())  # pandas' orient="index"
    return [document]


def _json_record(where: str, row: Any, columns: Sequence[Column]) -> Record:
    if isinstance(row, list) and len(row) == len(columns):
        return Record(where, tuple(row))
    if not isinstance(row, dict):
        raise InputError(f"{where} must be an object or a pair, got {reprlib.repr(row)}")
    cells = list(row.values())
    return Record(where, tuple(cells[i] for i in places_of(columns, list(row), where)))


class _Row(NamedTuple):
    line: int
    cells: list[str]
    is_comment: bool = False


def _opens_comment(cell: str, delimiter: str) -> bool:
    """Tell a comment from a column that is named "#", and from a spreadsheet's "#N/A"."""
    if cell == "#":
        return delimiter == " "
    return cell.startswith("#") and not re.fullmatch(r"#(N/A|[A-Z/0]+[!?])", cell)


def _rows(text: str, delimiter: str, numeric: bool) -> Iterator[_Row]:
    """Yield the rows that are not blank."""
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(
        (" ".join(line.split()) for line in lines) if delimiter == " " else lines,
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            if numeric and cells and _opens_comment(cells[0], delimiter):
                yield _Row(line, re.findall(r"[^\s,;#]+", " ".join(cells)), True)
            elif any(cell.strip() for cell in cells):
                yield _Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line} cannot be split ({error}); check its quotes") from None


def _top_rows(text: str, delimiter: str, numeric: bool) -> list[_Row]:
    top: list[_Row] = []
    with contextlib.suppress(InputError):  # the wrong delimiter may trip on quotes
        top.extend(itertools.islice(_rows(text, delimiter, numeric), _LINES_ABOVE_HEADER))
    return top


def _delimited_records(text: str, columns: Sequence[Column], numeric: bool) -> list[Record]:
    tops = {d: _top_rows(text, d, numeric) for d in ("\t;,| " if numeric else "\t;,|")}
    headers = [
        (row, delimiter)
        for delimiter, top in tops.items()
        for row in top
        if all(column.matches(row.cells) for column in columns)
    ]
    # A comment counts as the header only if nothing else is, and if it is as wide as the data.
    for header, delimiter in sorted(
        headers, key=lambda h: (h[0].is_comment, h[1] == " ", h[0].line)
    ):
        data = [row for row in tops[delimiter] if row.line > header.line and not row.is_comment]
        if header.is_comment and not (data and len(data[0].cells) == len(header.cells)):
            continue
        places = places_of(columns, header.cells, f"line {header.line}")
        _refuse_data_above(header, tops[delimiter], numeric)
        return _body(_rows(text, delimiter, numeric), header, places)
    if numeric and not any(column.chosen for column in columns):
        for delimiter, top in tops.items():
            cells = next((row.cells for row in top if not row.is_comment), [])
            if len(cells) == len(columns) and all(map(is_number, cells)):
                header = _Row(0, [column.role for column in columns])
                return _body(_rows(text, delimiter, numeric), header, range(len(columns)))
    for number, line in enumerate(text.splitlines()[1:_LINES_ABOVE_HEADER], 2):
        if looks_like_json(line):
            raise InputError(f"JSON starts on line {number}; remove the text before and after it")
    candidates = [row for top in tops.values() for row in top[:5]] or [*_rows(text, ",", numeric)]
    likeliest = max(
        candidates,
        key=lambda row: (sum(bool(c.matches(row.cells)) for c in columns), len(row.cells) > 1),
        default=_Row(1, []),
    )
    places_of(columns, likeliest.cells, f"line {likeliest.line}")
    raise InputError(f"the rows under line {likeliest.line} do not match that header")


def _refuse_data_above(header: _Row, top: Iterable[_Row], numeric: bool) -> None:
    """Refuse to pass over rows of data as if they were a title."""
    above = [row for row in top if row.line < header.line and not row.is_comment]
    full = [row for row in above if len(row.cells) == len(header.cells) and all(row.cells)]
    for row in full:
        if all(map(is_number, row.cells)) or (not numeric and len(full) > 1):
            raise InputError(
                f"line {row.line} looks like data, and is above the header on line {header.line}"
            )
        if not numeric:  # a title may hold the delimiter, so one row of text is no proof
            warnings.warn(
                f"line {row.line}, {reprlib.repr(row.cells)}, is above the header and is taken "
                "as a title",
                stacklevel=5,
            )


def _body(rows: Iterable[_Row], header: _Row, places: Sequence[int]) -> list[Record]:
    width = max(i + 1 for i, name in enumerate(header.cells) if name.strip())
    records = []
    for line, cells, is_comment in rows:
        if line <= header.line or is_comment:
            continue
        if len(cells) <= max(places) or any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"line {line} has {len(cells)} cells where {width} are expected: "
                f"{reprlib.repr(cells)}. Put quotes round a cell that holds the delimiter"
            )
        if cells == header.cells:
            raise InputError(f"line {line} repeats the header; remove it")
        records.append(Record(f"line {line}", tuple(cells[place] for place in places)))
    return records
