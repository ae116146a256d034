"""Runs one job on a model, and returns rows for its table."""

import warnings
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from iclbounds.core.strict_json import strict
from iclbounds.studies.plan import Job, Row

if TYPE_CHECKING:
    from iclbounds.adapters import LanguageModel


def measure(lm: "LanguageModel", job: Job) -> list[Row]:
    """Return the job's rows as strict JSON, so that a stored result equals a fresh one."""
    return strict(list(_MEASURES[job.table](lm, job)))


def _samples(lm: "LanguageModel", job: Job) -> Iterator[Row]:
    log_probs = lm.sweep(job.prompts[0], n_demos=job.n_demos)
    for n, log_prob in zip(job.n_demos, log_probs, strict=True):
        yield {**job.labels[0], "n_demos": n, "log_prob": log_prob}


def _gradients(lm: "LanguageModel", job: Job) -> Iterator[Row]:
    for n in job.n_demos:
        gradient = lm.instruction_gradient(job.prompts[0].first(n))
        yield {**job.labels[0], "n_demos": n, **asdict(gradient)}


def _tokens(lm: "LanguageModel", job: Job) -> Iterator[Row]:
    scores = lm.token_scores([job.prompts[0].first(n) for n in job.n_demos], share_prefixes=True)
    for n, each in zip(job.n_demos, scores, strict=True):
        for position, (token, log_prob) in enumerate(zip(each.tokens, each.log_probs, strict=True)):
            columns = {"n_demos": n, "position": position, "token": token, "log_prob": log_prob}
            yield job.labels[0] | columns


def _orderings(lm: "LanguageModel", job: Job) -> Iterator[Row]:
    log_probs = lm.log_prob(job.prompts, share_prefixes=True)
    for labels, log_prob in zip(job.labels, log_probs, strict=True):
        yield {**labels, "log_prob": log_prob}


def _paths(lm: "LanguageModel", job: Job) -> Iterator[Row]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the anchor's own loss")  # it is a column instead
        path = lm.path(*job.prompts)
    columns = {"slope": path.slope.value, "converged": path.converged, "anchor_loss": path.loss[0]}
    own_slope = None if path.model_slope is None else path.model_slope.value
    yield job.labels[0] | columns | {"model_slope": own_slope}


_MEASURES = {
    "samples": _samples,
    "gradients": _gradients,
    "tokens": _tokens,
    "orderings": _orderings,
    "paths": _paths,
}
