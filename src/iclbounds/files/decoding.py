"""Gets bytes, text and JSON out of a user's file, or says why it cannot."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from iclbounds.core.errors import InputError
from iclbounds.files.atomic import FileName, as_path

MAX_BYTES = 64 * 2**20


@contextmanager
def naming(file: FileName) -> Iterator[None]:
    """Put the file's name before any error that the block raises."""
    as_path(file)
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    except RecursionError:
        raise InputError(f"{file}: its JSON is nested too deeply") from None


def refuse_large(size: int, *, unpacked: bool = False) -> None:
    """Refuse more than `MAX_BYTES`."""
    if size > MAX_BYTES:
        raise InputError(
            f"{'unpacked, ' * unpacked}it holds more than {MAX_BYTES // 2**20} MiB, which is the "
            "limit; keep a sample of its rows"
        )


def read_bytes(file: FileName, *, limited: bool = True) -> bytes:
    """Return the file's content. A study that the library wrote must open at any size."""
    try:
        with as_path(file).open("rb") as stream:
            data = stream.read(MAX_BYTES + 1 if limited else -1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if limited:
        refuse_large(len(data))
    return data


def decode(data: bytes, encoding: str | None = None, *, advice: str = "save it as UTF-8") -> str:
    """Return text in the given encoding, or else in UTF-8, UTF-16 or UTF-32."""
    codec = json.detect_encoding(data) if encoding is None else encoding
    try:
        text = data.decode(codec).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        expected = encoding or "UTF-8 or UTF-16"
        raise InputError(f"line {line} is not {expected} text; {advice}") from None
    except (LookupError, ValueError):
        raise InputError(
            f"encoding must name a text encoding, such as cp1252; got {encoding!r}"
        ) from None
    if not text or text.isspace():
        raise InputError("it is empty")
    return text


def looks_like_json(text: str) -> bool:
    """Return whether the text opens as a JSON object or list does, and not as a title might."""
    start = "".join(text.lstrip()[:200].split())
    return start.startswith(('{"', "{}", "[{", "[[", '["', "[]")) or start in ("{", "[")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise InputError(f"the key {key!r} appears twice in one object")
    return members


def json_values(text: str, *, numbers_as_text: bool = False) -> list[tuple[int, Any]]:
    """Return each top-level value of JSON or JSON Lines, with the line on which it starts."""
    number = str if numbers_as_text else None
    decoder = json.JSONDecoder(
        object_pairs_hook=_without_repeats, parse_float=number, parse_int=number
    )
    values: list[tuple[int, Any]] = []
    line, start, end = 1, 0, 0
    while True:
        while end < len(text) and text[end].isspace():
            end += 1
        if end == len(text):
            return values
        line, start = line + text.count("\n", start, end), end
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"line {error.lineno} is not valid JSON: {error.msg}") from None
        except RecursionError:
            raise InputError(f"the JSON from line {line} on is nested too deeply") from None
        except ValueError as error:
            raise InputError(f"the JSON from line {line} on cannot be read: {error}") from None
        values.append((line, value))
