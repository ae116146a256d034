"""The gradient of an answer's probability in the embeddings of the instruction."""

import math

import numpy as np
import torch

from iclbounds.adapters.huggingface import _noise
from iclbounds.adapters.huggingface._checked import CheckedPasses
from iclbounds.adapters.huggingface._embeddings import Edit
from iclbounds.adapters.huggingface._network import Network, token_log_probs
from iclbounds.adapters.huggingface._rows import Row, prompt_row
from iclbounds.adapters.huggingface.devices import is_out_of_memory
from iclbounds.adapters.results import InstructionGradient
from iclbounds.adapters.tokens import Encoded
from iclbounds.core.errors import InputError


def instruction_gradient(passes: CheckedPasses, prompt: Encoded) -> InstructionGradient:
    """Run one forward and one backward pass, which leave the parameters' gradients alone."""
    if not prompt.instruction_slots:
        raise InputError("the prompt needs an instruction with at least one token, and has none")
    network, row = passes.network, prompt_row(prompt)
    slots = list(prompt.instruction_slots)
    with passes.measuring():
        log_prob, embeddings, gradient = _differentiate(network, row)
        inside = torch.zeros_like(gradient)
        inside[0, slots] = gradient[0, slots]
        norms = gradient[0, slots].cpu().double().norm(dim=-1)
        whole = float(norms.norm())
        if not math.isfinite(whole):
            raise InputError(f"the model's gradient is not finite in {network.dtype}; try float32")
        if passes.is_due("gradient", 1, 1):
            reach = float(embeddings[0, slots].float().norm())
            if whole == 0:  # then no direction may change the answer
                inside[0, slots] = embeddings[0, slots].flip(-1)
            _check_slope(network, row, inside, whole, reach)
            passes.record("gradient", 1, 1, passed=True)
    return InstructionGradient(log_prob, math.exp(log_prob) * whole, whole, float(norms.mean()))


def _total(network: Network, row: Row, edit: Edit) -> torch.Tensor:
    return token_log_probs(next(network.logits([row], edit)), row.targets).sum()


def _differentiate(network: Network, row: Row) -> tuple[float, torch.Tensor, torch.Tensor]:
    """Return ln p, the input embeddings, and the gradient in them."""
    leaves: list[torch.Tensor] = []

    def make_leaf(embeddings: torch.Tensor) -> torch.Tensor:
        leaves.append(embeddings.detach().requires_grad_())
        return leaves[-1].clone()  # some models scale their embeddings in place

    with torch.inference_mode(False), torch.enable_grad():
        total = _total(network, row, make_leaf)
        try:
            (gradient,) = torch.autograd.grad(total, leaves[-1])
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            raise InputError(f"{network.architecture.name} has no gradient: {error}") from error
    return float(total.detach()), leaves[-1].detach(), gradient


def _check_slope(
    network: Network, row: Row, direction: torch.Tensor, slope: float, reach: float
) -> None:
    """Refuse a gradient that no finite difference bears out, as when a layer has no backward."""
    unit = torch.nn.functional.normalize(direction.float().flatten(1), eps=1e-30).view(
        direction.shape
    )
    noise = _noise.allowance(network, row)

    def moved(step: float) -> float:
        return float(_total(network, row, lambda each: (each + step * unit).to(each.dtype)))

    # Short steps drown in rounding and long ones bend, so the shortest that shows has to agree.
    for step in reach * 2.0 ** np.arange(-12, -2):
        expected, found = 2 * step * slope, moved(step) - moved(-step)
        if max(expected, abs(found)) > 4 * noise:
            if abs(found - expected) <= noise + expected / 2:
                return
            raise InputError(
                f"{network.architecture.name}'s gradient has the norm {slope:.3g}, and forward "
                f"passes give {found / (2 * step):.3g}; some layer, such as a quantised one, "
                "passes no gradient on"
            )
