"""Reads the columns of a Parquet file."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from iclbounds.core.errors import InputError, needs_extra
from iclbounds.files import decoding
from iclbounds.files._records import Record, Selection, Unreadable
from iclbounds.files._request import Request

_LEAST_BYTES_PER_ROW = 4
# A value is stored once however often it repeats, so only unpacking shows the true size.
_ROWS_PER_BATCH = 256


def parquet_records(data: bytes, request: Request) -> Iterator[Record]:
    """Yield each row. A further column is unpacked only if it could be part of the task."""
    with needs_extra("tables"):
        import pyarrow
        from pyarrow import parquet
    request.refuse_header("Parquet")
    try:
        file = parquet.ParquetFile(io.BytesIO(data))
        schema = file.schema_arrow
        selection = Selection(request, schema.names, "the table")
        places = set(selection.places)
        if request.needs_further_columns:
            places.update(i for i in selection.further if _may_hold_text(schema.types[i]))
        names = {place: schema.names[place] for place in places}
        decoding.refuse_large(file.metadata.num_rows * _LEAST_BYTES_PER_ROW, unpacked=True)
        batches, size, wanted = [], 0, list(names.values())
        for batch in file.iter_batches(_ROWS_PER_BATCH, columns=wanted, use_threads=False):
            batches.append({place: _plain(batch.column(name)) for place, name in names.items()})
            size += sum(column.nbytes for column in batches[-1].values())
            decoding.refuse_large(size, unpacked=True)
        number = 0
        for arrays in batches:
            blank = [None] * len(arrays[selection.places[0]])
            columns = [
                _cells(arrays[place], name) if place in arrays else blank
                for place, name in enumerate(selection.names)
            ]
            for row in zip(*columns, strict=True):
                number += 1
                yield Record("row", number, selection, row)
    except (pyarrow.ArrowException, OSError, KeyError, UnicodeDecodeError) as error:
        raise InputError(f"it cannot be read as Parquet, and may be cut short: {error}") from None


def _may_hold_text(kind: Any) -> bool:
    from pyarrow import types

    return not (types.is_primitive(kind) or types.is_decimal(kind))


def _plain(column: Any) -> Any:
    return column.dictionary_decode() if hasattr(column, "dictionary_decode") else column


def _cells(column: Any, name: str) -> list[Any]:
    try:
        return [_as_text(value, column.type) for value in column.to_pylist()]
    except (OverflowError, ValueError) as error:
        if len(column) > 1:  # find the row
            return [_cells(column.slice(i, 1), name)[0] for i in range(len(column))]
        reason = f"Python cannot hold the {column.type} in {name!r} ({error}); store it as text"
        return [Unreadable("?", reason)]


def _as_text(value: Any, kind: Any) -> Any:
    if isinstance(value, str | bool | bytes | None):
        return value
    kind = getattr(kind, "storage_type", kind)  # of an extension type
    if isinstance(value, dict):
        return {field.name: _as_text(value[field.name], field.type) for field in kind}
    if hasattr(kind, "item_type"):  # a map, which comes as pairs
        return {str(key): _as_text(item, kind.item_type) for key, item in value}
    if isinstance(value, list):
        return [_as_text(item, kind.value_type) for item in value]
    # As a Python float, a float32's 0.1 would be written 0.10000000149011612.
    if isinstance(value, float) and kind.bit_width < 64:
        value = np.dtype(f"float{kind.bit_width}").type(value)
    return str(value) if value == value else None
