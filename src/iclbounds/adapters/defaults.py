"""Asks any scorer for a measurement, and builds from `log_prob` what it does not offer itself."""

import inspect
import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from iclbounds.adapters.base import Adapter, log_probs_by_group
from iclbounds.backends.results import Continuation, InstructionGradient, StepErrors, TokenScores
from iclbounds.adapters.scorer import (
    Continues,
    Generates,
    HasGradients,
    JudgesSteps,
    Scorer,
    ScoresTokens,
    Sweeps,
)
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.core.strict_json import strict

#: Above this log-probability each token of a text is the likeliest, so greedy decoding gives it.
SURELY_GREEDY = math.log(0.5)
_ROUNDING_ABOVE_ZERO = 1e-4
_FEW_MORE_TOKENS = 8


def metadata(scorer: Scorer) -> dict[str, Any]:
    """Return the scorer's metadata as strict JSON, with a name."""
    checks.instance("a scorer's metadata", scorer.metadata, Mapping)
    return strict({"model": type(scorer).__name__, **scorer.metadata}, "a scorer's metadata")


def checked_log_probs(source: str, values: Any, asked: Sequence[Any]) -> Floats:
    """Return one log-probability for each thing asked, or say what `source` gave instead."""
    try:
        found = np.array([float(value) for value in values])
    except (TypeError, ValueError, RuntimeError):
        found = None
    if found is None or len(found) != len(asked):
        raise InputError(
            f"{source} must return {len(asked)} log-probabilities, one for each item that it is "
            f"given; got {reprlib.repr(values)}"
        )
    for value, item in zip(found, asked, strict=True):
        if not value <= _ROUNDING_ABOVE_ZERO:
            raise InputError(
                f"{source} must return natural logs of probabilities, which are at most 0; "
                f"got {value:g} for {reprlib.repr(item)}"
            )
    return np.minimum(found, 0)


def _sharing_prefixes(method: Callable[..., Any], prompts: Sequence[Prompt]) -> Any:
    can_share = "share_prefixes" in inspect.signature(method).parameters
    return method(list(prompts), share_prefixes=True) if can_share else method(list(prompts))


def log_probs(scorer: Scorer, prompts: Sequence[Prompt], *, alike: bool = False) -> Floats:
    """Return ln q for each prompt. If they start `alike`, the scorer may share that work."""
    found = _sharing_prefixes(scorer.log_prob, prompts) if alike else scorer.log_prob(list(prompts))
    return checked_log_probs("log_prob", found, [prompt.query for prompt in prompts])


def grouped_log_probs(scorer: Scorer, groups: Sequence[Sequence[Prompt]]) -> list[Floats]:
    """Return ln q for each group of prompts that start alike."""
    if isinstance(scorer, Adapter):
        found = log_probs_by_group(scorer, groups)
    else:
        found = log_probs(scorer, [prompt for group in groups for prompt in group], alike=True)
    return np.split(found, np.cumsum([len(group) for group in groups[:-1]], dtype=int))


def sweeps_one_at_a_time(scorer: Scorer) -> bool:
    """Return whether the scorer gains nothing from being given several prompts to sweep."""
    return isinstance(scorer, Sweeps) and not isinstance(scorer, Adapter)


def sweeps(scorer: Scorer, prompts: Sequence[Prompt], n_demos: Sequence[int]) -> Floats:
    """Return ln q, with a row for each prompt and a column for each number of demonstrations."""
    if isinstance(scorer, Adapter):
        return scorer.sweep(prompts, n_demos=n_demos)
    if isinstance(scorer, Sweeps):
        rows = [scorer.sweep(prompt, n_demos=n_demos) for prompt in prompts]
        return np.array([checked_log_probs("sweep", row, n_demos) for row in rows])
    shorter = [prompt.first(n) for prompt in prompts for n in n_demos]
    return log_probs(scorer, shorter, alike=True).reshape(len(prompts), len(n_demos))


def gradients(scorer: HasGradients, prompts: Sequence[Prompt]) -> list[InstructionGradient]:
    """Return each prompt's gradient. Only our own adapter is known to take many at once."""
    if isinstance(scorer, Adapter):
        return scorer.instruction_gradient(prompts)  # type: ignore[arg-type, return-value]
    return [scorer.instruction_gradient(prompt) for prompt in prompts]


def token_scores(scorer: ScoresTokens, prompts: Sequence[Prompt]) -> list[TokenScores]:
    """Score each token of each answer."""
    return _sharing_prefixes(scorer.token_scores, prompts)


def step_errors(scorer: Scorer, prompts: Sequence[Prompt]) -> list[StepErrors]:
    """Return which steps greedy decoding gets wrong, or where that is unknown, may get wrong."""
    if isinstance(scorer, ScoresTokens):
        return [
            StepErrors(each.step_errors, is_exact=True, n_tokens=len(each.tokens))
            for each in token_scores(scorer, prompts)
        ]
    if isinstance(scorer, JudgesSteps):
        return scorer.step_errors(prompts)
    found = []
    for prompt, log_prob in zip(prompts, log_probs(scorer, prompts, alike=True), strict=True):
        n_steps = len(prompt.answer) if isinstance(prompt.answer, tuple) else 1
        found.append(StepErrors(np.full(n_steps, log_prob <= SURELY_GREEDY), is_exact=False))
    return found


def continuations(
    scorer: Generates, starts: Sequence[tuple[Prompt, int]], max_tokens: int
) -> Sequence[Continuation | None]:
    """Return each greedy answer after so many right steps; None where steps cannot be given."""
    if isinstance(scorer, Continues):
        return scorer._continue(starts, max_tokens)
    if not (prompts := [prompt for prompt, n_given in starts if not n_given]):
        return [None] * len(starts)
    # `generate` does not say whether an answer ended. One that did stays as it is with more room.
    texts, longer = (
        scorer.generate(prompts, max_tokens=room)
        for room in (max_tokens, max_tokens + _FEW_MORE_TOKENS)
    )
    free = (Continuation(text, text == more) for text, more in zip(texts, longer, strict=True))
    return [None if n_given else next(free) for _, n_given in starts]
