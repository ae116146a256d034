"""Answers each distinct request once."""

import dataclasses
import sys
import warnings
from collections.abc import Callable, Container, Generator, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, Self, TypeVar

from iclbounds.backends import operations
from iclbounds.backends.base import Backend
from iclbounds.backends.requests import Request
from iclbounds.core import checks
from iclbounds.core.progress import progress_bar
from iclbounds.files.atomic import FileName, check_writable
from iclbounds.runs import _cluster, probe
from iclbounds.runs._scheduling import completed
from iclbounds.runs.lock import locked
from iclbounds.runs.store import KEYED_VERSION, Entry, Store, read_lines, refusal
from iclbounds.runs.trial import Batches, Outcome, Trial
from iclbounds.runs.workers import HeldModel, Model, ModelSource, answer_batch, release

_Result = TypeVar("_Result")

#: Fills a store from the lines of an older format, and returns the model's check against them.
Migration = Callable[["Runner", list[tuple[int, Any]]], Callable[[Backend], None]]


class Runner:
    """Asks a model, in batches and on workers, for whatever its store does not hold.

    Within ``with``, call `resume`, make the draws, call `start`, and then `answers` at will.
    """

    outcome: Outcome

    def __init__(
        self,
        model: Model,
        checkpoint: FileName | None = None,
        executor: Executor | None = None,
        *,
        model_options: Mapping[str, Any] | None = None,
        progress: bool = False,
    ) -> None:
        self._progress = checks.flag("progress", progress)
        self._source, self._executor = ModelSource.of(model, model_options, executor), executor
        self.store = Store(None if checkpoint is None else check_writable(checkpoint))
        #: What was warned of, in this run or by the model in an earlier one.
        self.warnings: dict[str, None] = {}
        self.settings: dict[str, Any] = {}
        self._check_migrated: Callable[[Backend], None] | None = None
        #: The keys of the answers from an earlier run, and which kinds of them have been probed.
        self._earlier: set[str] = set()
        self._probed: set[Hashable] = set()
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        if self.store.file is not None:
            self._exits.enter_context(locked(self.store.file))
        self._exits.callback(_cluster.on_every_worker, self._executor, release, self._source.run)
        self._exits.callback(release, self._source.run)
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def resume(
        self, settings: dict[str, Any], free: Container[str], migrate: Migration | None = None
    ) -> None:
        """Read the checkpoint, and refuse one whose settings differ in more than the `free`."""
        self.settings, file = settings, self.store.file
        if file is not None and file.exists() and file.stat().st_size:
            lines = read_lines(file)
            version = lines[0][1]["format_version"]
            if version <= KEYED_VERSION or lines[0][1].get("lists_as_python"):
                self.show_lists_as_python()
            if version >= KEYED_VERSION:
                self.store.load(lines)
            elif migrate is None:
                raise refusal(file, "it was started by another kind of run")
            else:
                self._check_migrated = migrate(self, lines)
            self.store.refuse_other_settings(settings, free)
        self._earlier = set(self.store.entries)

    def show_lists_as_python(self) -> None:
        """Write prompts as versions up to 0.3.0 did, to go with the answers that they stored."""
        self.store.lists_as_python = True
        self._source = self._source.with_lists_as_python()

    def start(self, trial: Trial) -> None:
        """Try the model on all that the run is known to need, and then ask for it."""
        store = self.store
        requests = {name: self._for_model(own) for name, own in trial.requests.items()}
        by_key = {request.key: request for own in requests.values() for request in own}
        self._trial = dataclasses.replace(
            trial,
            requests=requests,
            needs_fingerprint=trial.needs_fingerprint
            or bool(store.file or self._source.has_workers),
            file=store.file,
            stored_model=store.model,
            stored={key: store.entries[key] for key in by_key.keys() & store.entries.keys()},
            check_migrated=self._check_migrated,
        )
        ((_, self.outcome, caught),) = self._as_they_finish([self._trial])
        self._probed = {
            probe.kind_of(each) for each in by_key.values() if each.key in self._earlier
        }
        self.warnings |= dict.fromkeys(store.warnings + caught)
        answers = self.outcome.answers | {
            key: each.answer for key, each in self._trial.stored.items()
        }
        hashes = self.outcome.token_hashes
        entries = {
            key: Entry(by_key[key].op, each, hashes.get(key)) for key, each in answers.items()
        }
        # A migrated answer gains the hash of its tokens.
        store.entries |= {key: entries[key] for key in self._trial.stored}
        store.begin(self.settings, self.outcome.identity.description)
        new = {key: each for key, each in entries.items() if key not in store.entries}
        store.add(new, list(dict.fromkeys(caught)))
        self._ask(self.outcome.batches, by_key)
        measured = (
            own for name, own in trial.requests.items() if name not in self.outcome.left_out
        )
        self._follow_up(self.canonical(request) for own in measured for request in own)

    def answers(self, requests: Iterable[Request]) -> list[Any]:
        """Return each request's answer. Those that the store lacks are asked for together."""
        asked = [self.canonical(request) for request in requests]
        self._obtain(self._for_model(asked))
        self._follow_up(asked)
        return [self._answer(request) for request in asked]

    def _obtain(self, needed: Sequence[Request]) -> None:
        """Probe any new kind of stored answer, and ask for what the store lacks."""
        earlier = {probe.kind_of(each): each for each in needed if each.key in self._earlier}
        if few := [request for kind, request in earlier.items() if kind not in self._probed]:
            stored = {request.key: self.store.entries[request.key] for request in few}
            self._on_model(partial(self._later_trial(stored).probe, requests=few))
            self._probed |= earlier.keys()
        self._ask_missing(needed)

    def _ask_missing(self, needed: Iterable[Request]) -> None:
        if missing := {each.key: each for each in needed if each.key not in self.store.entries}:
            self.store.add_draws()
            plan = partial(self._later_trial({}).plan, requests=list(missing.values()))
            batches, hashes = self._on_model(plan)
            self.outcome.token_hashes.update(hashes)
            self._ask(batches, missing)

    def _follow_up(self, requests: Iterable[Request]) -> None:
        """Ask for what the scores left open, all together: each batch has only a few such."""
        greedy = (request for request in requests if request.op == "greedy")
        further = (operations.follow_up(each, self._answered_parts(each)) for each in greedy)
        self._ask_missing(filter(None, further))

    @property
    def metadata(self) -> dict[str, Any]:
        """The model's, once the run has started."""
        return self.outcome.identity.description["metadata"]

    def __getitem__(self, request: Request) -> Any:
        return self.answers([request])[0]

    def warn(self, message: str | Warning) -> None:
        """Give a warning, and keep it for the result."""
        if isinstance(message, str | UserWarning):
            self.warnings[str(message)] = None
        warnings.warn(message, stacklevel=4)

    def show(self, line: str) -> None:
        """Print a line of progress, if that was asked for."""
        if self._progress:
            print(line, file=sys.stderr)

    def canonical(self, request: Request) -> Request:
        """Return the request without an option that names the model's own template."""
        checks.instance("each request", request, Request)
        if request.options.get("template", ...) != self._source.template:
            return request
        others = {name: value for name, value in request.options.items() if name != "template"}
        return Request(request.op, request.prompts, others)

    def _for_model(self, requests: Iterable[Request]) -> list[Request]:
        """Return the distinct requests that the model itself answers, or has answered."""
        found: list[Request] = []
        for request in map(self.canonical, requests):
            is_whole = request.op == "choice" and request.key in self.store.entries
            found += [] if is_whole else operations.parts(request)
        return list(dict.fromkeys(found))

    def _answer(self, request: Request) -> Any:
        entries = self.store.entries
        if request.op == "choice" and request.key in entries:
            return entries[request.key].answer
        answers = self._answered_parts(request)
        if further := operations.follow_up(request, answers):
            answers.append(entries[further.key].answer)
        return operations.whole(request, answers)

    def _answered_parts(self, request: Request) -> list[Any]:
        return [self.store.entries[part.key].answer for part in operations.parts(request)]

    def _later_trial(self, stored: Mapping[str, Entry]) -> Trial:
        """Return the trial without its requests, which need not be sent to a worker again."""
        return dataclasses.replace(self._trial, requests={}, stored=stored, check_migrated=None)

    def _on_model(self, work: Callable[[HeldModel], _Result]) -> _Result:
        ((_, result, _),) = self._as_they_finish([work])
        return result

    def _ask(self, planned: Batches, by_key: Mapping[str, Request]) -> None:
        entries, batches = self.store.entries, []
        for batch in planned:
            groups = ([by_key[key] for key in group if key not in entries] for group in batch)
            if left := [group for group in groups if group]:
                batches.append(left)
        if not batches:
            return
        calls = [partial(answer_batch, self.outcome.identity, batch) for batch in batches]
        total = sum(len(group) for batch in batches for group in batch)
        with (
            progress_bar(total, "prompt", self._progress) as bar,
            closing(self._as_they_finish(calls)) as results,
        ):
            for number, answers, caught in results:
                op, hashes = batches[number][0][0].op, self.outcome.token_hashes
                self.store.add({k: Entry(op, v, hashes.get(k)) for k, v in answers.items()}, caught)
                bar.update(len(answers))

    def _as_they_finish(
        self, works: Sequence[Callable[[HeldModel], _Result]]
    ) -> Generator[tuple[int, _Result, list[str]], None, None]:
        """Yield the place and the result of each piece of work, with what the model warned of."""
        calls = [partial(self._source.call, work) for work in works]
        with closing(completed(calls, self._executor, self.warn)) as results:
            for number, (result, caught) in results:
                for each in caught:
                    if str(each) not in self.warnings:
                        self.warn(each)
                yield number, result, [str(w) for w in caught if isinstance(w, UserWarning)]
