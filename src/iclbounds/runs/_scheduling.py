"""Hands calls to an executor, and gathers them as they finish."""

import queue
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, Future
from typing import TypeVar

from iclbounds.core.errors import InputError
from iclbounds.runs import _cluster

_Result = TypeVar("_Result")
_SECONDS_BETWEEN_LOOKS = 2


def completed(
    calls: Sequence[Callable[[], _Result]], executor: Executor | None, warn: Callable[[str], None]
) -> Generator[tuple[int, _Result], None, None]:
    """Yield each call's place and result."""
    if executor is None:
        yield from ((number, call()) for number, call in enumerate(calls))
        return
    watch = _cluster.MemoryWatch(executor, warn)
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
