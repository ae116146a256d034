"""Holds a mixture of experts to the experts that it chose in one pass.

Its output jumps where a token changes experts. A gradient is the slope between such jumps, so a
finite difference measures it only if the choices stay.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from iclbounds.backends.huggingface._embeddings import hooked
from iclbounds.backends.huggingface._network import Network

# What routers choose by, with the names of its arguments. PhiMoE takes a maximum and a threshold.
_PICKS: dict[object, tuple[str, ...]] = {
    **dict.fromkeys([torch.topk, torch.Tensor.topk], ("input", "k", "dim")),
    **dict.fromkeys([torch.max, torch.Tensor.max], ("input", "dim")),
}
_THRESHOLDS = (torch.Tensor.gt, torch.Tensor.__gt__)


class _FirstChoices(TorchFunctionMode):
    """Notes the choices of the first pass, and repeats them in order in each later one."""

    def __init__(self) -> None:
        super().__init__()
        self._choices: list[torch.Tensor] = []
        self._made = 0

    def start_pass(self, _arguments: Any) -> None:
        self._made = 0

    def _first(self, choice: torch.Tensor) -> torch.Tensor:
        if self._made == len(self._choices):
            self._choices.append(choice)
        self._made += 1
        return self._choices[self._made - 1].clone()  # a model may change it in place

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result: Any = func(*args, **kwargs)
        if func in _THRESHOLDS and args[0].is_floating_point():
            return self._first(result)
        if func not in _PICKS or isinstance(result, torch.Tensor):
            return result
        given = dict(zip(_PICKS[func], args, strict=False)) | kwargs
        scores, dim, chosen = given["input"], given.get("dim", -1), self._first(result.indices)
        index = chosen if chosen.ndim == scores.ndim else chosen.unsqueeze(dim)
        return type(result)((scores.gather(dim, index).view_as(chosen), chosen))


@contextmanager
def held(network: Network) -> Iterator[None]:
    """Give every pass, all of one shape, the experts of the first."""
    choices = _FirstChoices()
    starts = hooked(network.model.register_forward_pre_hook, choices.start_pass)
    with network.eager(), starts, choices:
        yield
