"""What a Dask cluster needs beyond the interface of an executor."""

import pickle
import sys
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from typing import Any

from iclbounds.core.errors import InputError

_MEMORY_ADVICE = "Start the workers with a larger --memory-limit, or with 0 for none"
_LOOKS_BEFORE_GIVING_UP = 3


def _client(executor: Executor | None) -> Any:
    """Return the client behind Dask's executor, which has no public name for it."""
    is_dask = type(executor).__module__.startswith("distributed.")
    return getattr(executor, "_client", None) if is_dask else None


def pickled(value: object, executor: Executor) -> bytes:
    """Return a value as the executor would send it."""
    if _client(executor) is None:
        return pickle.dumps(value)
    from distributed.protocol.pickle import dumps

    return dumps(value)


def worker_cores() -> int | None:
    """Return the cores of the Dask worker that runs this. Dask itself gives torch only one."""
    if "distributed" in sys.modules:
        with suppress(ValueError):  # outside a worker
            return sys.modules["distributed"].get_worker().state.nthreads
    return None


def on_every_worker(executor: Executor | None, function: Callable[[str], None], of: str) -> None:
    """Call a function on each Dask worker that is still there."""
    if (client := _client(executor)) is not None:
        with suppress(OSError, RuntimeError):
            client.run(function, of, on_error="ignore")


def explained(error: BaseException) -> BaseException:
    """Return a clear error in place of Dask's for workers that keep dying."""
    if type(error).__name__ != "KilledWorker":
        return error
    return InputError(
        "the workers died each time that they took a job, as they do at their memory limit. "
        + _MEMORY_ADVICE
    )


class MemoryWatch:
    """Dask pauses a worker near its memory limit, and one that holds a model never goes on."""

    def __init__(self, executor: Executor, warn: Callable[[str], None]) -> None:
        self._client, self._warn = _client(executor), warn
        self._warned: set[str] = set()
        self._looks_while_stuck = 0

    def look(self) -> None:
        """Warn of each paused worker, and give up once all stay paused with nothing running."""
        if self._client is None:
            return
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        paused = {name for name, worker in workers.items() if worker["status"] == "paused"}
        for name in sorted(paused - self._warned):
            self._warn(f"the Dask worker {name} is paused at its memory limit. {_MEMORY_ADVICE}")
        self._warned |= paused
        counts = [worker["metrics"].get("task_counts", {}) for worker in workers.values()]
        is_idle = not any(each.get("executing") for each in counts)
        is_stuck = bool(paused) and paused == workers.keys() and is_idle
        self._looks_while_stuck = self._looks_while_stuck + 1 if is_stuck else 0
        if self._looks_while_stuck >= _LOOKS_BEFORE_GIVING_UP:
            raise InputError(f"every Dask worker is paused at its memory limit. {_MEMORY_ADVICE}")
