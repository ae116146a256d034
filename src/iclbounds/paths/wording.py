"""How an audit's bounds are put in words, in its table and in its figure."""

import math

from iclbounds.core.bound import Bound
from iclbounds.core.printing import log_rounded_up

#: The key of the best bound, in every audit.
BEST = "lipschitz"


def marked(bound: Bound) -> str:
    """Return a bound, rounded up, with whether it is vacuous."""
    mark = "not vacuous" if bound.ceiling < math.inf else "no ceiling"
    if bound.vacuous:
        mark = "vacuous"
    return f"{log_rounded_up(bound.log)} ({mark})"


def nothing_below(bound: Bound) -> str:
    """Return what stands for a best bound that is vacuous: the ceiling is then the best."""
    return f"nothing below {bound.ceiling:.15g}"


def bound_cell(key: str, bound: Bound) -> str:
    """Return one of an audit's bounds, for its table."""
    return nothing_below(bound) if key == BEST and bound.vacuous else marked(bound)
