"""A study's checked settings, and the piece of work that they are split into."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from iclbounds.core.prompt import Prompt

Pair = tuple[Any, Any]
Row = dict[str, Any]

NO_INSTRUCTION = 0
FORMAT_PAIRS = ((1, 2), (3, 4), (5, 6))


@dataclass(frozen=True)
class Plan:
    """The checked arguments of `run_study`. Pairs are in the user's order."""

    task: list[Pair]
    correct: list[str]
    incorrect: list[str]
    n_demos: list[int]
    n_prompts: int
    n_other: int
    n_gradients: int
    candidates: dict[str, list[Pair]]
    n_orderings: int
    n_paths: int
    #: The seed of every random stream, drawn from the argument of this name.
    rng: int


class Job(NamedTuple):
    """One piece of work: prompts to measure for a table, and the columns that say which."""

    table: str
    labels: tuple[Row, ...]
    prompts: tuple[Prompt, ...]
    n_demos: tuple[int, ...] = ()

    def scored(self) -> list[Prompt]:
        """Return every prompt that the model reads: with `n_demos`, one for each number."""
        return [self.prompts[0].first(n) for n in self.n_demos] or list(self.prompts)
