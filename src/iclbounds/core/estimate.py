"""A measured number, marked so that bounds built on it say so."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from iclbounds.core import checks


class Estimate(NDArrayOperatorsMixin):
    """A number, or an array of them, that was measured and is not known to be an upper bound.

    A bound that takes one carries `Caveat.ESTIMATED`. It compares and formats like its value,
    and arithmetic on it gives another `Estimate`.

    Parameters
    ----------
    value : float or array_like
        Finite.

    Examples
    --------
    >>> import iclbounds as ib
    >>> slope = 2 * ib.Estimate(0.2)
    >>> ib.lipschitz_bound(lipschitz=slope, coverage=0.5, pretrain_loss=0.1).caveats
    frozenset({Caveat.ESTIMATED})
    """

    __slots__ = ("_value",)

    def __init__(self, value: Any) -> None:
        self._value = checks.frozen(checks.reals("an Estimate's value", value))

    @property
    def value(self) -> float | checks.Floats:
        """The measured number or array, without its mark."""
        return checks.plain(self._value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> checks.Floats:
        return np.array(self._value, dtype=dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # An Estimate never changes: `x += 1` binds the name to a new one.
        if any(isinstance(target, Estimate) for target in options.get("out", ())):
            del options["out"]
        values = (item.value if isinstance(item, Estimate) else item for item in inputs)
        result = getattr(ufunc, method)(*values, **options)
        return Estimate(result) if np.asarray(result).dtype.kind == "f" else checks.plain(result)

    def __getitem__(self, index: Any) -> "Estimate":
        return Estimate(self._value[index])

    def __float__(self) -> float:
        return float(self._value)

    def __bool__(self) -> bool:
        return bool(self._value)

    def __hash__(self) -> int:
        return hash(self.value)

    def __round__(self, digits: int | None = None) -> float:
        return round(float(self), digits)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def __repr__(self) -> str:
        return f"Estimate({self.value!r})"
