"""Holds a study's model in each process, and lets no other model measure a job."""

import threading
import uuid
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from iclbounds.core.errors import InputError
from iclbounds.studies._measure import measure
from iclbounds.studies.engine import probe
from iclbounds.studies.plan import Job, Row

if TYPE_CHECKING:
    from iclbounds.adapters import LanguageModel

# Threads share one model, whose tokenizer is not safe to share.
_one_at_a_time = threading.Lock()


@dataclass
class HeldModel:
    """A model, and the state in which it was last found to be the study's."""

    lm: "LanguageModel"
    _checked: Hashable = None

    def _state(self) -> Hashable:
        inspector = probe.inspector_of(self.lm)
        return (inspector and inspector.stamp(),)

    def accept(self) -> None:
        """Take the model as it is now for the study's."""
        self._checked = self._state()

    def refuse_other(self, expected: probe.Probe) -> None:
        """Refuse a model that is not the study's, or is no longer."""
        if self._checked == self._state():
            return
        now = probe.take_probe(self.lm, expected.prompts)
        change = probe.changed_setting(expected.found, now.found)
        if change := change or probe.changed_model(self.lm, expected.found, now):
            cause = "the model changed during the study"
            if self._checked is None:
                cause = "a worker holds another model than the one that the study started with"
            raise InputError(f"{cause}: {change}. Nothing that it measured was kept")
        self.accept()


#: A process keeps the model of its latest study, so that it loads it once.
_loaded: dict[str, HeldModel] = {}


@dataclass(frozen=True)
class ModelSource:
    """A model, or its name and the keywords that load it. Only the name travels to a worker."""

    model: HeldModel | str
    options: dict[str, Any]
    # A worker may outlive a study, and a folder's weights may change before the next.
    study: str = field(default_factory=lambda: uuid.uuid4().hex)

    @contextmanager
    def holding(self) -> Iterator[HeldModel]:
        """Take the model for this thread, and load it if this process has not yet."""
        with _one_at_a_time:
            if isinstance(self.model, str) and self.study not in _loaded:
                from iclbounds.adapters import LanguageModel

                _loaded.clear()
                _loaded[self.study] = HeldModel(LanguageModel.load(self.model, **self.options))
            yield _loaded[self.study] if isinstance(self.model, str) else self.model

    def close(self) -> None:
        """Free this process's copy."""
        _loaded.pop(self.study, None)


def run_job(source: ModelSource, expected: probe.Probe, job: Job) -> list[Row]:
    """Return the job's rows, if the study's own model measured them from start to end."""
    with source.holding() as held:
        held.refuse_other(expected)
        rows = measure(held.lm, job)
        held.refuse_other(expected)
        return rows
