"""Says which of the user's rows or instructions keeps a prompt from being scored."""

import reprlib
from collections.abc import Mapping, Sequence

from iclbounds.backends.base import Backend
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.studies.plan import Pair


def blame(tables: Mapping[str, Sequence[Pair]], backend: Backend, prompt: Prompt) -> str:
    """Name the cause. `tables` are the task and the candidates, by how a message calls them."""
    pairs, lengths = [(prompt.query, prompt.answer), *prompt.demos], []
    for pair in pairs:
        if (length := _length(backend, Prompt([], *pair))) is None:
            return f"{_row_name(tables, pair)} cannot be scored"
        lengths.append(length)
    has_instructions = prompt.instruction is not None or prompt.instructions is not None
    if has_instructions and _length(backend, prompt.first(0)) is None:
        instruction = prompt.instruction or prompt.first(0).instructions
        return f"the instruction {reprlib.repr(instruction)} cannot be scored"
    parts = "demonstrations and instructions" if has_instructions else "demonstrations"
    message = f"a prompt with {len(prompt.demos)} {parts} cannot be scored"
    if max(lengths):
        longest = _row_name(tables, pairs[lengths.index(max(lengths))])
        message += f". Its longest row, of {max(lengths)} tokens, is {longest}"
    return message


def _row_name(tables: Mapping[str, Sequence[Pair]], pair: Pair) -> str:
    for name, rows in tables.items():
        if pair in rows:
            index = rows.index(pair)
            return f"row {index + 1} of {name} (index {index}, {reprlib.repr(pair)})"
    return f"the pair {reprlib.repr(pair)}"


def _length(backend: Backend, prompt: Prompt) -> int | None:
    """Return the prompt's tokens: 0 if they are unknown, and None if it cannot be scored."""
    try:
        encoded = backend.encode(prompt)
    except InputError:
        return None
    return len(encoded.tokens) if encoded else 0
