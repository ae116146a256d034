"""A study's checked settings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Pair = tuple[Any, Any]

NO_INSTRUCTION = 0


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
    #: Says which inputs are the same query.
    identity: Callable[[Any], str]
    labels: tuple[Any, ...] = ()
    templates: tuple[str, ...] = ()
    shuffle: bool = False
    fixed_orders: bool = False
