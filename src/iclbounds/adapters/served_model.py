"""A model behind an OpenAI-compatible server as a source of measured losses."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn, TypeVar, overload

import numpy as np

from iclbounds.text.answer_reading import AnswerEnd
from iclbounds.adapters.base import Adapter, Prompts, listed, one_or_all
from iclbounds.adapters.inspection import Inspector
from iclbounds.text.layout import QUERY, Layout, joined
from iclbounds.backends.results import Continuation, TokenScores
from iclbounds.backends.server import _trust
from iclbounds.backends.server._completions import Completions, Generated, Input, Position
from iclbounds.backends.server._ties import are_greedy
from iclbounds.backends.server._writers import (
    AsText,
    ByOurTokenizer,
    ByTheServer,
    InputPair,
    without_tokenizer,
)
from iclbounds.backends.server.connection import Connection
from iclbounds.text.text_pairs import RunningText
from iclbounds.text.tokenizer_files import as_tokenizer
from iclbounds.text.tokens import Encoded, Encoder
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.core.version import __version__

_USUAL_CONCURRENCY = 8

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Writer = ByOurTokenizer | ByTheServer | AsText


class ServedModel(Adapter):
    """Measures a model behind an OpenAI-compatible server, such as vLLM or llama-server.

    It connects at once, and checks the server: a token that the server generates must get the
    same log-probability when it is scored. A server that fails this is refused. Needs the
    `server` extra.

    Parameters
    ----------
    url : str
        Ends in /v1.
    model : str, optional
        The model's name on the server, if that holds several.
    tokenizer : a name, a folder or a Hugging Face fast tokenizer, optional
        With it, the tokens are exactly those of `LanguageModel`. Without it the server
        tokenises, and `chat` and `system` are refused.
    api_key : str, optional
        This server's key. It is never stored or printed, and none is taken from the environment.
    template, separator, step_separator, stop, bos, chat, system
        As in `LanguageModel`.
    concurrency : int, optional
        The most requests at a time. By default 8, or as many as llama-server has slots. That
        server gets fewer when their tokens together would overflow its context.
    timeout : float, default 120
        The seconds to wait for one reply.
    retries : int, default 4
        Further tries after a time-out, a lost connection, cut-off JSON, or the status 429 or 5xx.

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds.adapters import ServedModel
    >>> served = ServedModel("http://127.0.0.1:8000/v1")  # doctest: +SKIP
    >>> log_q = served.log_prob(ib.Prompt([("go", "went")], "eat", "ate"))  # doctest: +SKIP
    """

    def __init__(
        self,
        url: str,
        *,
        model: str | None = None,
        tokenizer: Any = None,
        api_key: str | None = None,
        template: str = "{x} -> {y}",
        separator: str = "\n",
        step_separator: str = "; ",
        stop: str | None = None,
        bos: bool | None = None,
        chat: bool | str = False,
        system: str | None = None,
        concurrency: int | None = None,
        timeout: float = 120,
        retries: int = 4,
    ) -> None:
        layout = Layout(
            template=template, separator=separator, step_separator=step_separator, stop=stop
        )
        text = RunningText(layout, chat=chat, system=system) if tokenizer is None else None
        if bos is not None:
            bos = checks.flag("bos", bos)
        if model is not None:
            checks.instance("model", model, str)
        if concurrency is not None:
            concurrency = checks.count("concurrency", concurrency, 1, 1024)
        patience = checks.real("timeout", timeout, checks.POSITIVE)
        tries = checks.count("retries", retries)
        self._server = Completions(Connection(url, api_key, timeout=patience, retries=tries), model)
        self._concurrency = concurrency or self._server.slots or _USUAL_CONCURRENCY
        if text is not None:
            self._writer: _Writer = without_tokenizer(self._server, text.layout, bos)
        else:
            options = {"bos": bos, "chat": chat, "system": system}
            length = self._server.context_length
            encoder = Encoder(as_tokenizer(tokenizer), layout, **options, context_length=length)
            self._writer = ByOurTokenizer(self._server, encoder)
        self._route = _trust.trusted_route(self._server, self._writer.tokenise)
        self.inspector = _ServedInspector(self)

    def _change_template(self, template: str) -> None:
        self._writer = self._writer.with_template(template)
        self.inspector = _ServedInspector(self)

    @property
    def metadata(self) -> dict[str, Any]:
        """What a measurement depends on. It holds neither the key nor the URL."""
        return {
            "model": self._server.model,
            "served_model": self._server.model,
            "route": self._route.name,
            **self._writer.settings,
            "versions": {"iclbounds": __version__},
        }

    def render(self, prompt: Prompt) -> str:
        """Return the text that the model reads, with the answer if the prompt has one."""
        return self._writer.render(prompt)

    def _each(self, work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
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
        return self._each(write, items)

    def _log_probs(self, groups: Sequence[Sequence[Prompt]], share_prefixes: bool | None) -> Floats:
        pairs = self._written(self._writer.pair, [prompt for group in groups for prompt in group])
        answers = self._each(lambda pair: self._route.score(*pair), pairs)
        return np.array([math.fsum(each.token.log_prob for each in answer) for answer in answers])

    @overload
    def token_scores(self, prompts: Prompt) -> TokenScores: ...
    @overload
    def token_scores(self, prompts: Sequence[Prompt]) -> list[TokenScores]: ...
    def token_scores(self, prompts: Prompts) -> TokenScores | list[TokenScores]:
        """Score each token and each step of an answer, after the correct earlier ones."""
        chains = self._written(self._writer.step_pairs, listed(prompts))
        steps = iter(self._each(self._judged, [pair for chain in chains for pair in chain]))
        found = [self._as_scores([next(steps) for _ in chain]) for chain in chains]
        return one_or_all(prompts, found)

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

    @overload
    def generate(self, prompts: Prompt, *, max_tokens: int = ...) -> str: ...
    @overload
    def generate(self, prompts: Sequence[Prompt], *, max_tokens: int = ...) -> list[str]: ...
    def generate(self, prompts: Prompts, *, max_tokens: int = 128) -> str | list[str]:
        """Return the free-running greedy answer, as `LanguageModel.generate` does."""
        most = checks.count("max_tokens", max_tokens, 1)
        answers = self._continue([(prompt, 0) for prompt in listed(prompts)], most)
        return one_or_all(prompts, [answer.text for answer in answers])

    def _continue(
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

        answers, written = [], self._each(write, self._written(context_of, starts))
        for (prompt, n_given), (text, has_ended, is_capped) in zip(starts, written, strict=True):
            given = writer.layout.steps(QUERY, prompt.answer)[: 2 * n_given] if n_given else []
            end = AnswerEnd(writer.layout, writer.chat, prompt)
            answers.append(end.cut(joined(given).rstrip(" ") + text, has_ended))
            if is_capped and not answers[-1].has_ended:
                raise self._server.connection.error(
                    f"cut an answer off before the {max_tokens} tokens that it was asked for. "
                    "Raise its own limit on new tokens, or lower max_tokens"
                )
        return answers

    def __reduce__(self) -> NoReturn:
        raise InputError(
            "a ServedModel may hold a key, so it is never stored or sent to other processes. It "
            "needs no executor: it makes its requests in parallel"
        )


class _ServedInspector(Inspector):
    def __init__(self, served: ServedModel) -> None:
        super().__init__(served._writer.layout)
        self._served = served

    def encode(self, prompt: Prompt) -> Encoded | None:
        return self._served._writer.encode(prompt)

    def rounding(self, prompts: Sequence[Prompt]) -> list[float]:
        return [_trust.noise(log_prob) for log_prob in self._served.log_prob(prompts)]

    def stamp(self) -> Hashable:
        # A server can be started again with other weights between any two calls.
        return self._served._server.n_completions
