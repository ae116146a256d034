"""What each tensor holds during a recording: a constant in float64, or a step.

A tensor is known by its place in memory, so a write through one view reaches all the others.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import torch

from iclbounds.core.errors import UntraceableError
from iclbounds.tracing.graph import Step
from iclbounds.tracing.moving import exit_error


def memory_of(tensor: torch.Tensor) -> torch.UntypedStorage:
    """Return the one object that all views of a tensor share, whatever their address."""
    return tensor.untyped_storage()


def _view(tensor: torch.Tensor) -> Hashable:
    return memory_of(tensor), tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def _n_places(tensor: torch.Tensor) -> int:
    return memory_of(tensor).nbytes() // tensor.element_size()


def _addresses(tensor: torch.Tensor) -> torch.Tensor:
    """Return where in its memory each entry of a tensor lies."""
    everywhere = torch.arange(_n_places(tensor))
    return everywhere.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(memory_of(tensor))


def _sources(tensor: torch.Tensor, written: torch.Tensor) -> torch.Tensor:
    """Return which entry of `written` each entry of `tensor` is, or −1."""
    if tensor.dtype != written.dtype:
        raise UntraceableError(
            "the function writes into memory that it also views with another dtype; clone the "
            "tensor before view(dtype)"
        )
    by_address = torch.full((_n_places(tensor),), -1)
    by_address[_addresses(written).flatten()] = torch.arange(written.numel())
    return by_address[_addresses(tensor)]


class _Write(NamedTuple):
    """A tensor that was made or changed, and its value then."""

    tensor: torch.Tensor
    value: Any


class Contents:
    """`overwritten(old, new, sources, like)` gives a value after a write that overlaps it."""

    def __init__(self, device: torch.device, overwritten: Callable[..., Any]) -> None:
        self._device, self._overwritten = device, overwritten
        self._writes: dict[Hashable, list[_Write]] = {}
        self._known: dict[Hashable, tuple[_Write, int]] = {}  # with how many writes it has seen
        #: The bytes of each memory that the function made and can reach, after its last write.
        self._snapshots: dict[Hashable, torch.Tensor] = {}
        self._written_into: set[Hashable] = set()

    def holds_moving(self, tensor: torch.Tensor) -> bool:
        """Return whether a moving value was written into this ordinary tensor's memory."""
        return bool(self._written_into) and memory_of(tensor) in self._written_into

    def keep(self, tensor: torch.Tensor, value: Any, *, is_write: bool) -> None:
        """Remember the value of a new view or, with `is_write`, of a new or changed tensor."""
        entry = _Write(tensor.detach(), value)  # holding it keeps its memory from being reused
        memory, moves = memory_of(tensor), isinstance(value, Step)
        if is_write and tensor.numel():
            self._writes.setdefault(memory, []).append(entry)
            if moves and memory in self._snapshots:
                self._written_into.add(memory)
            if memory in self._snapshots or (not moves and len(self._writes[memory]) == 1):
                self._snapshots[memory] = _bytes(tensor).clone()
        self._known[_view(tensor)] = entry, len(self._writes.get(memory, ()))

    def value(self, tensor: torch.Tensor) -> Any:
        """Return what a tensor now holds."""
        memory = memory_of(tensor)
        if memory in self._snapshots and not torch.equal(self._snapshots[memory], _bytes(tensor)):
            raise exit_error("it changes a tensor without a torch operation")
        writes = self._writes.get(memory, []) if tensor.numel() else []
        entry, seen = self._known.get(_view(tensor), (None, 0))
        value = self.stored(tensor, copy=bool(writes)) if entry is None else entry.value
        for write in writes[seen:]:
            sources = _sources(tensor, write.tensor).to(self._device)
            value = self._overwritten(value, write.value, sources, tensor)
        self.keep(tensor, value, is_write=False)
        return value

    def stored(self, tensor: torch.Tensor, *, copy: bool) -> torch.Tensor:
        """Return a constant's own numbers on the recording's device, with floats in float64."""
        wide = torch.float64 if tensor.is_floating_point() else tensor.dtype
        return tensor.detach().to(self._device).to(wide, copy=copy or tensor.is_inference())

    def refuse_unclear_write(
        self, operation: Any, target: torch.Tensor, read: Iterable[torch.Tensor], *, moves: bool
    ) -> None:
        """Refuse a write whose effect does not follow from the values that it reads."""
        memory = memory_of(target)
        # NumPy's arrays make a memory that they share fixed in size.
        is_own = memory in self._writes and (memory.resizable() or not moves)
        if target.numel() and not is_own:
            raise UntraceableError(
                f"the function changes a tensor that it did not make, or shares with NumPy, in "
                f"{operation}; clone that tensor first"
            )
        is_overlapping = not target.is_contiguous() and (
            len(_addresses(target).unique()) < target.numel()
        )
        aliases = (x for x in read if memory_of(x) is memory and _view(x) != _view(target))
        if is_overlapping or any((_sources(each, target) >= 0).any() for each in aliases):
            raise UntraceableError(
                f"in {operation}, the function writes into entries that share their memory with "
                "each other or with an input, so the result depends on the order of the writes; "
                "clone the tensor first"
            )
