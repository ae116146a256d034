"""Replays the draw and the jobs of a study of a task, as versions 0.1.0 and 0.2.0 made them."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from iclbounds.backends.base import Backend
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.runs.legacy._checks import START_AGAIN
from iclbounds.runs.legacy.jobs import Job, OldCheckpoint, shuffled
from iclbounds.runs.runner import Runner
from iclbounds.runs.store import first_change, refusal

_SIZES = ("n_demos", "n_prompts", "n_other", "n_gradients", "n_paths")
_WHERE_USED = ("labels", "templates", "shuffle", "fixed_orders", "queries_digest", "each_once")
_PAIRS, _WORDINGS, _QUERIES, _ORDERINGS, _SHUFFLES = range(5)
_QUERIES_PER_JOB = 10
_USUAL_SEEDS = range(10_000)


class _Replay:
    """The jobs for a `Plan`, and their draws under the names that today's sampler reads."""

    def __init__(self, plan: Any, identity: Callable[[Any], str]) -> None:
        self._plan, self._identity = plan, identity
        self._pairs, self.draws = sorted(plan.task, key=repr), dict[str, list[int]]()
        first_rows: dict[str, int] = {}
        #: For each row, the first row with the same input.
        self._inputs = np.array(
            [first_rows.setdefault(identity(x), row) for row, (x, _) in enumerate(self._pairs)]
        )
        self._rows_by_input = np.argsort(self._inputs, kind="stable")
        self._sorted_inputs = self._inputs[self._rows_by_input]
        self.digested = [*self._format_jobs(), *self._candidate_jobs()]

    def _stream(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self._plan.rng, *key])

    def _prompt(self, format: int, index: int) -> Prompt:
        pairs, stream = self._pairs, self._stream(_PAIRS, index)
        row = int(stream.integers(len(pairs)))
        start, stop = np.searchsorted(self._sorted_inputs, self._inputs[row] + np.arange(2))
        alike = self._rows_by_input[start:stop]
        places = stream.choice(len(pairs) - alike.size, self._plan.n_demos[-1], replace=False)
        rows = places + np.searchsorted(alike - np.arange(alike.size), places, side="right")
        self.draws |= {f"query/{index}": [row], f"demos/{index}": rows.tolist()}
        query, demos = pairs[row], [pairs[other] for other in rows]
        if format == 0:
            return Prompt(demos, *query)
        wordings = self._plan.wordings(format)
        picks = self._stream(_WORDINGS, index, format).integers(len(wordings), size=len(demos) + 1)
        self.draws[f"wordings/{index}/{format}"] = query_first(format, picks.tolist())
        if format in (5, 6):
            return Prompt(demos, *query, instructions=[wordings[i] for i in picks])
        return Prompt(demos, *query, instruction=wordings[picks[0]], repeat=format in (3, 4))

    def _format_jobs(self) -> Iterator[Job]:
        plan = self._plan
        for format in plan.formats:
            sizes = plan.n_prompts_in(format), plan.n_gradients if format else 0, 1
            for table, size in zip(("samples", "gradients", "tokens"), sizes, strict=True):
                for index in range(size):
                    prompt = self._prompt(format, index)
                    labels = {"format": format, "prompt": index, **_query_columns(prompt)}
                    yield Job(table, (labels,), (prompt,), tuple(plan.n_demos))

    def _candidate_jobs(self) -> Iterator[Job]:
        plan = self._plan
        shown = {self._identity(x) for demos in plan.candidates.values() for x, _ in demos}
        held_out = [pair for pair in self._pairs if self._identity(pair[0]) not in shown]
        picks = self._stream(_QUERIES).integers(len(held_out), size=plan.n_prompts).tolist()
        for name, given in plan.candidates.items():
            demos, labels, prompts = sorted(given, key=repr), [], []
            for index, pick in enumerate(picks):
                self.draws[f"held-out/{index}"], stream = [pick], self._stream(_ORDERINGS, index)
                for ordering in range(plan.n_orderings):
                    order = stream.permutation(len(demos)).tolist()
                    self.draws[f"ordering/{index}/{ordering}/{len(demos)}"] = order
                    drawn = [demos[i] for i in order]
                    prompt = Prompt(given if plan.fixed_orders else drawn, *held_out[pick])
                    columns = {"candidate": name, "prompt": index, **_query_columns(prompt)}
                    labels.append({**columns, "ordering": ordering})
                    prompts.append(prompt)
                    if ordering == 0 and index < plan.n_paths:
                        yield Job("paths", (columns,), (Prompt(prompt.demos, *drawn[0]), prompt))
            size = _QUERIES_PER_JOB * plan.n_orderings
            for start in range(0, len(prompts), size):
                part = slice(start, start + size)
                yield Job("orderings", tuple(labels[part]), tuple(prompts[part]))

    def later_jobs(self) -> Iterator[Job]:
        """Yield the jobs that version 0.2.0 added, which the digest leaves out."""
        plan, drawn = self._plan, [job for job in self.digested if job.table == "samples"]
        main = [job for job in drawn if job.labels[0]["format"] == plan.main_format]
        for job in drawn if plan.labels else ():
            answer = job.prompts[0].answer
            labels = [answer, *(each for each in plan.labels if str(each) != str(answer))]
            prompts = [replace(prompt, answer=each) for prompt in job.scored() for each in labels]
            yield Job(
                "labels", tuple(job.labels[0] | {"n_demos": n} for n in job.n_demos), tuple(prompts)
            )
        for template in plan.templates:
            for job in main:
                yield job._replace(
                    table="templates", labels=({"template": template, **job.labels[0]},)
                )
        sizes = [n for n in plan.n_demos if n > 1]
        for index, job in enumerate(main if plan.shuffle else ()):
            stream, prompts = (
                self._stream(_SHUFFLES, index),
                [job.prompts[0].first(n) for n in sizes],
            )
            orders = {f"shuffle/{index}/{n}": stream.permutation(n).tolist() for n in sizes}
            self.draws |= orders
            columns = tuple(job.labels[0] | {"n_demos": n} for n in sizes)
            yield Job("shuffles", columns, (*prompts, *map(shuffled, prompts, orders.values())))


def query_first(format: int, picks: list[int]) -> list[int]:
    """Return the wordings as today's draws have them. The query's used to come last."""
    return [picks[-1], *picks[:-1]] if format in (5, 6) else picks[:1]


def _query_columns(prompt: Prompt) -> dict[str, str]:
    return {"query": str(prompt.query), "answer": str(prompt.answer)}


def _seed_of(old: OldCheckpoint) -> int | None:
    """Version 1 kept only the first number that the seed gave."""
    seeds = (
        s for s in _USUAL_SEEDS if np.random.default_rng(s).integers(2**53) == old.settings["rng"]
    )
    return next(seeds, None) if old.seed is None else old.seed


def migrate_study(
    plan: Any, runner: Runner, lines: list[tuple[int, Any]]
) -> Callable[[Backend], None]:
    """Fill the runner's store from a checkpoint of the same study, or of one of other sizes."""
    old, now = OldCheckpoint(runner, lines), runner.settings
    if not old.settings.keys() >= {*_SIZES, "rng"}:
        raise old.other_settings("it is not the checkpoint of a study of a task")
    if old.settings["rng"] != now["rng"]:
        runner.store.settings = now | {"rng": old.settings["rng"], "seed": _seed_of(old)}
        runner.store.refuse_other_settings(now, _SIZES)
    unused = dict.fromkeys(_WHERE_USED)
    free = ("candidates",) if now["sharp"] else ("candidates", *_SIZES)
    if change := first_change(unused | old.settings, unused | now, free):
        raise old.other_settings(str(change))
    was = copy.copy(plan)
    vars(was).update({name: old.settings[name] for name in _SIZES})
    try:
        replay = _Replay(was, plan.identity)
        if old.has_digest_of(replay.digested):
            later = list(replay.later_jobs())
            return old.take(replay.digested, later, replay.draws)
        by_case = _Replay(was, lambda x: " ".join(str(x).split()).casefold())
    except InputError:
        raise
    except (LookupError, TypeError, ValueError):  # the task is too small for its sizes
        raise old.other_settings() from None
    if not old.has_digest_of(by_case.digested):
        raise old.other_settings()
    raise refusal(
        old.file,
        "an earlier version started it, and treated inputs that the model reads as the same, such "
        "as the same text in two Unicode forms, as different inputs. So a query could be among "
        "its own demonstrations",
        START_AGAIN,
    )
