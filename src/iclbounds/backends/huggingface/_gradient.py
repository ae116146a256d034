"""The gradient of an answer's probability in the embeddings of the instruction."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from iclbounds.backends.huggingface import _noise, _routing
from iclbounds.backends.huggingface._checked import CheckedPasses
from iclbounds.backends.huggingface._embeddings import Edit
from iclbounds.backends.huggingface._network import Network, token_log_probs
from iclbounds.backends.huggingface._rows import Row, prompt_row
from iclbounds.backends.results import InstructionGradient
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.memory import is_out_of_memory
from iclbounds.text.tokens import Encoded

# A backward pass keeps every layer's activations.
_SHARE_OF_A_PASS = 0.25
# The midpoints of five equal parts of a central difference, in steps.
_ALONG_A_STEP = (-0.8, -0.4, 0.0, 0.4, 0.8)


class _Differentiated(NamedTuple):
    """One row's answer, its input embeddings, and the gradient of ln p in them."""

    log_probs: Floats
    embeddings: torch.Tensor
    gradient: torch.Tensor


def instruction_gradients(
    passes: CheckedPasses, prompts: Sequence[Encoded]
) -> list[InstructionGradient]:
    """Run forward and backward passes, which leave the parameters' gradients alone."""
    if not all(prompt.instruction_slots for prompt in prompts):
        raise InputError("the prompt needs an instruction with at least one token, and has none")

    def work() -> list[InstructionGradient]:
        rows, measure = list(map(prompt_row, prompts)), partial(_differentiate, passes.network)
        # In half precision, another row's company can move a gradient by several percent.
        is_precise = passes.network.epsilon <= torch.finfo(torch.float32).eps
        found = passes.in_batches(measure, rows, _SHARE_OF_A_PASS if is_precise else 0)
        return [_norms(passes, *each) for each in zip(prompts, found, strict=True)]

    return passes.attempt(work)


def _norms(passes: CheckedPasses, prompt: Encoded, found: _Differentiated) -> InstructionGradient:
    network, slots = passes.network, list(prompt.instruction_slots)
    log_prob, norms = float(found.log_probs.sum()), found.gradient[slots].double().norm(dim=-1)
    if not math.isfinite(whole := float(norms.norm())):
        raise InputError(f"the model's gradient is not finite in {network.dtype}; try float32")
    if passes.is_due("gradient", 1, 1):
        own, inside = found.embeddings[slots], torch.zeros_like(found.gradient)
        # With no gradient at all, no direction may change the answer.
        inside[slots] = found.gradient[slots] if whole else own.flip(-1)
        reach = float(own.float().norm())
        with _routing.held(network):
            _check_slope(network, prompt_row(prompt), inside[None], whole, reach)
        passes.record("gradient", 1, 1, passed=True)
    return InstructionGradient(log_prob, math.exp(log_prob) * whole, whole, float(norms.mean()))


def _log_probs(network: Network, rows: Sequence[Row], edit: Edit) -> list[torch.Tensor]:
    pairs = zip(network.logits(rows, edit), rows, strict=True)
    return [token_log_probs(logits, row.targets) for logits, row in pairs]


def _differentiate(
    network: Network, rows: Sequence[Row], edit: Edit = lambda embeddings: embeddings
) -> list[_Differentiated]:
    """Differentiate the rows' sum. No row depends on another, so each gets its own gradient."""
    leaves: list[torch.Tensor] = []

    def make_leaf(embeddings: torch.Tensor) -> torch.Tensor:
        leaves.append(edit(embeddings).detach().requires_grad_())
        return leaves[-1].clone()  # some models scale their embeddings in place

    with torch.inference_mode(False), torch.enable_grad():
        by_row = _log_probs(network, rows, make_leaf)
        try:
            (gradient,) = torch.autograd.grad(torch.cat(by_row).sum(), leaves[-1])
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            raise InputError(f"{network.architecture.name} has no gradient: {error}") from error
    columns = rows, by_row, leaves[-1].detach().cpu(), gradient.cpu()
    return [
        _Differentiated(values.detach().cpu().double().numpy(), inputs[: len(row)], own[: len(row)])
        for row, values, inputs, own in zip(*columns, strict=True)
    ]


def _check_slope(
    network: Network, row: Row, direction: torch.Tensor, slope: float, reach: float
) -> None:
    """Refuse a gradient that no finite difference bears out, as when a layer has no backward."""
    unit = torch.nn.functional.normalize(direction.float().flatten(1), eps=1e-30).view(
        direction.shape
    )
    # The first pass, the unmoved one, picks the experts. An instruction with no gradient at all
    # does not reach the answer, so moving it cannot even change the rounding.
    noise = _noise.allowance(network, row) if slope else _noise.NEGLIGIBLE

    def move(step: float) -> Edit:
        return lambda inputs: (inputs + step * unit.to(inputs.device)).to(inputs.dtype)

    def moved(step: float) -> float:
        return float(_log_probs(network, [row], move(step))[0].sum())

    def bend(step: float) -> float:
        """Return the mean slope over the step as a share of that at its centre."""
        along = (_differentiate(network, [row], move(step * at))[0] for at in _ALONG_A_STEP)
        slopes = [float((each.gradient * unit).sum()) for each in along]
        centre = slopes[_ALONG_A_STEP.index(0)]
        return float(np.mean(slopes)) / centre if centre else 1.0

    def agree(found: float, expected: float) -> bool:
        return abs(found - expected) <= noise + abs(expected) / 2

    # Short steps drown in rounding and long ones bend, so the shortest that shows has to agree.
    for step in reach * 2.0 ** np.arange(-12, -2):
        expected, found = 2 * step * slope, moved(step) - moved(-step)
        if max(expected, abs(found)) > 4 * noise:
            # In half precision even that step can be long.
            if agree(found, expected) or agree(found, expected * bend(step)):
                return
            raise InputError(
                f"{network.architecture.name}'s gradient has the norm {slope:.3g}, but a finite "
                f"difference of forward passes gives {found / (2 * step):.3g}; some layer, such "
                "as a quantised one, does not propagate gradients"
            )
