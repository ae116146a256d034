"""The prompts of a study of a task."""

import bisect
import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from iclbounds.bayes.predictor.formats import PromptFormat, prompt_in
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.studies.plan import NO_INSTRUCTION, Pair, Plan, in_order
from iclbounds.studies.sampler import Sampler


def query_last(drawn: Sequence[Any]) -> list[Any]:
    """Move the first draw to the end. It is the query's, so that it is the same at any N."""
    return [*drawn[1:], drawn[0]]


def reordered(prompt: Prompt, order: Sequence[int]) -> Prompt:
    """Return the prompt in another order. An instruction moves with its demonstration."""
    own = prompt.instructions
    moved = None if own is None else (*(own[i] for i in order), own[-1])
    return replace(prompt, demos=tuple(prompt.demos[i] for i in order), instructions=moved)


class Draws:
    """A study's prompts, which `run_study` hands to each `Measurement`.

    Prompt i depends only on the seed, the task and i. It has the same input-output pairs in all
    formats, as the two sides of Eq. 30 require. Its demonstrations at a smaller N are the first N
    of its demonstrations at a larger N.

    Attributes
    ----------
    n_demos : list of int
    formats : list of int
        0 stands for no instruction.

    Examples
    --------
    >>> from iclbounds import studies
    >>> from iclbounds.adapters import FunctionModel
    >>> class Queries(studies.Measurement):
    ...     def rows(self, draws, answers):
    ...         return [{"query": prompt.query} for prompt in draws.prompts()]
    >>> model = FunctionModel(lambda pairs: [-0.1] * len(pairs), name="mine")
    >>> studies.run_study(model, [("go", "went")], also=[Queries()]).tables["queries"][0]
    {'query': 'go'}
    """

    def __init__(self, plan: Plan, sampler: Sampler) -> None:
        self._plan, self._sampler, self._rows = plan, sampler, in_order(plan.task)
        self.n_demos, self.formats = plan.n_demos, plan.formats
        self._inputs = [plan.identity(x) for x, _ in self._rows]
        self._rows_by_input = defaultdict(list)
        for row, key in enumerate(self._inputs):
            self._rows_by_input[key].append(row)
        self._queries = self._rows
        if plan.queries:
            self._queries = in_order(plan.queries)
            self._inputs = [plan.identity(x) for x, _ in self._queries]
        #: The prompts of the main loss curve, where it has gone on until it was settled.
        self._n_settled: int | None = None
        self._prompt = functools.cache(self._draw_prompt)

    def prompts(self, format: int | None = None, count: int | None = None) -> list[Prompt]:
        """Return the prompts of a format, each with the largest number of demonstrations.

        The default format is 1, or 0 if the study has no correct instruction. The default count is
        the number of prompts on which that format's loss is measured. `Prompt.first` gives a prompt
        at a smaller N.
        """
        format = self._plan.main_format if format is None else format
        if format not in self.formats:
            raise InputError(f"format must be one of this study's {self.formats}, got {format!r}")
        size = self._plan.n_prompts_in(format) if count is None else count
        return [self._prompt(format, index) for index in range(size)]

    @functools.cached_property
    def _order_of_queries(self) -> list[int]:
        return self._sampler.order("queries", size=len(self._queries))

    def _query(self, index: int) -> int:
        if self._plan.each_once:
            return self._order_of_queries[index % len(self._queries)]
        return self._sampler.independent("query", index, size=1, n_options=len(self._queries))[0]

    def _draw_prompt(self, format: int, index: int) -> Prompt:
        sampler, n_rows, most = self._sampler, len(self._rows), self.n_demos[-1]
        query = self._query(index)
        alike = self._rows_by_input[self._inputs[query]]

        def other_row(place: int) -> int:
            """Count among the rows with another input, without listing them."""
            return place + bisect.bisect(range(len(alike)), place, key=lambda i: alike[i] - i)

        demos = sampler.distinct(
            "demos",
            index,
            size=most,
            n_options=n_rows,
            n_allowed=n_rows - len(alike),
            allowed=other_row,
        )
        shown: list[Any] = [None]
        if format != NO_INSTRUCTION:
            size, wordings = most + 1 if format in (5, 6) else 1, self._plan.wordings(format)
            picks = sampler.independent(
                "wordings", index, format, size=size, n_options=len(wordings)
            )
            shown = [wordings[pick] for pick in query_last(picks)]
        pairs = [*(self._rows[row] for row in demos), self._queries[query]]
        return prompt_in(PromptFormat(format), pairs, shown)

    def shuffled(self, index: int, prompt: Prompt) -> Prompt:
        """Return prompt number `index`, at any N, with its demonstrations in a random order."""
        return reordered(prompt, self._sampler.order("shuffle", index, size=len(prompt.demos)))

    @functools.cached_property
    def _held_out(self) -> list[Pair]:
        """The queries that are in no candidate; with `each_once`, in the order of asking."""
        plan = self._plan
        shown = {plan.identity(x) for demos in plan.candidates.values() for x, _ in demos}
        places = self._order_of_queries if plan.each_once else range(len(self._queries))
        return [self._queries[i] for i in places if self._inputs[i] not in shown]

    @property
    def _n_under_candidates(self) -> int:
        """The number of prompts after each candidate."""
        return len(self._held_out) if self._plan.each_once else self._plan.n_prompts

    def under_candidate(self, name: str, index: int, ordering: int = 0) -> Prompt:
        """Return held-out query number `index` after a candidate, in one of its orderings."""
        demos, queries = self._plan.candidates[name], self._held_out
        if self._plan.each_once:
            query = index % len(queries)
        else:
            (query,) = self._sampler.independent("held-out", index, size=1, n_options=len(queries))
        if not self._plan.fixed_orders:
            # Orderings are drawn anew for each query, so that the queries stay independent.
            order, demos = (
                self._sampler.order("ordering", index, ordering, size=len(demos)),
                in_order(demos),
            )
            demos = [demos[i] for i in order]
        return Prompt(demos, *queries[query])
