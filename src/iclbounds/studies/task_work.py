"""A study of a task, as work for the engine."""

import reprlib
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from iclbounds.adapters.inspection import Inspector
from iclbounds.adapters.scorer import Scorer
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.core.strict_json import strict
from iclbounds.studies import migration, version1
from iclbounds.studies.engine.checkpoint import Stored
from iclbounds.studies.engine.jobs import Row
from iclbounds.studies.engine.work import Work
from iclbounds.studies.measurements import MEASUREMENTS
from iclbounds.studies.measurements.candidates import in_given_order
from iclbounds.studies.measurements.measurement import main_jobs
from iclbounds.studies.plan import Pair, Plan

_USUAL_SEEDS = range(10_000)
_DEMOS_SHOWN = 2
#: Stored only when in use, as format version 1 has none of them.
_LATER_SETTINGS = ("labels", "templates", "shuffle", "fixed_orders")


class TaskWork(Work):
    """The jobs of every registered measurement. `asked` names the options that the user set."""

    def __init__(self, plan: Plan, seed: int | None, asked: Iterable[str]) -> None:
        self._plan, self._seed = plan, seed
        frozen = version1.draw_jobs(plan, plan.identity)
        if plan.fixed_orders:
            frozen = [in_given_order(job, plan) for job in frozen]
        self._n_frozen, wanted = len(frozen), set(asked)
        in_order = sorted(MEASUREMENTS, key=lambda each: each.first_version)
        later = {name: value for name in _LATER_SETTINGS if (value := getattr(plan, name))}
        if plan.labels:
            later["labels"] = [str(label) for label in plan.labels]
            outputs = Counter(str(y) for _, y in plan.task)
            later["label_counts"] = [outputs[label] for label in later["labels"]]
        rows = {(plan.identity(x), str(y)) for x, y in plan.task}
        later["n_distinct_rows"] = len(rows)
        super().__init__(
            [*frozen, *(job for each in in_order for job in each.jobs(plan, frozen))],
            MEASUREMENTS,
            version1.settings(plan, frozen) | strict(later),
            version1.probe_prompts(frozen),
            optional=[
                each.table
                for each in MEASUREMENTS
                if not (each.needs is Scorer or each.is_asked_for or each.option in wanted)
            ],
        )
        shown = max(n for n in plan.n_demos if n <= max(_DEMOS_SHOWN, plan.n_demos[0]))
        self.examples = [main_jobs(plan, frozen)[0].prompts[0].first(shown)]

    def header(self) -> dict[str, Any]:
        return super().header() | {"seed": self._seed}

    def kept(self, stored: Stored) -> dict[int, list[Row]]:
        migration.refuse_other_draw(self._plan, self.jobs[: self._n_frozen], stored)
        if stored.settings.get("rng", self._plan.rng) != self._plan.rng:
            now = "another generator" if self._seed is None else self._seed
            raise stored.refusal(
                f"it was started with other settings: the seed (rng=, or --seed) was "
                f"{_seed_name(stored)} and is now {now}"
            )
        for name in _LATER_SETTINGS:
            if (was := stored.settings.get(name)) != (asked := self.settings.get(name)):
                raise stored.refusal(
                    f"it was started with other settings: {name} was {was!r} and is now {asked!r}"
                )
        finished = super().kept(stored)
        return finished if stored.version > 1 else migration.whole_jobs(self.jobs, finished)

    def refuse_stale(self, scorer: Scorer, stored: Stored) -> None:
        if stored.version == 1:
            migration.refuse_other_tokens(scorer, self, stored)
            migration.refuse_other_scores(scorer, self, stored)

    def culprit(self, inspector: Inspector, prompt: Prompt) -> str:
        pairs, lengths = [(prompt.query, prompt.answer), *prompt.demos], []
        for pair in pairs:
            if (length := _length(inspector, Prompt([], *pair))) is None:
                return f"{self._row_name(pair)} cannot be scored"
            lengths.append(length)
        has_instructions = prompt != Prompt(prompt.demos, prompt.query, prompt.answer)
        if has_instructions and _length(inspector, prompt.first(0)) is None:
            instruction = prompt.instruction or prompt.first(0).instructions
            return f"the instruction {reprlib.repr(instruction)} cannot be scored"
        parts = "demonstrations and instructions" if has_instructions else "demonstrations"
        message = f"a prompt with {len(prompt.demos)} {parts} cannot be scored"
        if max(lengths):
            longest = self._row_name(pairs[lengths.index(max(lengths))])
            message += f". Its longest row, of {max(lengths)} tokens, is {longest}"
        return message

    def _row_name(self, pair: Pair) -> str:
        tables = {f"candidate {name!r}": demos for name, demos in self._plan.candidates.items()}
        for name, rows in {"the task": self._plan.task, **tables}.items():
            if pair in rows:
                index = rows.index(pair)
                return f"row {index + 1} of {name} (index {index}, {reprlib.repr(pair)})"
        return f"the pair {reprlib.repr(pair)}"


def _length(inspector: Inspector, prompt: Prompt) -> int | None:
    """Return the prompt's tokens: 0 if they are unknown, and None if it cannot be scored."""
    try:
        encoded = inspector.encode(prompt)
    except InputError:
        return None
    return len(encoded.tokens) if encoded else 0


def _seed_name(stored: Stored) -> object:
    if stored.seed is not None:
        return stored.seed
    # Version 1 kept only the first number that the seed gave.
    for seed in _USUAL_SEEDS:
        if version1.root_seed(np.random.default_rng(seed)) == stored.settings["rng"]:
            return seed
    return "one that the file does not name"
