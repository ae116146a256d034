"""Conversion to values that any JSON parser accepts."""

import math
import reprlib
from collections.abc import Mapping
from typing import Any

from iclbounds.core.checks import as_array
from iclbounds.core.errors import InputError

# Copying and writing take a few stack frames for each level, and how many depends on Python.
_DEEPEST = 300


def strict(value: Any, name: str = "value") -> Any:
    """Return `value` as dicts, lists and scalars, with infinities as "inf" and "-inf"."""
    return _strict(value, name, 0)


def _strict(value: Any, name: str, depth: int) -> Any:
    if depth > _DEEPEST:
        raise InputError(f"{name.partition('[')[0]} is nested too deeply, or contains itself")
    if hasattr(value, "to_dict"):
        return _strict(value.to_dict(), name, depth + 1)
    if hasattr(value, "__array__"):
        value = as_array(value).tolist()
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    if isinstance(value, list | tuple):
        return [_strict(item, name, depth + 1) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _strict(item, f"{name}[{key!r}]", depth + 1) for key, item in value.items()}
    if value is None or (isinstance(value, str | int | float) and value == value):
        return value
    raise InputError(
        f"{name} must be text, a number other than NaN, None, a list, or a dict with text keys; "
        f"got {reprlib.repr(value)}"
    )
