"""Holds a run's model in each process, and lets no other model answer a request."""

import os
import threading
import uuid
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias, TypeVar

from iclbounds.adapters.base import backend_of, template_of
from iclbounds.adapters.opening import Opened
from iclbounds.adapters.scorer import Scorer
from iclbounds.backends.base import Backend
from iclbounds.backends.operations import Batch, answered
from iclbounds.backends.requests import Request
from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.files.atomic import FileName
from iclbounds.runs import _cluster, probe
from iclbounds.runs.batches import plan_batches

Model: TypeAlias = Scorer | FileName
_Result = TypeVar("_Result")

# Threads share one model, whose tokenizer is not safe to share.
_one_at_a_time = threading.RLock()


class Identity(NamedTuple):
    """What a run's model is known by: its "metadata" and "weights", and two of its answers."""

    description: dict[str, Any]
    answers: dict[Request, Any]


class HeldModel:
    """A backend, and the state in which it was last found to be the run's."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend.caching_tokens()
        self._by_template: dict[str | None, Backend] = {None: self.backend}
        self._checked: Hashable = None

    def under(self, request: Request) -> Backend:
        """Return the backend with the request's template."""
        template = request.options.get("template")
        if template not in self._by_template:
            self._by_template[template] = self.backend.with_template(str(template))
        return self._by_template[template]

    def answer(self, batch: Batch) -> dict[str, Any]:
        """Return the answers of one batch, by key."""
        return answered(self.under(batch[0][0]), batch)

    def answer_few(self, requests: Sequence[Request]) -> dict[str, Any]:
        """Return the answers of requests of any kinds, by key. They share no prefix."""
        found: dict[str, Any] = {}
        for (group,) in plan_batches(requests, {}, None):
            found |= self.answer([[request] for request in group])
        return found

    def changed_answer(self, before: Mapping[Request, Any], now: Mapping[str, Any]) -> str | None:
        """Return the first of some earlier answers that this model does not give."""
        for request, answer in before.items():
            if change := probe.changed_answer(
                self.under(request), request, answer, now[request.key]
            ):
                return change
        return None

    def describe(self, *, with_weights: bool) -> dict[str, Any]:
        """Return the model's metadata and, where it is wanted and known, its fingerprint."""
        weights = self.backend.fingerprint() if with_weights else None
        return {"metadata": self.backend.metadata, "weights": weights}

    def accept(self) -> None:
        """Take the model as it is now for the run's."""
        self._checked = (self.backend.stamp(),)

    def refuse_other(self, expected: Identity) -> None:
        """Refuse a model that is not the run's, or is no longer."""
        if self._checked == (self.backend.stamp(),):
            return
        before, answers = expected
        now = self.describe(with_weights=before["weights"] is not None)
        if change := (
            probe.changed_setting(before, now)
            or probe.changed_weights(before, now)
            or self.changed_answer(answers, self.answer_few(list(answers)))
        ):
            cause = "the model changed during the study"
            if self._checked is None:
                cause = "a worker holds another model than the one that the study started with"
            raise InputError(f"{cause}: {change}. Nothing that it measured was kept")
        self.accept()


#: A process keeps the model of its latest run, so that it loads it once.
_loaded: dict[str, tuple[Opened, HeldModel]] = {}
_ended: set[str] = set()


def release(run: str) -> None:
    """Free this process's model, and let no late batch load it again."""
    _ended.add(run)
    if run in _loaded:
        _loaded.pop(run)[0].close()


@dataclass(frozen=True)
class ModelSource:
    """A model, or its name and the keywords that load it. This is sent to each worker."""

    model: HeldModel | str
    options: dict[str, Any]
    template: str | None
    has_workers: bool
    lists_as_python: bool = False
    # A worker may outlive a run, and a folder's weights may change before the next.
    run: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of(
        cls, model: Any, options: Mapping[str, Any] | None, executor: Executor | None
    ) -> "ModelSource":
        """Check a study's arguments of these names."""
        if executor is not None:
            checks.instance("executor", executor, Executor)
        if options is not None:
            checks.instance("model_options", options, Mapping)
        has_workers = executor is not None and not isinstance(executor, ThreadPoolExecutor)
        if isinstance(model, str | os.PathLike):
            template = template_of(model, options)
            return cls(os.fspath(model), dict(options or {}), template, has_workers)
        backend = backend_of(model)
        if options:
            raise InputError(
                "model_options applies only when model is a name or a folder, but model is "
                "already loaded; leave out model_options"
            )
        if executor is not None and has_workers:
            _check_picklable(backend, executor)
        return cls(HeldModel(backend), {}, template_of(model, None), has_workers)

    def with_lists_as_python(self) -> "ModelSource":
        """Return the same model, to which a list in a field is shown as Python writes it."""
        model = self.model
        if isinstance(model, HeldModel):
            model = HeldModel(model.backend.with_lists_as_python())
        return replace(self, model=model, lists_as_python=True)

    def call(self, work: Callable[[HeldModel], _Result]) -> tuple[_Result, list[Warning]]:
        """Do some work with the model, and return its warnings, which on a worker reach nobody."""
        with self._holding() as held, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            result = work(held)
        return result, [each.message for each in caught if isinstance(each.message, Warning)]

    @contextmanager
    def _holding(self) -> Iterator[HeldModel]:
        """Take the model for this thread, and load it if this process has not yet."""
        with _one_at_a_time:
            if self.run in _ended:
                raise InputError("the study has ended")
            yield self._load(self.model) if isinstance(self.model, str) else self.model

    def _load(self, name: str) -> HeldModel:
        if self.run not in _loaded:
            while _loaded:
                _loaded.popitem()[1][0].close()
            cores = _cluster.worker_cores()
            opened = Opened(name, self.options, is_worker=self.has_workers, cores=cores)
            backend = backend_of(opened.model)
            held = HeldModel(backend.with_lists_as_python() if self.lists_as_python else backend)
            _loaded[self.run] = opened, held
        return _loaded[self.run][1]


def _check_picklable(backend: Backend, executor: Executor) -> None:
    if backend.tokens_per_pass is not None:
        raise InputError(
            "with an executor that runs in other processes, model must be a name or a folder from "
            "save_pretrained, so that each worker loads it once; got a LanguageModel"
        )
    try:
        _cluster.pickled(backend, executor)
    except InputError:
        raise
    except Exception as error:  # an object chooses what it raises when it is pickled
        raise InputError(
            f"the model cannot be sent to other processes ({error}); define its function at the "
            "top level of a module, or use threads"
        ) from None


def answer_batch(expected: Identity, batch: Batch, held: HeldModel) -> dict[str, Any]:
    """Return a batch's answers, if the run's own model gave them from start to end."""
    held.refuse_other(expected)
    answers = held.answer(batch)
    held.refuse_other(expected)
    return answers
