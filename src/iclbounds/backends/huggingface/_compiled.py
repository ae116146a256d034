"""Takes `torch.compile` off one model for a while, since compiled code skips new hooks.

`torch.compiler.set_stance` would take it off every model in every thread.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

# Where torch.compile(module), module.compile() and accelerate's hooks keep what a call runs.
_CALLS = ("forward", "_compiled_call_impl", "_old_forward")


class CompiledCall(NamedTuple):
    """A module's attribute that holds a compiled function."""

    module: Any
    name: str
    function: Any


def _is_compiled(function: Any) -> bool:
    # Another decorator copies the mark from a compiled function, and has to stay on.
    original = getattr(function, "_torchdynamo_orig_callable", None)
    return original is not None and original is getattr(function, "__wrapped__", None)


def compiled_calls(model: Any) -> list[CompiledCall]:
    """Return what has been compiled of a model, whole or layer by layer."""
    return [
        CompiledCall(module, name, function)
        for module in model.modules()
        for name in _CALLS
        if _is_compiled(function := vars(module).get(name))
    ]


@contextmanager
def eager(calls: Sequence[CompiledCall]) -> Iterator[None]:
    """Run these calls as they were before they were compiled."""
    held = [vars(module)[name] for module, name, _ in calls]
    try:
        for module, name, function in calls:
            vars(module)[name] = function.__wrapped__
        yield
    finally:
        for (module, name, _), function in zip(calls, held, strict=True):
            vars(module)[name] = function
