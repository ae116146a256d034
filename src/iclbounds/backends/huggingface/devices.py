"""Chooses where a model runs, and how much it is given at a time."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch
from filelock import BaseFileLock, FileLock, Timeout

from iclbounds.core.errors import InputError

_Result = TypeVar("_Result")

_BATCH_TOKENS = {"cuda": 16384, "mps": 4096}
_BATCH_TOKENS_ELSEWHERE = 2048
_CALLS_BEFORE_GROWING = 8


def choose_device(device: Any) -> torch.device:
    """Return `device` if it works here; for None, CUDA or MPS if present, else the CPU."""
    if device is None:
        if torch.cuda.is_available():
            return torch.device("cuda")
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"device {device!r} cannot be used here: {reason}") from None


def claim_gpu() -> tuple[str, BaseFileLock] | None:
    """Return a GPU that the fewest of this user's workers hold, and the lock that holds it."""
    count = torch.cuda.device_count()
    if count < 2:
        return None
    seen = os.environ.get("CUDA_VISIBLE_DEVICES", "all").replace("/", "-")[:100]
    user = getattr(os, "getuid", str)()
    seat = 0
    while True:
        file = Path(tempfile.gettempdir(), f"iclbounds-{user}-gpus-{seen}-seat-{seat}.lock")
        lock = FileLock(file, blocking=False, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            seat += 1
        else:
            return f"cuda:{seat % count}", lock


def use_cores(count: int) -> None:
    """Let torch use this many cores, where a worker was started with fewer."""
    torch.set_num_threads(max(count, torch.get_num_threads()))


def free_memory() -> None:
    """Hand the memory of a model that is gone back to the GPU."""
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether a GPU ran out of memory; MPS says so only in its message."""
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)


class BatchSize:
    """The tokens in a pass. They halve when memory runs out, and grow back while it does not."""

    def __init__(self, asked: int | None, device: Callable[[], torch.device]) -> None:
        self._asked, self._device = asked, device
        self._halvings = self._calm_calls = 0

    @property
    def tokens(self) -> int:
        """The size now."""
        most = self._asked or _BATCH_TOKENS.get(self._device().type, _BATCH_TOKENS_ELSEWHERE)
        return max(1, most >> self._halvings)

    def within_memory(self, work: Callable[[], _Result]) -> _Result:
        """Run `work`, with smaller batches each time that the GPU runs out of memory."""
        if self._halvings and self._calm_calls >= _CALLS_BEFORE_GROWING:
            self._halvings, self._calm_calls = self._halvings - 1, 0
        before = self._halvings
        while True:
            try:
                result = work()
            except RuntimeError as error:
                if not is_out_of_memory(error) or self.tokens == 1:
                    self._halvings = before  # the size was not the cause
                    raise
                self._halvings, self._calm_calls = self._halvings + 1, 0
            else:
                self._calm_calls += 1
                return result
