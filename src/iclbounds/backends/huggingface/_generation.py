"""Free-running greedy decoding."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import torch

from iclbounds.backends.huggingface import _noise
from iclbounds.backends.huggingface._checked import CheckedPasses
from iclbounds.backends.huggingface._network import FailedPassError, Network
from iclbounds.backends.huggingface._rows import plain_row, prefix_trees
from iclbounds.backends.huggingface._tree_decoding import Decoded, IsDone, decode_tree
from iclbounds.text.tokens import Encoded

_NextLogits = Callable[[torch.Tensor], torch.Tensor]
_Contexts = Sequence[Sequence[int]]

_MOST_BRANCHES, _MOST_SPARE_SLOTS = 32, 2048  # attention costs the square of a row's length
# For choosing a way: a pass costs as much as so many tokens, and an answer takes so many passes.
_TOKENS_PER_PASS, _USUAL_STEPS = 24, 8


def greedy_tokens(
    passes: CheckedPasses, contexts: _Contexts, max_tokens: int, is_done: Sequence[IsDone]
) -> list[list[int]]:
    """Return the likeliest next tokens of each context, until its `is_done` or a limit.

    `model.generate` is avoided because it applies the checkpoint's own penalties.
    """
    given = passes, contexts, max_tokens, is_done
    return passes.attempt(lambda: _in_trees(*given) or _by_length(*given))


def _room(network: Network, length: int, max_tokens: int) -> int:
    most = network.architecture.context_length or length + max_tokens
    return min(max_tokens, most - length + 1)


def _batches(network: Network, contexts: _Contexts, takes_batches: bool) -> Iterator[list[int]]:
    """Group contexts of one length, so that no padding can shift a position."""
    by_length = defaultdict(list)
    for index, context in enumerate(contexts):
        by_length[len(context)].append(index)
    for length, members in by_length.items():
        size = max(1, network.batch_size.tokens // length) if takes_batches else 1
        yield from (members[start : start + size] for start in range(0, len(members), size))


def _by_length(
    passes: CheckedPasses, contexts: _Contexts, max_tokens: int, is_done: Sequence[IsDone]
) -> list[list[int]]:
    network, written = passes.network, dict[int, list[int]]()
    for batch in _batches(network, contexts, passes.structure.takes_batches):
        tokens = network.tensor([contexts[i] for i in batch])
        room = _room(network, tokens.shape[1], max_tokens)
        rows = _checked(passes, tokens, room, [is_done[i] for i in batch])
        written.update(zip(batch, rows, strict=True))
    return [written[index] for index in range(len(contexts))]


def _in_trees(
    passes: CheckedPasses, contexts: _Contexts, max_tokens: int, is_done: Sequence[IsDone]
) -> list[list[int]] | None:
    """Decode in rows with branches, or return None where that is slower or not right."""
    network, architecture = passes.network, passes.network.architecture
    if len(contexts) < 2 or architecture.adapts_by_token or not passes.may_try("tree cache", 1):
        return None
    shortest, longest = min(map(len, contexts)), max(map(len, contexts))
    is_uniform = architecture.regime(shortest) == architecture.regime(longest + max_tokens - 1)
    if not is_uniform or _room(network, longest, max_tokens) < max_tokens:
        return None
    prompts = [Encoded((*context, 0), (), (len(context),)) for context in contexts]
    spare = min(network.batch_size.tokens, _MOST_SPARE_SLOTS)
    trees = list(prefix_trees(prompts, spare, _MOST_BRANCHES))
    saved_tokens = sum(map(len, contexts)) - sum(len(row) for row, _ in trees)
    saved_passes = len(list(_batches(network, contexts, True))) - len(trees)
    if saved_tokens + saved_passes * min(max_tokens, _USUAL_STEPS) * _TOKENS_PER_PASS <= 0:
        return None
    most_slots = max(len(row) + len(members) * (max_tokens - 1) for row, members in trees)
    if most_slots > (architecture.slot_limit or most_slots) or not passes.structure.shares_rows:
        return None
    written: dict[int, list[int]] = {}
    with contextlib.suppress(FailedPassError):  # unless the tree caused it, it comes again
        for row, members in trees:
            decoded = decode_tree(network, row, max_tokens, [is_done[i] for i in members])
            if not _tree_agrees(passes, [contexts[i] for i in members], decoded):
                break
            written.update(zip(members, decoded.written, strict=True))
        else:
            return [written[index] for index in range(len(contexts))]
    passes.record("tree cache", 1, 1, passed=False)
    return None


def _tree_agrees(passes: CheckedPasses, contexts: _Contexts, decoded: Decoded) -> bool:
    texts = [[*start, *new[:-1]] for start, new in zip(contexts, decoded.written, strict=True)]
    longest = max(range(len(texts)), key=lambda i: len(texts[i]))
    # A pass without the cache, of one step, does not vouch for one with it.
    kind = "tree cache", max(map(len, decoded.written)) > 1
    size = decoded.n_slots, len(texts[longest])
    if not passes.is_due(kind, *size):
        return True
    # The last branch has the most to ignore, the longest the most to see.
    checked = {
        len(texts) - 1,
        longest,
        max(range(len(texts)), key=lambda i: len(decoded.written[i])),
    }
    agrees = _are_plain(passes, [(texts[i], decoded.last_logits[i][None]) for i in checked])
    return passes.record(kind, *size, passed=agrees)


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
    passes: CheckedPasses, tokens: torch.Tensor, room: int, is_done: Sequence[IsDone]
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
    return passes.record("cache", *size, passed=_are_plain(passes, [(tokens.tolist(), logits)]))


def _are_plain(passes: CheckedPasses, found: Sequence[tuple[Sequence[int], torch.Tensor]]) -> bool:
    """Return whether each text's logits are those that an ordinary pass gives, up to rounding."""
    rows, network = [plain_row(tokens, [0]) for tokens, _ in found], passes.network
    for batch in network.batches(rows):
        for i, plain in zip(batch, list(network.logits([rows[i] for i in batch])), strict=True):
            gaps = _noise.distance(found[i][1].log_softmax(dim=-1), plain.log_softmax(dim=-1))
            if not _noise.explains(network, rows[i], gaps, margin=_noise.VOCABULARY_MARGIN):
                return False
    return True


def _continue(
    next_logits: _NextLogits, tokens: torch.Tensor, room: int, is_done: Sequence[IsDone]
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
