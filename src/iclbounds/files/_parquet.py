"""Reads two columns of a Parquet file."""

import io
import itertools
from collections.abc import Iterator
from typing import Any

from iclbounds.core.errors import InputError, needs_extra
from iclbounds.files import decoding
from iclbounds.files._request import Record, Request

_LEAST_BYTES_A_ROW = 4
# A value is stored once however often it repeats, so only unpacking shows the true size.
_ROWS_A_BATCH = 256


def parquet_records(data: bytes, request: Request) -> Iterator[Record]:
    """Yield the wanted cells of each row. No other column is unpacked."""
    with needs_extra("tables"):
        import pyarrow
        from pyarrow import parquet
    try:
        file = parquet.ParquetFile(io.BytesIO(data))
        names = file.schema_arrow.names
        wanted = [names[place] for place in request.places(names, "the table")]
        decoding.refuse_large(file.metadata.num_rows * _LEAST_BYTES_A_ROW, unpacked=True)
        batches, size = [], 0
        for batch in file.iter_batches(_ROWS_A_BATCH, columns=wanted, use_threads=False):
            batches.append([_plain(batch.column(name)) for name in wanted])
            size += sum(column.nbytes for column in batches[-1])
            decoding.refuse_large(size, unpacked=True)
        rows = (zip(*map(_cells, columns), strict=True) for columns in batches)
        for number, cells in enumerate(itertools.chain.from_iterable(rows), 1):
            yield Record("row", number, cells)
    except (pyarrow.ArrowException, OSError, KeyError, UnicodeDecodeError) as error:
        raise InputError(f"it cannot be read as Parquet, and may be cut short: {error}") from None


def _plain(column: Any) -> Any:
    return column.dictionary_decode() if hasattr(column, "dictionary_decode") else column


def _cells(column: Any) -> list[Any]:
    # As a Python float, a float32's 0.1 would be written 0.10000000149011612.
    is_short_float = str(column.type) in ("float", "halffloat")
    values = column.to_numpy(zero_copy_only=False) if is_short_float else column.to_pylist()
    return [_as_text(value) for value in values]


def _as_text(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    if isinstance(value, str | bool | bytes | dict | None):
        return value
    return str(value) if value == value else None
