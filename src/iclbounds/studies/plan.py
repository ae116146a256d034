"""A study's checked settings."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from iclbounds.core.content import digest
from iclbounds.core.strict_json import strict

Pair = tuple[Any, Any]

NO_INSTRUCTION = 0
USUAL_COUNTS = {"n_prompts": 200, "n_other": 10, "n_gradients": 10, "n_paths": 5}
USUAL_LIMITS = {"delta": 0.05, "tolerance": 0.1}
#: The settings in which a study may differ from its checkpoint's.
GROWING = ("n_demos", "n_prompts", "n_other", "n_gradients", "n_paths")


def in_order(pairs: Sequence[Pair]) -> list[Pair]:
    """Return pairs in a fixed order, so that a file's order never matters. Stored draws need it."""
    return sorted(pairs, key=repr)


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
    #: The rows that are asked, if they are not the task's own.
    queries: list[Pair] | None = None
    each_once: bool = False
    max_prompts: int | None = None

    @property
    def asked(self) -> list[Pair]:
        """The rows that a query is drawn from."""
        return self.queries or self.task

    def wordings(self, format: int) -> list[str]:
        """Return the instructions of a format from 1 to 6."""
        return self.correct if format % 2 else self.incorrect

    @property
    def formats(self) -> list[int]:
        """The formats that the instructions allow. With one wording, 5 is 3 and 6 is 4."""
        has_several = max(len(self.correct), len(self.incorrect)) > 1
        last = 2 if not self.n_other else 6 if has_several else 4
        return [NO_INSTRUCTION, *(each for each in range(1, last + 1) if self.wordings(each))]

    @property
    def main_format(self) -> int:
        """The format under a correct instruction or, if none was given, under none."""
        return 1 if self.correct else NO_INSTRUCTION

    def n_prompts_in(self, format: int) -> int:
        """Return how many prompts measure the loss in a format."""
        return self.n_prompts if format <= 2 else self.n_other

    def settings(self) -> dict[str, Any]:
        """Return what a checkpoint and a result store of the plan."""
        sets = {
            name: demos if self.fixed_orders else in_order(demos)
            for name, demos in self.candidates.items()
        }
        outputs, labels = Counter(str(y) for _, y in self.asked), list(map(str, self.labels))
        where_used = {
            "labels": labels,
            "label_counts": [outputs[label] for label in labels],
            "templates": self.templates,
            "shuffle": self.shuffle,
            "fixed_orders": self.fixed_orders,
            "queries_digest": self.queries and digest(in_order(self.queries)),
            "each_once": self.each_once,
            "max_prompts": self.max_prompts,
        }
        return strict(
            {
                **{name: getattr(self, name) for name in ("correct", "incorrect", *GROWING)},
                **{name: value for name, value in where_used.items() if value},
                "candidates": sets,
                "n_orderings": self.n_orderings,
                "rng": self.rng,
                "n_rows": len(self.asked),
                "n_distinct_rows": len({(self.identity(x), str(y)) for x, y in self.asked}),
                "task_digest": digest(in_order(self.task)),
            }
        )
