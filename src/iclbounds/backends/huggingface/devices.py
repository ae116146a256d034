"""Chooses where a model runs, and how much it is given at a time."""

import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch
from filelock import BaseFileLock, FileLock, Timeout

from iclbounds.core.errors import InputError
from iclbounds.core.memory import is_out_of_memory

_Result = TypeVar("_Result")

_BATCH_TOKENS = {"cuda": 16384, "mps": 4096}
_BATCH_TOKENS_ELSEWHERE = 2048
_CALLS_BEFORE_GROWING = 8
_STRATEGIES = ("auto", "balanced", "balanced_low_0", "sequential")


def _default_kind() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def _kind(place: Any) -> str:
    """Return the type of a device, or of an entry of a device map, without starting it."""
    is_any_gpu = isinstance(place, int) or place in _STRATEGIES
    return _default_kind() if is_any_gpu else str(place).partition(":")[0]


def refuse_after_fork(kind: str) -> None:
    """Refuse a type of GPU that this process's parent had started when it forked."""
    if kind in ("cuda", "mps") and getattr(torch, kind)._is_in_bad_fork():
        raise InputError(
            f"{kind.upper()} cannot be used in a process that was forked after its parent had "
            'used it; start workers with multiprocessing.get_context("spawn"), or use threads'
        )


def refuse_unusable(places: Any, dtype: torch.dtype) -> None:
    """Refuse a device, or a device map, on which weights of this type cannot run."""
    for kind in map(_kind, places.values() if isinstance(places, Mapping) else [places]):
        refuse_after_fork(kind)
        if kind == "mps" and dtype == torch.float64:
            raise InputError('MPS has no float64; use dtype="float32", or device="cpu"')


def choose_device(device: Any, dtype: torch.dtype) -> torch.device:
    """Return `device` if it works here; for None, a GPU that has this type, else the CPU."""
    if device is None:
        kind = _default_kind()
        device = "cpu" if kind == "mps" and dtype == torch.float64 else kind
        refuse_after_fork(device)
        return torch.device(device)
    refuse_unusable(device, dtype)
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"device {device!r} cannot be used here: {reason}") from None


def input_device(model: Any) -> torch.device:
    """Return where the input embedding runs, which for offloaded weights is not where they lie."""
    table = model.get_input_embeddings()
    if not table.weight.is_meta:
        return table.weight.device
    hooks = (getattr(module, "_hf_hook", None) for module in table.modules())
    places = (getattr(hook, "execution_device", None) for hook in hooks)
    return torch.device(next((place for place in places if place is not None), "cpu"))


def weight_of(module: Any) -> torch.Tensor:
    """Return a module's weight. One that is offloaded has no values between its calls."""
    if not module.weight.is_meta:
        return module.weight
    from accelerate.utils import align_module_device

    with align_module_device(module):
        return module.weight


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
    """Hand the memory that torch holds and no longer uses back to the GPU."""
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()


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
        """Run `work`, with smaller batches each time that memory runs out."""
        if self._halvings and self._calm_calls >= _CALLS_BEFORE_GROWING:
            self._halvings, self._calm_calls = self._halvings - 1, 0
        before = self._halvings
        while True:
            try:
                result = work()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or self.tokens == 1:
                    self._halvings = before  # the size was not the cause
                    raise
                self._halvings, self._calm_calls = self._halvings + 1, 0
            else:
                self._calm_calls += 1
                return result
            free_memory()  # cuBLAS allocates for itself, and cannot take from torch's cache
