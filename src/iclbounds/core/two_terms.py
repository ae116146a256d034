"""A large array of bounds with two terms, in plain floats where those suffice."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from iclbounds.core import logs
from iclbounds.core.checks import Floats

_FEWEST, _BLOCK = 2**12, 2**13


class TwoTerms(Mapping[str, Floats]):
    """The logs of two terms, worked out when asked for from that of their sum and their ratio."""

    def __init__(self, names: tuple[str, str], log: Floats, ratio: Floats) -> None:
        self._names, self.log, self._ratio = names, log, ratio

    @functools.cached_property
    def _terms(self) -> dict[str, Floats]:
        """Kept, since each entry that is picked from a Bound asks for them again."""
        log_ratio = logs.log(self._ratio)
        with np.errstate(invalid="ignore"):  # the ratio of two zeros is NaN
            return {
                name: logs.log_product(self.log, -np.logaddexp(0, sign * log_ratio))
                for name, sign in zip(self._names, (-1, 1), strict=True)
            }

    def __getitem__(self, name: str) -> Floats:
        return self._terms[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return 2


def two_terms(
    names: tuple[str, str], parts: Callable[..., tuple[Any, Any, Any]], *arguments: Any
) -> TwoTerms | None:
    """Return the terms, from `parts`: the log of a factor that they share, and each over it.

    The work goes in blocks that stay in the cache. It gives None for a small array, for an argument
    that is None, and if a number leaves the range of float64: those need logs throughout.
    """
    if any(each is None for each in arguments) or all(isinstance(x, float) for x in arguments):
        return None
    shape = np.broadcast_shapes(*map(np.shape, arguments))
    if math.prod(shape) < _FEWEST:
        return None
    log, ratio = np.empty(shape), np.empty(shape)
    modes: Any = [*[["readonly"]] * len(arguments), ["writeonly"], ["writeonly"]]
    blocks = np.nditer(
        [*arguments, log, ratio], ["external_loop", "buffered"], modes, buffersize=_BLOCK
    )
    try:
        with blocks, np.errstate(over="raise", under="raise", divide="ignore", invalid="ignore"):
            for *given, own_log, own_ratio in blocks:
                log_factor, first, second = parts(*given)
                np.divide(first, second, out=own_ratio)
                np.log(first + second, out=own_log)
                own_log += log_factor
    except FloatingPointError:
        return None
    return TwoTerms(names, log, ratio)
