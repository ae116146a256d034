"""Runs one job on a model, here or on a worker, and returns rows for its table."""

import threading
import uuid
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from iclbounds.core.strict_json import strict
from iclbounds.studies._plan import Job, Row

if TYPE_CHECKING:
    from iclbounds.adapters import LanguageModel

#: A process keeps the model of its latest study, so that it loads it once.
_loaded: dict[str, "LanguageModel"] = {}


@dataclass(frozen=True)
class ModelSource:
    """A model, or its name and the keywords that load it. Only the name travels to a worker."""

    model: Any
    options: dict[str, Any]
    # A worker may outlive a study, and a folder's weights may change before the next.
    study: str = field(default_factory=lambda: uuid.uuid4().hex)

    def get(self) -> "LanguageModel":
        """Return the model, and load it if this process has not yet."""
        if not isinstance(self.model, str):
            return self.model
        if self.study not in _loaded:
            from iclbounds.adapters import LanguageModel

            _loaded.clear()
            _loaded[self.study] = LanguageModel.load(self.model, **self.options)
        return _loaded[self.study]

    def release(self) -> None:
        """Free this process's copy."""
        _loaded.pop(self.study, None)


# Threads share one model, whose tokenizer and mode are not safe to share.
_one_at_a_time = threading.Lock()


def measure(source: ModelSource, job: Job) -> list[Row]:
    """Return the job's rows as strict JSON, so that a stored result equals a fresh one."""
    with _one_at_a_time:
        return strict(list(_MEASURES[job.table](source.get(), job)))


def _probe(lm: "LanguageModel", job: Job) -> Iterator[Row]:
    yield {"metadata": lm.metadata, "log_probs": lm.log_prob(job.prompts)}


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
    yield job.labels[0] | columns


_MEASURES = {
    "probe": _probe,
    "samples": _samples,
    "gradients": _gradients,
    "tokens": _tokens,
    "orderings": _orderings,
    "paths": _paths,
}
