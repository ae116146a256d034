"""A task's cell as text, and the fields of one that is nested."""

import itertools
import json
import reprlib
from collections.abc import Iterator
from typing import Any

from iclbounds.core.errors import InputError
from iclbounds.files._request import MOST_NAMES, listed


def as_text(role: str, value: Any, key: str = "") -> str:
    """Return a cell without the spaces round it. With `key`, a nested one's fields are named."""
    text = value[0] if isinstance(value, list) and len(value) == 1 else value
    text = json.dumps(text) if isinstance(text, bool) else text
    if not isinstance(text, str) or not (text := text.strip()):
        problem = f"the {role} must be text that is not empty, got {reprlib.repr(value)}"
        if key and value and isinstance(value, dict | list):
            names = [name for name, _ in itertools.islice(fields(key, value), MOST_NAMES + 1)]
            problem += f". Choose among the columns nested in it: {listed(names)}"
        raise InputError(problem)
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(
                f"the {role} is not valid Unicode, since it holds half of a surrogate pair: "
                f"{text[error.start]!a}"
            ) from None
    return text


def as_field(value: Any, key: str) -> str | list[Any]:
    """Return one of an input's several cells, which may be empty, or a list such as of choices."""
    role = f"input {key!r}"
    if is_blank(value):
        return ""
    if isinstance(value, list) and (len(value) > 1 or isinstance(value[0], dict | list)):
        return _as_item(role, value)
    return as_text(role, value, key)


def _as_item(role: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_as_item(role, item) for item in value]
    if isinstance(value, dict):
        return {as_text(role, name): _as_item(role, item) for name, item in value.items()}
    return "" if is_blank(value) else as_text(role, value)


def is_blank(value: Any) -> bool:
    """Return whether a cell holds nothing. Python's JSON has NaN for pandas' missing value."""
    if isinstance(value, list):
        return all(map(is_blank, value))
    return not value.strip() if isinstance(value, str) else value is None or value != value


def fields(name: str, value: Any, *, whole_lists: bool = False) -> Iterator[tuple[str, Any]]:
    """Yield each plain value in a cell, with a name such as "choices.0.text"."""
    if isinstance(value, dict) or (isinstance(value, list) and not whole_lists):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from fields(f"{name}.{key}", item, whole_lists=whole_lists)
    else:
        yield name, value
