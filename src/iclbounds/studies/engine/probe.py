"""Says which model a study runs on, and how another one differs from it."""

from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.adapters import defaults
from iclbounds.adapters.inspection import inspector_of
from iclbounds.adapters.scorer import Scorer
from iclbounds.core.checks import Floats
from iclbounds.core.prompt import Prompt
from iclbounds.core.strict_json import strict
from iclbounds.studies.engine.jobs import Row

# A study may move to another machine or folder, where these differ and the model does not.
_FREE_TO_CHANGE = ("model", "device", "versions")


class Probe(NamedTuple):
    """Two of a study's prompts, and what identifies the model that scored them."""

    prompts: tuple[Prompt, ...]
    #: The model's metadata, the prompts' log_probs and, where it is known, the weights' hash.
    found: Row


def take_probe(scorer: Scorer, prompts: tuple[Prompt, ...]) -> Probe:
    """Return what identifies the scorer; with no prompts, only its metadata."""
    found: Row = {"metadata": defaults.metadata(scorer)}
    if prompts:
        found["log_probs"] = strict(defaults.log_probs(scorer, prompts))
        found["weights"] = inspector_of(scorer).fingerprint()
    return Probe(prompts, found)


def first_change(
    before: Mapping[str, Any], now: Mapping[str, Any], free: Container[str] = ()
) -> str | None:
    """Return the first setting that both have, with different values."""
    for key, value in now.items():
        if key in before and key not in free and before[key] != value:
            return f"{key} was {before[key]!r} and is now {value!r}"
    return None


def gaps_in_rounding(
    scorer: Scorer, prompts: Sequence[Prompt], before: ArrayLike, now: ArrayLike
) -> Floats:
    """Return how far each log-probability has moved, where 1 is the most that rounding does."""
    old, new = np.array(before, dtype=float), np.array(now, dtype=float)
    gaps = np.abs(np.nan_to_num(old) - np.nan_to_num(new))  # −inf in both
    # What two devices differ by in float32, whatever the noise on this one.
    allowed = 1e-3 + 1e-4 * np.abs(np.nan_to_num(new, neginf=0.0))
    if (gaps > allowed / 4).any():
        allowed = np.maximum(allowed, inspector_of(scorer).rounding(prompts))
    return np.minimum(gaps, 1e6) / allowed


def changed_setting(before: Row, now: Row) -> str | None:
    """Return the first difference in how two models are loaded, or their prompts written."""
    # A folder has no revision, and equal weights need none.
    free = (*_FREE_TO_CHANGE, "revision") if before.get("weights") else _FREE_TO_CHANGE
    return first_change(before["metadata"], now["metadata"], free)


def changed_model(scorer: Scorer, before: Row, now: Probe) -> str | None:
    """Return what shows that the scorer, which gave `now`, is not the model that gave `before`."""
    if change := first_change(before, {"weights": now.found["weights"]}):
        return f"the fingerprint of the {change}"
    old, new = before["log_probs"], now.found["log_probs"]
    if gaps_in_rounding(scorer, now.prompts, old, new).max() > 1:
        return f"the same prompts had the log-probabilities {old}, and now {new}"
    return None
