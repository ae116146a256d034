"""Greedy decoding of many contexts in one row, in which a shared prefix is written once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import transformers

from iclbounds.backends.huggingface._masks import decoding_masks
from iclbounds.backends.huggingface._network import Network
from iclbounds.backends.huggingface._rows import Row

IsDone = Callable[[list[int]], bool]


class Decoded(NamedTuple):
    """What each branch wrote, the logits of its last token, and the slots that the row took."""

    written: list[list[int]]
    last_logits: list[torch.Tensor]
    n_slots: int


def decode_tree(network: Network, row: Row, room: int, is_done: Sequence[IsDone]) -> Decoded:
    """Continue from each of the row's reads. Every step adds one slot for each running branch."""
    # Made without the model's config, the cache keeps every slot; the masks apply its windows.
    cache, layers = transformers.DynamicCache(), network.architecture.local_layers
    tokens, positions, slots = row.slots.tokens[0], row.slots.positions[0], np.arange(len(row))
    sees = (slots[:, None] >= slots) & (slots[:, None] < row.reach)
    reads, running = row.reads, np.arange(len(row.reads))
    written: list[list[int]] = [[] for _ in running]
    last_logits: dict[int, torch.Tensor] = {}
    for step in range(room):
        masks = decoding_masks(sees, positions, layers, network.dtype, network.device)
        logits = network.cached_logits(tokens, positions[-len(tokens) :], masks, cache, reads)
        best = np.array(logits.argmax(dim=-1).tolist())
        for branch, token in zip(running, best.tolist(), strict=True):
            written[branch].append(token)
        has_ended = [is_done[branch](written[branch]) for branch in running.tolist()]
        goes_on = np.logical_not(has_ended) & (step + 1 < room)
        last_logits |= {running[i]: logits[i].clone() for i in np.flatnonzero(~goes_on)}
        if not goes_on.any():
            break
        parents, running, tokens = reads[goes_on], running[goes_on], best[goes_on]
        positions = np.append(positions, positions[-len(sees) :][parents] + 1)
        sees = np.hstack([sees[parents], np.eye(running.size, dtype=bool)])
        reads = np.arange(running.size)
    return Decoded(written, [last_logits[b] for b in range(len(written))], len(positions))
