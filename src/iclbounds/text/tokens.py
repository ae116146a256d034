"""Turns a prompt into tokens, and remembers which field each token came from."""

import bisect
import copy
import itertools
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from iclbounds.core.content import digest
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.text.chat import ChatLayout
from iclbounds.text.layout import (
    HEAD,
    Field,
    Layout,
    Source,
    Written,
    cut,
    has_answer,
    joined,
    open_answer,
)
from iclbounds.text.vocabulary import Tokens, UnknownWordError, Vocabulary

#: Text with more characters than this for each position is counted in parts.
_LONG_TEXT = 8
#: About 100 MB. The prompts of a larger run are tokenised again when they are scored.
_MOST_CACHED_TOKENS = 2**22


@dataclass(frozen=True)
class Encoded:
    """A prompt's tokens, split into the context and the answer that is scored."""

    tokens: tuple[int, ...]
    fields: tuple[Field, ...]
    #: Where each step of the answer starts; a plain answer is one step.
    step_starts: tuple[int, ...]
    instruction_slots: tuple[int, ...] = ()

    @property
    def context(self) -> tuple[int, ...]:
        """The tokens before the answer."""
        return self.tokens[: self.step_starts[0]]

    @property
    def answer(self) -> tuple[int, ...]:
        """The tokens of the answer and of the stop after it."""
        return self.tokens[self.step_starts[0] :]

    def step(self, index: int) -> "Encoded":
        """Return one step as the answer, with the correct earlier steps in the context."""
        start, stop = (*self.step_starts, len(self.tokens))[index : index + 2]
        return Encoded(self.tokens[:stop], self.fields[:stop], (start,), self.instruction_slots)

    def with_answer(self, answer: tuple[int, ...]) -> "Encoded":
        """Return the same context followed by another answer."""
        return Encoded(self.context + answer, (), self.step_starts[:1])


def common_length(a: tuple[int, ...], b: tuple[int, ...]) -> int:
    """Return how many tokens two texts start with alike."""
    pairs = enumerate(zip(a, b, strict=False))
    return next((i for i, (x, y) in pairs if x != y), min(len(a), len(b)))


def tree_size(prompts: Sequence[Encoded]) -> int:
    """Return how many tokens the model reads, with each shared prefix counted once."""
    size = 0
    previous: tuple[int, ...] = ()
    for tokens in sorted(prompt.tokens[:-1] for prompt in prompts):
        size += len(tokens) - common_length(previous, tokens)
        previous = tokens
    return size


class _SpansJoinError(InputError):
    """One token holds the end of the context and the start of the answer."""


class Encoder:
    """How prompts become tokens, for one layout and one tokenizer."""

    def __init__(
        self,
        tokenizer: Any,
        layout: Layout,
        *,
        bos: Any,
        chat: Any,
        system: Any,
        context_length: int | None,
    ) -> None:
        if not getattr(tokenizer, "is_fast", False):
            raise InputError(
                "tokenizer must be a Hugging Face fast tokenizer, which gives the character "
                f"offsets of tokens; got {type(tokenizer).__name__}"
            )
        turns = isinstance(chat, str) and chat == "turns"
        if not turns and not _is_flag(chat):
            raise InputError(f'chat must be False, True or "turns", got {reprlib.repr(chat)}')
        if not _is_flag(bos):
            raise InputError(f"bos must be True, False or None, got {reprlib.repr(bos)}")
        if system is not None and not (isinstance(system, str) and system.strip()):
            raise InputError(f"system must be text that is not empty, got {reprlib.repr(system)}")
        if system is not None and not chat:
            raise InputError(
                'system sets a chat\'s system message, so it needs chat=True or "turns"'
            )
        self.layout, self._context_length = layout, context_length
        self._cache: dict[str, Encoded] = {}
        self._cache_room = 0
        self._options = {"bos": bos, "chat": chat, "system": system}
        self.chat = ChatLayout(layout, tokenizer, turns=turns, system=system) if chat else None
        self.vocabulary = Vocabulary(tokenizer, self.chat.control_tokens if self.chat else ())
        head = self.chat.head if self.chat else ""
        head_has_bos = bool(tokenizer.bos_token) and head.startswith(tokenizer.bos_token)
        wants_first = not head if bos is None else bos and not head_has_bos
        self._first = self._first_tokens(required=bool(bos)) if wants_first else ()
        self.settings = {
            **layout.settings,
            "bos": bool(self._first) or head_has_bos,
            "chat": "turns" if turns else bool(chat),
            "system": system,
            **(self.chat.settings if self.chat else {}),
        }

    def with_layout(self, layout: Layout) -> "Encoder":
        """Return the encoder of the same tokenizer under another layout."""
        tokenizer = self.vocabulary.tokenizer
        twin = Encoder(tokenizer, layout, **self._options, context_length=self._context_length)
        return twin.caching() if self._cache_room else twin

    def caching(self) -> "Encoder":
        """Return a copy that keeps each prompt's tokens. The tokenizer must then stay as it is."""
        twin = copy.copy(self)
        twin._cache, twin._cache_room = {}, _MOST_CACHED_TOKENS
        return twin

    def _first_tokens(self, *, required: bool) -> tuple[int, ...]:
        own, bos = self.vocabulary.first_tokens(), self.vocabulary.tokenizer.bos_token_id
        if own or not required:
            return own
        if bos is None:
            raise InputError(
                "bos=True needs a tokenizer with a BOS token, and this tokenizer has none"
            )
        return (bos,)

    def _write(self, prompt: Prompt) -> Written:
        written = (self.chat or self.layout).write(prompt)
        self._refuse_long(joined([*written.context, *written.answer]))
        return written

    def _refuse_long(self, text: str) -> None:
        """Refuse a huge text from its start alone, since tokenising all of it takes gigabytes."""
        if self._context_length is None:
            return
        size = _LONG_TEXT * self._context_length
        while size < len(text):
            start = text[:size].encode(errors="replace").decode()
            try:
                n_tokens = len(self.vocabulary.plain(start).ids)
            except UnknownWordError:  # the cut may fall inside a word
                return
            if n_tokens > 1.25 * self._context_length:
                raise InputError(
                    f"the prompt has {len(text):,} characters, and the model's context length is "
                    f"{self._context_length} tokens; use fewer or shorter demonstrations"
                )
            size *= 2

    def render(self, prompt: Prompt) -> str:
        """Return the text that the model reads, with the answer if the prompt has one."""
        context, answer, stop, _ = (self.chat or self.layout).write(prompt)
        return joined([*context, *answer, stop] if has_answer(prompt) else context)

    def context_tokens(self, prompt: Prompt) -> tuple[int, ...]:
        """Return the tokens that the model continues from, as they are before an answer."""
        if has_answer(prompt):
            return self.encode(prompt).context
        written = self._write(prompt)
        context = joined(written.context)
        try:
            tokens = self.vocabulary.tokenise([*written.context, *written.answer])
            ids = tokens.ids[: _split(context + joined(written.answer), tokens, len(context))]
        except _SpansJoinError:
            ids = self.vocabulary.tokenise(written.context).ids
        except UnknownWordError:  # the stand-in for the answer may be no word of this tokenizer
            ids = self.vocabulary.tokenise(cut(written.context, 0, len(context.rstrip(" ")))).ids
        if not (*self._first, *ids):
            raise InputError(f"the prompt has no tokens in {reprlib.repr(context)}")
        return (*self._first, *ids)

    def encode(self, prompt: Prompt) -> Encoded:
        """Tokenise the prompt and its answer together, and split them by offsets."""
        key = digest(prompt) if self._cache_room else ""
        if key in self._cache:
            return self._cache[key]
        written = self._write(prompt)
        if not has_answer(prompt):
            raise InputError(f"the prompt needs an answer to score; its query is {prompt.query!r}")
        encoded = self._encoded(written)
        if self._cache_room > len(encoded.tokens):
            self._cache[key] = encoded
            self._cache_room -= len(encoded.tokens)
        return encoded

    def _encoded(self, written: Written) -> Encoded:
        pieces = [*written.context, *written.answer, written.stop]
        text = joined(pieces)
        try:
            tokens = self._through_stop(written)
        except UnknownWordError:  # what we put after the stop may be no word of this tokenizer
            tokens = self.vocabulary.tokenise(pieces)
        ends = list(itertools.accumulate(len(piece.text) for piece in pieces))
        # A token belongs to the field of its last character, so " Rome" is the answer's.
        owners = [pieces[min(bisect.bisect_left(ends, e), len(ends) - 1)] for _, e in tokens.spans]
        starts = [_split(text, tokens, join) for join in ends[len(written.context) - 1 : -1 : 2]]
        shift = len(self._first)
        if starts[0] + shift == 0 or any(
            a >= b for a, b in itertools.pairwise([*starts, len(tokens.ids)])
        ):
            raise InputError(
                f"the prompt or a step of its answer has no tokens in {reprlib.repr(text)}"
            )
        self._refuse_unknown(text, tokens, starts[0])
        return Encoded(
            (*self._first, *tokens.ids),
            (*[(HEAD, 0, 0)] * shift, *(owner.field for owner in owners)),
            tuple(start + shift for start in starts),
            tuple(
                i + shift for i, owner in enumerate(owners) if owner.source is Source.INSTRUCTION
            ),
        )

    def _through_stop(self, written: Written) -> Tokens:
        """Return the tokens up to the stop's last, as they are when more text follows.

        A blank line, for one, is a single token at the end of a text and two inside it.
        """
        context, answer, stop, following = written
        scored = [*context, *answer, stop]
        if not following:
            return self.vocabulary.tokenise(scored)
        if not self.vocabulary.plain(stop.text).ids:
            raise open_answer(stop.text, "the tokenizer drops it")
        text, end = joined([*scored, *following]), len(joined(scored))
        ids, spans = self.vocabulary.tokenise([*scored, *following])
        count = len(ids)
        while count and _start(text, spans, count - 1) >= end:
            count -= 1
        next_cell = end + len(joined(p for p in following if p.source is Source.LAYOUT))
        if count and spans[count - 1][1] > next_cell:  # it runs into a word that may be any word
            start, stop_start = _start(text, spans, count - 1), end - len(stop.text)
            if start < stop_start or text[start:end].strip():
                raise open_answer(stop.text, "this tokenizer merges it with the next word")
            count -= 1
            if start == stop_start:
                raise open_answer(stop.text, "it is part of the next word's token")
        return Tokens(ids[:count], spans[:count])

    def _refuse_unknown(self, text: str, tokens: Tokens, first: int) -> None:
        tokenizer = self.vocabulary.tokenizer
        for token, (start, end) in zip(tokens.ids[first:], tokens.spans[first:], strict=True):
            if token == tokenizer.unk_token_id and text[start:end].strip() != tokenizer.unk_token:
                raise InputError(
                    f"the answer holds {text[start:end]!r}, for which the tokenizer has no token"
                )


def _is_flag(value: Any) -> bool:
    return value is None or isinstance(value, bool | np.bool_)


def _start(text: str, spans: list[tuple[int, int]], index: int) -> int:
    """Return where a token starts, with the spaces that some tokenizers trim from its offsets."""
    start, before = spans[index][0], spans[index - 1][1] if index else 0
    while start > before and text[start - 1] == " ":
        start -= 1
    return start


def _split(text: str, tokens: Tokens, join: int) -> int:
    """Return the first token of the answer that starts at character `join`.

    Spaces before the answer count as its own, whether or not they merge with its first word.
    """
    edge = len(text[:join].rstrip(" "))
    first_after = bisect.bisect_right(tokens.spans, edge, key=lambda span: span[1])
    for index in range(first_after, len(tokens.spans)):
        start, end = tokens.spans[index]
        if start < edge and end <= join:
            continue
        if text[start:edge].strip():
            raise _SpansJoinError(
                f"the token {text[start:end]!r} spans the boundary between the prompt and the "
                "answer, so the probability of the answer alone cannot be scored; put a space or "
                "a line break before the answer"
            )
        return index
    return len(tokens.spans)
