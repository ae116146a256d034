"""Writes a file whole or not at all."""

import errno
import os
import reprlib
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from iclbounds.core.errors import InputError

FileName: TypeAlias = str | os.PathLike[str]


def as_path(file: Any) -> Path:
    """Return a file's name as a Path."""
    name = os.fspath(file) if isinstance(file, str | os.PathLike) else None
    if not isinstance(name, str) or not name or "\0" in name:
        raise InputError(f"file must be a file's name, got {reprlib.repr(file)}")
    # Path.expanduser raises for a name such as "~v.csv".
    path = Path(os.path.expanduser(name))  # noqa: PTH111
    try:
        path.stat()
    except OSError as error:
        # On these, pathlib's `exists` and `is_file` raise in some versions of Python.
        if error.errno in (errno.ENAMETOOLONG, errno.ELOOP, errno.EACCES):
            raise InputError(f"cannot use the name {name}: {error.strerror}") from None
    return path


def check_writable(file: FileName) -> Path:
    """Return where `file` would be written. Call it before long work, so that none is lost."""
    target = as_path(file).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {file}: it is not a regular file")
    if not as_path(target.parent).is_dir():
        raise InputError(f"cannot write {file}: the folder {target.parent} does not exist")
    if not os.access(target.parent, os.W_OK) or (
        target.exists() and not os.access(target, os.W_OK)
    ):
        raise InputError(f"cannot write {file}: permission denied")
    return target


def make_folder(folder: FileName) -> None:
    """Make a folder for output, unless it is there."""
    try:
        as_path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None


def write_atomically(file: FileName, data: bytes) -> None:
    """Replace `file` with `data`. After a failure, an earlier file is still whole."""
    write_together({as_path(file): data})


def write_together(contents: Mapping[Path, bytes], removed: Collection[Path] = ()) -> None:
    """Replace several files, and remove others. After a failure, all are as they were."""
    targets = {file: check_writable(file) for file in contents}
    gone = [file for file in removed if file.exists()]
    temporary = {file: _temporary_beside(target) for file, target in targets.items()}
    # One rename needs no way back. Of several, a later one may fail or be interrupted.
    changed = [*targets.values(), *gone] if len(targets) + len(gone) > 1 else []
    backups = {file: _temporary_beside(file) for file in changed if file.exists()}
    begun: list[Path] = []
    try:
        for file, data in contents.items():
            with temporary[file].open("xb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            if targets[file].exists():
                temporary[file].chmod(targets[file].stat().st_mode)
        for file, backup in backups.items():
            shutil.copy2(file, backup)
        try:
            for file, target in targets.items():
                begun.append(target)
                temporary[file].replace(target)
            for file in gone:
                begun.append(file)
                file.unlink()
        except BaseException:
            _restore(begun if changed else [], backups)
            raise
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror or error}") from error
    finally:
        for each in (*temporary.values(), *backups.values()):
            each.unlink(missing_ok=True)


def _temporary_beside(file: Path) -> Path:
    return file.with_name(f".iclbounds-{os.urandom(6).hex()}.tmp")


def _restore(files: Collection[Path], backups: Mapping[Path, Path]) -> None:
    for file in files:
        with suppress(OSError):  # a file that could not be replaced is still as it was
            if file in backups:
                backups[file].replace(file)
            else:
                file.unlink()
