"""Measures how far rounding moves a recorded function, by running it with its inputs jittered.

A function's size does not tell: 1 − q has the rounding of q, however small it is.
"""

import math
import sys
from collections.abc import Callable
from typing import Any

import torch

from iclbounds.tracing import moves, rules
from iclbounds.tracing.graph import Step, leaves, mapped

# float16 has as many digits as TF32.
_ROUNDS_LIKE = {"tf32": torch.float16, "bf16": torch.bfloat16}
#: These kernels cancel or underflow, so their error is a share of this size, and not of the result.
_INNER_SIZES: dict[str, Callable[[torch.Tensor], Any]] = {
    "_log_softmax": lambda _: 1.0,
    "logsumexp": lambda _: 1.0,
    "gelu": torch.abs,
    **dict.fromkeys(("exp", "sigmoid", "_softmax"), lambda _: 4 * sys.float_info.min),
}


def product_epsilon(dtype: torch.dtype, device: torch.device) -> float:
    """Return the relative rounding of a matrix product in this dtype, with TF32 counted."""
    if dtype == torch.float32 and device.type in ("cuda", "cpu"):
        # This follows `allow_tf32` too, which raises if it is read after this has been set.
        backend = torch.backends.cuda if device.type == "cuda" else torch.backends.mkldnn
        dtype = _ROUNDS_LIKE.get(backend.matmul.fp32_precision, dtype)
    return torch.finfo(dtype).eps


class Jitter:
    """Runs steps with random errors of the size of float64's rounding, or of their own dtypes'.

    Each use of a value gets an error of its own, so that none cancels.
    """

    def __init__(self, call: Callable[..., Any], device: torch.device, *, own_dtypes: bool) -> None:
        self._call, self._own_dtypes = call, own_dtypes
        self._generator = torch.Generator(device).manual_seed(0)

    def _errors(self, like: torch.Tensor) -> torch.Tensor:
        return torch.empty_like(like).normal_(generator=self._generator)

    def __call__(self, step: Step, *arguments: Any, **keywords: Any) -> torch.Tensor:
        """Return the step's value."""
        name, dtype = (
            rules.name_of(step.operation),
            step.dtype if self._own_dtypes else torch.float64,
        )
        epsilon = torch.finfo(dtype).eps
        if name in rules.MATRIX_PRODUCTS:
            # Each partial sum is rounded too, in float32 at least.
            of_sums = min(epsilon, torch.finfo(torch.float32).eps) * math.sqrt(
                rules.n_summands(step)
            )
            epsilon = max(product_epsilon(dtype, self._generator.device), of_sums / 2)
        recorded = leaves((step.arguments, step.keywords))

        def jittered(value: Any) -> Any:
            if isinstance(next(recorded), Step):
                return value if name in moves.NAMES else value * (1 + epsilon * self._errors(value))
            own = step.rounded_constants.get(id(value)) if self._own_dtypes else None
            return value if own is None else own.to(value.dtype)

        given, options = mapped(jittered, (arguments, keywords))
        result = self._call(step, *given, **options)
        if name in _INNER_SIZES:
            result = result + epsilon * _INNER_SIZES[name](given[0]) * self._errors(result)
        return result.to(dtype).double()
