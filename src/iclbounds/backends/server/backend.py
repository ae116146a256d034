"""A model behind a server, which is checked before it is trusted."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn, TypeVar

import numpy as np

from iclbounds.backends.base import Backend, Groups, Score
from iclbounds.backends.results import TokenScores
from iclbounds.backends.server import _trust
from iclbounds.backends.server._routes import Route
from iclbounds.backends.server._ties import are_greedy
from iclbounds.backends.server._writers import (
    AsText,
    ByOurTokenizer,
    ByTheServer,
    InputPair,
    without_tokenizer,
)
from iclbounds.backends.server.completions import Completions, Generated, Input, Position
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.core.version import __version__
from iclbounds.text.answer_reading import AnswerEnd, Continuation
from iclbounds.text.layout import QUERY, Layout, joined
from iclbounds.text.tokenizer_files import as_tokenizer
from iclbounds.text.tokens import Encoded, Encoder

_USUAL_CONCURRENCY = 8

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Writer = ByOurTokenizer | ByTheServer | AsText


def _known_start(end: AnswerEnd, answer: Sequence[Position]) -> Continuation:
    """Return the text that greedy decoding writes, as far as the answer's scores surely tell."""
    text = ""
    for position in answer:
        best, *others = sorted(position.likeliest, key=lambda token: -token.log_prob)
        is_tied = best.log_prob == others[0].log_prob if others else not position.is_beaten
        # Servers show part of a character, a control token and an id in ways of their own.
        is_plain = best.text.isascii() and not best.text.startswith(("token_id:", "<", "\\x"))
        if is_tied or not (best.text and is_plain):
            break
        text += best.text
        if position.is_beaten:
            break
    return end.cut(text, False)


class ServerBackend(Backend):
    is_noisy = True
    operations = frozenset(
        {"log_prob", "token_scores", "step_errors", "generate", "n_given", "template"}
    )

    def __init__(
        self,
        server: Completions,
        writer: _Writer,
        route: Route,
        concurrency: int,
        *,
        keeps_spaces: bool,
    ) -> None:
        self._keeps_spaces = keeps_spaces
        self._server, self._writer, self._route = server, writer, route
        self._concurrency, self.layout = concurrency, writer.layout

    @classmethod
    def connected(
        cls,
        server: Completions,
        layout: Layout,
        tokenizer: Any,
        concurrency: int | None,
        **options: Any,
    ) -> "ServerBackend":
        """Find how this server can be asked. The options are `bos`, `chat` and `system`."""
        if tokenizer is None:
            writer: _Writer = without_tokenizer(server, layout, options["bos"])
        else:
            length = server.context_length
            encoder = Encoder(as_tokenizer(tokenizer), layout, **options, context_length=length)
            writer = ByOurTokenizer(server, encoder)
        route = _trust.trusted_route(server, writer.tokenise)
        keeps_spaces = _trust.keeps_spaces(route, writer.tokenise)
        if not keeps_spaces and writer.tokenise is None:
            raise server.connection.error(
                "drops the spaces from the tokens that it echoes, and does not return their ids; "
                "give tokenizer="
            )
        n_at_once = concurrency or server.slots or _USUAL_CONCURRENCY
        return cls(server, writer, route, n_at_once, keeps_spaces=keeps_spaces)

    def _with(self, writer: _Writer) -> "ServerBackend":
        given = self._server, writer, self._route, self._concurrency
        return ServerBackend(*given, keeps_spaces=self._keeps_spaces)

    def with_layout(self, layout: Layout) -> "ServerBackend":
        return self._with(self._writer.with_layout(layout))

    def caching_tokens(self) -> "ServerBackend":
        writer = self._writer
        return self._with(writer.caching()) if isinstance(writer, ByOurTokenizer) else self

    @property
    def metadata(self) -> dict[str, Any]:
        return {
            "model": self._server.model,
            "served_model": self._server.model,
            "route": self._route.name,
            **self._writer.settings,
            "versions": {"iclbounds": __version__},
        }

    def render(self, prompt: Prompt) -> str:
        return self._writer.render(prompt)

    def _in_parallel(
        self, work: Callable[[_Item], _Result], items: Sequence[_Item]
    ) -> list[_Result]:
        """Do the work in parallel, and after a failure start no more of it."""
        pool = ThreadPoolExecutor(self._concurrency)
        try:
            return list(pool.map(work, items))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _written(self, write: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
        """Write all prompts before any is scored. Our tokenizer is not safe under threads."""
        if isinstance(self._writer, ByOurTokenizer):
            return [write(item) for item in items]
        return self._in_parallel(write, items)

    def log_probs(self, groups: Groups, share_prefixes: bool | None = True) -> Floats:
        pairs = self._written(self._writer.pair, [prompt for group in groups for prompt in group])
        answers = self._in_parallel(lambda pair: self._route.score(*pair), pairs)
        return np.array([math.fsum(each.token.log_prob for each in answer) for answer in answers])

    def scores(self, groups: Groups) -> list[Score]:
        prompts = [prompt for group in groups for prompt in group]
        pairs = self._written(self._writer.pair, prompts)
        answers = self._in_parallel(lambda pair: self._route.score(*pair), pairs)
        scores = [Score(math.fsum(each.token.log_prob for each in answer)) for answer in answers]
        if not all(position.likeliest for answer in answers for position in answer):
            return scores
        ends = [AnswerEnd(self.layout, self._writer.chat, prompt) for prompt in prompts]
        # Tokens without their spaces spell no text, so they tell nothing of it.
        told = answers if self._keeps_spaces else [[]] * len(answers)
        written = [_known_start(*each) for each in zip(ends, told, strict=True)]
        # Where a tie or other tokens leave it open, the server is asked what it writes.
        if open_ones := [i for i, end in enumerate(ends) if end.is_the_answer(written[i]) is None]:
            room = max(ends[i].most_tokens for i in open_ones)
            texts = self.continuations([(prompts[i], 0) for i in open_ones], room)
            for i, text in zip(open_ones, texts, strict=True):
                written[i] = text
        return [
            Score(score.log_prob, bool(end.is_the_answer(text)), *text)
            for score, end, text in zip(scores, ends, written, strict=True)
        ]

    def token_scores(self, groups: Groups, share_prefixes: bool | None = True) -> list[TokenScores]:
        prompts = [prompt for group in groups for prompt in group]
        chains = self._written(self._writer.step_pairs, prompts)
        steps = iter(self._in_parallel(self._judged, [pair for chain in chains for pair in chain]))
        return [self._as_scores([next(steps) for _ in chain]) for chain in chains]

    def _judged(self, pair: InputPair) -> list[tuple[Position, bool]]:
        """Return each token of an answer, and whether greedy decoding takes it."""
        positions = self._route.score(*pair)
        return list(zip(positions, are_greedy(self._server, *pair, positions), strict=True))

    def _as_scores(self, steps: list[list[tuple[Position, bool]]]) -> TokenScores:
        positions, greedy = zip(*itertools.chain.from_iterable(steps), strict=True)
        return TokenScores(
            tuple(position.token.text for position in positions),
            np.array([position.token.log_prob for position in positions]),
            np.array(greedy),
            (0, *itertools.accumulate(map(len, steps[:-1]))),
        )

    def continuations(
        self, starts: Sequence[tuple[Prompt, int]], max_tokens: int
    ) -> list[Continuation]:
        writer, length = self._writer, self._server.context_length

        def context_of(start: tuple[Prompt, int]) -> Input:
            prompt, n_given = start
            return writer.step_pairs(prompt)[n_given][0] if n_given else writer.context(prompt)

        def write(context: Input) -> Generated:
            is_limited = length is not None and not isinstance(context, str)
            room = max(1, (length or 0) - len(context)) if is_limited else max_tokens
            return self._server.generate(context, min(max_tokens, room))

        answers, written = [], self._in_parallel(write, self._written(context_of, starts))
        for (prompt, n_given), (text, has_ended, is_capped) in zip(starts, written, strict=True):
            given = writer.layout.steps(QUERY, prompt.answer)[: 2 * n_given] if n_given else []
            end = AnswerEnd(writer.layout, writer.chat, prompt)
            answers.append(end.cut(joined(given).rstrip(" ") + text, has_ended))
            if is_capped and not answers[-1].has_ended:
                raise self._server.connection.error(
                    f"cut an answer off before the {max_tokens} tokens that it was asked for. "
                    "Raise the server's limit on new tokens, or lower max_tokens"
                )
        return answers

    def __reduce__(self) -> NoReturn:
        raise InputError(
            "a ServedModel may hold an API key, so it is never stored or sent to other processes. "
            "It needs no executor: it makes its requests in parallel"
        )

    def encode(self, prompt: Prompt) -> Encoded | None:
        return self._writer.encode(prompt)

    def rounding(self, prompts: Sequence[Prompt]) -> list[float]:
        return [_trust.noise(log_prob) for log_prob in self.log_probs([prompts])]

    def stamp(self) -> Hashable:
        # A server can be started again with other weights between any two calls.
        return self._server.n_completions
