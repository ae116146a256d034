"""Tells whether a model is the one that gave some earlier answers."""

import itertools
import math
import reprlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.backends.base import Backend
from iclbounds.backends.operations import log_prob_in
from iclbounds.backends.requests import Request
from iclbounds.core.checks import Floats
from iclbounds.core.content import digest
from iclbounds.core.prompt import Prompt
from iclbounds.runs.store import Change, first_change

#: These say where and by what software a model is run, and not which model it is.
_CIRCUMSTANCES = ("device", "versions")
#: Equal weights need no name: they may move to another folder, which has no revision.
_NAMES = ("model", "revision")
#: How many stored answers must come again from a model that has no hash of its weights.
MOST_PROBES = 64

_NATS, _RELATIVE = 1e-3, 1e-4  # what two devices differ by in float32
# The share of a small loss that rounding can change: in float32, and in half precision.
_SHARE_OF_LOSS, _NOISY_SHARE_OF_LOSS = 0.1, 0.9
# The spacing of probabilities just under 1, and how many such steps rounding can move one.
_FLOAT32_STEP, _FLOAT64_STEP, _STEPS = 2.0**-24, 2.0**-53, 32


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


def spread_over_queries(requests: Iterable[Request], count: int) -> list[Request]:
    """Return up to `count` requests: one for each distinct query, then a second, and so on."""
    by_query = defaultdict(list)
    # Keys are hashes, so their order follows no pattern in the task's rows.
    for request in sorted(set(requests), key=lambda request: request.key):
        by_query[digest(request.prompts[-1].query)].append(request)
    rounds = itertools.chain.from_iterable(itertools.zip_longest(*by_query.values()))
    return list(itertools.islice(filter(None, rounds), max(0, count)))


def gaps_in_rounding(
    backend: Backend, prompts: Sequence[Prompt], before: ArrayLike, now: ArrayLike
) -> Floats:
    """Return how far each log-probability has moved, where 1 is the most that rounding does."""
    old, new = np.array(before, dtype=float), np.array(now, dtype=float)
    gaps = np.abs(np.nan_to_num(old) - np.nan_to_num(new))  # −inf in both
    allowed = _NATS + _RELATIVE * np.abs(np.nan_to_num(new, neginf=0.0))
    if (gaps > allowed / 4).any():
        allowed = np.maximum(allowed, backend.rounding(prompts))
    return np.minimum(gaps, 1e6) / np.minimum(
        allowed, _allowed_near_one(old, new, backend.is_noisy)
    )


def _allowed_near_one(old: Floats, new: Floats, is_noisy: bool) -> Floats:
    """Return how far rounding moves a log-probability near 0, which is minus the loss.

    Rounding in the logits multiplies such a loss by a factor, so losses of 1e-9 and 1e-4 differ
    however few nats apart they are. Only the spacing of floats near 1 adds to it.
    """
    sizes = np.minimum(np.abs([old, new]), 1e6)
    steps = sizes / _FLOAT32_STEP
    may_be_float32 = is_noisy | np.isclose(steps.round(), steps, rtol=1e-4, atol=0).all(axis=0)
    share = _NOISY_SHARE_OF_LOSS if is_noisy else _SHARE_OF_LOSS
    spacing = np.where(may_be_float32, _FLOAT32_STEP, _FLOAT64_STEP)
    return share * sizes.max(axis=0) + _STEPS * spacing


def changed_setting(before: Mapping[str, Any], now: Mapping[str, Any]) -> Change | str | None:
    """Return the first difference in how two models are loaded, or their prompts written."""
    old, new = before["metadata"], now["metadata"]
    # Format version 1 kept no hash. A model that has one now gets a check of its own.
    if before.get("weights", now["weights"]):
        return first_change(old, new, (*_CIRCUMSTANCES, *_NAMES))
    if change := first_change(old, new, _CIRCUMSTANCES):
        return change
    for key in sorted((old.keys() ^ new.keys()) - set(_CIRCUMSTANCES)):
        if key in new:
            return f"{key} was not in its metadata and is now {new[key]!r}"
        return f"{key} was {old[key]!r} and is no longer in its metadata"
    return None


def changed_weights(before: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    """Return how the fingerprints of two models differ."""
    change = first_change(before, {"weights": now["weights"]})
    return f"the fingerprint of the {change}" if change else None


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
        return math.isclose(before, now, rel_tol=0.01)
    return bool(before == now)
