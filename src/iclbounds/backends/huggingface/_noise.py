"""Measures how far rounding moves a model's log-probabilities, which its dtype does not tell."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import torch

from iclbounds.backends.huggingface._embeddings import Edit
from iclbounds.backends.huggingface._network import Network
from iclbounds.backends.huggingface._rows import Row, Slots
from iclbounds.core.checks import Floats

# A gap below this many nats needs no explanation.
NEGLIGIBLE = 1e-4
# One token's gap, and a whole vocabulary's, in units of the noise's root mean square.
TOKEN_MARGIN, VOCABULARY_MARGIN = 6.0, 3.0
# A mixture of experts rounds its way to another expert in only some of the draws.
_DRAWS = 6
# Enough to change the last ten bits in float32, with a square that is still below its rounding.
_LEAST_JITTER = 2.0**-14
_SHORT_PASS = 32


def distributions(network: Network, rows: list[Row], edit: Edit | None = None) -> torch.Tensor:
    """Return the first row's log-probabilities, over the whole vocabulary, at each read."""
    return next(network.logits(rows, edit)).log_softmax(dim=-1)


def distance(a: torch.Tensor, b: torch.Tensor) -> Floats:
    """Return, for each read, the root mean square of a − b; tokens ruled out in both count 0."""
    return (a - b).nan_to_num(nan=0.0).square().mean(dim=-1).sqrt().cpu().double().numpy()


def _jitter(amplitude: float, seed: int) -> Edit:
    def edit(embeddings: torch.Tensor) -> torch.Tensor:
        signs = np.random.default_rng(seed).choice(np.array([-1, 1], np.float32), embeddings.shape)
        return embeddings + embeddings * torch.as_tensor(amplitude * signs).to(embeddings)

    return edit


def _estimates(network: Network, row: Row, *, in_company: bool) -> Iterator[Floats]:
    """Yield estimates of the noise at each read, each at least the one before.

    The embeddings are moved a little in opposite directions. The model's smooth response cancels
    in the mean of the two, and rounding is left. Another row in the batch adds the rounding that
    comes from other kernels, and from quantised layers that scale by the whole batch.
    """
    centre = distributions(network, [row])
    amplitude = max(network.epsilon, _LEAST_JITTER)
    noise = np.zeros(len(row.reads))
    for seed in range(_DRAWS):
        up, down = (
            distributions(network, [row], _jitter(a, seed)) for a in (amplitude, -amplitude)
        )
        noise = np.maximum(noise, distance((up + down) / 2, centre))
        if in_company and 2 * len(row) <= max(network.batch_size.tokens, _SHORT_PASS):
            tokens = np.random.default_rng(seed).choice(row.slots.tokens[0], len(row))
            slots = Slots(np.array([tokens, tokens]), row.slots.positions, row.slots.present)
            beside = distributions(network, [row, dataclasses.replace(row, slots=slots)])
            noise = np.maximum(noise, distance(beside, centre))
        yield noise


def measure(network: Network, row: Row) -> Floats:
    """Return a first estimate of the noise at each of the row's reads, in nats."""
    return next(_estimates(network, row, in_company=False))


def allowance(network: Network, row: Row) -> float:
    """Return how far rounding can move the sum of the row's log-probabilities."""
    return float(np.maximum(NEGLIGIBLE, TOKEN_MARGIN * measure(network, row)).sum())


def explains(
    network: Network,
    row: Row,
    gaps: Floats,
    *,
    margin: float = TOKEN_MARGIN,
    in_company: bool = True,
) -> bool:
    """Return whether rounding can account for these gaps at the row's reads."""
    if np.all(gaps <= NEGLIGIBLE):
        return True
    return any(
        np.all(gaps <= np.maximum(NEGLIGIBLE, margin * noise))
        for noise in _estimates(network, row, in_company=in_company)
    )
