"""What stored checkpoints depend on: the random streams, the order of jobs, and their digest.

It was fixed by format version 1, and later versions share it. A checkpoint knows a job only by
its place in this order, so nothing here may change. A new kind of job goes after these.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from iclbounds.core.checks import Ints
from iclbounds.core.prompt import Prompt
from iclbounds.core.strict_json import strict
from iclbounds.studies.engine.jobs import Job
from iclbounds.studies.plan import NO_INSTRUCTION, Pair, Plan

#: Says what makes two inputs the same query.
Identity = Callable[[Any], str]

_QUERIES_A_JOB = 10
# Each purpose has its own random stream, so that no setting changes another's prompts.
_PAIRS, _WORDINGS, _QUERIES, _ORDERINGS = range(4)


def root_seed(generator: np.random.Generator) -> int:
    """Return the number from which all of a study's random streams start."""
    return int(generator.integers(2**53))


def _in_order(pairs: Sequence[Pair]) -> list[Pair]:
    """Return pairs in a fixed order, so that a file's order never matters."""
    return sorted(pairs, key=repr)


def _wordings(plan: Plan, format: int) -> list[str]:
    return plan.correct if format % 2 else plan.incorrect


def _formats(plan: Plan) -> list[int]:
    """Return the formats that the instructions allow. With one wording, 5 is 3 and 6 is 4."""
    formats = [1, 2]
    if plan.n_other:
        formats += [3, 4]
        if max(len(plan.correct), len(plan.incorrect)) > 1:
            formats += [5, 6]
    return [NO_INSTRUCTION, *(format for format in formats if _wordings(plan, format))]


def format_tables(plan: Plan) -> Iterator[tuple[int, str, int]]:
    """Yield each format and table, with its number of prompts."""
    for format in _formats(plan):
        yield format, "samples", plan.n_prompts if format <= 2 else plan.n_other
        yield format, "gradients", 0 if format == NO_INSTRUCTION else plan.n_gradients
        yield format, "tokens", 1


class _Draw:
    def __init__(self, plan: Plan, identity: Identity) -> None:
        self._plan, self._identity = plan, identity
        self._pairs = _in_order(plan.task)
        first_rows: dict[str, int] = {}
        #: For each row, the first row with the same input.
        self._inputs = np.array(
            [first_rows.setdefault(identity(x), row) for row, (x, _) in enumerate(self._pairs)]
        )
        self._rows_by_input = np.argsort(self._inputs, kind="stable")
        self._sorted_inputs = self._inputs[self._rows_by_input]

    def _stream(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self._plan.rng, *key])

    def _other_rows(self, row: int, stream: np.random.Generator) -> Ints:
        """Draw demonstrations among the rows with another input, without listing those."""
        start, stop = np.searchsorted(self._sorted_inputs, self._inputs[row] + np.arange(2))
        alike = self._rows_by_input[start:stop]
        places = stream.choice(len(self._pairs) - alike.size, self._plan.n_demos[-1], replace=False)
        return places + np.searchsorted(alike - np.arange(alike.size), places, side="right")

    def _prompt(self, format: int, index: int) -> Prompt:
        """Return one prompt. All formats share its pairs, as the two sides of Eq. 30 do."""
        pairs, stream = self._pairs, self._stream(_PAIRS, index)
        row = int(stream.integers(len(pairs)))
        query, demos = pairs[row], [pairs[other] for other in self._other_rows(row, stream)]
        if format == NO_INSTRUCTION:
            return Prompt(demos, *query)
        wordings = _wordings(self._plan, format)
        picks = self._stream(_WORDINGS, index, format).integers(len(wordings), size=len(demos) + 1)
        if format in (5, 6):
            return Prompt(demos, *query, instructions=[wordings[i] for i in picks])
        return Prompt(demos, *query, instruction=wordings[picks[0]], repeat=format in (3, 4))

    def format_jobs(self) -> Iterator[Job]:
        for format, table, size in format_tables(self._plan):
            for index in range(size):
                prompt = self._prompt(format, index)
                labels = {"format": format, "prompt": index, **_query_columns(prompt)}
                yield Job(table, (labels,), (prompt,), tuple(self._plan.n_demos))

    def candidate_jobs(self) -> Iterator[Job]:
        plan = self._plan
        if not plan.candidates:
            return
        shown = {self._identity(x) for demos in plan.candidates.values() for x, _ in demos}
        held_out = [pair for pair in self._pairs if self._identity(pair[0]) not in shown]
        picks = self._stream(_QUERIES).integers(len(held_out), size=plan.n_prompts)
        for name, demos in plan.candidates.items():
            yield from self._jobs_of_set(name, _in_order(demos), [held_out[i] for i in picks])

    def _jobs_of_set(self, name: str, demos: list[Pair], queries: list[Pair]) -> Iterator[Job]:
        plan, labels, prompts = self._plan, [], []
        for index, query in enumerate(queries):
            # Orderings are drawn anew for each query, so that the queries stay independent.
            stream = self._stream(_ORDERINGS, index)
            for ordering in range(plan.n_orderings):
                prompt = Prompt([demos[i] for i in stream.permutation(len(demos))], *query)
                columns = {"candidate": name, "prompt": index, **_query_columns(prompt)}
                labels.append({**columns, "ordering": ordering})
                prompts.append(prompt)
                if ordering == 0 and index < plan.n_paths:
                    anchor = Prompt(prompt.demos, *prompt.demos[0])
                    yield Job("paths", (columns,), (anchor, prompt))
        size = _QUERIES_A_JOB * plan.n_orderings
        for start in range(0, len(prompts), size):
            part = slice(start, start + size)
            yield Job("orderings", tuple(labels[part]), tuple(prompts[part]))


def _query_columns(prompt: Prompt) -> dict[str, str]:
    return {"query": str(prompt.query), "answer": str(prompt.answer)}


def draw_jobs(plan: Plan, identity: Identity) -> list[Job]:
    """Return all the work, in order. A job's result depends on no other job."""
    draw = _Draw(plan, identity)
    return [*draw.format_jobs(), *draw.candidate_jobs()]


def _prompt_text(prompt: Prompt) -> str:
    return (
        f"Prompt(demos={prompt.demos!r}, query={prompt.query!r}, answer={prompt.answer!r}, "
        f"instruction={prompt.instruction!r}, repeat={prompt.repeat!r}, "
        f"instructions={prompt.instructions!r})"
    )


def _job_text(job: Job) -> str:
    prompts = ", ".join(map(_prompt_text, job.prompts)) + ("," if len(job.prompts) == 1 else "")
    return (
        f"Job(table={job.table!r}, labels={job.labels!r}, prompts=({prompts}), "
        f"n_demos={job.n_demos!r})"
    )


def digest(jobs: Sequence[Job]) -> str:
    """Return the hash of all prompts. Its text looks like a repr, but uses no class's own."""
    text = hashlib.sha256(b"[")
    for index, job in enumerate(jobs):
        text.update(f"{', ' if index else ''}{_job_text(job)}".encode())
    text.update(b"]")
    return text.hexdigest()[:16]


def probe_prompts(jobs: Sequence[Job]) -> tuple[Prompt, Prompt]:
    """Return the two prompts whose log-probabilities a header keeps: the first and the longest."""
    prompts = [prompt for job in jobs for prompt in job.prompts]
    return prompts[0], max(prompts, key=lambda prompt: len(_prompt_text(prompt)))


def settings(plan: Plan, jobs: Sequence[Job]) -> dict[str, Any]:
    """Return the settings that a checkpoint and a study store."""
    return strict(
        {
            "correct": plan.correct,
            "incorrect": plan.incorrect,
            "n_demos": plan.n_demos,
            "n_prompts": plan.n_prompts,
            "n_other": plan.n_other,
            "n_gradients": plan.n_gradients,
            "candidates": {name: _in_order(demos) for name, demos in plan.candidates.items()},
            "n_orderings": plan.n_orderings,
            "n_paths": plan.n_paths,
            "rng": plan.rng,
            "n_rows": len(plan.task),
            "prompts_digest": digest(jobs),
        }
    )
