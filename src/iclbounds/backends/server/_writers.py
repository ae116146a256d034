"""Turns a prompt into what a server is sent: by our tokenizer, by the server's, or as text."""

import abc
import copy
import functools
import itertools
import re
import reprlib
from collections.abc import Sequence

from iclbounds.backends.server._trust import Tokenise, refuse_other_tokenizer
from iclbounds.backends.server.completions import Completions, Input
from iclbounds.backends.server.connection import RejectedError
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.text.layout import Layout, Source, joined, open_answer
from iclbounds.text.text_pairs import RunningText, TextLayout
from iclbounds.text.tokens import Encoded, Encoder, common_length

InputPair = tuple[Input, Input]

_LIKE_A_CONTROL_TOKEN = re.compile(r"<[^\s<>]{1,60}>|\[/?[A-Z_]{3,30}\]")
_SURELY_A_CONTROL_TOKEN = re.compile(r"<[|｜].*[|｜]>|</?s>|<[be]os>|<\w+_of_\w+>|\[/?INST\]")


class ByOurTokenizer:
    """Sends the very tokens that `LanguageModel` would score."""

    def __init__(self, server: Completions, encoder: Encoder) -> None:
        self._server, self._encoder = server, encoder
        self.layout, self.chat, self.settings = encoder.layout, encoder.chat, encoder.settings
        vocabulary = encoder.vocabulary
        first, bos = vocabulary.first_tokens(), vocabulary.tokenizer.bos_token_id
        may_be_first = first or ([] if bos is None else [bos])
        refuse_other_tokenizer(server, lambda text: vocabulary.plain(text).ids, may_be_first)
        self.tokenise: Tokenise | None = lambda text: [*first, *vocabulary.plain(text).ids]

    def with_layout(self, layout: Layout) -> "ByOurTokenizer":
        twin = copy.copy(self)
        twin._encoder = encoder = self._encoder.with_layout(layout)
        twin.layout, twin.chat, twin.settings = encoder.layout, encoder.chat, encoder.settings
        return twin

    def caching(self) -> "ByOurTokenizer":
        twin = copy.copy(self)
        twin._encoder = self._encoder.caching()
        return twin

    def render(self, prompt: Prompt) -> str:
        return self._encoder.render(prompt)

    def encode(self, prompt: Prompt) -> Encoded | None:
        return self._fitting(prompt)

    def _fitting(self, prompt: Prompt) -> Encoded:
        encoded = self._encoder.encode(prompt)
        _refuse_unfit(self._server, encoded.tokens)
        return encoded

    def context(self, prompt: Prompt) -> Input:
        return self._encoder.context_tokens(prompt)

    def pair(self, prompt: Prompt) -> InputPair:
        encoded = self._fitting(prompt)
        return encoded.context, encoded.answer

    def step_pairs(self, prompt: Prompt) -> list[InputPair]:
        encoded = self._fitting(prompt)
        edges = itertools.pairwise([*encoded.step_starts, len(encoded.tokens)])
        return [(encoded.tokens[:start], encoded.tokens[start:end]) for start, end in edges]


class _WithoutTokenizer(abc.ABC):
    """Leaves the tokenising to the server."""

    chat = None
    tokenise: Tokenise | None = None

    def __init__(self, layout: Layout, *, has_bos: bool | None) -> None:
        self.layout = layout
        self.settings = {**layout.settings, "bos": has_bos, "chat": False, "system": None}

    @abc.abstractmethod
    def _is_control_token(self, text: str) -> bool: ...

    def encode(self, prompt: Prompt) -> Encoded | None:
        """Refuse a cell that the server may read as a control token."""
        written = self.layout.write(prompt)
        for piece in (*written.context, *written.answer):
            if piece.source is not Source.LAYOUT:
                alike = _LIKE_A_CONTROL_TOKEN.findall(piece.text)
                for spelt in filter(self._is_control_token, alike):
                    raise InputError(
                        f"the server may read {spelt!r} in the prompt's data as a control token; "
                        "give tokenizer=, so that it is encoded as plain text"
                    )
        return None


class AsText(_WithoutTokenizer):
    """Sends text, to a server that does not tell its tokens."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout, has_bos=None)
        self._text = TextLayout(layout, chat=False, system=None)

    def with_layout(self, layout: Layout) -> "AsText":
        return AsText(layout)

    def render(self, prompt: Prompt) -> str:
        return self._text.render(prompt)

    def _is_control_token(self, text: str) -> bool:
        return bool(_SURELY_A_CONTROL_TOKEN.fullmatch(text))

    def context(self, prompt: Prompt) -> Input:
        self.encode(prompt)
        return self._text.context(prompt)

    def pair(self, prompt: Prompt) -> InputPair:
        self.encode(prompt)
        return self._text.pair(prompt)

    def step_pairs(self, prompt: Prompt) -> list[InputPair]:
        self.encode(prompt)
        return [*self._text.step_pairs(prompt)]


class ByTheServer(_WithoutTokenizer):
    """Sends the server's own tokens, as they are inside a longer text."""

    def __init__(self, server: Completions, layout: Layout, first: list[int]) -> None:
        super().__init__(layout, has_bos=bool(first))
        self._server, self._first = server, first
        self._text = RunningText(layout, chat=False, system=None)
        self._n_tokens = functools.lru_cache(4096)(lambda text: len(self._plain(text)))
        self.tokenise = lambda text: first + self._plain(text)

    def with_layout(self, layout: Layout) -> "ByTheServer":
        return ByTheServer(self._server, layout, self._first)

    def render(self, prompt: Prompt) -> str:
        return self._text.render(prompt)

    def _plain(self, text: str) -> list[int]:
        return self._server.tokenise(text, with_first=False)

    def _is_control_token(self, text: str) -> bool:
        return self._n_tokens(text) == 1

    def _covering(self, start: str, tokens: list[int]) -> tuple[int, str]:
        """Return how many of a text's tokens cover its start, and what they hold beyond it.

        A blank line, for one, is a single token at the end of a text and two inside it.
        """
        alone = self._plain(start)
        n_alike = common_length(tuple(alone), tuple(tokens))
        if n_alike == len(alone):
            return n_alike, ""
        wanted = self._server.detokenise(alone)
        for count in range(n_alike + 1, len(tokens) + 1):
            if (found := self._server.detokenise(tokens[:count])).startswith(wanted):
                return count, found[len(wanted) :]
        raise self._server.connection.error(
            f"does not give back the text {reprlib.repr(start)} from its tokens; give tokenizer="
        )

    def context(self, prompt: Prompt) -> Input:
        self.encode(prompt)
        written, text = self.layout.write(prompt), self._text.context(prompt)
        tokens = self._plain(joined([*written.context, *written.answer]))
        count, beyond = self._covering(text, tokens)
        return self._first + (self._plain(text) if beyond else tokens[:count])

    def _through_stop(self, prompt: Prompt, text: str) -> list[int]:
        _, _, stop, following = self.layout.write(prompt)
        tokens = self._plain(text + joined(following))
        count, beyond = self._covering(text, tokens)
        if len(beyond) > len(joined(each for each in following if each.source is Source.LAYOUT)):
            raise open_answer(stop.text, "the server's tokenizer merges it with the next word")
        return tokens[:count]

    def _split(self, prompt: Prompt, *, by_step: bool) -> list[InputPair]:
        self.encode(prompt)
        text, starts = self._text.steps(prompt)
        tokens, edges = self._through_stop(prompt, text), [0]
        for start in starts if by_step else starts[:1]:
            count, beyond = self._covering(text[:start], tokens)
            if beyond or count in (edges[-1], len(tokens)):
                raise InputError(
                    "a token spans the boundary between the prompt and the answer "
                    f"{text[start:]!r}; put a space before the answer, or give tokenizer="
                )
            edges.append(count)
        _refuse_unfit(self._server, self._first + tokens)
        spans = itertools.pairwise([*edges[1:], len(tokens)])
        return [(self._first + tokens[:start], tokens[start:end]) for start, end in spans]

    def pair(self, prompt: Prompt) -> InputPair:
        return self._split(prompt, by_step=False)[0]

    def step_pairs(self, prompt: Prompt) -> list[InputPair]:
        return self._split(prompt, by_step=True)


def without_tokenizer(
    server: Completions, layout: Layout, bos: bool | None
) -> AsText | ByTheServer:
    """Return the writer of the server's own tokens where it tells them, and otherwise of text."""
    writer: AsText | ByTheServer
    try:
        plain, marked = (server.tokenise("a", with_first=each) for each in (False, True))
    except RejectedError:
        writer = AsText(layout)
    else:
        first = marked[: marked.index(plain[0])] if bos is not False else []
        writer = ByTheServer(server, layout, first)
    if bos not in (None, writer.settings["bos"]):
        raise InputError(f"bos={bos!r} needs tokenizer= on this server")
    return writer


def _refuse_unfit(server: Completions, tokens: Sequence[int]) -> None:
    needed = len(tokens) + 1  # an echo comes with one new token
    if server.context_length is not None and needed > server.context_length:
        raise InputError(
            f"the prompt and its answer need {needed} positions, and the server's context length "
            f"is {server.context_length}; use fewer or shorter demonstrations"
        )
