"""Path samples on disk."""

import io
import re
import reprlib
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.files import _table_reader, decoding, versioned
from iclbounds.files._records import Record, Selection
from iclbounds.files._request import Column, Request, is_number
from iclbounds.files.atomic import FileName, as_path
from iclbounds.paths.samples import PathSamples, samples_from_dict

FORMAT_VERSION = 3

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".npz", ".npy")
_COULD_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


def check_path_name(file: FileName) -> None:
    """Refuse a name that promises another format than the JSON that would be written."""
    if as_path(file).suffix.lower() in _TABLE_SUFFIXES:
        raise InputError(f"path samples are saved as JSON, so {file} should end in .json")


def path_document(samples: PathSamples) -> dict[str, Any]:
    """Return what `write_path` stores."""
    checks.instance("samples", samples, PathSamples)
    return versioned.envelope("path", FORMAT_VERSION, samples.to_dict())


def write_path(samples: PathSamples, file: FileName) -> None:
    """Save path samples and their metadata as versioned JSON. The write is atomic.

    Parameters
    ----------
    samples : PathSamples
    file : str or path

    Examples
    --------
    >>> import tempfile, iclbounds as ib
    >>> samples = ib.PathSamples([0, 1], [0.1, 0.7], {"model": "mine"})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ib.write_path(samples, f"{folder}/path.json")
    ...     ib.read_path(f"{folder}/path.json") == samples
    True
    """
    document = path_document(samples)
    check_path_name(file)
    versioned.write_json(file, document)


def read_path(
    file: FileName,
    *,
    t_column: str | int | None = None,
    loss_column: str | int | None = None,
    header: int | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    quoted: bool | None = None,
) -> PathSamples:
    r"""Read path samples: a file from `write_path`, or any table of t and loss.

    A table may be in any format that `read_task` takes, or NumPy's text, .npy or .npz.
    Any other columns are ignored.

    Parameters
    ----------
    file : str or path
    t_column, loss_column : str or int, optional
        The columns' names, if they are not t and loss, or x and y; or their numbers, counting from
        0.
    header, sheet, encoding, quoted
        As in `read_task`.

    Returns
    -------
    PathSamples

    Examples
    --------
    >>> import pathlib, tempfile, iclbounds as ib
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "path.csv")
    ...     _ = file.write_text("t;loss\n0;0,1\n1;0,7\n")
    ...     ib.read_path(file).loss
    array([0.1, 0.7])
    """
    columns = Column("t", ("t", "x"), t_column), Column("loss", ("loss", "y"), loss_column)
    request = Request(columns, True, header, sheet, encoding, quoted)
    with decoding.naming(file):
        data = _table_reader.unpacked(file)
        if _table_reader.is_numpy(data):
            return PathSamples(*_numpy_columns(data, request))
        document = _table_reader.json_object(data, request)
        if versioned.is_stored(document):
            request.refuse_header("a stored path")
            request.refuse_sheet()
            return _stored(document)
        with _table_reader.records(data, request) as records:
            t, loss = _numbers(records)
        if "metadata" in document and (
            {"q0", "q1"} <= document.keys() or "certificate" in document
        ):
            # as `iclbounds sample --json` prints
            return samples_from_dict({**document, "t": t, "loss": loss})
        return PathSamples(t, loss, document.get("metadata"))


def _stored(document: dict[str, Any]) -> PathSamples:
    keys = ["t", "loss", "metadata"]
    versioned.check_envelope(document, "path", FORMAT_VERSION, *keys)
    return samples_from_dict(document)


def _numpy_columns(data: bytes, request: Request) -> list[Any]:
    def places(names: Sequence[str], where: str) -> list[int]:
        selection = Selection(request, names, where)
        if selection.is_nested:
            raise InputError(f"{where} has no nested columns; its columns are {list(names)}")
        return selection.places

    request.refuse_header("a NumPy file")
    request.refuse_sheet()
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        if not isinstance(loaded, np.ndarray):
            size = sum(member.file_size for member in loaded.zip.infolist())
            decoding.refuse_large(size, unpacked=True)
            return [loaded[loaded.files[i]] for i in places(loaded.files, "the archive")]
    except InputError:
        raise
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"it is not a NumPy file of plain numbers: {error}") from None
    if names := loaded.dtype.names:
        return [loaded[names[i]] for i in places(names, "the array")]
    if loaded.ndim == 2 and request.numbers is not None:
        return [loaded[:, i] for i in places([""] * loaded.shape[1], "the array")]
    if loaded.ndim != 2 or loaded.shape[1] != 2:
        raise InputError(f"the array must have two columns, t and loss; got shape {loaded.shape}")
    return list(loaded.T)


def _numbers(records: Iterable[Record]) -> tuple[list[float], list[float]]:
    """Return t and loss, and name the row of any value that cannot be one."""
    rows = [(record.where, *record.cells()) for record in records]
    _refuse_unclear_commas(rows)
    seen: dict[float, str] = {}
    losses = []
    for where, t_cell, loss_cell in rows:
        t = _number(f"{where}: t", t_cell, checks.UNIT)
        if t in seen:
            raise InputError(
                f"{where}: t = {t} is repeated from {seen[t]}; each t must appear once"
            )
        seen[t] = where
        losses.append(_number(f"{where}: loss", loss_cell, checks.NON_NEGATIVE))
    return list(seen), losses


def _refuse_unclear_commas(rows: Sequence[tuple[Any, ...]]) -> None:
    commas = [(row[0], cell.strip()) for row in rows for cell in map(str, row[1:]) if "," in cell]
    if not commas or not is_number(commas[0][1]):
        return
    has_points = any("." in str(cell) for row in rows for cell in row[1:])
    if has_points or all(_COULD_BE_THOUSANDS.fullmatch(cell) for _, cell in commas):
        raise InputError(
            f"{commas[0][0]}: the comma in {reprlib.repr(commas[0][1])} may be a decimal "
            "comma or may group thousands; write every number with a decimal point"
        )


def _number(name: str, cell: Any, allowed: checks.Interval) -> float:
    if not is_number(cell):
        raise InputError(f"{name} must be a number, got {reprlib.repr(cell)}")
    value = float(cell.replace(",", ".").replace("−", "-"))
    return value if allowed.holds(value) else checks.real(name, value, allowed)
