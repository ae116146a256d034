"""Checkpoints of format versions 1 and 2, which know a job only by its place in a list.

So a resume replays that list as the release made it, and takes each finished job's rows as the
answers to today's requests.
"""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from iclbounds.backends.base import Backend
from iclbounds.backends.operations import is_answer
from iclbounds.backends.requests import Request
from iclbounds.core.prompt import Prompt
from iclbounds.runs.legacy._checks import START_AGAIN, ModelCheck
from iclbounds.runs.runner import Runner
from iclbounds.runs.store import Entry, holds, refusal

Row = dict[str, Any]


class Job(NamedTuple):
    """Prompts to measure for a table, and the columns that say which."""

    table: str
    labels: tuple[Row, ...]
    prompts: tuple[Prompt, ...]
    n_demos: tuple[int, ...] = ()

    def scored(self) -> list[Prompt]:
        """Return every prompt that the model read: with `n_demos`, one for each number."""
        return [self.prompts[0].first(n) for n in self.n_demos] or list(self.prompts)


def _prompt_text(prompt: Prompt) -> str:
    return (
        f"Prompt(demos={prompt.demos!r}, query={prompt.query!r}, answer={prompt.answer!r}, "
        f"instruction={prompt.instruction!r}, repeat={prompt.repeat!r}, "
        f"instructions={prompt.instructions!r})"
    )


def digest(jobs: Sequence[Job]) -> str:
    """Return the "prompts_digest" of these jobs."""
    text = hashlib.sha256(b"[")
    for index, job in enumerate(jobs):
        prompts = ", ".join(map(_prompt_text, job.prompts)) + "," * (len(job.prompts) == 1)
        text.update(
            f"{', ' if index else ''}Job(table={job.table!r}, labels={job.labels!r}, "
            f"prompts=({prompts}), n_demos={job.n_demos!r})".encode()
        )
    text.update(b"]")
    return text.hexdigest()[:16]


def shuffled(prompt: Prompt, order: Sequence[int]) -> Prompt:
    """Return the prompt with its demonstrations, and their instructions, in this order."""
    changed: Row = {"demos": [prompt.demos[i] for i in order]}
    if (own := prompt.instructions) is not None:
        changed["instructions"] = [*(own[i] for i in order), own[-1]]
    return Prompt(**vars(prompt) | changed)


def _answers(job: Job, rows: list[Row], version: int) -> Iterator[tuple[Request, Any]]:
    """Yield what a job's rows answer. Version 1 kept too little of a path, and of some tokens."""
    prompts = job.scored()
    if job.table == "tokens":
        for n, prompt in zip(job.n_demos, prompts, strict=True):
            own = [row for row in rows if row["n_demos"] == n]
            answer = {
                "tokens": [r["token"] for r in own],
                "log_probs": [r["log_prob"] for r in own],
            }
            if own and (version > 1 or "\ufffd" not in str(answer["tokens"])):
                yield Request("token_scores", prompt), answer
    elif job.table == "paths":
        if version > 1:
            yield Request("path", prompts), _without(rows[0], job)
    elif job.table == "gradients":
        for prompt, row in zip(prompts, rows, strict=True):
            yield Request("gradient", prompt), _without(row, job)
    elif job.table == "labels":
        width = len(prompts) // len(job.labels)
        for start, row in zip(range(0, len(prompts), width), rows, strict=True):
            yield Request("choice", prompts[start : start + width]), _without(row, job)
    elif job.table in ("chains", "steps", "final answers"):
        (row,) = rows
        known = {"errors": row["step_errors"], "is_exact": row["is_exact"], "n_tokens": None}
        yield Request("step_errors", prompts), known
    else:
        values = [row["log_prob"] for row in rows]
        values += [row["shuffled_log_prob"] for row in rows if job.table == "shuffles"]
        options = {"template": job.labels[0]["template"]} if job.table == "templates" else {}
        for prompt, value in zip(prompts, values, strict=True):
            yield Request("log_prob", prompt, options), value


def _without(row: Row, job: Job) -> Row:
    return {key: value for key, value in row.items() if key not in (*job.labels[0], "n_demos")}


def _agree(rows: list[Row], others: list[Row]) -> bool:
    a, b = (
        [value for row in each for value in row.values() if isinstance(value, int | float)]
        for each in (rows, others)
    )
    # However small two values are, they must agree to a tenth of their size.
    return len(a) == len(b) and all(
        math.isclose(x, y, rel_tol=1e-4, abs_tol=min(1e-3, 0.1 * abs(y)))
        for x, y in zip(a, b, strict=True)
    )


class OldCheckpoint:
    """The header and the finished jobs of such a file."""

    def __init__(self, runner: Runner, lines: list[tuple[int, Any]]) -> None:
        (_, header), *rest = lines
        self._runner, self.file = runner, Path(runner.store.file or "")
        self.version, self.seed = int(header["format_version"]), header.get("seed")
        self.settings, self._probe = header["settings"], header.get("probe")
        if not (
            holds(self.settings, prompts_digest=str)
            and holds(self._probe, metadata=dict, log_probs=list, tokens=dict | None)
            and len(self._probe["log_probs"]) == 2
            and all(is_answer("log_prob", each) for each in self._probe["log_probs"])
        ):
            raise refusal(self.file, "its first line is damaged", START_AGAIN)
        self._finished: dict[int, list[Row]] = {}
        for number, line in rest:
            if not holds(line, job=int, rows=list) or not all(map(holds, line["rows"])):
                raise refusal(
                    self.file,
                    f"line {number} is damaged",
                    "Remove that line, and its job will be run again",
                )
            # Version 0.1.0 had no lock, so two studies could write to one file.
            if not _agree(self._finished.setdefault(line["job"], line["rows"]), line["rows"]):
                reason = f"line {number} gives job {line['job']} a second result"
                raise refusal(
                    self.file, f"{reason}, so two studies wrote to it at once", START_AGAIN
                )

    def other_settings(self, change: str = "its prompts were different") -> Exception:
        """Return the refusal of a run that is not this checkpoint's."""
        return refusal(self.file, f"it was started with other settings: {change}")

    def has_digest_of(self, jobs: Sequence[Job]) -> bool:
        """Return whether it was started on these jobs."""
        return bool(self.settings["prompts_digest"] == digest(jobs))

    def take(
        self, digested: Sequence[Job], later: Sequence[Job], draws: dict[str, list[int]]
    ) -> Callable[[Backend], None]:
        """Fill the runner's store, and return the check of the model against this checkpoint."""
        jobs, store = [*digested, *later], self._runner.store
        store.draws |= draws
        store.model = {
            key: self._probe[key] for key in ("metadata", "weights") if key in self._probe
        }
        scores = []
        for index, rows in sorted(self._finished.items()):
            try:
                if index < 0 or not jobs[index].labels[0].items() <= rows[0].items():
                    raise ValueError
                for request, answer in _answers(jobs[index], rows, self.version):
                    if not is_answer(request.op, answer):
                        raise ValueError
                    key = self._runner.canonical(request).key
                    store.entries.setdefault(key, Entry(request.op, answer))
                    if jobs[index].table in ("samples", "orderings"):
                        scores.append((request.prompts[0], answer))
            except (LookupError, TypeError, ValueError):
                reason = f"the line of job {index} is damaged"
                raise refusal(
                    self.file, reason, "Remove that line, and the job will be run again"
                ) from None
        prompts = [prompt for job in digested for prompt in job.prompts]
        probed = prompts[0], max(prompts, key=lambda prompt: len(_prompt_text(prompt)))
        return ModelCheck(
            self.file,
            self.version,
            self._probe,
            list(zip(probed, self._probe["log_probs"], strict=True)),
            [(job.table, job.scored()) for job in jobs],
            [prompt for index in self._finished for prompt in jobs[index].scored()],
            scores,
        )
