"""Reads bounds and numbers back from the strict JSON in which they were stored."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from iclbounds.core import checks
from iclbounds.core.bound import Bound, Caveat
from iclbounds.core.errors import InputError


def bound_from_dict(members: Mapping[str, Any]) -> Bound:
    """Return the bound that gave these members in `Bound.to_dict`."""

    def floats(name: str, value: Any, allowed: checks.Interval = checks.EXTENDED) -> Any:
        return stored_floats(f"a bound's {name}", value, allowed)[()]

    for name, kind in {"source": str, "latex": str, "caveats": list, "terms": Mapping}.items():
        checks.instance(f"a bound's {name}", members[name], kind)
    bound = Bound(
        floats("log", members["log"]),
        floats("ceiling", members["ceiling"], checks.Interval(0, math.inf)),
        frozenset(Caveat[name] for name in members["caveats"]),
        floats("failure_probability", members["failure_probability"], checks.UNIT),
        members["source"],
        members["latex"],
        {name: floats("term", term["log"]) for name, term in members["terms"].items()},
    )
    # A single number would otherwise be spread over the shape of the other members.
    shapes = {name: np.shape(log) for name, log in bound._log_terms.items()}
    if checks.common_shape({**shapes, "the bound": bound.shape}) != np.shape(members["log"]):
        raise InputError("a bound's log must have a number for each of its entries")
    return bound


def stored_floats(name: str, value: Any, allowed: checks.Interval) -> checks.Floats:
    """Return numbers as `strict` stored them, with "inf" and "-inf" as the only text."""

    def restored(item: Any) -> Any:
        if isinstance(item, list):
            return list(map(restored, item))
        if isinstance(item, bool):
            raise InputError(f"{name} must hold numbers, got {item}")
        return float(item) if isinstance(item, str) and item in ("inf", "-inf") else item

    return checks.reals(name, restored(value), allowed)
