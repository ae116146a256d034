"""The envelope of every file that the library stores: a format's name and version."""

import json
from typing import Any

from iclbounds.core.errors import InputError
from iclbounds.files.atomic import FileName, write_atomically


def envelope(kind: str, version: int, content: dict[str, Any]) -> dict[str, Any]:
    """Return `content` under its format's name and version."""
    return {"format": f"iclbounds.{kind}", "format_version": version, **content}


def as_json(document: dict[str, Any]) -> bytes:
    """Return the content of a file of strict JSON."""
    return (json.dumps(document, indent=1, allow_nan=False) + "\n").encode()


def write_json(file: FileName, document: dict[str, Any]) -> None:
    """Write strict JSON atomically."""
    write_atomically(file, as_json(document))


def is_stored(document: Any) -> bool:
    """Return whether a JSON value claims to be one of the library's files."""
    return isinstance(document, dict) and (
        "format_version" in document or str(document.get("format")).startswith("iclbounds.")
    )


def check_envelope(document: Any, kind: str, newest: int, *keys: str) -> None:
    """Refuse another kind of file, a version from the future, or a file without `keys`."""
    found = document.get("format") if isinstance(document, dict) else None
    if found != f"iclbounds.{kind}":
        raise InputError(f"its format must be 'iclbounds.{kind}', got {found!r}")
    version = document.get("format_version")
    if (
        isinstance(version, bool)
        or not isinstance(version, int | float)
        or version % 1
        or version < 1
    ):
        raise InputError(
            f"its format_version must be a whole number of at least 1, got {version!r}"
        )
    if version > newest:
        raise InputError(
            f"it has format version {version}, but this release reads only versions up to "
            f"{newest}; upgrade iclbounds"
        )
    missing = [key for key in keys if key not in document]
    if missing:
        raise InputError(f"it lacks {' and '.join(map(repr, missing))}")
