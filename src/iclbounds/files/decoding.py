"""Gets bytes, text and JSON out of a user's file, or says why it cannot."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from iclbounds.core.errors import InputError
from iclbounds.files.atomic import FileName, as_path

MAX_BYTES = 64 * 2**20
_NOT_SPACE = re.compile(r"[^\s\ufeff]")  # each of two joined files may have a byte-order mark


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
    except MemoryError:
        raise InputError(f"{file}: there is not enough memory to read it") from None


def refuse_large(size: int, *, unpacked: bool = False) -> None:
    """Refuse more than `MAX_BYTES`."""
    if size > MAX_BYTES:
        raise InputError(
            f"{'unpacked, ' * unpacked}it holds more than {MAX_BYTES // 2**20} MiB, which is the "
            "limit; use a file with a sample of its rows"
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


def _decoder(*, numbers_as_text: bool) -> json.JSONDecoder:
    number = str if numbers_as_text else None
    return json.JSONDecoder(
        object_pairs_hook=_without_repeats, parse_float=number, parse_int=number
    )


def _line(text: str, place: int) -> int:
    return text.count("\n", 0, place) + 1


def _after_space(text: str, place: int) -> int:
    found = _NOT_SPACE.search(text, place)
    return found.start() if found else len(text)


def _value_at(decoder: json.JSONDecoder, text: str, start: int) -> tuple[Any, int]:
    """Return the value that starts at a place, and where whatever follows it starts."""
    try:
        value, end = decoder.raw_decode(text, start)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno} is not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError) as error:
        is_deep = isinstance(error, RecursionError)
        problem = "is nested too deeply" if is_deep else f"cannot be read: {error}"
        raise InputError(f"the JSON from line {_line(text, start)} on {problem}") from None
    return value, _after_space(text, end)


def each_json_value(text: str, *, numbers_as_text: bool = False) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value of JSON or JSON Lines, with the line on which it starts."""
    decoder = _decoder(numbers_as_text=numbers_as_text)
    line, start, end = 1, 0, _after_space(text, 0)
    while end < len(text):
        line, start = line + text.count("\n", start, end), end
        value, end = _value_at(decoder, text, start)
        yield line, value


def json_values(text: str, *, numbers_as_text: bool = False) -> list[tuple[int, Any]]:
    """Return all of `each_json_value`."""
    return list(each_json_value(text, numbers_as_text=numbers_as_text))


def each_json_item(text: str) -> Iterator[Any]:
    """Yield the items of a list that has some, with numbers as text, and never hold them all."""
    decoder, end = _decoder(numbers_as_text=True), text.index("[")
    while True:
        item, end = _value_at(decoder, text, _after_space(text, end + 1))
        yield item
        if not text.startswith(",", end):
            break
    if not text.startswith("]", end):
        raise InputError(f"line {_line(text, end)} is not valid JSON: Expecting ',' or ']'")
    if (end := _after_space(text, end + 1)) < len(text):
        raise InputError(
            f"line {_line(text, end)} has more text after the end of the list of rows; the file "
            "must hold only one list"
        )
