"""Writes a prompt as pieces of text, each of which remembers its field. Needs no tokenizer."""

import math
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Any, NamedTuple

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt, canonical
from iclbounds.text.template import Template

#: (block, part of the template, step). Fields sort in the order in which they are written.
Field = tuple[float, int, int]

HEAD, _OPENING, QUERY = -2.0, -1.0, math.inf
#: Stands where an answer will be written, since a context's last token can depend on what follows.
STAND_IN = "a"
_FOLLOWING_CHARACTERS = 16


class Source(Enum):
    """Who wrote a piece. Only the layout's own text may hold a control token."""

    LAYOUT = "layout"
    CELL = "cell"
    INSTRUCTION = "instruction"


class Piece(NamedTuple):
    """Text from one field of a prompt."""

    field: Field
    text: str
    source: Source = Source.LAYOUT


class Message(NamedTuple):
    """One turn of a chat, and the field of whatever the chat template writes after it."""

    role: str
    pieces: list[Piece]
    closing_field: Field


class Written(NamedTuple):
    """A prompt as text.

    `answer` alternates steps and their separators. `stop` closes it, and `following` is what
    would come next inside a longer text: it decides the stop's tokens, and is not scored.
    """

    context: list[Piece]
    answer: list[Piece]
    stop: Piece
    following: list[Piece]


def joined(pieces: Iterable[Piece]) -> str:
    """Return the pieces' text."""
    return "".join(piece.text for piece in pieces)


def cut(pieces: list[Piece], start: int, end: int) -> list[Piece]:
    """Return the same pieces with only the characters from `start` to `end` of their text."""
    kept, offset = [], 0
    for piece in pieces:
        part = piece.text[max(start - offset, 0) : max(end - offset, 0)]
        kept.append(piece._replace(text=part))
        offset += len(piece.text)
    return kept


class Layout:
    """The template, separators and stop by which prompts are written."""

    def __init__(
        self,
        *,
        template: str,
        separator: str,
        step_separator: str,
        stop: str | None,
        lists_as_python: bool = False,
    ) -> None:
        for name, text in (("separator", separator), ("step_separator", step_separator)):
            if not isinstance(text, str) or not text:
                raise InputError(f"{name} must be text that is not empty, got {text!r}")
        if stop is not None and not isinstance(stop, str):
            raise InputError(
                f'stop must be text, "" for no stop, or None for the default; got {stop!r}'
            )
        self._template = Template(template, lists_as_python=lists_as_python)
        self._lists_as_python = lists_as_python
        self._parts, self._answer_part = self._template.parts, self._template.answer_part
        self.separator, self._step_separator, self.stop = separator, step_separator, stop
        self._tail = "".join(part.text for part in self._parts[self._answer_part + 1 :])
        self.stop_field: Field = (QUERY, len(self._parts), 0)
        self.settings = {
            "template": template,
            "separator": separator,
            "step_separator": step_separator,
            "stop": stop,
        }

    def changed(self, **changes: Any) -> "Layout":
        """Return the layout with some of its arguments replaced."""
        own: dict[str, Any] = {**self.settings, "lists_as_python": self._lists_as_python}
        return Layout(**own | changes)

    @property
    def closing(self) -> str:
        """What ends an answer in running text, with any final spaces."""
        return self._tail + (self.stop or self.separator)

    @property
    def scored_stop(self) -> str:
        """The stop that is scored. A final space is left out: it would be the next word's token."""
        return "" if self.stop == "" else self.closing.rstrip(" ") or self.closing

    @property
    def question_parts(self) -> list[str | None]:
        """The template before the answer: its own text, with None for each variable."""
        parts = self._parts[: self._answer_part]
        return [None if part.role else part.text for part in parts]

    def _instruction_line(self, block: float, instruction: Any) -> Iterator[Piece]:
        text = str(instruction if self._lists_as_python else canonical(instruction))
        yield Piece((block, -2, 0), text, Source.INSTRUCTION)
        yield Piece((block, -1, 0), self.separator)

    def _question(self, block: float, x: Any, instruction: Any) -> Iterator[Piece]:
        """Yield one demonstration or the query, up to its answer."""
        parts = self._parts[: self._answer_part]
        if instruction is not None and all(part.role != "instruction" for part in parts):
            yield from self._instruction_line(block, instruction)
        self._template.refuse_hidden_field(x)
        values = {"x": (x, Source.CELL), "instruction": (instruction, Source.INSTRUCTION)}
        for i, part in enumerate(parts):
            value, source = values.get(part.role, (None, Source.LAYOUT))
            if not part.role:
                yield Piece((block, i, 0), part.text)
            elif value is not None:
                texts = self._template.fill(i, value)
                yield from (Piece((block, i, k), text, source) for k, text in enumerate(texts))

    def steps(self, block: float, y: Any) -> list[Piece]:
        """Return an answer's steps, with the step separator between them."""
        pieces, part = [], self._answer_part
        for i, step in enumerate(y if isinstance(y, tuple) else (y,)):
            if i:
                pieces.append(Piece((block, part, 2 * i - 1), self._step_separator))
            (text,) = self._template.fill(part, step)
            pieces.append(Piece((block, part, 2 * i), text, Source.CELL))
        return pieces

    def _exchanges(self, prompt: Prompt) -> list[tuple[float, list[Piece], list[Piece]]]:
        """Return the block, question and answer of each demonstration, and last the query's."""
        checks.instance("prompt", prompt, Prompt)
        repeated = prompt.instruction if prompt.repeat else None
        own = prompt.instructions or [repeated] * (len(prompt.demos) + 1)
        exchanges = [
            (float(block), list(self._question(block, x, own[block])), self.steps(block, y))
            for block, (x, y) in enumerate(prompt.demos)
        ]
        if has_answer(prompt):
            answer = self.steps(QUERY, prompt.answer)
        else:
            answer = [Piece((QUERY, self._answer_part, 0), STAND_IN, Source.CELL)]
        exchanges.append((QUERY, list(self._question(QUERY, prompt.query, own[-1])), answer))
        if prompt.instruction is not None and not prompt.repeat:
            _, first_question, _ = exchanges[0]
            first_question[:0] = self._instruction_line(_OPENING, prompt.instruction)
        return exchanges

    def write(self, prompt: Prompt) -> Written:
        """Return the prompt as running text. A missing answer gets a stand-in."""
        *demonstrations, (_, question, answer) = self._exchanges(prompt)
        context = []
        for block, asked, answered in demonstrations:
            closing = Piece((block, len(self._parts), 0), self._tail + self.separator)
            context += [*asked, *answered, closing]
        context += question
        if not (stop := self.scored_stop):
            return Written(context, answer, Piece(self.stop_field, ""), [])
        gap = Piece(self.stop_field, self.closing[len(stop) :] + self._after_stop())
        following = [gap, *_first_words([p for p in question if p.field[0] == QUERY])]
        return Written(context, answer, Piece(self.stop_field, stop), following)

    def _after_stop(self) -> str:
        """Return what parts a stop from the next question."""
        if not self.stop or self.separator.startswith(self.stop):
            return self.separator[len(self.stop or self.separator) :]
        return "" if self.stop[-1].isspace() else self.separator

    def messages(self, prompt: Prompt, *, turns: bool) -> list[Message]:
        """Return the prompt as a chat: one exchange, or one for each demonstration too."""
        if turns:
            exchanges = [(block, _stripped(q), a) for block, q, a in self._exchanges(prompt)]
        else:
            context, answer, _, _ = self.write(prompt)
            context[-1] = context[-1]._replace(text=context[-1].text.rstrip(" "))
            exchanges = [(QUERY, context, answer)]
        messages = []
        for block, question, answer in exchanges:
            messages.append(Message("user", question, (block, self._answer_part, -1)))
            messages.append(Message("assistant", answer, (block, len(self._parts), 0)))
        return messages


def has_answer(prompt: Prompt) -> bool:
    """Return whether the prompt has an answer to score."""
    return prompt.answer is not None and prompt.answer != ()


def open_answer(stop: str, reason: str) -> InputError:
    """Return the error for a stop that cannot close the answer."""
    return InputError(
        f"the stop {stop!r} cannot be scored, since {reason}. Without a stop, the probability of "
        "the answer 'New' would also count 'New York'; choose another separator or stop=, or "
        'accept this with stop=""'
    )


def _stripped(pieces: list[Piece]) -> list[Piece]:
    text = joined(pieces)
    return cut(pieces, len(text) - len(text.lstrip()), len(text.rstrip()))


def _first_words(question: list[Piece]) -> list[Piece]:
    """Return a question up to a few characters into the user's own text."""
    opening: list[Piece] = []
    for piece in question:
        if piece.source is not Source.LAYOUT and piece.text.strip():
            return [*opening, piece._replace(text=piece.text.strip()[:_FOLLOWING_CHARACTERS])]
        if piece.source is Source.LAYOUT:
            opening.append(piece)
    return opening
