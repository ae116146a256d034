"""The gradient of an answer's probability in the embeddings of the instruction."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from iclbounds.adapters._network import Network, token_log_probs
from iclbounds.adapters._tokens import Encoded
from iclbounds.core.errors import InputError


@dataclass(frozen=True)
class InstructionGradient:
    """The result of `LanguageModel.instruction_gradient`. Conclusions can turn on the norm used.

    Attributes
    ----------
    log_prob : float
        ln p, as `LanguageModel.log_prob` gives it.
    prob_norm : float
        ‖∇p‖ over all instruction tokens, the left side of Eq. 29. It is also small when p is.
    log_prob_norm : float
        ‖∇ ln p‖.
    token_norm : float
        The mean over the instruction's tokens of each one's ‖∇ ln p‖.
    """

    log_prob: float
    prob_norm: float
    log_prob_norm: float
    token_norm: float


def instruction_gradient(network: Network, prompt: Encoded) -> InstructionGradient:
    """Run one forward and one backward pass, which leave the parameters' gradients alone."""
    if not prompt.instruction_slots:
        raise InputError("the prompt needs an instruction with at least one token, and has none")
    fed = prompt.tokens[:-1]
    with torch.inference_mode(False), network.measuring(gradients=True):
        embeddings = network.embed([fed]).detach().requires_grad_()
        inputs = {"inputs_embeds": embeddings, "attention_mask": network.tensor([[1] * len(fed)])}
        (logits,) = network.logits(inputs, [np.arange(len(prompt.context) - 1, len(fed))])
        total = token_log_probs(logits, prompt.answer).sum()
        (gradient,) = torch.autograd.grad(total, embeddings)
    norms = gradient[0, list(prompt.instruction_slots)].cpu().double().norm(dim=-1)
    log_prob, whole = float(total.detach()), float(norms.norm())
    if not math.isfinite(whole):
        raise InputError(f"the model's gradient is not finite in {network.dtype}; try float32")
    return InstructionGradient(log_prob, math.exp(log_prob) * whole, whole, float(norms.mean()))
