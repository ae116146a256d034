"""Finds the entries that a recorded function's result never uses, and keeps them out of the way.

An ignored row may be singular, and the kinks of an unused token would only split the path.
"""

from typing import Any

import torch

from iclbounds.tracing import moves, rules
from iclbounds.tracing.graph import Graph, Step, differentiable_call, mapped

#: These never shrink a disc or a stretch, whatever their entries are.
_HARMLESS = {"neg", "add", "sub", "rsub", "mul", "lerp", "addcmul", "sum", "mean", "cumsum"}
_Used = dict[Step, torch.Tensor]


def _everything(step: Step, device: torch.device) -> torch.Tensor:
    return torch.ones(step.shape, dtype=torch.bool, device=device)


def _by_moving(step: Step, used: torch.Tensor) -> list[torch.Tensor]:
    """Let autograd tell where the used entries come from."""
    with torch.inference_mode(False), torch.enable_grad():
        marks = {x: _everything(x, used.device).double().requires_grad_() for x in step.inputs}
        given, options = mapped(
            lambda x: marks[x] if isinstance(x, Step) else x, (step.arguments, step.keywords)
        )
        result = differentiable_call(step, *given, **options)
        found = torch.autograd.grad(
            result, [*marks.values()], used.double(), materialize_grads=True
        )
    by_step = dict(zip(marks, found, strict=True))
    return [by_step[each] != 0 for each in step.inputs]


def _summed(used: torch.Tensor, like: Step) -> torch.Tensor:
    return used.sum_to_size(like.shape) > 0


def _read_by(step: Step, used: torch.Tensor) -> list[torch.Tensor]:
    """Return, for each of a step's inputs, the entries on which its used entries depend."""
    name, inputs = rules.name_of(step.operation), step.inputs
    found = [_everything(each, used.device) for each in inputs]
    first = step.arguments[0]
    if name in moves.NAMES:
        return _by_moving(step, used)
    if name in rules.MATRIX_PRODUCTS:
        *bias, a, b = step.arguments
        lines = [(a, used.any(-1, keepdim=True)), (b, used.any(-2, keepdim=True))]
        return [_summed(used, x) for x in bias if isinstance(x, Step)] + [
            line.expand(x.shape) for x, line in lines if isinstance(x, Step)
        ]
    if name == "nll_loss_forward" and isinstance(first, Step):
        _, target, _, _, ignored = step.arguments
        found[0] = ((target != ignored) & used)[..., None].expand(first.shape)
    elif (axes := rules.axes_of(step)) is not None:
        if isinstance(first, Step) and first.shape and not step.place:
            kept = [1 if i in axes else size for i, size in enumerate(first.shape)]
            along = (
                used.any(axes, keepdim=True) if used.shape == first.shape else used.reshape(kept)
            )
            found[0] = along.expand(first.shape)
    elif torch.Tag.pointwise in step.operation.tags or name in rules.KINKS:
        return [_summed(used, each) for each in inputs]
    return found


def without_unused(graph: Graph) -> Graph:
    """Return the same function, with 1 in the place of each unused entry where one could matter."""
    steps, used = graph.steps, {graph.output: _everything(graph.output, graph.device)}
    guarded: list[Step] = []
    for step in reversed(steps):
        name, inputs = rules.name_of(step.operation), step.inputs
        guarded.append(step)
        needs: _Used = {}
        for each, read in zip(inputs, _read_by(step, used[step]), strict=True):
            needs[each] = needs.get(each, read) | read
            used[each] = used.get(each, read) | read
        step.memo["n_used"] = int(sum(each.sum() for each in needs.values()))
        if name in {*_HARMLESS, *moves.NAMES, *rules.MATRIX_PRODUCTS}:
            continue
        stand_ins: dict[Any, Step] = {
            x: Step(torch.ops.aten.masked_fill.Scalar, (x, ~read, 1.0), {}, x.shape, x.dtype)
            for x, read in needs.items()
            if not read.all() and not rules.may_hold_a_logarithm(x, step)
        }
        step.arguments = tuple(
            stand_ins.get(x, x) if isinstance(x, Step) else x for x in step.arguments
        )
        guarded += stand_ins.values()
    return Graph(graph.t, guarded[::-1], graph.output, graph.device)
