"""Runs compiled kernels, which release the GIL, on several threads."""

import contextlib
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from iclbounds.core import checks


def worker_count(workers: int | None) -> int:
    """Return the number of threads to use; None means every core that the process may use."""
    if workers is not None:
        return checks.count("workers", workers, 1)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def for_each_slice(work: Callable[[slice], object], total: int, size: int, workers: int) -> None:
    """Call `work` on consecutive slices of range(`total`), each `size` long.

    The slices do not depend on `workers`, so neither does the result. Each thread has a run of its
    own, since threads on neighbouring slices would fault on the same fresh page. One that is done
    helps the others from their far ends. The pool lives for one call, because a pool kept in a
    global would hang in a forked child.
    """
    slices = [slice(start, min(start + size, total)) for start in range(0, total, size)]
    if (workers := min(workers, len(slices))) < 2:
        for part in slices:
            work(part)
        return
    edges = [len(slices) * k // workers for k in range(workers + 1)]
    runs = [deque(slices[start:stop]) for start, stop in pairwise(edges)]

    def drain(own: deque[slice]) -> None:
        try:
            for take in (own.popleft, *(run.pop for run in runs)):
                for part in _until_empty(take):
                    work(part)
        finally:  # after an error or an interrupt, no thread starts another slice
            for run in runs:
                run.clear()

    with ThreadPoolExecutor(workers - 1) as pool:
        others = pool.map(drain, runs[1:])
        drain(runs[0])
        list(others)


def _until_empty(take: Callable[[], slice]) -> Iterator[slice]:
    with contextlib.suppress(IndexError):
        while True:
            yield take()
