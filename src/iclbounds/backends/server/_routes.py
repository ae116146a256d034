"""The ways to make a server score tokens that it did not choose."""

from collections.abc import Sequence
from typing import Protocol

from iclbounds.backends.server.completions import Completions, Input, Position
from iclbounds.backends.server.connection import RejectedError

_FORCE = 100  # the largest bias that OpenAI's interface allows
_LISTED = 2  # the runner-up shows a tie
_LIST_SIZES = (256, 10**7)


class Route(Protocol):
    """Scores each token of `answer` after `context`. Both are ids, or both are text."""

    name: str

    def score(self, context: Input, answer: Input) -> list[Position]:
        """Return the answer's positions."""
        ...


class Echo:
    """Asks for the prompt's own log-probabilities, as vLLM gives them."""

    name = "echo"

    def __init__(self, server: Completions) -> None:
        self._server = server

    def _echo(self, prompt: Input) -> list[Position | None]:
        """Return the prompt's positions, without the new token that comes after them."""
        return self._server.positions(prompt, echo=True, logprobs=_LISTED)[:-1]

    def score(self, context: Input, answer: Input) -> list[Position]:
        if isinstance(context, str):
            found = self._after_text(context, str(answer))
        else:
            whole = self._echo([*context, *map(int, answer)])
            found = whole[len(context) :] if len(whole) == len(context) + len(answer) else []
        if not found or None in found:
            problem = "did not echo a log-probability for each token of the prompt"
            raise self._server.connection.error(problem, RejectedError)
        return [position for position in found if position]

    def _after_text(self, context: str, answer: str) -> list[Position | None]:
        """Return the positions that the answer adds, which a second echo tells from the others."""
        before, whole = self._echo(context), self._echo(context + answer)
        texts = [position.token.text if position else "" for position in whole]
        is_prefix = texts[: len(before)] == [each.token.text if each else "" for each in before]
        # Parts of a character are echoed in many ways, so only the ASCII is compared.
        added, wanted = (_visible_ascii(text) for text in ("".join(texts[len(before) :]), answer))
        if whole and not (is_prefix and added == wanted and len(whole) > len(before)):
            raise self._server.connection.error(
                f"echoed tokens that do not match the context and the answer {answer!r}. Either "
                "it cut the prompt short, or a token spans the boundary between the two; give "
                "tokenizer= to find out which",
                RejectedError,
            )
        return whole[len(before) :]


def _visible_ascii(text: str) -> str:
    return "".join(text.encode("ascii", errors="ignore").decode().split())


class ForcedTokens:
    """Forces each token with a bias, and reads its value before the bias, as llama.cpp gives it."""

    name = "forced tokens"

    def __init__(self, server: Completions, whole_token: int) -> None:
        self._server, self._whole_token = server, whole_token

    def _force(self, context: Sequence[int], token: int, listed: int) -> Position | None:
        found = self._server.positions(context, logprobs=listed, logit_bias={str(token): _FORCE})
        return found[0] if found else None

    def _one(self, context: Sequence[int], token: int) -> Position:
        position = self._force(context, token, _LISTED)
        if position and position.token.id == token:
            return position
        # llama.cpp reports nothing on part of a character, but lists it beside another token.
        for size in _LIST_SIZES:
            beside = self._force(context, self._whole_token, size)
            for each in beside.likeliest if beside else ():
                if beside and each.id == token:
                    return Position(each, beside.likeliest[:_LISTED])
        problem = f"gave no log-probability for token {token}"
        raise self._server.connection.error(problem, RejectedError)

    def score(self, context: Input, answer: Input) -> list[Position]:
        tokens = [*map(int, context), *map(int, answer)]
        return [self._one(tokens[:i], tokens[i]) for i in range(len(context), len(tokens))]
