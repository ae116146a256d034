"""Records the operations of one call to a torch function, with its constants in float64."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from iclbounds.core.errors import UntraceableError
from iclbounds.tracing import rules
from iclbounds.tracing.graph import Graph, Step, leaves, mapped

aten = torch.ops.aten

#: These read only the shape of their first argument.
_LIKE = {
    *("empty_like", "zeros_like", "ones_like", "full_like"),
    *("new_empty", "new_zeros", "new_ones", "new_full"),
}
#: These hand a tensor's numbers to Python without an operation that could be recorded.
_EXITS = {"tolist", "numpy", "__array__", "__dlpack__"}
#: These do so with the tensors in a list.
_COPIES = {"tensor", "as_tensor", "asarray", "new_tensor"}


def _memory(tensor: torch.Tensor) -> Hashable:
    return tensor.untyped_storage()  # one object for all views, whatever their address


def _view(tensor: torch.Tensor) -> Hashable:
    return _memory(tensor), tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def _addresses(tensor: torch.Tensor) -> torch.Tensor:
    """Return where in its memory each entry of a tensor lies."""
    everywhere = torch.arange(tensor.untyped_storage().nbytes() // tensor.element_size())
    return everywhere.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _as_float64(value: Any) -> Any:
    return value.double() if torch.is_tensor(value) and value.is_floating_point() else value


class _Write(NamedTuple):
    """A tensor that was made or changed, and its value then: a constant or a Step."""

    tensor: torch.Tensor
    value: Any


class _Recorder(TorchDispatchMode):
    """Runs each operation, and keeps its value as a float64 constant or as a step.

    A tensor is known by its place in memory, so a write through one view reaches all the others.
    """

    def __init__(self, t: torch.Tensor, device: torch.device) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.t, self.device = Step(None, (), {}, ()), device
        self.steps: list[Step] = []
        self._writes: dict[Hashable, list[_Write]] = {}
        self._known: dict[Hashable, tuple[_Write, int]] = {}  # with how many writes it has seen
        self._keep(t, self.t, is_write=True)

    def _keep(self, tensor: torch.Tensor, value: Any, *, is_write: bool) -> None:
        entry = _Write(tensor.detach(), value)  # holding it keeps its memory from being reused
        if is_write:
            self._writes.setdefault(_memory(tensor), []).append(entry)
        self._known[_view(tensor)] = entry, len(self._writes.get(_memory(tensor), ()))

    def _widened(self, value: Any) -> Any:
        if isinstance(value, torch.dtype) and value.is_floating_point:
            return torch.float64
        return self.device if isinstance(value, torch.device) else value

    def value(self, tensor: Any) -> Any:
        """Return what a tensor now holds, and any other argument as float64 needs it."""
        if not isinstance(tensor, torch.Tensor):
            return self._widened(tensor)
        writes = self._writes.get(_memory(tensor), []) if tensor.numel() else []
        entry, seen = self._known.get(_view(tensor), (None, 0))
        if entry is None:
            wide = self._widened(tensor.dtype)
            value = (
                tensor.detach().to(self.device).to(wide, copy=bool(writes) or tensor.is_inference())
            )
        else:
            value = entry.value
        for write in writes[seen:]:
            value = self._apply(
                rules.overwrite, [value, write.value, self._sources(tensor, write)], {}, tensor
            )
        self._keep(tensor, value, is_write=False)
        return value

    def _sources(self, tensor: torch.Tensor, write: _Write) -> torch.Tensor:
        """Return which entry of a write each entry of `tensor` is, or −1."""
        by_address = torch.full((tensor.untyped_storage().nbytes() // tensor.element_size(),), -1)
        by_address[_addresses(write.tensor).flatten()] = torch.arange(write.tensor.numel())
        return by_address[_addresses(tensor)].to(self.device)

    def _apply(self, operation: Any, arguments: Any, keywords: Any, like: Any) -> Any:
        """Return the operation's value, or a list of them, where `like` is its real result."""
        if not any(isinstance(each, Step) for each in leaves((arguments, keywords))):
            return mapped(_as_float64, operation(*arguments, **keywords))
        if isinstance(like, torch.Tensor):
            steps = [Step(operation, tuple(arguments), keywords, tuple(like.shape))]
        else:
            steps = [
                Step(operation, tuple(arguments), keywords, tuple(each.shape), place)
                for place, each in enumerate(like)
            ]
        self.steps += steps
        return steps[0] if isinstance(like, torch.Tensor) else steps

    def _pure(self, operation: Any, target: Any) -> Any:
        """Return the form of an operation that returns its result, and changes nothing."""
        name = operation.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in operation.tags:
            raise UntraceableError(
                f"the function draws random numbers, in {operation}; switch off dropout and "
                "sampling, as module.eval() does"
            )
        if name in ("detach", "detach_"):  # the value still moves with t, whatever autograd thinks
            return aten.alias.default
        if name == "transpose_":  # whose overload has another name
            return aten.transpose.int
        if not operation._schema.is_mutable:
            return operation
        pure = getattr(getattr(aten, name.removesuffix("_"), None), operation._overloadname, None)
        if pure is None or pure._schema.is_mutable:
            raise UntraceableError(
                f"the operation {operation} writes into a tensor, and has no rule"
            )
        if _memory(target) not in self._writes and torch.Tag.inplace_view not in operation.tags:
            raise UntraceableError(
                f"the function changes a tensor that it did not make, in {operation}, so it may "
                "differ from call to call; clone that tensor first"
            )
        return pure

    def __torch_dispatch__(
        self, operation: Any, _types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        if operation.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
            with self:  # inference mode hands these over whole
                return operation.decompose(*arguments, **keywords)
        name = operation.overloadpacket.__name__
        pure = self._pure(operation, arguments[0] if arguments else None)
        values, options = mapped(self.value, (arguments, keywords))
        if name in _LIKE and isinstance(values[0], Step):
            values[0] = torch.zeros(values[0].shape, dtype=torch.float64, device=self.device)
        moves = any(isinstance(each, Step) for each in leaves((values, options)))
        if moves:
            rules.refuse_unknown(pure, values, options)
        elif name == "lift_fresh":
            values[0] = values[0].clone()
        given = {_memory(each) for each in leaves(arguments) if isinstance(each, torch.Tensor)}
        result = operation(*arguments, **keywords)
        tensors = [each for each in leaves(result) if isinstance(each, torch.Tensor)]
        if not tensors:
            return result
        if moves and not all(each.is_floating_point() for each in tensors):
            raise rules.branch_error(operation)
        takes_dtype = any(x.name == "dtype" and x.kwarg_only for x in pure._schema.arguments)
        if takes_dtype and tensors[0].is_floating_point():
            options["dtype"] = torch.float64
        found = self._apply(pure, values, options, result)
        is_change = operation._schema.is_mutable and torch.Tag.inplace_view not in operation.tags
        for tensor, value in zip(leaves(result), leaves(found), strict=True):
            if isinstance(tensor, torch.Tensor):
                is_new = _memory(tensor) not in given or name == "lift_fresh"
                self._keep(tensor, value, is_write=is_new or is_change)
        return result


class _Exits(TorchFunctionMode):
    """Shows the recorder a number that leaves torch. It also turns off fused transformer layers."""

    def __torch_function__(
        self, function: Any, _types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        lists = [each for each in arguments if isinstance(each, list | tuple)]
        for each in leaves(arguments[0] if name in _EXITS else lists if name in _COPIES else []):
            if isinstance(each, torch.Tensor):
                each.sum().item()
        return function(*arguments, **(keywords or {}))


def record(function: Callable[[torch.Tensor], torch.Tensor], device: torch.device) -> Graph:
    """Return the graph of a function from t, a float64 scalar, to a tensor with one axis."""
    if device.type == "mps":
        raise UntraceableError(
            "a certificate needs float64, which MPS lacks; move the model to the CPU"
        )
    with torch.inference_mode(False), torch.no_grad():
        t = torch.tensor(0.5, dtype=torch.float64, device=device)
        recorder = _Recorder(t, device)
        with sdpa_kernel(SDPBackend.MATH), _Exits(), recorder:
            output = function(t) + 0 * t  # so that even a constant is a step
        return Graph(recorder.t, recorder.steps, recorder.value(output), device)
