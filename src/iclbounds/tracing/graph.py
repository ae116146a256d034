"""A recorded function of one number, as steps that can be run again in float64 or on models."""

import functools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from iclbounds.approx.taylor.model import TaylorModel
from iclbounds.core.checks import Floats

_STEEP_AT_ZERO = (torch.ops.aten.log.default, torch.ops.aten.sqrt.default)
_ROW_BY_ROW = (torch.ops.aten.mm.default, torch.ops.aten.addmm.default)
_POINTS_PER_PASS = 40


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


@dataclass
class _Several:
    """A step's value at each of several t."""

    values: Sequence[torch.Tensor]


def _side_by_side(
    call: Callable[..., Any], count: int, step: Step, *arguments: Any, **keywords: Any
) -> _Several:
    """Run a step at `count` values of t.

    Reading a large model's weights takes longer than using them, so all the rows share one product.
    """
    if step.operation in _ROW_BY_ROW and step.inputs == [step.arguments[-2]]:
        *bias, rows, weights = arguments
        if all(each.ndim < 2 for each in bias):
            joined = call(step, *bias, torch.cat(list(rows.values)), weights, **keywords)
            return _Several(joined.tensor_split(count))

    def one(place: int) -> torch.Tensor:
        given, options = mapped(
            lambda x: x.values[place] if isinstance(x, _Several) else x, (arguments, keywords)
        )
        return call(step, *given, **options)

    return _Several([*map(one, range(count))])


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

    def _stacked(
        self, t: Sequence[torch.Tensor], call: Callable[..., Any], deadline: float = float("inf")
    ) -> torch.Tensor:
        side_by_side = functools.partial(_side_by_side, call, len(t))
        return torch.stack(list(self.run(_Several(t), side_by_side, deadline).values))

    def values_at_each(self, t: Floats, deadline: float) -> Floats:
        """Return a row for each t, as `values` gives it."""
        batches = torch.split(self._tensor(t), _POINTS_PER_PASS)
        found = [self._stacked(each.unbind(), Step.call, deadline) for each in batches]
        return torch.cat(found).cpu().numpy()

    def values_and_slopes(
        self, t: Iterable[float], count: int, call: Callable[..., Any], branch: int | None = None
    ) -> tuple[Floats, Floats]:
        """Return the output's first entries at each t, and one's derivative, or the largest's."""
        with torch.inference_mode(False), torch.enable_grad():
            points = [self._tensor(each).requires_grad_() for each in t]
            outputs = self._stacked(points, call)[:, :count]
            chosen = [row[row.argmax() if branch is None else branch] for row in outputs]
            slopes = torch.stack(torch.autograd.grad(chosen, points))
        return outputs.detach().cpu().numpy(), slopes.cpu().numpy()

    def variable(self, centers: Floats, radii: Floats, order: int) -> TaylorModel:
        """Return t as a model on a batch of discs, on the graph's device."""
        return TaylorModel.variable(self._tensor(centers), radii, order)
