"""Writes a prompt through a tokenizer's chat template, on its real messages."""

import datetime
import json
import os
import re
import reprlib
from typing import Any

from jinja2 import TemplateError

from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.text.layout import (
    HEAD,
    STAND_IN,
    Layout,
    Message,
    Piece,
    Source,
    Written,
    cut,
    joined,
)

#: Some templates write today's date, which would change results daily. Llama 3.1 fixes this one.
DATE = datetime.date(2024, 7, 26)

_MARK = "\ue000"
_CLOCK_CALL = re.compile(r"""strftime_now\(\s*(?:format\s*=\s*)?(['"])(.*?)\1\s*\)""")
_OPEN_THOUGHT = re.compile(r"<([\w:]*(?:think|thought|reason)\w*)>(?!.*</\1>)", re.DOTALL)


class ChatLayout:
    """A layout whose text goes into the turns of a chat."""

    def __init__(self, layout: Layout, tokenizer: Any, *, turns: bool, system: str | None) -> None:
        if not getattr(tokenizer, "chat_template", None):
            raise InputError(
                "chat needs a tokenizer with a chat template, and this tokenizer has none"
            )
        self._layout, self._tokenizer, self._turns = layout, tokenizer, turns
        self._opening = [] if system is None else [{"role": "system", "content": system}]
        source = tokenizer.get_chat_template()
        self._source = _CLOCK_CALL.sub(lambda call: json.dumps(DATE.strftime(call[2])), source)
        if re.search(r"strftime_now\s*\(", self._source):
            raise InputError(
                "the chat template reads the clock in a way that cannot be replaced by a constant "
                "date, so results would change daily; write a date into tokenizer.chat_template"
            )
        self.settings = {} if self._source == source else {"chat_date": DATE.isoformat()}
        self._frames_by_count: dict[int, list[str]] = {}
        self.head = self._frames(2)[0]
        if system is not None and system.strip() not in self.head:
            raise InputError(
                "the chat template does not show the system message before the first turn; give "
                "that text as the prompt's instruction instead"
            )
        self._head_pieces = self._split_head(system)
        own_text = "".join(
            [p.text for p in self._head_pieces[::2]] + self._frames(2)[1:] + self._asked()[1:]
        )
        #: Added tokens that the template writes. They steer the model, marked special or not.
        self.control_tokens = [
            token.content
            for token in tokenizer.added_tokens_decoder.values()
            if token.content.strip() and token.content in own_text
        ]
        self.closing, self._next_turn = self._end_of_turn()
        self._from_generation_prompt = self._generation_prompt_differs()

    def _split_head(self, system: str | None) -> list[Piece]:
        """Return the text before the first turn, in which the system message is the user's text."""
        head, field = self.head, (HEAD, 1, 0)
        if system is None:
            return [Piece(field, head)]
        marked = self._render([STAND_IN], [{"role": "system", "content": _MARK}])
        # The template's own text may hold the message's, as when that spells a control token.
        start = head.find(system.strip(), len(marked.partition(_MARK)[0]))
        start = head.rindex(system.strip()) if start < 0 else start
        end = start + len(system.strip())
        return [
            Piece(field, head[:start]),
            Piece(field, head[start:end], Source.CELL),
            Piece(field, head[end:]),
        ]

    def _render(self, contents: list[str], opening: list[dict[str, str]] | None = None) -> str:
        """Render alternating turns. After a user's turn comes the generation prompt."""
        messages = [
            {"role": "assistant" if i % 2 else "user", "content": content}
            for i, content in enumerate(contents)
        ]
        try:
            return self._tokenizer.apply_chat_template(
                (opening or self._opening) + messages,
                chat_template=self._source,
                tokenize=False,
                add_generation_prompt=len(contents) % 2 == 1,
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise InputError(f"the chat template cannot render these turns: {error}") from None

    def _frames(self, count: int) -> list[str]:
        """Return what the template writes before, between and after `count` messages."""
        if count not in self._frames_by_count:
            numbers = [str(i) for i in range(count)]
            parts = self._render([f"{_MARK}{number}{_MARK}" for number in numbers]).split(_MARK)
            if parts[1::2] != numbers:
                raise InputError(
                    "chat needs a chat template that shows each turn once and unchanged, and this "
                    "template does not"
                )
            self._frames_by_count[count] = parts[::2]
        return self._frames_by_count[count]

    def _asked(self) -> list[str]:
        """Return the frames of a chat that goes on, or none if the template takes one exchange."""
        try:
            return self._frames(3)
        except InputError:
            if self._turns:
                raise
            return []

    def _end_of_turn(self) -> tuple[str, str]:
        """Return what a model writes to end its reply, and what would follow that."""
        last = self._frames(2)[-1]
        onward = self._asked()[2] if self._asked() else last
        without_eos = last.removesuffix(self._tokenizer.eos_token or "")
        if without_eos.strip() and onward.startswith(without_eos) and not onward.startswith(last):
            last = without_eos  # as in Phi, where EOS ends the document and not the turn
        # GLM writes nothing after a reply, so the next turn's marker ends it.
        text = last if last.strip() else onward
        ends = [text.index(token) + len(token) for token in self.control_tokens if token in text]
        closing = text[: min(ends)] if ends else last.rstrip() or last or onward.rstrip(" ")
        if not closing and self._layout.stop is None:
            raise InputError(
                "the chat template writes nothing after a reply, so the end of an answer cannot "
                'be scored; give stop=, or stop="" to score the answer without an ending'
            )
        return closing, onward[len(closing) :] if onward.startswith(closing) else ""

    def _generation_prompt_differs(self) -> bool:
        """Return whether a model is asked with text that a finished reply lacks."""
        asking, finished = (_MARK.join(self._frames(count)[:2]) for count in (1, 2))
        if finished.startswith(asking):
            return False
        shared = os.path.commonprefix([asking, finished])  # noqa: RUF071
        if thought := _OPEN_THOUGHT.search(asking, max(shared.rfind("<"), 0)):
            raise InputError(
                f"the chat template opens {thought[0]} before each reply, so the model reasons "
                "first and the probability of the answer alone cannot be scored. Use chat=False, "
                "or close that block in tokenizer.chat_template"
            )
        return True

    def _located(self, messages: list[Message]) -> list[list[Piece]]:
        """Return the rendered chat as frames and messages in turn, trimmed as the template does."""
        contents = [joined(message.pieces) for message in messages]
        text, (head, *frames) = self._render(contents), self._frames(len(messages))
        parts, at = [self._head_pieces], len(head)
        for message, content, frame in zip(messages, contents, frames, strict=True):
            span = _kept_span(content, frame, text, at) if text.startswith(head) else None
            if span is None:
                raise InputError(
                    f"the chat template rewrites or acts on the message {reprlib.repr(content)}, "
                    "so the model would not read it as given; change the message, or use "
                    "chat=False"
                )
            parts += [cut(message.pieces, *span), [Piece(message.closing_field, frame)]]
            at += span[1] - span[0] + len(frame)
        return parts

    def write(self, prompt: Prompt) -> Written:
        """Return the prompt as the template renders it. A missing answer gets a stand-in."""
        messages = self._layout.messages(prompt, turns=self._turns)
        *context, reply, _ = self._located(messages)
        if self._from_generation_prompt:
            context = self._located(messages[:-1])
        field, stop = self._layout.stop_field, self._layout.stop
        if stop is None:
            stop = self.closing
            following = [Piece(field, self._next_turn), Piece(field, STAND_IN, Source.CELL)]
        else:
            following = []  # the turn ends there, and no word follows
        return Written([p for part in context for p in part], reply, Piece(field, stop), following)


def _kept_span(content: str, frame: str, text: str, at: int) -> tuple[int, int] | None:
    """Return which part of `content` stands at `text[at:]` before `frame`, if only trimmed."""
    starts = {len(content) - len(content.lstrip(spaces)) for spaces in ("", " ", "\n", None)}
    ends = {len(content.rstrip(spaces)) for spaces in ("", " ", "\n", None)}
    for start in sorted(starts):
        for end in sorted(ends, reverse=True):
            if text.startswith(content[start:end] + frame, at):
                return start, max(start, end)
    return None
