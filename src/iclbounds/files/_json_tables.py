"""Finds the rows of a table in JSON or JSON Lines."""

import reprlib
from collections.abc import Iterator
from typing import Any

from iclbounds.core.errors import InputError
from iclbounds.files._request import Record, Request
from iclbounds.files.decoding import json_values


def json_records(text: str, request: Request) -> Iterator[Record]:
    """Yield the wanted cells of each row. Numbers stay as they were written."""
    values = json_values(text, numbers_as_text=True)
    unit = "line" if len(values) > 1 else "record"
    rows = values if len(values) > 1 else list(enumerate(_rows(values[0][1], request), 1))
    header = _header(unit, *rows[0], request) if rows else None
    if header is not None:
        del rows[0]
    places_by_names: dict[tuple[str, ...], list[int]] = {}
    for number, row in rows:
        if isinstance(row, dict):
            names, cells = tuple(row), list(row.values())
            if names not in places_by_names:
                places_by_names[names] = _key_places(names, f"{unit} {number}", request)
        elif isinstance(row, list):
            names, cells = header or ("",) * len(row), row
            if header is None:
                header = names  # later lists must be as long
                places_by_names[names] = _unnamed_places(row, f"{unit} {number}", request)
            elif names not in places_by_names:
                places_by_names[names] = request.places(names, f"{unit} {number}")
            if len(row) != len(names):
                raise InputError(
                    f"{unit} {number} has {len(row)} entries where {len(names)} are expected"
                )
        else:
            raise InputError(
                f"{unit} {number} must be an object or a pair, got {reprlib.repr(row)}"
            )
        yield Record(unit, number, [cells[place] for place in places_by_names[names]])


def _key_places(keys: tuple[str, ...], where: str, request: Request) -> list[int]:
    for column in request.columns:
        if column.number is not None and not column.named_in(keys):
            raise InputError(
                f"{where} is an object, whose keys have no fixed order; give the {column.role} "
                f"as one of {reprlib.repr(list(keys))}, not as a number"
            )
    return request.places(keys, where)


def _unnamed_places(row: list[Any], where: str, request: Request) -> list[int]:
    if request.numbers is not None:
        return request.places([""] * len(row), where)
    if len(row) != len(request.columns):
        raise InputError(
            f"{where} must be an object or a pair, got {reprlib.repr(row)}. For longer lists "
            "with no header, give both columns' numbers from 0"
        )
    if any(column.chosen is not None for column in request.columns):
        request.warn("no header has the columns that were asked for, so pairs are read in order")
    return list(range(len(row)))


def _header(unit: str, number: int, first: Any, request: Request) -> tuple[str, ...] | None:
    """Return the first row if it is a list of names, as a spreadsheet's rows in JSON have."""
    if not isinstance(first, list) or not all(isinstance(cell, str) for cell in first):
        return None
    if request.is_header(first) or (
        request.numbers is not None and request.opens_with_header(first, f"{unit} {number}")
    ):
        return tuple(first)
    if request.numbers is None and any(column.named_in(first) for column in request.columns):
        request.warn(
            f"{unit} {number}, {reprlib.repr(first)}, is read as data. If it is a header, give "
            "the columns' names"
        )
    return None


def _rows(document: Any, request: Request) -> list[Any]:
    """Return the rows of a list of records, of a dict of columns, or of a wrapper round either."""
    if isinstance(document, list):
        return document
    names = list(document)
    if all(column.named_in(names) for column in request.columns):
        return _from_columns(document, [names[i] for i in request.places(names, "the JSON object")])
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


def _from_columns(document: dict[str, Any], keys: list[str]) -> list[Any]:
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
