"""Keeps each finished job of a study on disk, as one line of JSON after a header."""

import json
import os
from typing import Any

import numpy as np

from iclbounds.core.atomic import FileName, check_writable, write_atomically
from iclbounds.core.errors import InputError
from iclbounds.files import _text, _versioned
from iclbounds.studies._plan import Row

FORMAT_VERSION = 1

# A study may move to another machine or folder, where these differ and the model does not.
_FREE_TO_CHANGE = ("model", "device", "versions")
_WAY_OUT = "Repeat the first run's settings, or delete this file to start again"


def _line(value: Any) -> bytes:
    return json.dumps(value, allow_nan=False).encode() + b"\n"


def _refuse_changes(stored: dict[str, Any], current: dict[str, Any]) -> None:
    changes = [
        f"{key} was {stored.get(key)!r} and is now {value!r}"
        for key, value in current.items()
        if key not in _FREE_TO_CHANGE and stored.get(key) != value
    ]
    if changes:
        raise InputError(f"it was started with other settings: {changes[0]}. {_WAY_OUT}")


class Checkpoint:
    """The finished jobs, by their place in the plan. With no file, they stay in memory."""

    def __init__(self, file: FileName | None, settings: dict[str, Any]) -> None:
        self.finished: dict[int, list[Row]] = {}
        self._settings = settings
        self._file = None if file is None else check_writable(file)
        self._probe: Row | None = None
        self._whole_bytes = 0
        if self._file is not None and self._file.exists() and self._file.stat().st_size:
            with _text.naming(self._file):
                self._read(_text.read_bytes(self._file, limited=False))

    def _read(self, data: bytes) -> None:
        # A kill can cut the last line short; that job is simply done again.
        self._whole_bytes = data.rfind(b"\n") + 1
        (_, header), *lines = _text.json_values(_text.decode(data[: self._whole_bytes] or data))
        _versioned.check_envelope(header, "checkpoint", FORMAT_VERSION, "settings", "probe")
        _refuse_changes(header["settings"], self._settings)
        self._probe = header["probe"]
        for number, line in lines:
            if not isinstance(line, dict) or not {"job", "rows"} <= set(line):
                raise InputError(f"line {number} is not a finished job; remove it to do it again")
            self.finished[line["job"]] = line["rows"]

    def start(self, probe: Row) -> None:
        """Write the header, or check that the model is still the one that it describes."""
        if self._file is None:
            return
        if self._probe is None:
            content = {"settings": self._settings, "probe": probe}
            header = _versioned.envelope("checkpoint", FORMAT_VERSION, content)
            write_atomically(self._file, _line(header))
            return
        with _text.naming(self._file):
            _refuse_changes(self._probe["metadata"], probe["metadata"])
            before, now = (np.array(p["log_probs"], dtype=float) for p in (self._probe, probe))
            rounding = 0.05 if "16" in probe["metadata"]["dtype"] else 1e-4
            if not np.allclose(before, now, rtol=rounding, atol=10 * rounding):
                raise InputError(
                    f"it was started with another model ({self._probe['metadata']['model']}): the "
                    f"same prompts had the log-probabilities {before}, and now {now}. {_WAY_OUT}"
                )
        os.truncate(self._file, self._whole_bytes)

    def add(self, job: int, rows: list[Row]) -> None:
        """Keep a finished job."""
        self.finished[job] = rows
        if self._file is not None:
            try:
                with self._file.open("ab") as stream:
                    stream.write(_line({"job": job, "rows": rows}))
                    stream.flush()
                    os.fsync(stream.fileno())
            except OSError as error:
                raise InputError(f"cannot write {self._file}: {error.strerror}") from error
