"""Free-running greedy decoding."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import torch

from iclbounds.adapters._network import Network


def greedy_tokens(
    network: Network,
    contexts: Sequence[Sequence[int]],
    max_tokens: int,
    is_done: Sequence[Callable[[list[int]], bool]],
) -> list[list[int]]:
    """Return the likeliest next tokens of each context, until its `is_done` or a limit.

    `model.generate` is avoided because it applies the checkpoint's own penalties. Only contexts
    of one length share a batch, so no padding can shift a position.
    """
    by_length = defaultdict(list)
    for index, context in enumerate(contexts):
        by_length[len(context)].append(index)

    def attempt() -> list[list[int]]:
        written: dict[int, list[int]] = {}
        for length, members in by_length.items():
            room = min(max_tokens, (network.context_length or length + max_tokens) - length + 1)
            size = max(1, network.batch_tokens // length)
            for start in range(0, len(members), size):
                batch = members[start : start + size]
                rows = _continue(
                    network, [contexts[i] for i in batch], room, [is_done[i] for i in batch]
                )
                written.update(zip(batch, rows, strict=True))
        return [written[index] for index in range(len(contexts))]

    with network.measuring():
        return network.within_memory(attempt)


def _continue(
    network: Network,
    contexts: Sequence[Sequence[int]],
    max_tokens: int,
    is_done: Sequence[Callable[[list[int]], bool]],
) -> list[list[int]]:
    tokens, cache = network.tensor(contexts), None
    written: list[list[int]] = [[] for _ in contexts]
    running = set(range(len(contexts)))
    for _ in range(max_tokens):
        logits, cache = network.next_logits(tokens, cache)
        best = logits.argmax(dim=-1).to(tokens.device)
        tokens = torch.cat([tokens, best[:, None]], dim=1)
        for row, token in enumerate(best.tolist()):
            if row in running:
                written[row].append(token)
                if is_done[row](written[row]):
                    running.remove(row)
        if not running:
            break
    return written
