"""A hash of a value's content, by which checkpoints know prompts. It must never change."""

import hashlib
import pickle
from typing import Any

from iclbounds.core.prompt import Prompt, has_fields

_PLAIN = (str, int, float, bool, type(None))


def _content(value: Any) -> Any:
    """Return a value whose repr tells it from any other. A class's own repr may hide a part."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, tuple | list):
        return [item if type(item) is str else _content(item) for item in value]
    if isinstance(value, Prompt):
        return _content(vars(value))
    if has_fields(value):
        return {repr(key): _content(item) for key, item in value.items()}
    try:
        return type(value).__name__, hashlib.sha256(pickle.dumps(value, 5)).hexdigest()
    except Exception:  # an object chooses what it raises when it is pickled
        return type(value).__name__, str(value), repr(value)


def digest(value: Any) -> str:
    """Return a hash of a value's content."""
    return hashlib.sha256(ascii(_content(value)).encode()).hexdigest()[:24]
