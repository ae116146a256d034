"""Writes an example as Python source, so that it can be pasted as a witness."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from mpmath import mp

from iclbounds.bayes.model import TaskModel
from iclbounds.core.prompt import Prompt
from iclbounds.verify import _objects

_TABLES = ("prior", "inputs", "outputs", "instructions")


def _call(name: str, fields: Iterable[tuple[str, Any]]) -> str:
    return f"{name}({', '.join(f'{key}={as_source(value)}' for key, value in fields)})"


def as_source(value: Any) -> str:
    """Return an expression with this very value, in the names `ib`, `verify`, `np` and `mp`."""
    kind = type(value)
    if isinstance(value, np.ndarray | np.generic):
        array = f"np.array({as_source(value.tolist())}, dtype={value.dtype.name!r})"
        if not value.size:
            return f"{array}.reshape({value.shape})"
        return array if isinstance(value, np.ndarray) else f"{array}[()]"
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else f"float({str(value)!r})"
    if isinstance(value, mp.mpf):  # any shorter form would round to the current precision
        return f"mp.make_mpf({tuple(map(int, value._mpf_))})"
    if isinstance(value, TaskModel):
        tables = ((name, getattr(value, name)) for name in _TABLES)
        return _call("ib.TaskModel", ((k, v.tolist()) for k, v in tables if hasattr(v, "tolist")))
    if hasattr(value, "_asdict"):
        home = "verify.strategies." * (kind.__module__ == _objects.__name__)
        return _call(home + kind.__name__, value._asdict().items())
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value) if field.init)
        home = "ib." * (kind is Prompt)
        return _call(home + kind.__name__, ((name, getattr(value, name)) for name in names))
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{as_source(k)}: {as_source(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(as_source, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    return repr(value)
