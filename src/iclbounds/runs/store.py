"""A run's draws and answers on disk: a header, and then a line of JSON for each batch.

A checkpoint only ever grows. One of an older format keeps its lines, and goes on after a header
in today's.
"""

import json
import os
from collections import defaultdict
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from iclbounds.backends.operations import is_answer
from iclbounds.core.errors import InputError
from iclbounds.files import decoding, versioned
from iclbounds.files.atomic import write_atomically

FORMAT_VERSION = 4
#: From this version on, answers are stored by their requests' keys.
KEYED_VERSION = 3
#: The sizes in which only a study that is not sharp may grow.
FIXED_IF_SHARP = ("n_demos", "n_prompts", "n_other")

_WAY_OUT = "Repeat the first run's settings, or delete this file to start again"
_ANSWERS_PER_LINE = 1000


class Entry(NamedTuple):
    """A request's op, its answer, and a hash of its tokens if they are known."""

    op: str
    answer: Any
    tokens: str | None = None


class Change(NamedTuple):
    """A setting with two values. As text, it is the clause of a refusal."""

    key: str
    before: Any
    now: Any

    def __str__(self) -> str:
        if self.key.endswith("_digest"):
            return f"the rows of the {self.key.removesuffix('_digest')} differ"
        return f"{self.key} was {self.before!r} and is now {self.now!r}"


def first_change(
    before: Mapping[str, Any], now: Mapping[str, Any], free: Container[str] = ()
) -> Change | None:
    """Return the first setting that both have, with different values."""
    shared = (key for key in now if key in before and key not in free)
    return next((Change(k, before[k], now[k]) for k in shared if before[k] != now[k]), None)


class CheckpointError(InputError):
    """A checkpoint is not that of this run, or is damaged."""


class SecondLookError(CheckpointError):
    """A run would look at a study's prompts again, in a way that voids its guarantee."""


def refusal(file: Path | None, reason: str, way_out: str = _WAY_OUT) -> InputError:
    """Return the error that refuses a resume."""
    return CheckpointError(f"{file}: {reason}. {way_out}")


def holds(value: Any, **kinds: Any) -> bool:
    """Return whether a value is a dict with these keys, of these types."""
    return isinstance(value, dict) and all(isinstance(value.get(k), t) for k, t in kinds.items())


def read_lines(file: Path) -> list[tuple[int, Any]]:
    """Return the file's values with their line numbers, from its last header on."""
    with decoding.naming(file):
        data = _whole_lines(decoding.read_bytes(file, limited=False))
        lines = decoding.json_values(decoding.decode(data))
        versioned.check_envelope(lines[0][1], "checkpoint", FORMAT_VERSION, "settings")
        start = max(i for i, (_, line) in enumerate(lines) if i == 0 or _is_later_header(line))
        versioned.check_envelope(lines[start][1], "checkpoint", FORMAT_VERSION, "settings")
    return lines[start:]


def _whole_lines(data: bytes) -> bytes:
    """Leave out a last line that a kill cut short. That batch is simply asked again."""
    return data[: data.rfind(b"\n") + 1] or data + b"\n"


def _is_later_header(line: Any) -> bool:
    return holds(line, format_version=int) and line["format_version"] > KEYED_VERSION


def _line(value: Any) -> bytes:
    return json.dumps(value, allow_nan=False).encode() + b"\n"


def _answer_lines(entries: Mapping[str, Entry], warnings: list[str]) -> bytes:
    by_op = defaultdict(list)
    for key, entry in entries.items():
        by_op[entry.op].append((key, [entry.answer, entry.tokens]))
    lines: list[Any] = [{"warnings": warnings}] if warnings else []
    for op, items in by_op.items():
        for start in range(0, len(items), _ANSWERS_PER_LINE):
            lines.append({"op": op, "answers": dict(items[start : start + _ANSWERS_PER_LINE])})
    return b"".join(map(_line, lines))


class Store:
    """What a run has drawn and has been answered. With no file, it stays in memory."""

    def __init__(self, file: Path | None) -> None:
        self.file = file
        #: What the earlier run was asked for, and its model's "metadata" and "weights".
        self.settings: dict[str, Any] | None = None
        self.model: dict[str, Any] | None = None
        self.draws: dict[str, list[int]] = {}
        self.entries: dict[str, Entry] = {}
        self.warnings: list[str] = []
        #: Whether its answers are to prompts that showed a list in a field as Python writes it.
        self.lists_as_python = False
        self._kept_lengths: dict[str, int] = {}
        self._has_current_header = False

    def load(self, lines: list[tuple[int, Any]]) -> None:
        """Take the lines of a file that stores its answers by key."""
        (_, header), *rest = lines
        if not (
            holds(header, settings=dict, model=dict, draws=dict)
            and holds(header["model"], metadata=dict)
            and all(_is_draw(each) for each in header["draws"].values())
        ):
            raise refusal(self.file, "its first line is damaged", "Delete this file to start again")
        self.settings, self.model, self.draws = (header[k] for k in ("settings", "model", "draws"))
        for number, line in rest:
            if holds(line, warnings=list):
                self.warnings += map(str, line["warnings"])
            elif holds(line, draws=dict) and all(map(_is_draw, line["draws"].values())):
                self.draws |= line["draws"]
            elif holds(line, op=str, answers=dict) and all(
                isinstance(each, list) and len(each) == 2 and is_answer(line["op"], each[0])
                for each in line["answers"].values()
            ):
                self.entries |= {k: Entry(line["op"], *v) for k, v in line["answers"].items()}
            else:
                raise refusal(
                    self.file,
                    f"line {number} is damaged",
                    "Remove that line, and its batch will be measured again",
                )
        self._has_current_header = header["format_version"] == FORMAT_VERSION
        self._new_draws()

    def refuse_other_settings(self, settings: Mapping[str, Any], free: Container[str]) -> None:
        """Refuse a run whose settings are not the stored ones, but for those that are `free`."""
        if self.settings is None:
            return
        before = dict.fromkeys(settings) | self.settings
        now = dict(settings) | {key: None for key in self.settings if key not in settings}
        if before["kind"] == now["kind"] and before.get("rng") != now.get("rng"):
            was, given = (each.get("seed") for each in (before, now))
            raise refusal(
                self.file,
                "it was started with other settings: the seed (rng=, or --seed) was "
                f"{'not recorded' if was is None else was} and is now "
                f"{'another generator' if given is None else given}",
            )
        if not (change := first_change(before, {k: now[k] for k in now if k != "seed"}, free)):
            return
        reason = f"it was started with other settings: {change}"
        fixed = {"sharp", *(FIXED_IF_SHARP if before.get("sharp") else ())}
        if before["kind"] == "study" and change.key in fixed:
            raise SecondLookError(
                f"{self.file}: {reason}. The method must be chosen before the results are seen, "
                "and a study with sharp=True cannot be extended with more prompts. Repeat the "
                "first run's settings, or start anew with another seed"
            )
        raise refusal(self.file, reason)

    def _new_draws(self) -> dict[str, list[int]]:
        """Return the draws that are new, or longer, since this was last asked."""
        lengths = self._kept_lengths
        new = {name: each for name, each in self.draws.items() if len(each) != lengths.get(name)}
        lengths |= {name: len(each) for name, each in new.items()}
        return new

    def begin(self, settings: dict[str, Any], model: dict[str, Any]) -> None:
        """Make the file ready for answers, and keep the draws. What it holds stays as it is."""
        self.settings, self.model = settings, model
        if self.file is None:
            return
        with decoding.naming(self.file):
            found = decoding.read_bytes(self.file, limited=False) if self.file.exists() else b""
        kept = found and _whole_lines(found)
        if not self._has_current_header:
            self._new_draws()
            header: dict[str, Any] = {"settings": settings, "model": model, "draws": self.draws}
            if self.lists_as_python:
                header["lists_as_python"] = True
            kept += _line(versioned.envelope("checkpoint", FORMAT_VERSION, header))
            kept += _answer_lines(self.entries, self.warnings)
        if kept != found:
            write_atomically(self.file, kept)
        self._has_current_header = True
        self.add_draws()

    def add(self, entries: Mapping[str, Entry], warnings: list[str]) -> None:
        """Keep a batch's answers, and what the model warned of."""
        new = [message for message in warnings if message not in self.warnings]
        self.entries |= entries
        self.warnings += new
        self._append(_answer_lines(entries, new))

    def add_draws(self) -> None:
        """Keep the draws that were made since the start."""
        if draws := self._new_draws():
            self._append(_line({"draws": draws}))

    def _append(self, data: bytes) -> None:
        if self.file is None or not data:
            return
        try:
            size = self.file.stat().st_size
            try:
                with self.file.open("ab") as stream:
                    stream.write(data)
                    stream.flush()
                    os.fsync(stream.fileno())
            except OSError:
                os.truncate(self.file, size)  # a full disk leaves part of a line
                raise
        except OSError as error:
            raise InputError(f"cannot write {self.file}: {error.strerror}") from error


def _is_draw(value: Any) -> bool:
    return isinstance(value, list) and all(type(each) is int and each >= 0 for each in value)
