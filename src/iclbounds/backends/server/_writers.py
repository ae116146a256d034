"""Turns a prompt into what a server is sent: by our tokenizer, by the server's, or as text."""

import copy
import functools
import itertools
import re
from collections.abc import Sequence

from iclbounds.text.layout import Source
from iclbounds.backends.server._completions import Completions, Input
from iclbounds.backends.server._trust import Tokenise, refuse_other_tokenizer
from iclbounds.backends.server.connection import RejectedError
from iclbounds.text.text_pairs import TextLayout
from iclbounds.text.tokens import Encoded, Encoder
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt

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

    def with_template(self, template: str) -> "ByOurTokenizer":
        twin = copy.copy(self)
        twin._encoder = encoder = self._encoder.with_template(template)
        twin.layout, twin.chat, twin.settings = encoder.layout, encoder.chat, encoder.settings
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


class ByTheServer:
    """Sends the server's own tokens where it tells them, and otherwise text."""

    chat = None

    def __init__(self, server: Completions, text: TextLayout, bos: bool | None) -> None:
        self._server, self._text, self.layout = server, text, text.layout
        self._is_one_token = functools.lru_cache(4096)(self._ask_if_one_token)
        self.tokenise: Tokenise | None = None
        has_bos = None
        try:
            plain, marked = (server.tokenise("a", with_first=each) for each in (False, True))
        except RejectedError:
            pass
        else:
            first = marked[: marked.index(plain[0])] if bos is not False else []
            self.tokenise = lambda text: first + server.tokenise(text, with_first=False)
            has_bos = bool(first)
        if bos not in (None, has_bos):
            raise InputError(f"bos={bos!r} needs tokenizer= on this server")
        self.settings = {**self.layout.settings, "bos": has_bos, "chat": False, "system": None}

    def with_template(self, template: str) -> "ByTheServer":
        twin = copy.copy(self)
        twin.layout = self.layout.with_template(template)
        twin._text = TextLayout(twin.layout, chat=False, system=None)
        twin.settings = self.settings | twin.layout.settings
        return twin

    def render(self, prompt: Prompt) -> str:
        return self._text.render(prompt)

    def _ask_if_one_token(self, text: str) -> bool:
        if self.tokenise is None:
            return bool(_SURELY_A_CONTROL_TOKEN.fullmatch(text))
        return len(self._server.tokenise(text, with_first=False)) == 1

    def encode(self, prompt: Prompt) -> Encoded | None:
        """Refuse a cell that the server may read as a control token."""
        written = self.layout.write(prompt)
        for piece in (*written.context, *written.answer):
            if piece.source is not Source.LAYOUT:
                for spelt in filter(self._is_one_token, _LIKE_A_CONTROL_TOKEN.findall(piece.text)):
                    raise InputError(
                        f"the server may read {spelt!r} in a cell as a control token; give "
                        "tokenizer=, so that it stays text"
                    )
        return None

    def context(self, prompt: Prompt) -> Input:
        self.encode(prompt)
        text = self._text.context(prompt)
        return self.tokenise(text) if self.tokenise else text

    def _split(self, context: str, answer: str) -> InputPair:
        if self.tokenise is None:
            return context, answer
        before, whole = self.tokenise(context), self.tokenise(context + answer)
        if whole[: len(before)] != before or len(whole) == len(before):
            raise InputError(
                f"a token spans the join of the prompt and the answer {answer!r}; put a space "
                "before the answer, or give tokenizer="
            )
        _refuse_unfit(self._server, whole)
        return before, whole[len(before) :]

    def pair(self, prompt: Prompt) -> InputPair:
        self.encode(prompt)
        return self._split(*self._text.pair(prompt))

    def step_pairs(self, prompt: Prompt) -> list[InputPair]:
        self.encode(prompt)
        return [self._split(*pair) for pair in self._text.step_pairs(prompt)]


def _refuse_unfit(server: Completions, tokens: Sequence[int]) -> None:
    needed = len(tokens) + 1  # an echo comes with one new token
    if server.context_length is not None and needed > server.context_length:
        raise InputError(
            f"the prompt and its answer need {needed} positions, and the server's context length "
            f"is {server.context_length}; use fewer or shorter demonstrations"
        )
