"""Decides where a generated answer ends."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from iclbounds.core.prompt import Prompt
from iclbounds.text.chat import ChatLayout
from iclbounds.text.layout import QUERY, Layout, has_answer, joined
from iclbounds.text.tokens import Encoder
from iclbounds.text.vocabulary import Vocabulary

_SPARE_TOKENS = 4


class Continuation(NamedTuple):
    """An answer as greedy decoding writes it, and whether it ended or was cut off."""

    text: str
    has_ended: bool


def _closing(layout: Layout, chat: ChatLayout | None) -> str:
    return (layout.stop or chat.closing) if chat else layout.closing


def needs_space(encoder: Encoder) -> bool:
    """Return whether the stop ends in a space, which is unscored but tells "2. Next" from "2.5"."""
    closing = _closing(encoder.layout, encoder.chat)
    is_scored = encoder.layout.stop != "" and not encoder.chat
    return is_scored and closing.endswith(" ") and bool(closing.strip(" "))


def starts_with_space(vocabulary: Vocabulary, before: int, token: int) -> bool:
    """Return whether a token ends the text or starts with a space, which decoding may drop."""
    added = vocabulary.text([before, token])[len(vocabulary.text([before])) :]
    return token == vocabulary.tokenizer.eos_token_id or added[:1].isspace()


class AnswerEnd:
    """Finds where one prompt's answer ends in a generated text.

    An answer ends at the first stop. If the prompt's own answers hold the stop, as solutions of
    several lines do, it ends at the stop before a new question.
    """

    def __init__(self, layout: Layout, chat: ChatLayout | None, prompt: Prompt) -> None:
        closing = _closing(layout, chat)
        self._stop_text = closing.rstrip(" ") or closing
        pattern = re.escape(self._stop_text) + (r"(?=\s)" if self._stop_text != closing else "")
        self._stop = re.compile(pattern if closing else "(?!)")
        self._turn_end = chat.closing if chat else ""
        self._closing, self._is_open = closing, layout.stop == ""
        self._answer = answer_text(layout, prompt.answer) if has_answer(prompt) else ""

        answers = [y for _, y in prompt.demos] + [prompt.answer] * has_answer(prompt)
        shown = [answer_text(layout, answer) for answer in answers]
        self._inner_stops = max((len(self._stop.findall(text)) for text in shown), default=0)
        self._new_question: re.Pattern[str] | None = None
        if self._inner_stops and not chat:
            self._new_question = self._question_start(layout.question_parts, prompt, shown)

    def _question_start(
        self, parts: list[str | None], prompt: Prompt, shown: list[str]
    ) -> re.Pattern[str] | None:
        """Return what marks a new question after a stop, if something does that no answer has."""
        stop, opening = self._stop.pattern, ""
        for part in parts:
            if part is not None and part.strip():
                opening += re.escape(part.rstrip())
                break
            opening += f"(?:(?!{stop}).)*?" if part is None else re.escape(part)
        else:
            return None
        instructions = prompt.instructions or [prompt.instruction if prompt.repeat else None]
        others = [stop, *(re.escape(str(each)) for each in set(instructions) if each)]

        def is_telling(mark: str) -> bool:
            return not any(re.search(rf"{stop}\s*?(?:{mark})", text, re.DOTALL) for text in shown)

        if not is_telling(opening):
            return None
        marks = "|".join([opening, *filter(is_telling, others)])
        return re.compile(rf"{stop}\s*?(?:{marks})", re.DOTALL)

    def _end(self, text: str) -> re.Match[str] | None:
        if self._new_question is not None:
            return self._new_question.search(text)
        stops = list(self._stop.finditer(text))
        return stops[self._inner_stops] if len(stops) > self._inner_stops else None

    def is_the_answer(self, written: Continuation) -> bool | None:
        """Return whether a text is the prompt's answer, or None while it may yet become that."""
        if self._is_open and written.text.startswith(self._answer):
            return True
        if written.has_ended:
            return written.text == self._answer
        whole, so_far = self._answer + self._closing, written.text.rstrip("\ufffd")
        has_stray_bytes = so_far != written.text and whole[len(so_far) :].isascii()
        return None if whole.startswith(so_far) and not has_stray_bytes else False

    @property
    def most_tokens(self) -> int:
        """The tokens after which that is told, even if each is one byte."""
        return len((self._answer + self._closing).encode()) + _SPARE_TOKENS

    def cut(self, text: str, has_ended: bool) -> Continuation:
        """Return the answer so far, and whether it has ended, there or with the whole text."""
        text = text.lstrip(" ")
        if self._turn_end and self._turn_end != self._stop_text and self._turn_end in text:
            text, has_ended = text.partition(self._turn_end)[0], True
        if found := self._end(text + " " if has_ended else text):
            return Continuation(text[: found.start()].strip(" "), True)
        if has_ended:
            text = text.removesuffix(self._stop_text)
        return Continuation(text.strip(" "), has_ended)


class AnswerReader:
    """Reads generated tokens. Those that `greedy_match` accepts are always the prompt's answer."""

    def __init__(self, encoder: Encoder, prompt: Prompt, n_given: int = 0) -> None:
        #: What the model writes on from: the question, and the first `n_given` right steps.
        self.context = question = encoder.context_tokens(prompt)
        if n_given:
            self.context = encoder.encode(prompt).step(n_given).context
        self._given = self.context[len(question) :]
        self._vocabulary, self._needs_space = encoder.vocabulary, needs_space(encoder)
        self.end = AnswerEnd(encoder.layout, encoder.chat, prompt)
        is_closed = has_answer(prompt) and encoder.layout.stop != ""
        self._own_text = answer_text(encoder.layout, prompt.answer) if is_closed else ""
        self._own_tokens = encoder.encode(prompt).answer if is_closed else None

    def read(self, written: Sequence[int]) -> Continuation:
        """Return the answer so far, and whether it has ended."""
        own, tokens = self._own_tokens, [*self._given, *written]
        if own is not None and tuple(tokens[: len(own)]) == own[: len(tokens)]:
            if len(tokens) < len(own):
                return Continuation(self._vocabulary.text(tokens).strip(" "), False)
            if not self._needs_space or len(tokens) == len(own):
                return Continuation(self._own_text, not self._needs_space)
            if starts_with_space(self._vocabulary, tokens[len(own) - 1], tokens[len(own)]):
                return Continuation(self._own_text, True)
        has_eos = bool(tokens) and tokens[-1] == self._vocabulary.tokenizer.eos_token_id
        return self.end.cut(self._vocabulary.text(tokens[:-1] if has_eos else tokens), has_eos)

    def is_the_answer(self, written: Sequence[int]) -> bool | None:
        """Return whether the tokens spell the prompt's answer, or None while they yet may."""
        return self.end.is_the_answer(self.read(written))

    def has_ended(self, tokens: Sequence[int]) -> bool:
        """Return whether the answer has ended."""
        return self.read(tokens).has_ended


def answer_text(layout: Layout, answer: object) -> str:
    """Return an answer as the template writes it."""
    return joined(layout.steps(QUERY, answer)).strip(" ")
