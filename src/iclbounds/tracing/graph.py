"""A recorded function of one number, as steps that can be run again in float64 or on models."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from iclbounds.approx.taylor.model import TaylorModel
from iclbounds.core.checks import Floats

_STEEP_AT_ZERO = (torch.ops.aten.log.default, torch.ops.aten.sqrt.default)


@dataclass(eq=False)
class Step:
    """One operation whose result moves with t. Its arguments are constants and earlier steps."""

    operation: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    shape: tuple[int, ...]
    #: The type in which the function itself held the result.
    dtype: torch.dtype
    #: Which of the operation's results this is, if it has several.
    place: int | None = None
    #: The function's own numbers for each constant that differs from them, by the constant's id.
    rounded_constants: dict[int, torch.Tensor] = field(default_factory=dict)
    #: What its rule has worked out once, for every later piece.
    memo: dict[str, Any] = field(default_factory=dict)

    @property
    def inputs(self) -> list["Step"]:
        """The steps that it reads."""
        return [x for x in leaves((self.arguments, self.keywords)) if isinstance(x, Step)]

    def call(self, *arguments: Any, **keywords: Any) -> torch.Tensor:
        """Run the operation on plain tensors."""
        result = self.operation(*arguments, **keywords)
        return result if self.place is None else result[self.place]


def leaves(value: Any) -> Iterator[Any]:
    """Yield what nested lists, tuples and dicts hold."""
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """Return nested lists, tuples and dicts with each of their leaves changed."""
    if isinstance(value, dict):
        return {key: mapped(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [mapped(change, item) for item in value]
    return change(value)


def differentiable_call(step: Step, *arguments: Any, **keywords: Any) -> torch.Tensor:
    """Run a step in a form that autograd can follow."""
    given = mapped(lambda x: x.clone() if torch.is_tensor(x) and x.is_inference() else x, arguments)
    is_root = step.operation is torch.ops.aten.pow.Tensor_Scalar and 0 < given[1] < 1
    if is_root or step.operation in _STEEP_AT_ZERO:  # entries that stay at 0 would give 0/0
        given[0] = torch.where(given[0] == 0, given[0].detach(), given[0])
    if step.operation is torch.ops.aten.copy.default:
        return given[0].clone().copy_(given[1])
    return step.call(*given, **keywords)


class Graph:
    """The steps that lead from t to the output, in order."""

    def __init__(self, t: Step, steps: Sequence[Step], output: Step, device: torch.device) -> None:
        self.device, self.t, self.output = device, t, output
        self._schedule: list[tuple[Step, list[Step]]] = []  # each with the inputs that it uses last
        needed = {output}
        for step in reversed(steps):
            if step in needed:
                self._schedule.append((step, list(set(step.inputs) - needed)))
                needed.update(step.inputs)
        self._schedule.reverse()

    @property
    def steps(self) -> list[Step]:
        """Those that the output depends on."""
        return [step for step, _ in self._schedule]

    def run(self, t: Any, apply: Callable[..., Any], deadline: float = float("inf")) -> Any:
        """Return the output, where `apply(step, *arguments, **keywords)` gives a step's value."""
        values = {self.t: t}
        for step, finished in self._schedule:
            if time.monotonic() > deadline:
                raise TimeoutError
            given = step.arguments, step.keywords
            arguments, keywords = mapped(lambda x: values[x] if isinstance(x, Step) else x, given)
            values[step] = apply(step, *arguments, **keywords)
            for each in finished:
                del values[each]
        return values[self.output]

    def _tensor(self, t: float | Floats) -> torch.Tensor:
        return torch.tensor(t, dtype=torch.float64, device=self.device)

    def values(
        self, t: float, call: Callable[..., Any] = Step.call, deadline: float = float("inf")
    ) -> torch.Tensor:
        """Return the output of a plain pass in float64."""
        return self.run(self._tensor(t), call, deadline).cpu()

    def values_and_slope(
        self, t: float, count: int, call: Callable[..., Any], branch: int | None = None
    ) -> tuple[torch.Tensor, float]:
        """Return the output's first entries, and one's derivative: by default the largest's."""
        with torch.inference_mode(False), torch.enable_grad():
            point = self._tensor(t).requires_grad_()
            output = self.run(point, call)[:count]
            (slope,) = torch.autograd.grad(
                output[output.argmax() if branch is None else branch], point
            )
        return output.detach().cpu(), slope.item()

    def variable(self, centers: Floats, radii: Floats, order: int) -> TaylorModel:
        """Return t as a model on a batch of discs, on the graph's device."""
        return TaylorModel.variable(self._tensor(centers), radii, order)
