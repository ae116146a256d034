"""Free-running greedy decoding."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Sequence

import torch

from iclbounds.adapters.huggingface import _noise
from iclbounds.adapters.huggingface._checked import CheckedPasses
from iclbounds.adapters.huggingface._network import FailedPassError, Network
from iclbounds.adapters.huggingface._rows import plain_row

_IsDone = Callable[[list[int]], bool]
_NextLogits = Callable[[torch.Tensor], torch.Tensor]


def greedy_tokens(
    passes: CheckedPasses,
    contexts: Sequence[Sequence[int]],
    max_tokens: int,
    is_done: Sequence[_IsDone],
) -> list[list[int]]:
    """Return the likeliest next tokens of each context, until its `is_done` or a limit.

    `model.generate` is avoided because it applies the checkpoint's own penalties. Only contexts
    of one length share a batch, so no padding can shift a position.
    """
    network = passes.network
    by_length = defaultdict(list)
    for index, context in enumerate(contexts):
        by_length[len(context)].append(index)

    def work() -> list[list[int]]:
        written: dict[int, list[int]] = {}
        for length, members in by_length.items():
            most = network.architecture.context_length or length + max_tokens
            room = min(max_tokens, most - length + 1)
            size = (
                max(1, network.batch_size.tokens // length) if passes.structure.takes_batches else 1
            )
            for start in range(0, len(members), size):
                batch = members[start : start + size]
                tokens = network.tensor([contexts[i] for i in batch])
                rows = _checked(passes, tokens, room, [is_done[i] for i in batch])
                written.update(zip(batch, rows, strict=True))
        return [written[index] for index in range(len(contexts))]

    return passes.attempt(work)


class _Cached:
    """Gives the next logits from the model's cache, and keeps the last that came from it."""

    def __init__(self, network: Network) -> None:
        self._network, self._cache = network, None
        self.last: tuple[torch.Tensor, torch.Tensor] | None = None

    def __call__(self, tokens: torch.Tensor) -> torch.Tensor:
        regime, length = self._network.architecture.regime, tokens.shape[1]
        cache = self._cache if regime(length) == regime(length - 1) else None
        logits, self._cache = self._network.next_logits(tokens, cache)
        if cache is not None:
            self.last = tokens[0], logits[:1]
        return logits


def _checked(
    passes: CheckedPasses, tokens: torch.Tensor, room: int, is_done: Sequence[_IsDone]
) -> list[list[int]]:
    """Continue with the cache, or by whole passes if the cache gives other logits than they do."""
    network, architecture = passes.network, passes.network.architecture
    rewrites_input = architecture.virtual_tokens or architecture.adapts_by_token
    if not rewrites_input and passes.may_try("cache", 1):
        cached = _Cached(network)
        with contextlib.suppress(FailedPassError):  # unless the cache caused it, it comes again
            written = _continue(cached, tokens, room, is_done)
            if cached.last is None or _agrees(passes, *cached.last):
                return written
        passes.record("cache", 1, 1, passed=False)

    def whole_pass(so_far: torch.Tensor) -> torch.Tensor:
        return torch.cat(list(network.logits([plain_row(row, [0]) for row in so_far.tolist()])))

    return _continue(whole_pass, tokens, room, is_done)


def _agrees(passes: CheckedPasses, tokens: torch.Tensor, logits: torch.Tensor) -> bool:
    size = len(tokens), len(tokens)
    if not passes.is_due("cache", *size):
        return True
    row, network = plain_row(tokens.tolist(), [0]), passes.network
    gaps = _noise.distance(logits.log_softmax(dim=-1), _noise.distributions(network, [row]))
    is_noise = _noise.explains(network, row, gaps, margin=_noise.VOCABULARY_MARGIN)
    return passes.record("cache", *size, passed=is_noise)


def _continue(
    next_logits: _NextLogits, tokens: torch.Tensor, room: int, is_done: Sequence[_IsDone]
) -> list[list[int]]:
    written: list[list[int]] = [[] for _ in tokens]
    running = set(range(len(tokens)))
    for _ in range(room):
        best = next_logits(tokens).argmax(dim=-1).to(tokens.device)
        tokens = torch.cat([tokens, best[:, None]], dim=1)
        for row, token in enumerate(best.tolist()):
            if row in running:
                written[row].append(token)
                if is_done[row](written[row]):
                    running.remove(row)
        if not running:
            break
    return written
