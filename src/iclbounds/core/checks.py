"""Checks that turn arguments into plain numbers, or say what is wrong with them."""

import math
import numbers
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iclbounds.core.errors import InputError
from iclbounds.core.labels import aligned

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


class Interval(NamedTuple):
    """The values that an argument may take."""

    low: float
    high: float
    brackets: str = "[]"

    def holds(self, x: Any) -> Any:
        """Return whether each value lies inside. NaN never does."""
        above = x >= self.low if self.brackets[0] == "[" else x > self.low
        below = x <= self.high if self.brackets[1] == "]" else x < self.high
        return above & below

    def __str__(self) -> str:
        if self == FINITE:
            return "finite"
        return f"in {self.brackets[0]}{self.low:g}, {self.high:g}{self.brackets[1]}"


FINITE = Interval(-math.inf, math.inf, "()")
EXTENDED = Interval(-math.inf, math.inf)
NON_NEGATIVE = Interval(0, math.inf, "[)")
POSITIVE = Interval(0, math.inf, "()")
AT_LEAST_ONE = Interval(1, math.inf, "[)")
UNIT = Interval(0, 1)
OPEN_UNIT = Interval(0, 1, "()")
SHARE = Interval(0, 1, "(]")
CEILING = Interval(0, math.inf, "(]")


def _without_tensors(value: Any) -> Any:
    """Return `value` with each torch tensor as an array, whatever its graph, device and dtype."""
    if isinstance(value, list | tuple):
        return [_without_tensors(item) for item in value]
    if not hasattr(value, "requires_grad"):
        return value
    tensor = value.detach().cpu()
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy()


def as_array(value: Any) -> NDArray[Any]:
    """Return `value` as an array, also where it holds tensors that NumPy cannot read."""
    try:
        return np.asarray(aligned(value) if isinstance(value, list | tuple) else value)
    except (RuntimeError, TypeError):
        return np.asarray(_without_tensors(value))


def as_floats(name: str, value: Any) -> Floats:
    """Return `value` as a float64 array, whatever its entries are."""
    if np.ma.isMaskedArray(value) and np.ma.is_masked(value):
        raise InputError(f"{name} has masked entries; fill them or leave them out")
    try:
        array = as_array(value)
        if array.dtype.kind in "iufb" or (
            array.dtype.kind == "O"
            and all(isinstance(item, numbers.Real | Decimal) for item in array.flat)
        ):
            return array.astype(np.float64, copy=False)
    except OverflowError:
        raise InputError(f"{name} must be below 1.8e308, the range of float64") from None
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"{name} must be a real number or a rectangular array of them, got {reprlib.repr(value)}"
    )


def refuse_where(name: str, array: NDArray[Any], bad: Any, allowed: str) -> None:
    """Raise an error that names the first entry of `array` at which `bad` is true."""
    if np.any(bad):
        index = tuple(np.argwhere(bad)[0].tolist())
        where = f" at index {index[0] if len(index) == 1 else index}" if index else ""
        got = np.broadcast_to(array, np.shape(bad))[index]
        raise InputError(f"{name} must be {allowed}, got {got}{where}")


def reals(name: str, value: Any, allowed: Interval = FINITE) -> Floats:
    """Return `value` as a float64 array whose entries all lie in `allowed`."""
    array = as_floats(name, value)
    if array.ndim == 0:
        fits = allowed.holds(float(array))
    else:
        fits = array.size == 0 or (allowed.holds(array.min()) and allowed.holds(array.max()))
    if not fits:
        refuse_where(name, array, ~allowed.holds(array), str(allowed))
    return array


def real(name: str, value: Any, allowed: Interval = FINITE) -> float:
    """Return `value` as one float in `allowed`."""
    array = reals(name, value, allowed)
    if array.ndim:
        raise InputError(f"{name} must be one number, got an array of shape {array.shape}")
    return float(array)


def counts(name: str, value: Any, minimum: int = 0) -> Floats:
    """Return whole numbers as float64, so that their products cannot wrap round."""
    array = as_floats(name, value)
    kind = as_array(value).dtype.kind
    allowed = f"a whole number, {minimum} or more"
    if kind == "b":
        raise InputError(f"{name} must be {allowed}, got {reprlib.repr(value)}")
    if kind not in "iu" or array.min(initial=minimum) < minimum:
        bad = (array < minimum) | ~np.isfinite(array) | (array != np.floor(array))
        refuse_where(name, array, bad, allowed)
    return array


def count(name: str, value: Any, minimum: int = 0, maximum: float = math.inf) -> int:
    """Return `value` as one int, from `minimum` to `maximum`."""
    number = int(real(name, counts(name, value, minimum)))
    if number > maximum:
        raise InputError(f"{name} must be at most {maximum:,}, got {number:,}")
    return number


@contextmanager
def memory_for(what: str, n_values: int) -> Iterator[None]:
    """Say what did not fit, where memory ends below one of our limits."""
    try:
        yield
    except MemoryError:
        raise InputError(
            f"{what} needs {8 * n_values / 1e9:.2g} GB or more, and this process has less memory"
        ) from None


def flag(name: str, value: Any) -> bool:
    """Return `value` as a bool. Nothing else will do, as "no" and "False" are truthy."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, got {reprlib.repr(value)}")
    return bool(value)


def one_of(name: str, value: Any, choices: Iterable[str]) -> str:
    """Return `value` if it is among `choices`."""
    options = list(choices)
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {', '.join(options)}; got {reprlib.repr(value)}")
    return value


def instance(name: str, value: Any, kind: type) -> None:
    """Refuse a `value` that is not a `kind`."""
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a {kind.__name__}, got {reprlib.repr(value)}")


def function(name: str, value: Any) -> None:
    """Refuse a `value` that cannot be called."""
    if not callable(value):
        raise InputError(f"{name} must be a function, got {reprlib.repr(value)}")


def common_shape(shapes: Mapping[str, tuple[int, ...]]) -> tuple[int, ...]:
    """Return the shape that the named shapes broadcast to."""
    arrays = {name: shape for name, shape in shapes.items() if shape}
    try:
        return np.broadcast_shapes(*arrays.values()) if arrays else ()
    except ValueError:
        listed = ", ".join(f"{name} has shape {shape}" for name, shape in arrays.items())
        raise InputError(f"shapes do not broadcast together: {listed}") from None


def frozen(array: Any) -> NDArray[Any]:
    """Return a read-only copy, which no later change by the caller can reach."""
    copy = np.array(array, order="C")
    copy.flags.writeable = False
    return copy


def plain(array: Any) -> Any:
    """Return a Python scalar for a 0-d array, and any other array as it is."""
    array = np.asarray(array)
    return array.item() if array.ndim == 0 else array


def generator(rng: Any) -> "np.random.Generator":
    """Return the random generator that `rng` stands for, as SciPy does."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InputError(
            f"rng must be None, a seed of 0 or more, or a Generator; got {reprlib.repr(rng)}"
        ) from None
