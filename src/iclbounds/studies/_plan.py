"""Checks a study's settings, and draws its prompts as a list of independent jobs."""

import reprlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from iclbounds.bayes.formats import PromptFormat, prompt_in
from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt, as_items, as_pairs

Pair = tuple[Any, Any]

NO_INSTRUCTION = 0
FORMAT_PAIRS = ((1, 2), (3, 4), (5, 6))
_USUAL_N_DEMOS = (0, 1, 2, 4, 8, 16)
_QUERIES_A_JOB = 10
# Each purpose has its own random stream, so that no setting changes another's prompts.
_PAIRS, _WORDINGS, _QUERIES, _ORDERINGS = range(4)


class Job(NamedTuple):
    """One piece of work: prompts to measure for a table, and the columns that say which."""

    table: str
    labels: tuple[dict[str, Any], ...]
    prompts: tuple[Prompt, ...]
    n_demos: tuple[int, ...] = ()


def _identity(x: Any) -> str:
    """Return what makes two inputs the same query."""
    return " ".join(str(x).split()).casefold()


def checked_pairs(name: str, pairs: Any) -> list[Pair]:
    """Return (input, output) pairs in a fixed order, so that a file's order never matters."""
    items = as_pairs(name, pairs)
    if not items:
        raise InputError(f"{name} must hold at least one (input, output) pair, got none")
    for i, pair in enumerate(items):
        if any(cell != cell or not str(cell).strip() for cell in pair):
            raise InputError(f"{name}[{i}] has an empty or NaN cell: {reprlib.repr(pair)}")
    return sorted(items, key=repr)


def checked_wordings(name: str, wordings: str | Sequence[str]) -> list[str]:
    """Return one instruction or several as a list without repeats."""
    items = (wordings,) if isinstance(wordings, str) else as_items(name, wordings, "instructions")
    for item in items:
        if not isinstance(item, str) or not item.strip():
            raise InputError(f"each of {name} must be text that is not empty, got {item!r}")
    return list(dict.fromkeys(items))


class Task:
    """Draws a query, and demonstrations from the rows that have another input."""

    def __init__(self, pairs: Any) -> None:
        self.pairs = checked_pairs("task", pairs)
        self._rows_of: dict[str, list[int]] = defaultdict(list)
        for row, (x, _) in enumerate(self.pairs):
            self._rows_of[_identity(x)].append(row)

    def checked_sizes(self, n_demos: Sequence[int] | None) -> list[int]:
        """Return the numbers of demonstrations in rising order; for None, the usual ones."""
        most = len(self.pairs) - max(map(len, self._rows_of.values()))
        if n_demos is None:
            return [n for n in _USUAL_N_DEMOS if n <= most]
        sizes = sorted({checks.count("n_demos", n) for n in as_items("n_demos", n_demos, "counts")})
        if not sizes or sizes[-1] > most:
            raise InputError(
                f"n_demos must hold numbers from 0 to {most}, which is what the task's "
                f"{len(self.pairs)} rows leave beside any query; got {sizes}"
            )
        return sizes

    def draw(self, n_demos: int, rng: np.random.Generator) -> tuple[list[Pair], Pair]:
        """Return demonstrations, drawn without replacement, and their query."""
        query = self.pairs[rng.integers(len(self.pairs))]
        others = np.delete(np.arange(len(self.pairs)), self._rows_of[_identity(query[0])])
        return [self.pairs[row] for row in rng.choice(others, n_demos, replace=False)], query

    def held_out(self, candidates: Mapping[str, list[Pair]]) -> list[Pair]:
        """Return the rows whose input is in no candidate set."""
        shown = {_identity(x) for demos in candidates.values() for x, _ in demos}
        rows = [pair for pair in self.pairs if _identity(pair[0]) not in shown]
        if not rows:
            raise InputError(
                "every input of the task is in some candidate set, so no query is left"
            )
        return rows


@dataclass(frozen=True)
class Plan:
    """The checked arguments of `run_study`."""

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

    def _stream(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.rng, *key])

    def _formats(self) -> Iterator[int]:
        """Yield the formats that the instructions allow. With one wording, 5 is 3 and 6 is 4."""
        yield NO_INSTRUCTION
        can_vary = max(len(self.correct), len(self.incorrect)) > 1
        for pair in FORMAT_PAIRS[: 1 if not self.n_other else 3 if can_vary else 2]:
            yield from (f for f in pair if (self.correct if f % 2 else self.incorrect))

    def _prompt(self, task: Task, format: int, index: int) -> Prompt:
        """Return one prompt. All formats share its pairs, as the two sides of Eq. 30 do."""
        demos, query = task.draw(self.n_demos[-1], self._stream(_PAIRS, index))
        if format == NO_INSTRUCTION:
            return Prompt(demos, *query)
        wordings = self.correct if format % 2 else self.incorrect
        picks = self._stream(_WORDINGS, index, format).integers(len(wordings), size=len(demos) + 1)
        return prompt_in(PromptFormat(format), [*demos, query], [wordings[i] for i in picks])

    def jobs(self, task: Task) -> list[Job]:
        """Return all the work. A job's result depends on no other job."""
        jobs = []
        for format in self._formats():
            sizes = {
                "samples": self.n_prompts if format <= 2 else self.n_other,
                "gradients": 0 if format == NO_INSTRUCTION else self.n_gradients,
                "tokens": 1,
            }
            for table, size in sizes.items():
                for index in range(size):
                    prompt = self._prompt(task, format, index)
                    labels = {"format": format, "prompt": index, **_query_columns(prompt)}
                    jobs.append(Job(table, (labels,), (prompt,), tuple(self.n_demos)))
        return [*jobs, *self._candidate_jobs(task)]

    def _candidate_jobs(self, task: Task) -> Iterator[Job]:
        if not self.candidates:
            return
        rows = task.held_out(self.candidates)
        queries = [rows[i] for i in self._stream(_QUERIES).integers(len(rows), size=self.n_prompts)]
        for name, demos in self.candidates.items():
            labels, prompts = [], []
            for index, query in enumerate(queries):
                # Orderings are drawn anew for each query, so that the queries stay independent.
                stream = self._stream(_ORDERINGS, index)
                for ordering in range(self.n_orderings):
                    prompt = Prompt([demos[i] for i in stream.permutation(len(demos))], *query)
                    columns = {"candidate": name, "prompt": index, **_query_columns(prompt)}
                    labels.append({**columns, "ordering": ordering})
                    prompts.append(prompt)
                    if ordering == 0 and index < self.n_paths:
                        anchor = Prompt(prompt.demos, *prompt.demos[0])
                        yield Job("paths", (columns,), (anchor, prompt))
            size = _QUERIES_A_JOB * self.n_orderings
            for start in range(0, len(prompts), size):
                part = slice(start, start + size)
                yield Job("orderings", tuple(labels[part]), tuple(prompts[part]))


def _query_columns(prompt: Prompt) -> dict[str, str]:
    return {"query": str(prompt.query), "answer": str(prompt.answer)}
