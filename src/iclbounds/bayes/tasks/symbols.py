"""Names for tasks, inputs, outputs and instructions, and tables of probabilities over them."""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from iclbounds.core import checks
from iclbounds.core.checks import Floats, Ints
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import as_items

_SUM_TOLERANCE = 1e-6  # lets float32 tables in


class Symbols:
    """The labels along one axis of a table; without labels, its indices."""

    def __init__(self, kind: str, size: int, labels: Iterable[Any] | None = None) -> None:
        self.kind = kind
        self.labels = (
            tuple(range(size)) if labels is None else as_items(f"{kind}s", labels, "labels")
        )
        if len(self.labels) != size:
            raise InputError(f"there are {size} {kind}s and {len(self.labels)} labels for them")
        try:
            self._index = {label: i for i, label in enumerate(self.labels)}
        except TypeError as error:
            raise InputError(f"each {kind} must be hashable: {error}") from None
        if len(self._index) < size:
            repeated = next(s for i, s in enumerate(self.labels) if self._index[s] != i)
            raise InputError(f"the {kind} {repeated!r} is listed twice")

    @classmethod
    def listed(cls, kind: str, labels: Iterable[Any]) -> "Symbols":
        """Return as many symbols as there are labels."""
        items = as_items(f"{kind}s", labels, "labels")
        return cls(kind, len(items), items)

    def index(self, symbol: Any) -> int:
        """Return the place of one symbol."""
        try:
            return self._index[symbol]
        except (KeyError, TypeError):
            raise InputError(
                f"unknown {self.kind} {reprlib.repr(symbol)}; "
                f"the model has {reprlib.repr(self.labels)}"
            ) from None

    def indices(self, symbols: Iterable[Any]) -> Ints:
        """Return the place of each symbol."""
        return np.fromiter(map(self.index, symbols), dtype=np.int64)

    def index_or_number(self, symbol: Any) -> int:
        """Return the place of a symbol, which may be given by that place."""
        is_place = isinstance(symbol, int | np.integer) and 0 <= symbol < len(self.labels)
        return int(symbol) if is_place and symbol not in self._index else self.index(symbol)


class Own(np.ndarray):
    """A table that no caller holds, so that it is scaled in place and not copied."""


def distribution(name: str, table: Any, axes: tuple[str, ...], known: Mapping[str, int]) -> Floats:
    """Return a read-only table whose rows sum to 1, and whose `known` axes have their size."""
    array = checks.reals(name, table, checks.UNIT)
    fits = array.ndim == len(axes) and array.size > 0
    if not fits or any(known.get(a, n) != n for a, n in zip(axes, array.shape, strict=True)):
        wanted = ", ".join(f"{known[a]} {a}" if a in known else a for a in axes)
        raise InputError(f"{name} must have the shape ({wanted}), got {array.shape}")
    totals = array.sum(axis=-1)
    subject = f"the sum of {name}" if array.ndim == 1 else f"the sum of each row of {name}"
    checks.refuse_where(subject, totals, np.abs(totals - 1) > _SUM_TOLERANCE, "1")
    scaled = np.divide(
        array, totals[..., None], out=array if isinstance(table, Own) else None, order="C"
    )
    scaled.flags.writeable = False
    return scaled


def prior_over(prior: Any, known: Mapping[str, int]) -> Floats:
    """Return a prior that is positive for every task (Eq. 17)."""
    return distribution("prior", checks.reals("prior", prior, checks.SHARE), ("tasks",), known)
