"""Writes a file whole or not at all."""

import os
import reprlib
from collections.abc import Mapping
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
    return Path(os.path.expanduser(name))  # noqa: PTH111


def check_writable(file: FileName) -> Path:
    """Return where `file` would be written. Call it before long work, so that none is lost."""
    target = as_path(file).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {file}: it is not a regular file")
    if not target.parent.is_dir():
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


def write_together(contents: Mapping[Path, bytes]) -> None:
    """Replace several files. None changes until the disk holds them all."""
    targets = {file: check_writable(file) for file in contents}
    temporary = {
        file: target.with_name(f".iclbounds-{os.urandom(6).hex()}.tmp")
        for file, target in targets.items()
    }
    try:
        for file, data in contents.items():
            with temporary[file].open("xb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            if targets[file].exists():
                temporary[file].chmod(targets[file].stat().st_mode)
        for file, target in targets.items():
            temporary[file].replace(target)
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror or error}") from error
    finally:
        for each in temporary.values():
            each.unlink(missing_ok=True)
