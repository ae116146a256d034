"""Addition problems, the decompositions of Appendix H.4, and distractor text."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import iclbounds as ib

Solver = Callable[[int, int], Any]

_SENTENCE_PARTS = (
    ("A heron", "The old miller", "Our neighbour", "One tired sailor", "The choir", "A grey fox"),
    ("waits by", "dreams of", "walks past", "sings about", "hides near", "forgets"),
    ("the frozen pond", "an empty barn", "the harbour wall", "a crooked gate", "the orchard"),
    ("at dawn.", "in the rain.", "all winter.", "once more.", "before supper."),
)


def operands(digits: int, rng: np.random.Generator) -> tuple[int, int]:
    """Draw two numbers of exactly this many digits."""
    a, b = rng.integers(10 ** (digits - 1) if digits > 1 else 0, 10**digits, 2).tolist()
    return a, b


def directly(a: int, b: int) -> int:
    """Answer in one step."""
    return a + b


def by_units(a: int, b: int) -> tuple[str, ...]:
    """Split off the last digits, which leaves a sum that is one digit shorter."""
    (a_high, a_low), (b_high, b_low) = divmod(a, 10), divmod(b, 10)
    return (
        f"{a}={10 * a_high}+{a_low}",
        f"{b}={10 * b_high}+{b_low}",
        f"{a_high}+{b_high}={a_high + b_high}",
        f"{a_low}+{b_low}={a_low + b_low}",
        str(a + b),
    )


def by_leading_digit(a: int, b: int) -> tuple[str, ...]:
    """Split off the first digits, which leaves a sum of the full length."""
    unit = 10 ** (len(str(a)) - 1)
    a_low, b_low = a % unit, b % unit
    return (
        f"{a}={a - a_low}+{a_low}",
        f"{b}={b - b_low}+{b_low}",
        f"{a - a_low}+{b - b_low}={a + b - a_low - b_low}",
        f"{a_low}+{b_low}={a_low + b_low}",
        str(a + b),
    )


def prompt(
    problems: Sequence[tuple[int, int]], solve: Solver = directly, instruction: str | None = None
) -> ib.Prompt:
    """Return the prompt whose query is the last problem."""
    *demos, query = [(f"{a}+{b}", solve(a, b)) for a, b in problems]
    return ib.Prompt(demos, *query, instruction=instruction)


def is_held_out(problem: tuple[int, int]) -> bool:
    """Set a scattered tenth of the problems aside for testing."""
    return (problem[0] * 7919 + problem[1] * 104729) % 101 < 10


def training_problems(digits: int, count: int, rng: np.random.Generator) -> list[tuple[int, int]]:
    """Draw problems that are not held out."""
    problems: list[tuple[int, int]] = []
    while len(problems) < count:
        if not is_held_out(problem := operands(digits, rng)) or digits == 1:
            problems.append(problem)
    return problems


def unseen_problems(digits: int, n_demos: int, rng: np.random.Generator) -> list[tuple[int, int]]:
    """Draw demonstrations, and last a held-out query."""
    while not is_held_out(query := operands(digits, rng)):
        pass
    return [*training_problems(digits, n_demos, rng), query]


def distractor(rng: np.random.Generator) -> str:
    """Draw a sentence that has nothing to do with arithmetic."""
    return " ".join(part[rng.integers(len(part))] for part in _SENTENCE_PARTS)


def with_distractors(text: str, share: float, rng: np.random.Generator) -> str:
    """Insert sentences between the lines, to make up this share of the characters on average."""
    lines = text.splitlines(keepends=True)
    usual = sum(np.mean([len(words) for words in part]) + 1 for part in _SENTENCE_PARTS)
    for _ in range(rng.poisson(len(text) * share / (1 - share) / usual)):
        lines.insert(rng.integers(len(lines) + 1), distractor(rng) + "\n")
    return "".join(lines)


def operator_prompt(
    problems: Sequence[tuple[int, int]], operators: Sequence[str], rng: np.random.Generator
) -> ib.Prompt:
    """Return sums that are written with operators drawn from `operators` (Section 5.3)."""
    *demos, query = [(problem, sum(problem)) for problem in problems]
    return ib.Prompt(demos, *query, instructions=rng.choice(operators, len(problems)))
