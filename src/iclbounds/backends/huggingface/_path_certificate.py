"""Certifies a built-in loss along a path, by recording the model's own forward pass."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
import transformers

from iclbounds.backends.huggingface import _embeddings
from iclbounds.backends.huggingface._alignment import AlignedPath
from iclbounds.backends.huggingface._checked import CheckedPasses
from iclbounds.backends.huggingface._masks import attention_masks
from iclbounds.backends.huggingface._network import Network, token_log_probs
from iclbounds.backends.huggingface._rows import Batch, Row
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError, UntraceableError
from iclbounds.core.memory import is_out_of_memory
from iclbounds.paths.samples import CEILINGS, PathSamples
from iclbounds.tracing.certified import Search, refuse_other_values
from iclbounds.tracing.graph import mapped
from iclbounds.tracing.recorder import record


def _at(batch: Batch, t: torch.Tensor) -> Batch:
    """Return the batch with a tensor for t, which the recorder can follow."""
    moving: Any = copy.copy(batch)
    moving.t = moving.position_t = t.expand(batch.t.shape)
    return moving


def _log_q(network: Network, path: AlignedPath, t: torch.Tensor) -> torch.Tensor:
    """Return ln q of each distinct answer. Slots that do not move go first, into a cache."""
    row, shared = path.split()
    whole, t = Batch([row]), t.to(network.device)
    later = Batch(
        [Row(row.slots[shared:], row.t[shared:], row.reach[shared:], row.reads, row.targets)]
    )
    layers = network.architecture.local_layers
    has_windows = any(size and row.span > size for size in layers.values())

    def masks(batch: Batch, rows: slice, columns: slice) -> Any:
        found = attention_masks(batch, layers, network.dtype, network.device, finite=False)
        return mapped(lambda mask: mask[..., rows, columns], found)

    cache = transformers.DynamicCache()
    if shared:
        network.logits_after(
            cache,
            input_ids=network.tensor(whole.tokens[0, :, :shared]),
            position_ids=network.tensor(whole.positions[0, :, :shared]),
            attention_mask=masks(whole, slice(shared), slice(shared)),
            logits_to_keep=1,
        )
    moving = _at(later, t)
    mask_moves = path.fades or (has_windows and path.moves)
    with _embeddings.blending(network.tables, moving, None):
        logits = network.logits_after(
            cache,
            input_ids=network.tensor(np.maximum(later.tokens[0], 0)),
            position_ids=network.position_ids(moving if path.moves else later),
            attention_mask=masks(
                _at(whole, t) if mask_moves else whole, slice(shared, None), slice(None)
            ),
            logits_to_keep=row.reads - shared,  # a tensor would go to the first device of several
        )[0]
    if len(logits) == len(later.t[0]) != len(row.reads):  # the model ignores logits_to_keep
        logits = logits[row.reads - shared]
    by_token = token_log_probs(logits, row.targets).to(t)
    return torch.stack([part.sum() for part in by_token.split([*map(len, path.answers)])])


def _branches(loss: str, t: torch.Tensor, log_q: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Return smooth functions whose largest is the loss. Each `log_q` is of one model."""
    own, q = log_q[0], log_q[0].exp()
    if loss == "nll":
        return [-(1 - t) * own[0] - t * own[-1]]
    if loss == "reference":
        gaps = q - log_q[1].exp()
        sums = [*gaps, gaps.sum()] if len(gaps) > 1 else [gaps[0]]
        return [sign * each for each in sums for sign in (1, -1)]
    if len(q) == 1:
        return [1 - q[0]]
    # The fourth branch, 0, is never the largest, since q₀ + q₁ < 1.
    return [1 - t - q[0], t - q[1], 1 - q[0] - q[1]]


def refuse_too_large(networks: Sequence[Network]) -> None:
    """Refuse a model whose weights do not fit in float64, once as they are and once in size."""
    n_bytes = 16 * sum(each.numel() for net in networks for each in net.model.parameters())
    try:  # memory that is never written costs no time
        torch.empty(n_bytes, dtype=torch.uint8, device=networks[0].device)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            f"a certificate needs {n_bytes / 1e9:.3g} GB more on {networks[0].device}, for "
            "float64 copies of the weights, and that much memory is not available. Use a smaller "
            "model or a device with more memory, or sample the path without certify=True"
        ) from None


def certified(
    models: Sequence[tuple[CheckedPasses, AlignedPath]],
    loss: str,
    samples: PathSamples,
    search: Search,
) -> PathSamples:
    """Return the samples at their points in float64, with a certificate."""
    for passes, path in models:
        architecture = passes.network.architecture
        with passes.measuring():
            fault = passes.mask_fault(path.split()[0])
        if fault or architecture.virtual_tokens:
            cause = fault or "it has virtual tokens"
            raise InputError(f"{architecture.name} cannot be certified: {cause}")
    return search.certified(lambda: samples, lambda: _in_float64(models, loss, samples, search))


def _columns(outputs: Floats) -> Floats:
    """Return the loss, q₀ and q₁, from the branches and the two answers' log-probabilities."""
    return np.array([outputs[:-2].max(), *np.exp(outputs[-2:])])


def _in_float64(
    models: Sequence[tuple[CheckedPasses, AlignedPath]],
    loss: str,
    samples: PathSamples,
    search: Search,
) -> PathSamples:
    networks = [passes.network for passes, _ in models]

    def outputs(t: torch.Tensor) -> torch.Tensor:
        log_q = [_log_q(passes.network, path, t).to(t) for passes, path in models]
        return torch.stack([*_branches(loss, t, log_q), log_q[0][0], log_q[0][-1]])

    with ExitStack() as held:
        for network in networks:
            held.enter_context(network.measuring())
            held.enter_context(network.eager())
        try:
            graph = record(outputs, networks[0].device)
        except UntraceableError as error:
            if any(each.architecture.frequency_limits for each in networks):
                raise InputError(
                    "this model cannot be certified, so sample the path instead. The likely cause "
                    "is its long or dynamic rotary scaling, which changes the rotary frequencies "
                    "with the length of the prompt. Recording the model's operations stopped "
                    f"because {error}"
                ) from error
            raise
    at_samples = graph.values_at_each(samples.t, search.deadline)
    recorded, n_branches = np.array([*map(_columns, at_samples)]), at_samples.shape[1] - 2
    own = np.transpose([samples.loss, samples.q0, samples.q1])
    refuse_other_values(graph, samples.t, own, recorded, _columns)
    values, q0, q1 = recorded.T
    # With two answers the first branch leads at t = 0 and the second at 1, however small q is.
    leaders = {0.0: 0, 1.0: 1} if loss == "total_variation" and n_branches > 1 else {}
    metadata = {
        key: each for key, each in samples.metadata.items() if key not in ("noise", "converged")
    }
    return PathSamples(
        samples.t,
        values.clip(0, CEILINGS[loss]),
        metadata,
        q0=q0,
        q1=q1,
        certificate=search.certificate(graph, n_branches, samples.t, values, leaders),
    )
