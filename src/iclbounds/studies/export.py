"""A result's tables as CSV files, for spreadsheets."""

import csv
import hashlib
import io
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.files import decoding, versioned
from iclbounds.files.atomic import FileName, as_path, make_folder, write_together
from iclbounds.studies.measurements import SUMMARIES, built_in
from iclbounds.studies.result import Result
from iclbounds.studies.rows import Row

#: Holds a hash of each table that we wrote, which alone tells it from a file of the user's.
MANIFEST = ".iclbounds-tables.json"
FORMAT_VERSION = 1

_SIGNED_NUMBER = re.compile(r"[-+](?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|inf)")


def write_tables(study: Result, folder: FileName) -> None:
    """Save each of `Result.tables` as NAME.csv in a folder, which is made if need be.

    Text is quoted, and gets a leading apostrophe if it starts with =, +, - or @ and is not a
    number. An earlier study's tables in the folder are replaced or removed, provided that they have
    not been edited. No other file is touched: if another file has a table's name, nothing is
    written.

    Parameters
    ----------
    study : Result
    folder : str or path

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from iclbounds import studies
    >>> from iclbounds.adapters import FunctionModel
    >>> model = FunctionModel(lambda pairs: [-0.1] * len(pairs), name="mine")
    >>> study = studies.run_study(model, [("go", "went"), ("eat", "ate")])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     studies.write_tables(study, folder)
    ...     sorted(file.name for file in pathlib.Path(folder).glob("*.csv"))
    ['loss.csv', 'samples.csv']
    """
    checks.instance("study", study, Result)
    make_folder(folder)
    write_together(*table_files(study, folder))


def table_files(study: Result, folder: FileName) -> tuple[dict[Path, bytes], set[Path]]:
    """Return the files that `write_tables` writes, and the earlier tables that it removes."""
    place = as_path(folder)
    contents = {_file_of(place, name): _as_csv(rows) for name, rows in study.tables.items() if rows}
    ours = _unchanged_tables(place)
    _refuse_others([file for file, data in contents.items() if _hash_of(file) != _hash(data)], ours)
    hashes = {file.name: _hash(data) for file, data in contents.items()}
    manifest = versioned.envelope("tables", FORMAT_VERSION, {"sha256": hashes})
    return contents | {place / MANIFEST: versioned.as_json(manifest)}, ours - contents.keys()


def earlier_tables(folder: FileName) -> list[Path]:
    """Return the tables that a study would replace, and refuse other files with a table's name."""
    place = as_path(folder)
    names = [*SUMMARIES, *(each.table for each in built_in())]
    ours = _unchanged_tables(place)
    _refuse_others([_file_of(place, name) for name in names], ours)
    return sorted(ours)


def holds_tables_of(result: Result, files: Iterable[Path]) -> bool:
    """Return whether these files are tables of this result, and of no other."""
    tables = result.tables
    return all(
        file.stem in tables and _hash_of(file) == _hash(_as_csv(tables[file.stem]))
        for file in files
    )


def _file_of(folder: Path, table: str) -> Path:
    if not re.fullmatch(r"[\w -]+", table):  # a stored study may hold any name
        raise InputError(
            f"the table {table!r} cannot be saved, since its name is not a valid file name"
        )
    return as_path(folder / f"{table}.csv")


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _hash_of(file: Path) -> str | None:
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return None


def _unchanged_tables(folder: Path) -> set[Path]:
    manifest = folder / MANIFEST
    if not manifest.exists():
        return set()
    with decoding.naming(manifest):
        (_, document), *_ = decoding.json_values(decoding.decode(decoding.read_bytes(manifest)))
        versioned.check_envelope(document, "tables", FORMAT_VERSION, "sha256")
        checks.instance("sha256", hashes := document["sha256"], dict)
    listed = (file for file in folder.glob("*.csv") if file.name in hashes)
    return {file for file in listed if _hash_of(file) == hashes[file.name]}


def _refuse_others(files: Iterable[Path], ours: set[Path]) -> None:
    for file in files:
        if file.exists() and file.stat().st_size and file not in ours:
            raise InputError(
                f"{file} is not a table as this release wrote it, but has a table's name and so "
                "would be lost. Move the file, or choose another folder"
            )


def _as_cell(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    is_risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_risky and not _SIGNED_NUMBER.fullmatch(value) else value


def _as_csv(rows: list[Row]) -> bytes:
    text, columns = io.StringIO(), list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_as_cell, columns))
    writer.writerows([_as_cell(row.get(name)) for name in columns] for row in rows)
    return text.getvalue().encode("utf-8-sig", errors="backslashreplace")
