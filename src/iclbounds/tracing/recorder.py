"""Records the operations of one call to a torch function, with its constants in float64."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from iclbounds.core.errors import InputError, UntraceableError
from iclbounds.core.memory import is_out_of_memory
from iclbounds.tracing import rules
from iclbounds.tracing.contents import Contents, memory_of
from iclbounds.tracing.graph import Graph, Step, leaves, mapped
from iclbounds.tracing.moving import Masking, Moving, Watch, exit_error
from iclbounds.tracing.unused import without_unused

aten = torch.ops.aten

#: The choice of attention kernels is the whole process's, so two recordings must not interleave.
_ONE_AT_A_TIME = threading.RLock()

#: These read only the shape of their first argument.
_LIKE = {
    *("empty_like", "zeros_like", "ones_like", "full_like"),
    *("new_empty", "new_empty_strided", "new_zeros", "new_ones", "new_full"),
}
#: The results of these follow from the bytes of a tensor, and not from its values.
_READS_MEMORY = {"lift_fresh", "as_strided", "_reshape_alias", "set"}
_UNINITIALISED = {"empty", "empty_strided", "empty_like", "new_empty", "new_empty_strided"}
#: A value in float64 need not be laid out as its tensor is, so a view of it may have to copy.
_SAME_VALUES = {
    aten.detach.default: aten.alias.default,  # it still moves with t, whatever autograd thinks
    aten.view.default: aten.reshape.default,
    aten._unsafe_view.default: aten.reshape.default,
}


def _signature(operation: Any) -> list[tuple[str, str]]:
    return [(each.name, str(each.type)) for each in operation._schema.arguments]


@functools.cache
def _pure(operation: Any) -> Any:
    """Return the form of an operation that returns its result, and changes nothing."""
    if torch.Tag.nondeterministic_seeded in operation.tags:
        raise UntraceableError(
            f"the function draws random numbers, in {operation}; switch off dropout and "
            "sampling, as module.eval() does"
        )
    if not operation._schema.is_mutable:
        return _SAME_VALUES.get(operation, operation)
    # The overloads' names do not match: pow_.Scalar belongs to pow.Tensor_Scalar.
    forms = getattr(aten, rules.name_of(operation).removesuffix("_"), None)
    for form in (getattr(forms, name) for name in forms.overloads()) if forms else ():
        if not form._schema.is_mutable and _signature(form) == _signature(operation):
            return _SAME_VALUES.get(form, form)
    raise UntraceableError(
        f"the operation {operation} writes into a tensor in place, and there is no rule for "
        "certifying it; use its out-of-place form, or estimate the slope with sample_path"
    )


def _tensors(values: Any) -> list[torch.Tensor]:
    return [each for each in leaves(values) if isinstance(each, torch.Tensor)]


def _moves(values: Any) -> bool:
    return any(isinstance(each, Step) for each in leaves(values))


class _Recorder(TorchDispatchMode):
    """Runs each operation for its result's layout, and keeps its value as a constant or a step."""

    def __init__(self, t: torch.Tensor, watch: Watch) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.t, self._device, self._watch = Step(None, (), {}, (), t.dtype), t.device, watch
        self.steps: list[Step] = []
        self.contents = Contents(t.device, self._overwritten)
        self.contents.keep(t, self.t, is_write=True)

    def value(self, argument: Any) -> Any:
        """Return what a tensor now holds, and any other argument as float64 needs it."""
        if isinstance(argument, torch.Tensor):
            return self.contents.value(argument)
        if isinstance(argument, torch.dtype) and argument.is_floating_point:
            return torch.float64
        return self._device if isinstance(argument, torch.device) else argument

    def _overwritten(self, old: Any, new: Any, sources: torch.Tensor, like: torch.Tensor) -> Any:
        if not _moves([old, new]):
            return rules.overwrite(old, new, sources)
        return self._steps(rules.overwrite, [old, new, sources], {}, like)[0]

    def _steps(self, operation: Any, values: Any, options: Any, result: Any) -> list[Step]:
        """Return a step for each tensor of the operation's real result."""
        places = [None] if isinstance(result, torch.Tensor) else range(len(result))
        steps = [
            Step(operation, tuple(values), options, tuple(each.shape), each.dtype, place)
            for place, each in zip(places, _tensors(result), strict=True)
        ]
        self.steps += steps
        return steps

    def _constants(self, operation: Any, values: Any, options: Any, result: Any) -> list[Any]:
        """Return each tensor of the result, worked out in float64 where that has a meaning."""
        tensors, name = _tensors(result), rules.name_of(operation)
        reads_memory = name in _READS_MEMORY or operation is aten.view.dtype
        if reads_memory or not any(each.is_floating_point() for each in tensors):
            return [self.contents.stored(each, copy=True) for each in tensors]
        found = _tensors(operation(*values, **options))
        if name in _UNINITIALISED:  # so that no result can rest on what happened to be there
            return [each.fill_(torch.nan) for each in found]
        return [each.double() if each.is_floating_point() else each for each in found]

    def _recorded(self, operation: Any, arguments: Any, keywords: Any) -> Any:
        """Run an operation on ordinary tensors, and return its result and whether that moves."""
        name, pure = rules.name_of(operation), _pure(operation)
        values, options = mapped(self.value, (arguments, keywords))
        if name in _LIKE and isinstance(values[0], Step):
            values[0] = torch.zeros(values[0].shape, dtype=torch.float64, device=self._device)
        if name in ("_softmax", "_log_softmax"):  # on CUDA it may widen float16, and no other type
            values[2] = False
        if moves := _moves((values, options)):
            for each in leaves((values, options)):
                if isinstance(each, Step) and not each.dtype.is_floating_point:
                    raise rules.branch_error(f"the indices of {each.operation}")
            rules.refuse_unknown(pure, values, options)
        read = _tensors((arguments, keywords))
        is_change = operation._schema.is_mutable and torch.Tag.inplace_view not in operation.tags
        if is_change:
            self.contents.refuse_unclear_write(operation, read[0], read[1:], moves=moves)
        rounded = _rounded_constants(arguments, values) if moves else {}
        result = operation(*arguments, **keywords)
        if not (tensors := _tensors(result)):
            return result, False
        if moves and not tensors[0].is_floating_point():
            raise rules.branch_error(operation)
        takes_dtype = any(x.name == "dtype" and x.kwarg_only for x in pure._schema.arguments)
        if takes_dtype and tensors[0].is_floating_point():
            options["dtype"] = torch.float64
        found: list[Any] = (self._steps if moves else self._constants)(
            pure, values, options, result
        )
        given = set(map(memory_of, read))
        for tensor, value in zip(tensors, found, strict=True):
            is_new = memory_of(tensor) not in given or name == "lift_fresh"
            self.contents.keep(tensor, value, is_write=is_new or is_change)
            if moves:
                value.rounded_constants = rounded
        return result, moves

    def __torch_dispatch__(
        self, operation: Any, _types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        if operation.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
            with self:  # inference mode hands these over whole
                return operation.decompose(*arguments, **keywords)
        try:
            result, moves = self._recorded(operation, *mapped(_hidden, (arguments, keywords)))
        except UntraceableError as error:
            self._watch.refuse(error)
        if operation._schema.is_mutable:
            if isinstance(arguments[0], Moving) and torch.Tag.inplace_view in operation.tags:
                arguments[0].follow_layout()
            return result if result is None else arguments[0]
        if not moves:
            return result
        if isinstance(result, torch.Tensor):
            return Moving(result, self._watch)
        return type(result)(Moving(each, self._watch) for each in result)


def _hidden(value: Any) -> Any:
    return value.hidden if isinstance(value, Moving) else value


def _rounded_constants(arguments: Any, values: Any) -> dict[int, torch.Tensor]:
    """Return the function's own numbers for each constant that differs from them, by its id."""
    pairs = zip(leaves(arguments), leaves(values), strict=True)
    return {
        id(wide): own.to(wide.device, copy=True)
        for own, wide in pairs
        if isinstance(wide, torch.Tensor) and not torch.equal(own.to(wide.device), wide)
    }


def record(function: Callable[[torch.Tensor], torch.Tensor], device: torch.device) -> Graph:
    """Return the graph of a function from t, a float64 scalar, to a tensor with one axis.

    The function must be known to run on ordinary tensors, so that a failure is the recording's.
    """
    if device.type == "mps":
        raise UntraceableError(
            "a certificate needs float64, which MPS lacks; move the model to the CPU"
        )
    with torch.inference_mode(False), torch.no_grad():
        # Even the hidden tensors tell nothing of t.
        hidden_t, watch = torch.tensor(torch.nan, dtype=torch.float64, device=device), Watch()
        recorder, t = _Recorder(hidden_t, watch), Moving(hidden_t, watch)
        try:
            with (
                _ONE_AT_A_TIME,
                sdpa_kernel(SDPBackend.MATH),
                Masking(recorder.contents.holds_moving, watch),
                recorder,
            ):
                output = function(t) + 0 * t  # so that even a constant is a step
        except Exception as error:  # the function may raise anything
            if watch.refusal is None and (isinstance(error, InputError) or is_out_of_memory(error)):
                raise
            watch.refusal = watch.refusal or exit_error(f"it failed with {error!r}")
        finally:
            watch.thread = None
        if watch.refusal is not None:
            raise watch.refusal
        result = recorder.value(_hidden(output))
        del recorder.contents  # their cycle would keep the weights' copies until a full collection
        return without_unused(Graph(recorder.t, recorder.steps, result, device))
