"""Finds, before a run's first batch, whatever would stop it or spoil it later."""

import hashlib
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from iclbounds.backends.base import Backend
from iclbounds.backends.operations import lacking
from iclbounds.backends.requests import Request
from iclbounds.core.errors import InputError, UnsupportedError
from iclbounds.core.prompt import Prompt
from iclbounds.runs import probe
from iclbounds.runs.batches import Group, plan_batches
from iclbounds.runs.store import Entry, refusal
from iclbounds.runs.workers import HeldModel, Identity

#: The keys of the requests in each group of each batch.
Batches = list[list[list[str]]]

#: A model may have these operations, and still not be able to give them.
_TRIED = ("gradient", "path")


def by_query(backend: Backend, prompt: Prompt) -> str:
    """Name a prompt that cannot be scored."""
    return f"the prompt with the query {reprlib.repr(prompt.query)} cannot be scored"


class Outcome(NamedTuple):
    """What the runner needs to know of the model, wherever that is loaded."""

    identity: Identity
    operations: frozenset[str]
    batches: Batches
    token_hashes: dict[str, str]
    #: What was answered on the way, by key.
    answers: dict[str, Any]
    #: For each name whose requests the model cannot answer, why.
    left_out: dict[str, str]
    examples: list[str | None]


@dataclass
class Trial:
    """A run's requests by name, and what its checkpoint holds of them."""

    requests: Mapping[str, Sequence[Request]]
    #: The names that are left out if the model cannot answer them. Any other is refused.
    optional: frozenset[str] = frozenset()
    #: What to add to that refusal, by name.
    advice: Mapping[str, str] = field(default_factory=dict)
    #: One request of each kind that will be asked later, which the model must be able to answer.
    later: Mapping[str, Request] = field(default_factory=dict)
    #: Says which of the user's inputs keeps a prompt from being scored.
    blame: Callable[[Backend, Prompt], str] = by_query
    #: Prompts to show in the report, as the model reads them.
    examples: Sequence[Prompt] = ()
    #: Hashing all weights is slow. It is always done for a checkpoint, and for workers.
    needs_fingerprint: bool = True

    # The runner fills these in.
    file: Path | None = None
    stored_model: dict[str, Any] | None = None
    stored: Mapping[str, Entry] = field(default_factory=dict)
    check_migrated: Callable[[Backend], None] | None = None

    def __call__(self, held: HeldModel) -> Outcome:
        """Check the model against the requests and the checkpoint."""
        left_out = {}
        for name, own in {**self.requests, **{n: [each] for n, each in self.later.items()}}.items():
            if reason := next(
                filter(None, (lacking(held.backend.operations, each) for each in own)), None
            ):
                left_out[name] = self._leave_out(name, reason)
        wanted = {name: own for name, own in self.requests.items() if name not in left_out}
        tokens = self._tokenise(held, wanted)
        hashes = {key: _hash(each) for key, each in tokens.items()}
        description = held.describe(with_weights=self.needs_fingerprint)
        self._refuse_other_setup(held, description)

        first = next((own for own in wanted.values() if own), [])
        by_length = sorted(first, key=lambda request: len(repr(request.prompts)))
        guards = list(dict.fromkeys(by_length[:1] + by_length[-1:]))
        earlier = {
            n: [each for each in own if each.key in self.stored] for n, own in wanted.items()
        }
        probes = list(dict.fromkeys(guards + probe.one_of_each_kind(earlier)))
        if description["weights"] is None:
            probes += self._further_probes(earlier, probes)
        answers = self.probe(held, probes)
        self._refuse_other_tokens(hashes)
        identity = Identity(description, {request: answers[request.key] for request in guards})
        held.accept()
        for name, own in wanted.items():
            if own and own[0].op in _TRIED and not earlier[name] and own[0].key not in answers:
                try:
                    answers |= held.answer([own[:1]])
                except InputError as error:
                    left_out[name] = self._leave_out(name, str(error))
        held.refuse_other(identity)

        asked = dict.fromkeys(r for n, own in wanted.items() if n not in left_out for r in own)
        return Outcome(
            identity,
            held.backend.operations,
            _keys(plan_batches(asked, tokens, held.backend.tokens_per_pass)),
            hashes,
            answers,
            left_out,
            [held.backend.render(prompt) for prompt in self.examples],
        )

    def plan(self, held: HeldModel, requests: Sequence[Request]) -> tuple[Batches, dict[str, str]]:
        """Return the batches, and the tokens' hashes, of requests that come after the start."""
        for request in requests:
            if reason := lacking(held.backend.operations, request):
                raise UnsupportedError(reason)
        tokens = self._tokenise(held, {"": requests})
        batches = plan_batches(requests, tokens, held.backend.tokens_per_pass)
        return _keys(batches), {key: _hash(each) for key, each in tokens.items()}

    def _leave_out(self, name: str, reason: str) -> str:
        if name not in self.optional:
            message = f"{name} cannot be measured: {reason}{self.advice.get(name, '')}"
            raise InputError(message) from None
        return reason

    def _tokenise(
        self, held: HeldModel, requests: Mapping[str, Sequence[Request]]
    ) -> dict[str, tuple[int, ...]]:
        """Refuse what cannot be scored, and return each request's tokens where they are known."""
        tokens = {}
        for request in dict.fromkeys(each for own in requests.values() for each in own):
            backend, template = held.under(request), request.options.get("template")
            try:
                for prompt in request.prompts:
                    if prompt.answer is None and request.op in ("generate", "own_answer"):
                        continue
                    if encoded := backend.encode(prompt):
                        tokens[request.key] = encoded.tokens
                if request.op == "path":
                    backend.check_path(*request.prompts)
            except InputError as error:
                under = "" if template is None else f"under the template {template!r}, "
                raise InputError(f"{self.blame(backend, prompt)}: {under}{error}") from None
        return tokens

    def _further_probes(
        self, earlier: Mapping[str, Sequence[Request]], chosen: Sequence[Request]
    ) -> list[Request]:
        """Return more stored requests to ask again, where nothing else identifies the model."""
        cheap = (each for own in earlier.values() for each in own if each.op not in _TRIED)
        spread = probe.spread_over_queries(cheap, probe.MOST_PROBES)
        return [each for each in spread if each not in chosen][
            : max(0, probe.MOST_PROBES - len(chosen))
        ]

    def _another_model(self, change: str) -> InputError:
        name = (self.stored_model or {})["metadata"].get("model")
        return refusal(self.file, f"it was started with another model ({name}): {change}")

    def _refuse_other_setup(self, held: HeldModel, description: dict[str, Any]) -> None:
        if self.stored_model is None:
            return
        if change := probe.changed_setting(self.stored_model, description):
            raise refusal(self.file, f"it was started with other settings: {change}")
        if change := probe.changed_weights(self.stored_model, description):
            raise self._another_model(change)
        if self.check_migrated is not None:
            self.check_migrated(held.backend)

    def _refuse_other_tokens(self, hashes: Mapping[str, str]) -> None:
        if any(entry.tokens not in (None, hashes.get(key)) for key, entry in self.stored.items()):
            raise refusal(
                self.file,
                "its prompts had other tokens than they have now, so the tokenizer or chat "
                "template has changed",
            )

    def probe(self, held: HeldModel, requests: Sequence[Request]) -> dict[str, Any]:
        """Return the requests' answers, and refuse a model that does not give the stored ones."""
        answers = held.answer_few(requests)
        before = {
            each: self.stored[each.key].answer for each in requests if each.key in self.stored
        }
        if change := held.changed_answer(before, answers):
            raise self._another_model(change)
        return answers


def _keys(batches: list[list[Group]]) -> Batches:
    return [[[request.key for request in group] for group in batch] for batch in batches]


def _hash(tokens: tuple[int, ...]) -> str:
    return hashlib.sha256(repr(tokens).encode()).hexdigest()[:8]
