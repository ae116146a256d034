"""The six prompt formats: telling them apart, and drawing prompts in each."""

import enum
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iclbounds.bayes.predictor.posterior import shown_instructions
from iclbounds.bayes.tasks.family import Family, Mixture
from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt


class PromptFormat(enum.IntEnum):
    """Where a prompt's instructions stand, and whether they are correct (Eqs. 19 to 24).

    A prompt without an instruction has format 0, which is not one of the paper's six.

    Examples
    --------
    >>> import iclbounds as ib
    >>> ib.PromptFormat(6)
    <PromptFormat.VARYING_INCORRECT: 6>
    """

    NO_INSTRUCTION = 0
    SINGLE_CORRECT = 1
    SINGLE_INCORRECT = 2
    REPEATED_CORRECT = 3
    REPEATED_INCORRECT = 4
    VARYING_CORRECT = 5
    VARYING_INCORRECT = 6

    @property
    def correct(self) -> bool:
        """Whether the instructions are correct."""
        return self % 2 == 1

    @property
    def repeated(self) -> bool:
        """Whether one instruction stands at every demonstration."""
        return self in (3, 4)

    @property
    def varying(self) -> bool:
        """Whether each demonstration has an instruction of its own."""
        return self in (5, 6)


SIX_FORMATS = tuple(PromptFormat)[1:]


def as_format(value: Any, name: str = "format") -> PromptFormat:
    """Return the format with this number."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not 0 <= value <= 6:
        raise InputError(f"{name} must be a PromptFormat, or 0 to 6; got {value!r}")
    return PromptFormat(int(value))


def format_of(family: Family, truth: int, prompt: Prompt) -> PromptFormat:
    """Return the prompt's format, with correctness by Eq. 18."""
    checks.instance("prompt", prompt, Prompt)
    instructions, _ = shown_instructions(prompt, False)
    if not instructions:
        return PromptFormat.NO_INSTRUCTION
    correct = all(
        family.are_correct(instructions[start : start + 1024], truth).all()
        for start in range(0, len(instructions), 1024)
    )
    if prompt.instructions is not None:
        return PromptFormat(5 if correct else 6)
    if prompt.repeat:
        return PromptFormat(3 if correct else 4)
    return PromptFormat(1 if correct else 2)


def format_in(family: Family, format: PromptFormat) -> PromptFormat:
    """Return the format that prompts get. With no instructions, none is correct: 2 is then 0."""
    is_bare = family.instructions is None and format == PromptFormat.SINGLE_INCORRECT
    return PromptFormat.NO_INSTRUCTION if is_bare else format


def instructions_for(family: Family, truth: int, format: PromptFormat) -> NDArray[np.bool_]:
    """Return which of the model's instructions fit a format. One at least must."""
    fits = family.are_correct(family.need_instructions()._labels, truth) == format.correct
    if not fits.any():
        raise InputError(
            f"format {format:d} needs {'a ' if format.correct else 'an in'}correct instruction "
            f"for the task {family.tasks.labels[truth]!r} (Eq. 18), and the model has none"
        )
    return fits


def mixture_for(
    family: Family, truth: int, format: PromptFormat, instruction_probs: Any
) -> Mixture:
    """Return the distribution of the instructions: as given, or uniform over those that fit."""
    if instruction_probs is not None:
        if format == PromptFormat.NO_INSTRUCTION:
            raise InputError("format 0 has no instruction, so it takes no instruction_probs")
        return family.mixture(instruction_probs)
    if format_in(family, format) == PromptFormat.NO_INSTRUCTION:
        return Mixture((None,), np.ones(1), np.zeros((len(family.prior), 1)))
    fits = instructions_for(family, truth, format)
    return family.mixture(fits / fits.sum())


def prompt_in(format: PromptFormat, pairs: Sequence[Any], instructions: Sequence[Any]) -> Prompt:
    """Lay out pairs, of which the last is the query. Formats 1 to 4 use the first instruction."""
    *demos, last = pairs
    if format.varying:
        return Prompt(demos, *last, instructions=instructions)
    return Prompt(demos, *last, instruction=instructions[0], repeat=format.repeated)


def sample_prompt(
    family: Family, truth: int, format: PromptFormat, n_demos: int, mixture: Mixture, rng: Any
) -> Prompt:
    """Draw the demonstrations, the query and its answer from `truth`, and instructions from Q."""
    (inputs,), (outputs,) = family.draw(np.array([truth]), n_demos + 1, rng)
    pairs = family.labelled_pairs(inputs, outputs)
    picks = rng.choice(mixture.probs.size, n_demos + 1 if format.varying else 1, p=mixture.probs)
    return prompt_in(format, pairs, [mixture.instructions[i] for i in picks])
