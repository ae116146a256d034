"""Finds the rows of a table in JSON or JSON Lines."""

import itertools
import re
import reprlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from iclbounds.core.errors import InputError
from iclbounds.files import _grids, _headers, decoding
from iclbounds.files._grids import Grid, Row
from iclbounds.files._records import Record, Selection
from iclbounds.files._request import Request, listed

_Rows = Callable[[], Iterator[tuple[int, Any]]]
_LIST_OF_ROWS = re.compile(r"\s*\[\s*[\[{]")


def json_records(text: str, request: Request) -> Iterator[Record]:
    """Return the rows, which are all objects or all lists. Numbers stay as they were written."""
    unit, rows = _numbered_rows(text, request)
    _, first = next(rows(), (0, {}))
    if isinstance(first, dict):
        request.refuse_header("a table of JSON objects")
        return _objects(unit, rows, request)
    return _lists(unit, rows, request)


def _numbered_rows(text: str, request: Request) -> tuple[str, _Rows]:
    """Return what the rows are counted in, and a way to go through them, if possible one by one."""
    if _LIST_OF_ROWS.match(text):
        return "record", lambda: enumerate(decoding.each_json_item(text), 1)
    values = list(itertools.islice(decoding.each_json_value(text, numbers_as_text=True), 2))
    if len(values) > 1:
        return "line", lambda: decoding.each_json_value(text, numbers_as_text=True)
    return "record", lambda: enumerate(_rows(values[0][1], request), 1)


def _objects(unit: str, rows: _Rows, request: Request) -> Iterator[Record]:
    selections: dict[tuple[str, ...], Selection] = {}
    for number, row in rows():
        if not isinstance(row, dict):
            raise InputError(
                f"{unit} {number} must be an object, as the first is; got {reprlib.repr(row)}"
            )
        keys = tuple(row)
        if keys not in selections:
            selections[keys] = _by_key(keys, f"{unit} {number}", request)
        yield Record(unit, number, selections[keys], list(row.values()))


def _by_key(keys: tuple[str, ...], where: str, request: Request) -> Selection:
    for column in request.columns:
        if column.number is not None and not column.named_in(keys):
            raise InputError(
                f"{where} is an object, whose keys have no fixed order; give the {column.role} "
                f"as one of {listed(keys)}, not as a number"
            )
    return Selection(request, keys, where)


def _lists(unit: str, rows: _Rows, request: Request) -> Iterator[Record]:
    def lists() -> Iterator[Row]:
        for number, row in rows():
            if not isinstance(row, list):
                raise InputError(
                    f"{unit} {number} must be a list, or every row an object; "
                    f"got {reprlib.repr(row)}"
                )
            yield Row(number, row)

    grids = [Grid(lists, request, unit=unit, is_json=True)]
    table = _headers.find_table(grids, request)
    if table is None:
        raise _headers.no_header(grids, request)
    return _grids.body(table, request)


def _rows(document: Any, request: Request) -> Iterable[Any]:
    """Return the rows of a list of records, of a dict of columns, or of a wrapper round either."""
    if isinstance(document, list):
        return document
    names = list(document)
    if all(column.named_in(names) for column in request.columns):
        places = Selection(request, names, "the JSON object").places
        return _from_columns(document, [names[place] for place in places])
    header, data = document.get("columns"), document.get("data")
    if isinstance(header, list) and isinstance(data, list):  # pandas' orient="split"
        return _from_split(list(map(str, header)), data)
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
        return document.values()  # pandas' orient="index"
    return [document]


def _from_split(names: list[str], data: list[Any]) -> Iterable[Any]:
    if len(set(names)) < len(names):
        raise InputError(f"'columns' repeats a name: {listed(names)}")
    if not all(isinstance(row, list) and len(row) == len(names) for row in data):
        raise InputError(f"each row of 'data' must have {len(names)} entries, as 'columns' has")
    return (dict(zip(names, row, strict=True)) for row in data)


def _from_columns(document: dict[str, Any], wanted: list[str]) -> Iterable[Any]:
    if all(isinstance(document[name], dict) for name in wanted):  # pandas' default
        columns = {name: cells for name, cells in document.items() if isinstance(cells, dict)}
        index = dict.fromkeys(key for name in wanted for key in columns[name])
        return ({name: cells.get(key) for name, cells in columns.items()} for key in index)
    if not all(isinstance(document[name], list) for name in wanted):
        return [document]
    size = len(document[wanted[0]])
    for name in wanted:
        if len(document[name]) != size:
            raise InputError(
                f"{wanted[0]!r} has {size} entries and {name!r} has {len(document[name])}"
            )
    names = [n for n, cells in document.items() if isinstance(cells, list) and len(cells) == size]
    return ({name: document[name][i] for name in names} for i in range(size))
