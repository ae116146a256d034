"""Checks a study, hands out its jobs, and gathers them."""

import queue
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, Future
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, TypeVar

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.progress import progress_bar
from iclbounds.files.atomic import FileName
from iclbounds.studies.engine import _cluster
from iclbounds.studies.engine.checkpoint import Checkpoint, open_checkpoint
from iclbounds.studies.engine.jobs import Row
from iclbounds.studies.engine.preflight import Start, preflight
from iclbounds.studies.engine.work import Work
from iclbounds.studies.engine.workers import ModelSource, release, run_batch

_Result = TypeVar("_Result")
_SECONDS_BETWEEN_LOOKS = 2


class Outcome(NamedTuple):
    """The model's metadata, the rows of each table, why any is left out, and the examples' text."""

    metadata: dict[str, Any]
    tables: dict[str, list[Row]]
    left_out: dict[str, str]
    examples: list[str | None]


def run_work(
    work: Work,
    source: ModelSource,
    *,
    checkpoint: FileName | None,
    executor: Executor | None,
    progress: bool,
) -> Outcome:
    """Do every job that the checkpoint does not hold."""
    checks.flag("progress", progress)
    with open_checkpoint(checkpoint) as saved:
        try:
            start = _start(work, source, saved, executor)
            _finish(work, source, saved, executor, start, progress)
        finally:
            release(source.study)
            _cluster.on_every_worker(executor, release, source.study)
    tables: dict[str, list[Row]] = defaultdict(list)
    for index, job in enumerate(work.jobs):
        if job.table not in start.left_out:
            tables[job.table] += saved.finished[index]
    return Outcome(start.probe.found["metadata"], dict(tables), start.left_out, start.examples)


def _start(work: Work, source: ModelSource, saved: Checkpoint, executor: Executor | None) -> Start:
    """Check the study against the model and the checkpoint, which changes only if all is well."""
    kept = {} if saved.stored is None else work.kept(saved.stored)
    tried = {work.jobs[index].table for index in kept}
    check = partial(preflight, source, work, saved.stored, tried)
    ((_, start),) = _as_they_finish([check], executor)
    saved.start(work.header() | {"probe": start.probe.found}, kept | start.finished)
    return start


def _finish(
    work: Work,
    source: ModelSource,
    saved: Checkpoint,
    executor: Executor | None,
    start: Start,
    progress: bool,
) -> None:
    batches, calls = [], []
    for planned in start.batches:
        batch = [index for index in planned if index not in saved.finished]
        jobs = [work.jobs[index] for index in batch]
        if jobs and jobs[0].table not in start.left_out:
            measurement = work.measurements[jobs[0].table]
            batches.append(batch)
            calls.append(partial(run_batch, source, start.probe, measurement, jobs))
    with (
        progress_bar(sum(map(len, batches)), "job", progress) as bar,
        closing(_as_they_finish(calls, executor)) as results,
    ):
        for number, rows in results:
            saved.add(dict(zip(batches[number], rows, strict=True)))
            bar.update(len(rows))


def _as_they_finish(
    calls: Sequence[Callable[[], _Result]], executor: Executor | None
) -> Generator[tuple[int, _Result], None, None]:
    """Yield each call's place and result."""
    if executor is None:
        yield from ((number, call()) for number, call in enumerate(calls))
        return
    watch = _cluster.MemoryWatch(executor)
    done: queue.SimpleQueue[Future[_Result]] = queue.SimpleQueue()
    waiting: dict[Future[_Result], int] = {}
    try:
        for number, call in enumerate(calls):
            waiting[future := executor.submit(call)] = number
            future.add_done_callback(done.put)
        while waiting:
            try:
                future = done.get(timeout=_SECONDS_BETWEEN_LOOKS)
            except queue.Empty:
                watch.look()
                continue
            if future.cancelled():
                raise InputError(
                    "the executor cancelled a job, as Dask does when its cluster restarts or "
                    "closes. Any checkpoint holds the finished work, so run again to resume"
                )
            if error := future.exception():
                raise _cluster.explained(error)
            yield waiting.pop(future), future.result()
    finally:
        for future in waiting:
            future.cancel()
