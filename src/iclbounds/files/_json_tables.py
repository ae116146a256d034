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
from iclbounds.files._request import Request, as_option, listed

_Rows = Callable[[], Iterator[tuple[int, Any]]]
_MOST_TABLES = 5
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
                f"{unit} {number} must be an object, as the first row is; got {reprlib.repr(row)}"
            )
        keys = tuple(row)
        if keys not in selections:
            try:
                selections[keys] = _by_key(keys, f"{unit} {number}", request)
            except InputError as error:
                nested = {key: [value] for key, value in row.items() if isinstance(value, dict)}
                raise InputError(f"{error}{_advice(nested, request)}") from None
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
                    f"{unit} {number} must be a list, unless every row is an object; got "
                    f"{reprlib.repr(row)}"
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
        advice = (
            _advice({key: document[key] for key in tables}, request)
            or "; keep only one of them in the file"
        )
        raise InputError(f"{' and '.join(map(repr, tables))} could each be the table{advice}")
    if tables:
        return document[tables[0]]
    if document and all(isinstance(value, dict) for value in document.values()):
        return document.values()  # pandas' orient="index"
    return [document]


def _advice(tables: dict[str, list[Any]], request: Request) -> str:
    """Return the options that read the rows under each key, where their columns can be told."""
    sentences = ""
    for key in sorted(tables, key=lambda key: -len(tables[key]))[:_MOST_TABLES]:
        rows = [row for row in tables[key] if isinstance(row, dict)]
        names = list(rows[0]) if rows else []
        roles: dict[str, list[str]] = {}
        for column in request.columns:
            if len(places := column.named_in(names)) != 1:
                break
            name = names[places[0]]
            # A task takes one answer, of the several that some files accept.
            has_several = any(isinstance(row.get(name), list) and row[name][1:] for row in rows)
            first = ".0" if column.role == "output" and has_several else ""
            roles.setdefault(column.role, []).append(f"{key}.{name}{first}")
        else:
            options = " and ".join(itertools.starmap(as_option, roles.items()))
            sentences += f". To read {key!r}, give {options}"
    return sentences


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
