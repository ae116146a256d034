"""How a backend answers each kind of request, as strict JSON."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from iclbounds.backends.base import Backend, Groups, Score, Verdict
from iclbounds.backends.requests import Request
from iclbounds.backends.scorer import METHODS
from iclbounds.core import checks
from iclbounds.core.errors import InputError, WeakAnchorWarning
from iclbounds.core.strict_json import strict

#: Groups of requests with one op, one template and one "max_tokens". A group starts alike.
Batch = Sequence[Sequence[Request]]

#: Closer than this many nats, two prompts of a choice are tied: rounding must not pick the winner.
_TIE = 1e-9
_USUAL_MAX_TOKENS = 128


def _log_probs(backend: Backend, batch: Batch) -> Iterator[Any]:
    for each in backend.scores(_groups(batch)):
        if each.open_tokens is not None:
            yield {"log_prob": each.log_prob, "open_tokens": each.open_tokens}
        else:
            yield each.log_prob if each.is_right is None else _greedy(each)


def _greedy(score: Score) -> dict[str, Any]:
    return {name: getattr(score, name) for name in ("log_prob", *Verdict._fields)}


def _write_on(backend: Backend, batch: Batch) -> Iterator[Any]:
    starts = [(r.prompts[0], r.options["tokens"]) for group in batch for r in group]
    yield from (verdict._asdict() for verdict in backend.write_on(starts))


def _groups(batch: Batch) -> Groups:
    return [[request.prompts[0] for request in group] for group in batch]


def _prompts(batch: Batch) -> list[Any]:
    return [request.prompts[0] for group in batch for request in group]


def _token_scores(backend: Backend, batch: Batch) -> Iterator[Any]:
    for each in backend.token_scores(_groups(batch)):
        yield {"tokens": each.tokens, "log_probs": each.log_probs}


def _step_errors(backend: Backend, batch: Batch) -> Iterator[Any]:
    for chain, log_prob in backend.step_errors(_prompts(batch)):
        yield {**chain._asdict(), "log_prob": log_prob}


def _room(batch: Batch) -> int:
    return checks.count("max_tokens", batch[0][0].options.get("max_tokens", _USUAL_MAX_TOKENS), 1)


def _generate(backend: Backend, batch: Batch) -> Iterator[Any]:
    starts = [(r.prompts[0], r.options.get("n_given", 0)) for group in batch for r in group]
    for (prompt, _), written in zip(
        starts, backend.continuations(starts, _room(batch)), strict=True
    ):
        steps = [] if prompt.answer is None else backend.steps(prompt)
        yield {**written._asdict(), "right_steps": steps}


def _own_answers(backend: Backend, batch: Batch) -> Iterator[Any]:
    prompts, scorable = _prompts(batch), {}
    written = backend.continuations([(prompt, 0) for prompt in prompts], _room(batch))
    for index, (text, has_ended) in enumerate(written):
        if has_ended and text.strip():
            with contextlib.suppress(InputError):  # as when a token spans the join
                backend.encode(own := replace(prompts[index], answer=text))
                scorable[index] = own
    values = backend.log_probs([list(scorable.values())]) if scorable else np.empty(0)
    log_probs = dict(zip(scorable, values, strict=True))
    for index, each in enumerate(written):
        yield {**each._asdict(), "log_prob": log_probs.get(index, -np.inf)}


def _gradients(backend: Backend, batch: Batch) -> Iterator[Any]:
    yield from map(vars, backend.gradients(_prompts(batch)))


def _paths(backend: Backend, batch: Batch) -> Iterator[Any]:
    for request in (request for group in batch for request in group):
        # The anchor's loss is in the answer.
        with warnings.catch_warnings(action="ignore", category=WeakAnchorWarning):
            path = backend.path(*request.prompts)
        yield {
            "slope": path.slope.value,
            "converged": path.converged,
            "anchor_loss": path.loss[0],
            "model_slope": None if path.model_slope is None else path.model_slope.value,
        }


class Operation(NamedTuple):
    """How an op is answered, the keys of its answer, and how many requests make one call."""

    answer: Callable[[Backend, Batch], Iterator[Any]]
    keys: tuple[str, ...]
    requests_a_call: int


OPERATIONS = {
    "log_prob": Operation(_log_probs, (), 48),
    "write_on": Operation(_write_on, Verdict._fields, 256),
    "token_scores": Operation(_token_scores, ("tokens", "log_probs"), 48),
    "step_errors": Operation(_step_errors, ("errors", "is_exact", "n_tokens"), 32),
    "generate": Operation(_generate, ("text", "has_ended", "right_steps"), 32),
    "own_answer": Operation(_own_answers, ("text", "has_ended", "log_prob"), 32),
    # Enough for prompts of like length to fill their passes.
    "gradient": Operation(
        _gradients, ("log_prob", "prob_norm", "log_prob_norm", "token_norm"), 120
    ),
    "path": Operation(_paths, ("slope", "converged", "anchor_loss", "model_slope"), 1),
}


def answered(backend: Backend, batch: Batch) -> dict[str, Any]:
    """Return each request's answer, by its key. The backend has the requests' template."""
    keys = [request.key for group in batch for request in group]
    return dict(
        zip(keys, strict(list(OPERATIONS[batch[0][0].op].answer(backend, batch))), strict=True)
    )


def lacking(operations: frozenset[str], request: Request) -> str | None:
    """Return why a backend with these operations cannot answer a request, if it cannot."""
    options = [name for name in ("template", "n_given") if name in request.options]
    for needed in ("generate" if request.op == "own_answer" else request.op, *options):
        if needed not in operations:
            return f"the model has no method {METHODS.get(needed, needed)}"
    return None


def parts(request: Request) -> list[Request]:
    """Return what the model itself is asked for a request."""
    if request.op not in ("greedy", "choice"):
        return [request]
    return [Request("log_prob", prompt, request.options) for prompt in request.prompts]


def follow_up(request: Request, answers: Sequence[Any]) -> Request | None:
    """Return what else the model must be asked, given the answers of a request's `parts`."""
    if request.op == "greedy" and isinstance(answers[0], dict) and "open_tokens" in answers[0]:
        options = {**request.options, "tokens": answers[0]["open_tokens"]}
        return Request("write_on", request.prompts, options)
    return None


def whole(request: Request, answers: Sequence[Any]) -> Any:
    """Return a request's answer from those of its `parts`, and then that of any `follow_up`."""
    if request.op == "choice":
        return _choice([log_prob_in(answer) for answer in answers])
    answer, *followed = answers
    if followed:
        return {"log_prob": answer["log_prob"], **followed[0]}
    if request.op == "greedy":
        return answer if isinstance(answer, dict) else strict(_greedy(Score(float(answer))))
    return log_prob_in(answer) if request.op == "log_prob" else answer


def _choice(log_probs: Sequence[float | None]) -> dict[str, float]:
    """Return the error and the loss of the first prompt among all. A tie is broken at random."""
    values = np.array(log_probs, dtype=float)
    gaps = np.zeros_like(values) if values.max() == -np.inf else values - values.max()
    is_likeliest, weights = gaps >= -_TIE, np.exp(gaps)
    return {
        "error": float(1 - is_likeliest[0] / is_likeliest.sum()),
        "loss": float(min(1.0, weights[1:].sum() / weights.sum())),
    }


def log_prob_in(answer: Any) -> float | None:
    """Return the log-probability of the prompt's answer, if a request's answer holds it."""
    if not isinstance(answer, dict):
        return float(answer)
    if "log_probs" in answer:
        return float(np.array(answer["log_probs"], dtype=float).sum())
    return float(answer["log_prob"]) if "log_prob" in answer else None


def is_answer(op: Any, value: Any) -> bool:
    """Return whether a stored value can be the answer to this op."""
    if op == "log_prob":  # strict JSON writes infinities as text
        value = value.get("log_prob") if isinstance(value, dict) else value
        return value == "-inf" or (type(value) in (int, float) and value <= 0)
    keys = (
        ("error", "loss") if op == "choice" else OPERATIONS[op].keys if op in OPERATIONS else None
    )
    return keys is not None and isinstance(value, dict) and value.keys() >= set(keys)
