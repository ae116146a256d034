"""Keeps each finished job of a study on disk, as one line of JSON after a header."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from iclbounds.core.errors import InputError
from iclbounds.files import decoding, versioned
from iclbounds.files.atomic import FileName, check_writable, write_atomically
from iclbounds.runs._lock import locked
from iclbounds.studies.engine.jobs import Row

FORMAT_VERSION = 3

_WAY_OUT = "Repeat the first run's settings, or delete this file to start again"


def _line(value: Any) -> bytes:
    return json.dumps(value, allow_nan=False).encode() + b"\n"


def _job_lines(finished: dict[int, list[Row]]) -> bytes:
    return b"".join(_line({"job": job, "rows": rows}) for job, rows in finished.items())


@dataclass(frozen=True)
class Stored:
    """What a checkpoint held when the study started."""

    file: Path
    version: int
    settings: dict[str, Any]
    seed: int | None
    probe: Row
    finished: dict[int, list[Row]]

    def refusal(self, reason: str, way_out: str = _WAY_OUT) -> InputError:
        """Return the error that refuses a resume."""
        return InputError(f"{self.file}: {reason}. {way_out}")


def _read(file: Path) -> Stored:
    data = decoding.read_bytes(file, limited=False)
    # A kill can cut the last line short; that job is simply done again.
    (_, header), *lines = decoding.json_values(
        decoding.decode(data[: data.rfind(b"\n") + 1] or data)
    )
    versioned.check_envelope(header, "checkpoint", FORMAT_VERSION, "settings", "probe")
    settings, probe = header["settings"], header["probe"]
    if not (
        _holds(settings, prompts_digest=str)
        and _holds(probe, metadata=dict, log_probs=list)
        and isinstance(probe.get("tokens"), dict | None)
        and len(probe["log_probs"]) == 2
        and all(map(is_number, probe["log_probs"]))
    ):
        raise InputError("its first line is damaged; delete this file to start again")
    finished: dict[int, list[Row]] = {}
    for number, line in lines:
        if not _holds(line, job=int, rows=list) or not all(
            isinstance(row, dict) for row in line["rows"]
        ):
            raise InputError(f"line {number} is not a finished job; remove it to do it again")
        # Version 0.1.0 had no lock, so two studies could write to one file.
        if not _agree(finished.setdefault(line["job"], line["rows"]), line["rows"]):
            raise InputError(
                f"line {number} gives job {line['job']} a second result, so two studies wrote to "
                "it at once; delete this file to start again"
            )
    version, seed = int(header["format_version"]), header.get("seed")
    return Stored(file, version, settings, seed, probe, finished)


def is_number(value: Any) -> bool:
    """Return whether a stored value is a number; strict JSON writes infinities as text."""
    return isinstance(value, int | float) or value in ("inf", "-inf")


def _agree(rows: list[Row], others: list[Row]) -> bool:
    a, b = (
        [float(value) for row in each for value in row.values() if is_number(value)]
        for each in (rows, others)
    )
    return len(a) == len(b) and np.allclose(a, b, rtol=1e-4, atol=1e-3)


def _holds(value: Any, **kinds: type) -> bool:
    return isinstance(value, dict) and all(isinstance(value.get(k), t) for k, t in kinds.items())


class Checkpoint:
    """The finished jobs, by their place in the plan. With no file, they stay in memory."""

    def __init__(self, file: Path | None) -> None:
        self.finished: dict[int, list[Row]] = {}
        self.stored: Stored | None = None
        self._file = file
        if file is not None and file.exists() and file.stat().st_size:
            with decoding.naming(file):
                self.stored = _read(file)

    def start(self, header: dict[str, Any], finished: dict[int, list[Row]]) -> None:
        """Write the file anew in today's format, whole or not at all."""
        self.finished = dict(finished)
        if self._file is not None:
            first = _line(versioned.envelope("checkpoint", FORMAT_VERSION, header))
            write_atomically(self._file, first + _job_lines(finished))

    def add(self, finished: dict[int, list[Row]]) -> None:
        """Keep finished jobs."""
        self.finished |= finished
        if self._file is not None:
            try:
                with self._file.open("ab") as stream:
                    stream.write(_job_lines(finished))
                    stream.flush()
                    os.fsync(stream.fileno())
            except OSError as error:
                raise InputError(f"cannot write {self._file}: {error.strerror}") from error


@contextmanager
def open_checkpoint(file: FileName | None) -> Iterator[Checkpoint]:
    """Take a checkpoint for this study alone, and read what it holds."""
    if file is None:
        yield Checkpoint(None)
        return
    target = check_writable(file)
    with locked(target):
        yield Checkpoint(target)
