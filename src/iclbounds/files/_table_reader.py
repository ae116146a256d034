"""Tells a table's format from its content, and hands it to the reader of that format."""

import gzip
import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from iclbounds.core.errors import InputError
from iclbounds.files import _delimited, decoding
from iclbounds.files._excel import excel_records
from iclbounds.files._json_tables import json_records
from iclbounds.files._parquet import parquet_records
from iclbounds.files._records import Record
from iclbounds.files._request import Request
from iclbounds.files.atomic import FileName

_ZIP, _GZIP, _PARQUET, _NUMPY = b"PK\x03\x04", b"\x1f\x8b", b"PAR1\x15", b"\x93NUMPY"
_FENCED = re.compile(r"```\w*([\r\n].*[\r\n])```\s*+", re.DOTALL)
_SAVE_AS = "save the table as CSV, TSV, JSON, JSON Lines, .xlsx or Parquet"
_NOT_READ = {
    (_ZIP,): "a zip archive that is not an .xlsx workbook; unpack it, or " + _SAVE_AS,
    (
        _GZIP,
        b"BZh91AY",
        b"\xfd7zXZ",
        b"\x28\xb5\x2f\xfd",
    ): "compressed in a way that cannot be read; unpack it, or compress it only once, with gzip",
    (b"\xd0\xcf\x11\xe0",): "an old or locked Excel workbook; save it as .xlsx with no password",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle, which is never loaded; "
    + _SAVE_AS,
    (
        _NUMPY,
        b"ARROW1",
        b"\xff\xff\xff\xff",
    ): "in NumPy's or Arrow's own format, which is not supported here; " + _SAVE_AS,
    (b"version https://git-lfs",): "a Git LFS pointer; fetch the file with 'git lfs pull'",
}
_OTHER_ENCODING = (
    'name its encoding, such as encoding="cp1252" or --encoding cp1252 for Excel in western '
    "Europe and the Americas, or save it as UTF-8"
)


def unpacked(file: FileName) -> bytes:
    """Return the file's content, out of gzip if it is in that."""
    data = decoding.read_bytes(file)
    if data.startswith(_GZIP):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(decoding.MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"its gzip stream is damaged or cut short: {error}") from None
        decoding.refuse_large(len(data), unpacked=True)
    return data


def _members(data: bytes) -> list[zipfile.ZipInfo]:
    if not data.startswith(_ZIP):
        return []
    try:
        return zipfile.ZipFile(io.BytesIO(data)).infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"it is an archive that is damaged or cut short: {error}") from None


def is_numpy(data: bytes) -> bool:
    """Return whether the content is .npy or .npz."""
    return data.startswith(_NUMPY) or any(m.filename.endswith(".npy") for m in _members(data))


def _as_text(data: bytes, request: Request) -> str:
    for starts, kind in _NOT_READ.items():
        if data.startswith(starts):
            raise InputError(f"it is {kind}")
    text = decoding.decode(data, request.encoding, advice=_OTHER_ENCODING)
    fenced = _FENCED.fullmatch(text)  # as copied from a Markdown page
    return fenced[1] if fenced else text


def json_object(data: bytes, request: Request) -> dict[str, Any]:
    """Return the content if it is one JSON object, and otherwise an empty one."""
    if data.startswith((_ZIP, _PARQUET)):
        return {}
    text = _as_text(data, request)
    if not (decoding.looks_like_json(text) and text.lstrip().startswith("{")):
        return {}
    values = list(itertools.islice(decoding.each_json_value(text), 2))
    return values[0][1] if len(values) == 1 else {}


@contextmanager
def records(data: bytes, request: Request) -> Iterator[Iterator[Record]]:
    """Give the rows of a table one by one, so that only the wanted cells are ever kept."""
    with _delimited.long_cells():
        rows = _records(data, request)
        first = next(rows, None)
        if first is None:
            raise InputError("it has no rows of data")
        yield itertools.chain([first], rows)


def _records(data: bytes, request: Request) -> Iterator[Record]:
    members = _members(data)
    if any(member.filename == "xl/workbook.xml" for member in members):
        decoding.refuse_large(sum(member.file_size for member in members), unpacked=True)
        return excel_records(data, request)
    request.refuse_sheet()
    if data.startswith(_PARQUET):
        return parquet_records(data, request)
    text = _as_text(data, request)
    if decoding.looks_like_json(text):
        return json_records(text, request)
    return _delimited.delimited_records(text, request)
