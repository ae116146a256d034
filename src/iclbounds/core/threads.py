"""Runs compiled kernels, which release the GIL, on several threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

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

    The slices do not depend on `workers`, so neither does the result. The pool lives for one
    call, because a pool kept in a global would hang in a forked child.
    """
    slices = [slice(start, min(start + size, total)) for start in range(0, total, size)]
    if workers == 1 or len(slices) < 2:
        for part in slices:
            work(part)
    else:
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(work, slices))
