"""Spends most of a search's examples on climbing towards the extreme case of a claim."""

import contextlib
import heapq
import math
from random import Random
from typing import Any

import hypothesis

from iclbounds.verify._choices import Choices, Supplier, as_backend
from iclbounds.verify._climbing import plans
from iclbounds.verify._findings import Enough, Findings
from iclbounds.verify._ranges import one_choice_per_number
from iclbounds.verify._trial import RELATIVE_SLACK, score_of, screen

#: The leading screened examples that are evaluated in full at the end.
_FINALISTS = 4
#: The share of the optimiser's examples that are evaluated in full because a side came out as 0.
_SHARE_OF_ZEROS = 0.02
#: A small space runs out of new examples, and a strict filter rejects most.
_DRAWS_PER_EXAMPLE, _MOST_REPEATS = 2, 300


class Optimiser:
    """Screens each example at one low precision, and evaluates in full only those that matter."""

    def __init__(self, found: Findings, budget: int, seed: int) -> None:
        self._found, self._last = found, found.count + budget
        self._draws_left = _DRAWS_PER_EXAMPLE * budget
        self._zeros_left, self._n_repeats = int(_SHARE_OF_ZEROS * budget), 0
        self._seed, rng = seed, Random(seed)
        self._plans, self._supplier = plans(budget, rng), Supplier(rng, self._next_plan)
        self._scores: dict[tuple[Any, ...], float] = {}
        self._score: float | None = None
        self._finalists: list[tuple[float, int, dict[str, Any]]] = []

    def _next_plan(self) -> Choices:
        self._draws_left -= 1
        # An example that a filter rejects never reaches the test, and keeps this score.
        score, self._score = self._score, -math.inf
        return (
            next(self._plans) if score is None else self._plans.send((self._supplier.made, score))
        )

    def _test(self, example: dict[str, Any]) -> None:
        found, values = self._found, tuple(each.value for each in self._supplier.made.values())
        if found.count >= self._last or self._draws_left < 0 or self._n_repeats > _MOST_REPEATS:
            self._recheck_finalists()  # inside the test, where a side may call `assume`
            raise Enough
        if self._score is None:  # Hypothesis tries the simplest example first, by itself
            return
        self._n_repeats = self._n_repeats + 1 if values in self._scores else 0
        if values not in self._scores:
            self._scores[values] = self._evaluate(example)
        self._score = self._scores[values]

    def _evaluate(self, example: dict[str, Any]) -> float:
        sides = screen(self._found.claim, example)
        if sides is not None and 0 in sides and self._zeros_left > 0:
            self._zeros_left, sides = self._zeros_left - 1, None
        if sides is None or (score := score_of(*sides)) > RELATIVE_SLACK:
            trial = self._found.offer(example)
            # A candidate that fails its recheck goes on with its true score.
            return -math.inf if trial.is_undecided else trial.score
        self._found.count += 1
        entry = score, -self._found.count, example
        self._finalists = heapq.nlargest(_FINALISTS, [*self._finalists, entry])
        return score

    def run(self) -> None:
        """Spend the budget, or stop at a shrunk counterexample."""
        with as_backend(self._supplier) as name, one_choice_per_number():
            options = {"backend": name, "max_examples": self._draws_left + 2}
            with contextlib.suppress(hypothesis.errors.Unsatisfiable):
                self._found.run(self._test, self._seed, **options)
        self._recheck_finalists()

    def _recheck_finalists(self) -> None:
        while self._finalists and not self._found.is_refuted:
            self._found.count -= 1  # it was counted when it was screened
            self._found.offer(self._finalists.pop()[-1])
