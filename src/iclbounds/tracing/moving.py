"""The tensors that a function sees while it is recorded, wherever a value moves with t.

They have a shape and no numbers. So a value cannot leave torch's operations and come back as a
constant: each way out is either seen by the recorder, or fails.
"""

import threading
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_any_only, tree_map_only

from iclbounds.core.errors import UntraceableError
from iclbounds.core.memory import is_out_of_memory

#: These hand on a pointer. A null one could crash the process, where other ways out raise.
_POINTERS = (
    *("data_ptr", "const_data_ptr", "untyped_storage", "storage", "share_memory_"),
    *("__dlpack__", "__dlpack_device__"),
)
_SET_DATA = torch.Tensor.data.__set__  # type: ignore[attr-defined]


def exit_error(way: str) -> UntraceableError:
    """Return the refusal of a function that takes numbers out of torch's operations."""
    return UntraceableError(
        f"the function cannot be recorded: {way}. A certificate supports only torch operations in "
        "the calling thread, so a value that depends on the embeddings must not pass through a "
        "Python number or list, NumPy, the copy module, pickle, DLPack, apply_, another thread or "
        "a custom kernel. To join such values, use torch.stack, and to copy one, use clone()"
    )


class Watch:
    """Keeps the first refusal of one recording, which the function or its threads might catch."""

    def __init__(self) -> None:
        self.thread: int | None = threading.get_ident()
        self.refusal: UntraceableError | None = None

    def refuse(self, error: UntraceableError) -> NoReturn:
        """Raise the error, and keep it."""
        self.refusal = self.refusal or error
        raise error


class Moving(torch.Tensor):
    """Stands for `hidden`, an ordinary tensor that gives its layout and holds no true value."""

    hidden: torch.Tensor
    watch: Watch

    def __new__(cls, hidden: torch.Tensor, watch: Watch) -> "Moving":
        """Return a tensor of the same layout, with no storage."""
        with torch.inference_mode(hidden.is_inference()):
            self: Moving = torch.Tensor._make_wrapper_subclass(
                cls,
                hidden.shape,
                strides=hidden.stride(),
                storage_offset=hidden.storage_offset(),
                dtype=hidden.dtype,
                device=hidden.device,
            )
        torch._C._set_throw_on_mutable_data_ptr(self)
        self.hidden, self.watch = hidden, watch
        return self

    def follow_layout(self) -> None:
        """Take the shape that an operation such as `transpose_` has given the hidden tensor."""
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            self.data = Moving(self.hidden, self.watch)

    def __repr__(self) -> str:  # type: ignore[override]
        return f"<tensor of shape {tuple(self.hidden.shape)}, recorded for a certificate>"

    @classmethod
    def __torch_function__(
        cls, function: Any, _types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        watch = _watch_among(arguments, keywords)
        name = getattr(function, "__name__", str(function))
        if watch.thread != threading.get_ident():
            watch.refuse(exit_error(f"it calls {name} in another thread, or in a later call"))
        if name in _POINTERS:
            watch.refuse(exit_error(f"it accesses a tensor's memory, in {name}"))
        try:
            with torch._C.DisableTorchFunctionSubclass():
                return function(*arguments, **(keywords or {}))
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            watch.refuse(exit_error(f"it reads a tensor's numbers, in {name}"))

    @classmethod
    def __torch_dispatch__(
        cls, operation: Any, _types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        # The recorder takes every operation first, unless it is bypassed.
        _watch_among(arguments, keywords).refuse(exit_error(f"{operation} bypassed the recorder"))


def _watch_among(*values: Any) -> Watch:
    found: list[Watch] = []
    tree_map_only(Moving, lambda each: found.append(each.watch), values)
    return found[0]


class Masking(TorchFunctionMode):
    """Passes a `Moving` in place of an ordinary tensor into which a moving value was written.

    Any function mode also turns off torch's fused transformer layers, which have no rule.
    """

    def __init__(self, holds_moving: Callable[[torch.Tensor], bool], watch: Watch) -> None:
        super().__init__()
        self._holds_moving, self._watch = holds_moving, watch

    def _is_exposed(self, tensor: torch.Tensor) -> bool:
        return not isinstance(tensor, Moving) and self._holds_moving(tensor)

    def __torch_function__(
        self, function: Any, _types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        given = arguments, keywords or {}
        if tree_any_only(torch.Tensor, self._is_exposed, given):
            given = tree_map_only(
                torch.Tensor, lambda x: Moving(x, self._watch) if self._is_exposed(x) else x, given
            )
        if function == _SET_DATA and tree_any_only(Moving, lambda _: True, given):
            self._watch.refuse(exit_error("it assigns to a tensor's data"))
        return function(*given[0], **given[1])
