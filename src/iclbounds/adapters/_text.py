"""Turns a prompt into tokens, and remembers which field each token came from."""

import bisect
import itertools
import math
import string
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt

#: (block, part of the template, step). Fields sort in the order in which they are written.
Field = tuple[float, int, int]

_HEAD, _OPENING, _QUERY = -2.0, -1.0, math.inf
_FORMATTER = string.Formatter()


class _Piece(NamedTuple):
    field: Field
    text: str
    is_instruction: bool = False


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
        """The tokens of the answer and of the separator after it."""
        return self.tokens[self.step_starts[0] :]

    def step(self, index: int) -> "Encoded":
        """Return one step as the answer, with the correct earlier steps in the context."""
        start, stop = (*self.step_starts, len(self.tokens))[index : index + 2]
        return Encoded(self.tokens[:stop], self.fields[:stop], (start,), self.instruction_slots)

    def with_answer(self, answer: tuple[int, ...]) -> "Encoded":
        """Return the same context followed by another answer."""
        return Encoded(self.context + answer, (), self.step_starts[:1])


def _parse_template(template: str) -> list[tuple[str, str]]:
    """Return the template as (variable, format string) parts; text has the variable ""."""
    checks.instance("template", template, str)
    parts = []
    try:
        for text, name, spec, conversion in _FORMATTER.parse(template):
            parts.append(("", text.replace("{", "{{").replace("}", "}}")))
            if name is not None:
                variable = name.partition("[")[0] or "unnamed"
                parts.append(
                    (variable, f"{{{name}{'!' + conversion if conversion else ''}:{spec}}}")
                )
    except ValueError as error:
        raise InputError(f"template {template!r} cannot be read: {error}") from None
    names = [name for name, _ in parts if name]
    if names[-1:] != ["y"] or "x" not in names or not set(names[:-1]) <= {"x", "instruction"}:
        raise InputError(
            "template must hold {x}, optionally {instruction}, and one {y} after them; "
            f"got {template!r}"
        )
    return parts


def _chat_wrappers(tokenizer: Any) -> tuple[str, str, str]:
    """Return what the chat template puts before, between and after a question and its reply."""
    if not getattr(tokenizer, "chat_template", None):
        raise InputError("chat=True needs a tokenizer with a chat template, and this has none")
    turns = [{"role": "user", "content": "\ue000"}, {"role": "assistant", "content": "\ue001"}]
    head, _, rest = tokenizer.apply_chat_template(turns, tokenize=False).partition("\ue000")
    middle, found, tail = rest.partition("\ue001")
    if not found:
        raise InputError("chat=True needs a chat template that shows both turns as they are")
    return head, middle, tail.rstrip()


def _without_final_spaces(text: str) -> str:
    return text.rstrip(" ") or text


class Layout:
    """How prompts are written as text for one tokenizer."""

    def __init__(
        self,
        tokenizer: Any,
        *,
        template: str,
        separator: str,
        step_separator: str,
        bos: bool | None,
        chat: bool,
    ) -> None:
        if not getattr(tokenizer, "is_fast", False):
            raise InputError(
                "tokenizer must be a Hugging Face fast tokenizer, which gives offsets; "
                f"got {type(tokenizer).__name__}"
            )
        for name, text in (("separator", separator), ("step_separator", step_separator)):
            if not isinstance(text, str) or not text:
                raise InputError(f"{name} must be text that is not empty, got {text!r}")
        self.tokenizer = tokenizer
        self._parts = _parse_template(template)
        self._answer_part = max(i for i, (name, _) in enumerate(self._parts) if name)
        self._separator, self._step_separator = separator, step_separator
        tail = "".join(text.format() for _, text in self._parts[self._answer_part + 1 :])
        self._head, self._middle, ending = "", "", _without_final_spaces(tail + separator)
        if chat:
            self._head, self._middle, ending = _chat_wrappers(tokenizer)
        #: What closes an answer. A final space is left out: it would be the next word's token.
        self.ending = ending
        self._bos = self._first_tokens(bos)
        self.settings = {
            "template": template,
            "separator": separator,
            "step_separator": step_separator,
            "bos": bool(self._bos) or self._head_has_bos(),
            "chat": bool(chat),
        }

    def _head_has_bos(self) -> bool:
        return bool(self.tokenizer.bos_token) and self._head.startswith(self.tokenizer.bos_token)

    def _first_tokens(self, bos: bool | None) -> tuple[int, ...]:
        token = self.tokenizer.bos_token_id
        if bos is None:
            bos = not self._head and self.tokenizer("")["input_ids"][:1] == [token]
        if bos and token is None:
            raise InputError("bos=True needs a tokenizer with a BOS token, and this has none")
        return (token,) if bos and not self._head_has_bos() else ()

    def _fill(self, part: int, **values: Any) -> str:
        try:
            return self._parts[part][1].format(**values)
        except (IndexError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"the template's {self._parts[part][1]} cannot show {values}: {error}"
            ) from None

    def _question(self, block: float, x: Any, instruction: Any) -> Iterator[_Piece]:
        """Yield one demonstration or the query, up to its answer."""
        parts = self._parts[: self._answer_part]
        if instruction is not None and all(name != "instruction" for name, _ in parts):
            yield from self._instruction_line(block, instruction)
        for i, (name, _) in enumerate(parts):
            if name != "instruction":
                yield _Piece((block, i, 0), self._fill(i, x=x))
            elif instruction is not None:
                yield _Piece((block, i, 0), self._fill(i, instruction=instruction), True)

    def _instruction_line(self, block: float, instruction: Any) -> Iterator[_Piece]:
        yield _Piece((block, -2, 0), str(instruction), True)
        yield _Piece((block, -1, 0), self._separator)

    def _steps(self, block: float, y: Any) -> Iterator[_Piece]:
        """Yield an answer's steps, with the step separator between them."""
        for i, step in enumerate(y if isinstance(y, tuple) else (y,)):
            if i:
                yield _Piece((block, self._answer_part, 2 * i - 1), self._step_separator)
            yield _Piece((block, self._answer_part, 2 * i), self._fill(self._answer_part, y=step))

    def _context(self, prompt: Prompt) -> list[_Piece]:
        own = prompt.instructions or [prompt.instruction if prompt.repeat else None] * (
            len(prompt.demos) + 1
        )
        pieces = [_Piece((_HEAD, 1, 0), self._head)]
        if prompt.instruction is not None and not prompt.repeat:
            pieces += self._instruction_line(_OPENING, prompt.instruction)
        tail = range(self._answer_part + 1, len(self._parts))
        closing = "".join(self._fill(i) for i in tail) + self._separator
        for block, (x, y) in enumerate(prompt.demos):
            pieces += self._question(block, x, own[block])
            pieces += self._steps(block, y)
            pieces.append(_Piece((block, len(self._parts), 0), closing))
        pieces += self._question(_QUERY, prompt.query, own[-1])
        if self._middle:
            pieces[-1] = pieces[-1]._replace(text=pieces[-1].text.rstrip(" "))
            pieces.append(_Piece((_QUERY, self._answer_part, -1), self._middle))
        return pieces

    def _pieces(self, prompt: Prompt) -> tuple[list[_Piece], list[_Piece]]:
        checks.instance("prompt", prompt, Prompt)
        if prompt.answer is None or prompt.answer == ():
            return self._context(prompt), []
        ending = _Piece((_QUERY, len(self._parts), 0), self.ending)
        return self._context(prompt), [*self._steps(_QUERY, prompt.answer), ending]

    def render(self, prompt: Prompt) -> str:
        """Return the text that the model reads, with the answer if the prompt has one."""
        context, answer = self._pieces(prompt)
        return "".join(piece.text for piece in context + answer)

    def context_tokens(self, prompt: Prompt) -> tuple[int, ...]:
        """Return the tokens that the model continues from."""
        if self._pieces(prompt)[1]:
            return self.encode(prompt).context
        text = self.render(prompt).rstrip(" ")
        return (*self._bos, *self.tokenizer(text, add_special_tokens=False)["input_ids"])

    def answer_text(self, tokens: list[int]) -> tuple[str, bool]:
        """Return generated tokens as an answer, and whether they have closed it."""
        text, ending, _ = self.tokenizer.decode(tokens).partition(self.ending)
        if not ending and tokens[-1:] == [self.tokenizer.eos_token_id]:
            return self.tokenizer.decode(tokens[:-1]).strip(" "), True
        return text.strip(" "), bool(ending)

    def encode(self, prompt: Prompt) -> Encoded:
        """Tokenise the prompt and its answer together, and split them by offsets."""
        context, answer = self._pieces(prompt)
        if not answer:
            raise InputError(f"the prompt needs an answer to score; its query is {prompt.query!r}")
        pieces = context + answer
        text = "".join(piece.text for piece in pieces)
        encoding = self.tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        ids, spans = encoding["input_ids"], encoding["offset_mapping"]
        ends = list(itertools.accumulate(len(piece.text) for piece in pieces))
        # A token belongs to the field of its last character, so " Rome" is the answer's.
        owners = [pieces[min(bisect.bisect_left(ends, end), len(ends) - 1)] for _, end in spans]
        starts = [_split(text, spans, join) for join in ends[len(context) - 1 : -1 : 2]]
        shift = len(self._bos)
        if starts[0] + shift == 0 or any(
            a >= b for a, b in itertools.pairwise([*starts, len(ids)])
        ):
            raise InputError(f"the prompt or a step of its answer has no tokens in {text!r}")
        self._refuse_unknown(text, ids[starts[0] :], spans[starts[0] :])
        return Encoded(
            (*self._bos, *ids),
            (*[(_HEAD, 0, 0)] * shift, *(owner.field for owner in owners)),
            tuple(start + shift for start in starts),
            tuple(i + shift for i, owner in enumerate(owners) if owner.is_instruction),
        )

    def _refuse_unknown(self, text: str, ids: list[int], spans: list[tuple[int, int]]) -> None:
        unknown = self.tokenizer.unk_token_id
        for token, (start, end) in zip(ids, spans, strict=True):
            if token == unknown and text[start:end].strip() != self.tokenizer.unk_token:
                raise InputError(f"the answer holds {text[start:end]!r}, which has no token")


def _split(text: str, spans: list[tuple[int, int]], join: int) -> int:
    """Return the first token of the answer that starts at character `join`.

    Spaces before the answer count as its own, whether or not they merge with its first word.
    """
    cut = len(text[:join].rstrip(" "))
    for index, (start, end) in enumerate(spans):
        if end <= cut or (start < cut and end <= join):
            continue
        if text[start:cut].strip():
            raise InputError(
                f"the token {text[start:end]!r} spans the join of prompt and answer, so the "
                "answer has no probability of its own; put a space or a line break before it"
            )
        return index
    return len(spans)
