"""Holds a study's model in each process, and lets no other model measure a job."""

import os
import threading
import uuid
from collections.abc import Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from iclbounds.adapters.inspection import inspector_of
from iclbounds.adapters.opening import Opened
from iclbounds.adapters.scorer import Scorer, ScoresTokens
from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.strict_json import strict
from iclbounds.files.atomic import FileName
from iclbounds.studies.engine import _cluster
from iclbounds.studies.engine.jobs import Job, Measurement, Row
from iclbounds.studies.engine.probe import Probe, changed_model, changed_setting, take_probe

Model: TypeAlias = Scorer | FileName

# Threads share one model, whose tokenizer is not safe to share.
_one_at_a_time = threading.RLock()


@dataclass
class HeldModel:
    """A scorer, and the state in which it was last found to be the study's."""

    scorer: Scorer
    _checked: Hashable = None

    def _state(self) -> Hashable:
        return (inspector_of(self.scorer).stamp(),)

    def accept(self, probe: Probe) -> None:
        """Take the model as it is now for the study's."""
        self._checked = self._state() if probe.prompts else None

    def refuse_other(self, expected: Probe) -> None:
        """Refuse a model that is not the study's, or is no longer."""
        if not expected.prompts or self._checked == self._state():
            return
        now = take_probe(self.scorer, expected.prompts)
        change = changed_setting(expected.found, now.found)
        if change := change or changed_model(self.scorer, expected.found, now):
            cause = "the model changed during the study"
            if self._checked is None:
                cause = "a worker holds another model than the one that the study started with"
            raise InputError(f"{cause}: {change}. Nothing that it measured was kept")
        self.accept(now)


#: A process keeps the model of its latest study, so that it loads it once.
_loaded: dict[str, tuple[Opened, HeldModel]] = {}
_ended: set[str] = set()


def release(study: str) -> None:
    """Free this process's model, and let no late job load it again."""
    _ended.add(study)
    if study in _loaded:
        _loaded.pop(study)[0].close()


@dataclass(frozen=True)
class ModelSource:
    """A scorer, or a model's name and the keywords that load it. This travels to each worker."""

    model: HeldModel | str
    options: dict[str, Any]
    has_workers: bool
    # A worker may outlive a study, and a folder's weights may change before the next.
    study: str = field(default_factory=lambda: uuid.uuid4().hex)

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
            return cls(os.fspath(model), dict(options or {}), has_workers)
        _refuse_other_than_scorer(model)
        if options:
            raise InputError("model_options is for a name or folder, and model is already loaded")
        if has_workers:
            _refuse_to_travel(model, executor)
        return cls(HeldModel(model), {}, has_workers)

    @contextmanager
    def holding(self) -> Iterator[HeldModel]:
        """Take the model for this thread, and load it if this process has not yet."""
        with _one_at_a_time:
            if self.study in _ended:
                raise InputError("the study has ended")
            yield self._load(self.model) if isinstance(self.model, str) else self.model

    def _load(self, name: str) -> HeldModel:
        if self.study not in _loaded:
            while _loaded:
                _loaded.popitem()[1][0].close()
            cores = _cluster.worker_cores()
            opened = Opened(name, self.options, is_worker=self.has_workers, cores=cores)
            _loaded[self.study] = opened, HeldModel(opened.scorer)
        return _loaded[self.study][1]


def _refuse_other_than_scorer(model: Any) -> None:
    # The chain functions need no log_prob of a model that scores tokens.
    if isinstance(model, Scorer | ScoresTokens) and not isinstance(model, type):
        return
    advice = "; wrap a function in FunctionModel" if callable(model) else ""
    raise InputError(
        "model must be a Scorer, which has metadata and log_prob, or a name or a folder; "
        f"got {type(model).__name__}{advice}"
    )


def _refuse_to_travel(scorer: Scorer, executor: Any) -> None:
    if inspector_of(scorer).tokens_a_pass is not None:
        raise InputError(
            "with an executor of other processes, model must be a name or a folder from "
            "save_pretrained, so that each worker loads it once; got a LanguageModel"
        )
    try:
        _cluster.pickled(scorer, executor)
    except InputError:
        raise
    except Exception as error:  # an object chooses what it raises when it is pickled
        raise InputError(
            f"the model cannot be sent to other processes ({error}); define its function at the "
            "top of a module, or use threads"
        ) from None


def measure(scorer: Scorer, measurement: Measurement, jobs: Sequence[Job]) -> list[list[Row]]:
    """Return each job's rows as strict JSON, so that a stored result equals a fresh one."""
    return strict(list(measurement.measure(scorer, jobs)))


def run_batch(
    source: ModelSource, expected: Probe, measurement: Measurement, jobs: Sequence[Job]
) -> list[list[Row]]:
    """Return each job's rows, if the study's own model measured them from start to end."""
    with source.holding() as held:
        held.refuse_other(expected)
        rows = measure(held.scorer, measurement, jobs)
        held.refuse_other(expected)
        return rows
