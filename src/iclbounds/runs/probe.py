"""Tells whether a model is the one that gave some earlier answers."""

import math
import reprlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.backends.base import Backend
from iclbounds.backends.operations import log_prob_in
from iclbounds.backends.requests import Request
from iclbounds.core.checks import Floats
from iclbounds.core.prompt import Prompt
from iclbounds.runs.store import first_change

# A run may move to another machine or folder, where these differ and the model does not.
_FREE_TO_CHANGE = ("model", "device", "versions")
_ABSOLUTE, _RELATIVE = 1e-3, 1e-4  # what two devices differ by in float32


def kind_of(request: Request) -> Hashable:
    """Return what requests share if one of them can stand for the others."""
    return request.op, request.options.get("template"), len(request.prompts[0].demos)


def one_of_each_kind(requests: Mapping[str, Iterable[Request]]) -> list[Request]:
    """Return a request for each measurement at each N, and for each way to place instructions."""
    chosen: dict[Hashable, Request] = {}
    for name, own in requests.items():
        for request in own:
            prompt = request.prompts[0]
            chosen[name, kind_of(request)] = request
            chosen[prompt.instruction is None, prompt.repeat, prompt.instructions is None] = request
    return list(dict.fromkeys(chosen.values()))


def gaps_in_rounding(
    backend: Backend, prompts: Sequence[Prompt], before: ArrayLike, now: ArrayLike
) -> Floats:
    """Return how far each log-probability has moved, where 1 is the most that rounding does."""
    old, new = np.array(before, dtype=float), np.array(now, dtype=float)
    gaps = np.abs(np.nan_to_num(old) - np.nan_to_num(new))  # −inf in both
    allowed = _ABSOLUTE + _RELATIVE * np.abs(np.nan_to_num(new, neginf=0.0))
    if (gaps > allowed / 4).any():
        allowed = np.maximum(allowed, backend.rounding(prompts))
    return np.minimum(gaps, 1e6) / allowed


def changed_setting(before: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    """Return the first difference in how two models are loaded, or their prompts written."""
    # A folder has no revision, and equal weights need none.
    free = (*_FREE_TO_CHANGE, "revision") if before.get("weights") else _FREE_TO_CHANGE
    return first_change(before["metadata"], now["metadata"], free)


def changed_weights(before: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    """Return how the fingerprints of two models differ."""
    change = first_change(before, {"weights": now["weights"]})
    return change and f"the fingerprint of the {change}"


def changed_answer(backend: Backend, request: Request, before: Any, now: Any) -> str | None:
    """Return how an answer has moved by more than rounding explains."""
    prompt = request.prompts[-1]
    where = f"at N = {len(prompt.demos)}, the query {reprlib.repr(prompt.query)} had"
    old, new = log_prob_in(before), log_prob_in(now)
    if request.op == "own_answer":  # two texts that nearly tie have other probabilities
        if before["text"] != now["text"] or old == new or math.isinf(new or 0):
            old = new = None
        else:
            prompt = replace(prompt, answer=now["text"])
    if (
        old is not None
        and new is not None
        and gaps_in_rounding(backend, [prompt], [old], [new]) > 1
    ):
        return f"{where} the log-probability {old:.6g}, and now has {new:.6g}"
    # Rounding can change a text or a slope outright. The log-probabilities speak for such a model.
    if not backend.is_noisy and isinstance(before, dict) and isinstance(now, dict):
        for key in before.keys() & now.keys() - {"log_prob", "log_probs", "n_tokens"}:
            if not _is_close(before[key], now[key]):
                return f"{where} the {key} {before[key]!r}, and now has {now[key]!r}"
    return None


def _is_close(before: Any, now: Any) -> bool:
    if isinstance(before, float) and isinstance(now, float):
        return math.isclose(before, now, rel_tol=0.01, abs_tol=_ABSOLUTE)
    return bool(before == now)
