"""Checks a route, and a tokenizer, against what the server itself generates."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from iclbounds.backends.server._routes import Echo, ForcedTokens, Route
from iclbounds.backends.server.completions import Completions, Input, Position, Token
from iclbounds.backends.server.connection import RejectedError

_TEXTS = ("The capital of France is", "Monday, Tuesday, 7 + 15 = twenty", "She opened the old")
_LISTED = 5
#: A route that gives 0 for whatever it forces is told from a right one only below this.
_TELLING = -0.5
#: The likeliest of V tokens has a probability of at least 1/V.
_LARGEST_VOCABULARY = 2**20

Tokenise = Callable[[str], list[int]]


class _Trial(NamedTuple):
    context: Input
    answer: Input
    expected: Token


def noise(log_prob: float) -> float:
    """Return how far half precision and batching can move a served log-probability, in nats."""
    return 0.1 + 0.03 * min(abs(log_prob), 100)


def _refuse_logits(server: Completions, position: Position) -> None:
    """Refuse values that no distribution has. Logits agree with themselves, so no trial tells."""
    values = [token.log_prob for token in position.likeliest or [position.token]]
    total = math.fsum(map(math.exp, values))
    if max(values) < -math.log(_LARGEST_VOCABULARY) or total > math.exp(noise(0)):
        raise server.connection.error(
            "gives its likeliest tokens the values "
            f"{', '.join(f'{value:.4g}' for value in values)}, which cannot be log-probabilities. "
            "Start vLLM with --logprobs-mode raw_logprobs"
        )


def _trials(server: Completions, tokenise: Tokenise | None) -> Iterator[_Trial]:
    """Yield the likeliest and a less likely token after each text, as the server generates them."""
    for text in _TEXTS:
        context = tokenise(text) if tokenise else text
        # By id, since the text of a SentencePiece token can lack the space that it starts with.
        if (position := server.next_token(context, _LISTED, by_id=bool(tokenise))) is None:
            continue
        _refuse_logits(server, position)
        usable = []
        for token in sorted({position.token, *position.likeliest}, key=lambda t: -t.log_prob):
            if answer := _as_answer(text, context, token, tokenise):
                usable.append(_Trial(context, answer, token))
        yield from usable[:1] + usable[1:][-1:]


def _as_answer(text: str, context: Input, token: Token, tokenise: Tokenise | None) -> Input | None:
    """Return the token in the form of the context, if it is sure to be read as that one token."""
    if tokenise is None:
        is_word = token.text[:1] == " " and token.text[1:].isalnum() and token.text.isascii()
        return token.text if is_word else None
    if token.id is not None:
        return [token.id]
    *before, last = tokenise(text + token.text)
    return [last] if before == context and token.text.isascii() else None


def _fault(route: Route, trials: Sequence[_Trial]) -> str | None:
    for context, answer, expected in trials:
        try:
            found = sum(position.token.log_prob for position in route.score(context, answer))
        except RejectedError as error:
            return str(error)
        if abs(found - expected.log_prob) > noise(expected.log_prob):
            return (
                f"it gave the log-probability {found:.3g} when scoring the token "
                f"{expected.text!r}, but {expected.log_prob:.3g} when generating it"
            )
    return None


def trusted_route(server: Completions, tokenise: Tokenise | None) -> Route:
    """Return a route that gives generated tokens the log-probabilities they were generated with."""
    trials = list(_trials(server, tokenise))
    if not any(trial.expected.log_prob < _TELLING for trial in trials):
        advice = "" if tokenise else ". If it drops the space before a token, give tokenizer="
        raise server.connection.error(
            "gives no log-probabilities for the tokens that it generates, so none can be "
            f"checked{advice}"
        )
    routes: list[Route] = [Echo(server)]
    example = trials[0].expected
    if tokenise and example.id is not None and example.has_text:  # as only llama.cpp replies
        routes.insert(0, ForcedTokens(server, whole_token=tokenise("the")[-1]))
    faults = []
    for route in routes:
        if (fault := _fault(route, trials)) is None:
            return route
        faults.append(f"When scoring by {route.name}: {fault}")
    raise server.connection.error(
        f"cannot be trusted to give the log-probabilities of given tokens. {'. '.join(faults)}. "
        "Serve the model with vLLM or llama-server"
    )


def keeps_spaces(route: Route, tokenise: Tokenise | None) -> bool:
    """Return whether scored tokens come with their leading spaces.

    Some versions of vLLM decode each token alone, which drops a SentencePiece token's space.
    """
    start, rest = "The", " capital of France is"
    context: Input = start
    answer: Input = rest
    if tokenise:
        context = tokenise(start)
        answer = tokenise(start + rest)[len(context) :]
    return "".join(position.token.text for position in route.score(context, answer)) == rest


def refuse_other_tokenizer(server: Completions, plain: Tokenise, first: Sequence[int]) -> None:
    """Refuse a tokenizer whose ids mean other text to the server. Its BOS token may differ."""
    for text in _TEXTS:
        try:
            is_same = server.tokenise(text, with_first=False) == plain(text)
        except RejectedError:
            is_same = _continues_alike(server, text, [plain(text), [*first, *plain(text)]])
        if not is_same:
            raise server.connection.error(
                f"has another tokenizer than the one given: they differ on {text!r}"
            )


def _continues_alike(server: Completions, text: str, readings: list[list[int]]) -> bool:
    expected = server.next_token(text, _LISTED, by_id=False)
    for ids in readings:
        if expected is None or (found := server.next_token(ids, _LISTED, by_id=False)) is None:
            return True  # the check of the route says what is missing
        for token in (found.token, *found.likeliest):
            gap = abs(token.log_prob - expected.token.log_prob)
            if token.text == expected.token.text and gap <= noise(token.log_prob):
                return True
    return False
