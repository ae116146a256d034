"""Reads the arguments of one formula, and hands their caveats on to its result."""

import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.core import checks, logs
from iclbounds.core.bound import Bound, Caveat
from iclbounds.core.checks import Floats, Interval
from iclbounds.core.errors import InputError
from iclbounds.core.estimate import Estimate
from iclbounds.core.labels import Labels, labels_of, places

#: What an argument accepts when the formula increases in it.
Upper: TypeAlias = ArrayLike | Bound | Estimate | list[Any] | tuple[Any, ...]

_NO_CEILING = object()


class Quantity:
    """A non-negative argument, as a value and as a log, whichever it came as."""

    def __init__(self, *, value: Any = None, log: Any = None) -> None:
        if value is not None:
            self.value = value
        if log is not None:
            self.log = log
        #: The number, if it came as one. A log may stand for one that float64 cannot hold.
        self.given = value
        self.shape = (log if value is None else value).shape

    @functools.cached_property
    def value(self) -> Floats:
        """The number, which is inf past float64."""
        return logs.exp(self.log)

    @functools.cached_property
    def log(self) -> Floats:
        """Its natural log."""
        return logs.log(self.value)


def _plain_number(value: Any, allowed: Interval) -> Any:
    """Return an allowed Python number as NumPy's, or None for whatever needs the full checks."""
    is_number = type(value) is float or (type(value) is int and abs(value) < 2**53)
    return np.float64(value) if is_number and allowed.holds(value) else None


def _is_marked(value: Any) -> bool:
    """Return whether `value` is or holds a Bound or an Estimate."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    if isinstance(value, list | tuple):
        return not set(map(type, value)) <= {float, int} and any(map(_is_marked, value))
    return isinstance(value, Bound | Estimate)


class Formula:
    """One evaluation of a formula: read each argument once, then call `bound`."""

    def __init__(self) -> None:
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._caveats: set[Caveat] = set()
        self._risk: Any = 0.0
        self._labels: dict[int, tuple[str, Labels]] = {}

    def exact(self, name: str, value: Any, allowed: Interval = checks.FINITE) -> Floats:
        """Read an argument in which the formula does not increase."""
        if (number := _plain_number(value, allowed)) is not None:
            return number
        self._refuse_marked(name, value)
        self._refuse_other_order(name, value)
        return self.broadcasts(name, checks.reals(name, value, allowed))

    def count(self, name: str, value: Any, minimum: int = 0) -> Floats:
        """Read a whole number in which the formula does not increase."""
        self._refuse_marked(name, value)
        self._refuse_other_order(name, value)
        return self.broadcasts(name, checks.counts(name, value, minimum))

    def upper(
        self, name: str, value: Upper, allowed: Interval = checks.NON_NEGATIVE, *, axes: int = 0
    ) -> Quantity:
        """Read an argument in which the formula increases, so that a bound on it will do.

        The formula uses up the last `axes` axes, so their failure probabilities add. A list of
        Bounds or Estimates then runs along the last axis.
        """
        if not axes and (number := _plain_number(value, allowed)) is not None:
            return Quantity(value=number, log=logs.log(number) if number >= 0 else None)
        self._refuse_other_order(name, value, axes)
        quantity, risk = self._read(name, value, allowed, -1 if axes else 0)
        kept = quantity.shape[: max(0, len(quantity.shape) - axes)]
        self._fit(name, kept)
        if axes and np.any(risk):
            risk = np.broadcast_to(risk, quantity.shape).reshape(*kept, -1).sum(axis=-1)
        elif axes:
            risk = 0.0
        self._risk = self._risk + risk
        return quantity

    def upper_count(self, name: str, value: Upper, minimum: int = 0) -> Floats:
        """Read a whole number in which the formula increases."""
        if not _is_marked(value):
            return self.count(name, value, minimum)
        limit = self.upper(name, value, Interval(minimum, math.inf, "[)")).value
        # A whole number under the limit is under its floor; the slack undoes exp(log(n)) < n.
        return np.floor(limit * (1 + 1e-12))

    def broadcasts(self, name: str, array: Floats) -> Floats:
        """Check that `array` broadcasts with the arguments read so far, and return it."""
        self._fit(name, array.shape)
        return array

    def bound(
        self,
        terms: Mapping[str, Any],
        *,
        source: str,
        latex: str,
        ceiling: Any = _NO_CEILING,
        derived_ceiling: Any = math.inf,
        caveats: Iterable[Caveat] = (),
        failure_probability: Any = 0.0,
        log: Any = None,
    ) -> Bound:
        """Return the sum of `terms`, which are logs; `log` is that sum, if already known.

        `ceiling` is checked as an argument. One that the formula works out itself is not.
        """
        if ceiling is _NO_CEILING:
            ceiling = derived_ceiling
        elif not isinstance(ceiling := self.exact("ceiling", ceiling, checks.CEILING), float):
            ceiling = checks.frozen(ceiling)
        if log is None:
            log = logs.log_sum(*terms.values())
        if self._shapes or not isinstance(log, float):
            log = np.broadcast_to(log, checks.common_shape(self._shapes))
        risk = self._risk + failure_probability
        risk = min(1.0, risk) if isinstance(risk, float) else np.minimum(1.0, risk)
        return Bound(
            log, ceiling, frozenset([*self._caveats, *caveats]), risk, source, latex, terms
        )

    def _fit(self, name: str, shape: tuple[int, ...]) -> None:
        if shape:
            self._shapes[name] = shape
            checks.common_shape(self._shapes)

    def _refuse_other_order(self, name: str, value: Any, used_up: int = 0) -> None:
        """Refuse pandas objects that do not pair up by label as they do by position."""
        for axis in (-1, -2):
            if (labels := labels_of(value, axis - used_up)) is not None:
                first, order = self._labels.setdefault(axis, (name, labels))
                if len(labels) == len(order) > 1 and places(name, labels, order) is not None:
                    raise InputError(
                        f"{first} and {name} list their labels in different orders, and a Bound "
                        "has no labels to record which order it uses; pass "
                        f"{name}.reindex_like({first})"
                    )

    @staticmethod
    def _refuse_marked(name: str, value: Any) -> None:
        if _is_marked(value):
            raise InputError(
                f"{name} must be a plain number, not a Bound or an Estimate: the formula does "
                f"not increase in {name}, so an upper bound on it gives no bound on the result"
            )

    def _read(
        self, name: str, value: Any, allowed: Interval, axis: int = 0
    ) -> tuple[Quantity, Any]:
        if isinstance(value, Bound):
            self._caveats |= value.caveats
            log = np.asarray(value.log)
            least = logs.log(max(allowed.low, 0))
            too_low = log < least if allowed.brackets[0] == "[" else log <= least
            if np.any(too_low):
                checks.refuse_where(name, logs.exp(log), too_low, str(allowed))
            return Quantity(log=log), value.failure_probability
        if isinstance(value, Estimate):
            self._caveats.add(Caveat.ESTIMATED)
        elif _is_marked(value):
            return self._stack(name, value, allowed, axis)
        return Quantity(value=checks.reals(name, value, allowed)), 0.0

    def _stack(self, name: str, items: Any, allowed: Interval, axis: int) -> tuple[Quantity, Any]:
        read = {f"{name}[{i}]": self._read(f"{name}[{i}]", x, allowed) for i, x in enumerate(items)}
        shape = checks.common_shape({key: part.shape for key, (part, _) in read.items()})
        if not any(isinstance(item, Bound | Estimate) for item in items):
            axis = 0  # nested lists are rows of an array

        def stacked(arrays: Iterable[Any]) -> Floats:
            return np.stack([np.broadcast_to(array, shape) for array in arrays], axis=axis)

        parts, risks = zip(*read.values(), strict=True)
        with np.errstate(invalid="ignore"):  # a score may be negative, and is read as a value
            log = stacked(part.log for part in parts)
        quantity = Quantity(value=stacked(part.value for part in parts), log=log)
        return quantity, stacked(risks) if any(map(np.any, risks)) else 0.0
