"""Tokenises all of a study's prompts before its first job, and names a row that does not fit."""

import hashlib
import reprlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.studies.plan import Job, Pair, Plan

if TYPE_CHECKING:
    from iclbounds.adapters.huggingface._inspector import Inspector


def tokens_digest(inspector: "Inspector", plan: Plan, jobs: Sequence[Job]) -> str:
    """Return a hash of all that the model will read. Checkpoints store it, so it is frozen."""
    digest = hashlib.sha256()
    for job in jobs:
        try:
            for prompt in job.scored():
                encoded = inspector.encode(prompt)
                digest.update(f"{list(encoded.context)}{list(encoded.answer)}".encode())
            if job.table == "paths":
                inspector.align(*job.prompts)
        except InputError as error:
            raise InputError(f"{_culprit(inspector, plan, prompt)}: {error}") from None
    return digest.hexdigest()[:16]


def _length(inspector: "Inspector", prompt: Prompt) -> int | None:
    try:
        return len(inspector.encode(prompt).tokens)
    except InputError:
        return None


def _culprit(inspector: "Inspector", plan: Plan, prompt: Prompt) -> str:
    """Return which row or instruction keeps the prompt from being scored."""
    pairs, lengths = [(prompt.query, prompt.answer), *prompt.demos], []
    for pair in pairs:
        if (length := _length(inspector, Prompt([], *pair))) is None:
            return f"{_row_name(plan, pair)} cannot be scored"
        lengths.append(length)
    bare = Prompt(prompt.demos, *pairs[0])
    if bare != prompt and _length(inspector, prompt.first(0)) is None:
        instruction = prompt.instruction or prompt.first(0).instructions
        return f"the instruction {reprlib.repr(instruction)} cannot be scored"
    longest = _row_name(plan, pairs[lengths.index(max(lengths))])
    return (
        f"a prompt with {len(prompt.demos)} demonstrations{' and instructions' * (bare != prompt)} "
        f"cannot be scored. Its longest row, of {max(lengths)} tokens, is {longest}"
    )


def _row_name(plan: Plan, pair: Pair) -> str:
    tables = {"the task": plan.task} | {f"candidate {n!r}": d for n, d in plan.candidates.items()}
    name, rows = next((name, rows) for name, rows in tables.items() if pair in rows)
    index = rows.index(pair)
    return f"row {index + 1} of {name} (index {index}, {reprlib.repr(pair)})"
