"""Groups requests, so that prompts share their prefixes and one call fills a forward pass."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from iclbounds.backends.operations import OPERATIONS
from iclbounds.backends.requests import Request
from iclbounds.core.prompt import Prompt
from iclbounds.text.tokens import common_length

Group = list[Request]
#: The tokens of each request, by its key.
Tokens = Mapping[str, tuple[int, ...]]


def plan_batches(
    requests: Iterable[Request], tokens: Tokens, room: int | None
) -> list[list[Group]]:
    """Return the groups of each call. With `room`, a call has about so many tokens."""
    by_call = defaultdict(list)
    for request in requests:
        options = request.options
        by_call[request.op, options.get("template"), options.get("max_tokens")].append(request)
    batches: list[list[Group]] = []
    for (op, *_), alike in by_call.items():
        if op in ("log_prob", "token_scores") and room is not None:
            batches += _filling(_by_prefix(alike), tokens, room)
        else:
            size = OPERATIONS[op].requests_a_call
            batches += [[alike[start : start + size]] for start in range(0, len(alike), size)]
    return batches


def _opening(prompt: Prompt) -> str:
    return repr((prompt.instruction, (prompt.instructions or ())[:1], prompt.demos[:1]))


def _by_prefix(requests: Sequence[Request]) -> list[Group]:
    """Group one query under its growing demonstrations, or else the queries after one opening."""
    by_query = defaultdict(list)
    for request in requests:
        (prompt,) = request.prompts
        by_query[_opening(prompt), prompt.repeat, repr(prompt.query)].append(request)
    groups: dict[Hashable, Group] = defaultdict(list)
    for key, group in by_query.items():
        grows = len({len(request.prompts[0].demos) for request in group}) > 1
        groups[key if grows else key[:2]] += group
    return list(groups.values())


def _trees(group: Group, tokens: Tokens, room: int) -> Iterator[tuple[int, Group]]:
    """Yield parts of a group that fit a pass, each after the tokens of its prefix tree."""
    longest = max(len(tokens[request.key]) for request in group)
    part: Group = []
    size, previous = 0, tuple[int, ...]()
    for request in sorted(group, key=lambda request: tokens[request.key]):
        own = tokens[request.key][:-1]
        more = len(own) - common_length(previous, own)
        if part and size + more > longest + room:
            yield size, part
            part, size, more = [], 0, len(own)
        part.append(request)
        size, previous = size + more, own
    yield max(1, size), part


def _filling(groups: Sequence[Group], tokens: Tokens, room: int) -> Iterator[list[Group]]:
    """Yield groups of like size. The widest go first, so the self-check runs once, on them."""
    trees = (tree for group in groups for tree in _trees(group, tokens, room))
    remaining = iter(sorted(trees, key=lambda tree: -tree[0]))
    for size, widest in remaining:
        others = itertools.islice(remaining, max(1, room // size) - 1)
        yield [widest, *(group for _, group in others)]
