"""One rule for every operation that only moves entries about, such as views, joins and masks.

Run on the entries' own numbers, such an operation shows where each one goes.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import torch

from iclbounds.approx.taylor.model import TaylorModel
from iclbounds.tracing.graph import Step, leaves, mapped

NAMES = {
    *("alias", "clone", "_to_copy", "copy", "reshape", "expand"),
    *("squeeze", "unsqueeze", "permute", "transpose", "t", "flip", "roll", "repeat", "diagonal"),
    *("slice", "select", "split", "split_with_sizes", "unsafe_split", "unbind", "unfold"),
    *("cat", "stack", "index", "index_select", "gather", "embedding", "take", "constant_pad_nd"),
    *("where", "masked_fill", "fill", "zero", "tril", "triu", "index_put", "overwrite"),
}


class _Plan(NamedTuple):
    """Where each entry of the result comes from, and the constants that fill the other places."""

    sources: torch.Tensor | None  # None if the entries stay in their order
    is_constant: torch.Tensor | None
    constants: torch.Tensor


def _plan(step: Step, arguments: Any, keywords: Any) -> _Plan:
    def run(sign: int) -> tuple[torch.Tensor, int]:
        count = 0

        def numbered(x: Any) -> Any:
            nonlocal count
            if not isinstance(x, TaylorModel):
                return x
            first, count = count + 1, count + math.prod(x.shape)
            numbers = torch.arange(first, count + 1, dtype=torch.float64, device=x.remainder.device)
            return (sign * numbers).reshape(x.shape)

        given, options = mapped(numbered, (arguments, keywords))
        return step.call(*given, **options).flatten(), count

    (numbers, count), (negated, _) = run(1), run(-1)
    is_constant = (numbers == negated) | numbers.isnan()
    sources = torch.where(is_constant, 0, numbers - 1).long()
    if is_constant.any():
        return _Plan(sources, is_constant, torch.where(is_constant, numbers, 0))
    stays = len(sources) == count and bool((sources.diff() == 1).all())
    return _Plan(None if stays else sources, None, numbers[:0])


def move(step: Step, *arguments: Any, **keywords: Any) -> TaylorModel:
    """Return the operation's result on models."""
    if "plan" not in step.memo:
        step.memo["plan"] = _plan(step, arguments, keywords)
    sources, is_constant, constants = step.memo["plan"]
    models = [x for x in leaves((arguments, keywords)) if isinstance(x, TaylorModel)]
    radius = functools.reduce(np.minimum, (x.radius for x in models))
    models, n_terms, n_discs = [x.within(radius) for x in models], models[0].order + 1, len(radius)

    def moved(parts: list[torch.Tensor]) -> torch.Tensor:
        rows = parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
        if not rows.numel():
            return rows.new_zeros(len(rows), math.prod(step.shape))
        if sources is not None:
            rows = rows.gather(1, sources.expand(len(rows), -1))
        return rows if is_constant is None else rows.masked_fill_(is_constant, 0)

    rows = moved([x.coefficients.reshape(n_terms * n_discs, math.prod(x.shape)) for x in models])
    remainder = moved([x.remainder.reshape(n_discs, math.prod(x.shape)) for x in models])
    if is_constant is not None:
        rows[:n_discs] += constants
    return TaylorModel(
        rows.reshape(n_terms, n_discs, *step.shape), remainder.reshape(n_discs, *step.shape), radius
    )
