"""Conversion to values that any JSON parser accepts."""

import math
import reprlib
from collections.abc import Mapping
from typing import Any

from iclbounds.core.checks import as_array
from iclbounds.core.errors import InputError


def strict(value: Any, name: str = "value") -> Any:
    """Return `value` as dicts, lists and scalars, with infinities as "inf" and "-inf"."""
    if hasattr(value, "to_dict"):
        return strict(value.to_dict(), name)
    if hasattr(value, "__array__"):
        value = as_array(value).tolist()
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    if isinstance(value, list | tuple):
        return [strict(item, name) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: strict(item, f"{name}[{key!r}]") for key, item in value.items()}
    if value is None or (isinstance(value, str | int | float) and value == value):
        return value
    raise InputError(
        f"{name} must be text, a number other than NaN, None, a list, or a dict with text keys; "
        f"got {reprlib.repr(value)}"
    )
