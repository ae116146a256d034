"""One model's completions and tokens, read from the replies of vLLM and of llama.cpp."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from iclbounds.backends.server.connection import Connection, RejectedError, log_prob_of
from iclbounds.core.errors import InputError

#: A prompt as token ids, or as text for a server that takes nothing else.
Input = Sequence[int] | str


class Token(NamedTuple):
    """A token that a server has scored. Only llama.cpp gives its id."""

    text: str
    log_prob: float
    id: int | None = None


class Position(NamedTuple):
    """The token at one place in a text, and the likeliest ones there."""

    token: Token
    likeliest: list[Token]


class Completions:
    """The model that a server holds."""

    def __init__(self, connection: Connection, model: str | None) -> None:
        self.connection, self.n_completions = connection, 0
        cards = self._cards(is_needed=model is None)
        if model is None and len(cards) != 1:
            raise connection.error(f"holds the models {list(cards)}; choose one with model=")
        if model is not None and cards and model not in cards:
            raise connection.error(f"has no model named {model!r}; it holds {list(cards)}")
        self.model = next(iter(cards)) if model is None else model
        card = cards.get(self.model, {})
        self.context_length: int | None = card.get("max_model_len")
        self._owner = str(card.get("owned_by"))

    def _cards(self, *, is_needed: bool) -> dict[str, dict[str, Any]]:
        try:
            with self._reading("a list of models"):
                return {card["id"]: card for card in self.connection.get("/models")["data"]}
        except RejectedError:
            if is_needed:
                raise
            return {}

    @contextlib.contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            problem = f"did not give {what} ({type(error).__name__}: {error})"
            raise self.connection.error(problem, RejectedError) from None

    def tokenise(self, text: str, *, with_first: bool) -> list[int]:
        """Return the server's own tokens for a text, with any that it puts first."""
        body = {
            "model": self.model,
            "prompt": text,
            "add_special_tokens": with_first,  # vLLM's names
            "content": text,
            "add_special": with_first,  # llama.cpp's
        }
        with self._reading("tokens"):
            reply = self.connection.post(self.connection.beside_v1("/tokenize"), body)
            return [int(each) for each in reply["tokens"]]

    def slots(self) -> int | None:
        """Return how many prompts llama-server keeps. More at a time push each other out."""
        if self._owner == "llamacpp":
            with contextlib.suppress(RejectedError), self._reading("its slots"):
                return int(self.connection.get(self.connection.beside_v1("/props"))["total_slots"])
        return None

    def _complete(self, prompt: Input, **options: Any) -> dict[str, Any]:
        """Return the one choice of a greedy completion, if the server read the whole prompt."""
        body = {"model": self.model, "temperature": 0, "max_tokens": 1, **options}
        # These two would otherwise apply a penalty from the model's or the server's own settings.
        if penalty := {"vllm": "repetition_penalty", "llamacpp": "repeat_penalty"}.get(self._owner):
            body[penalty] = 1.0
        self.n_completions += 1
        reply = self.connection.post("/completions", {**body, "prompt": prompt})
        with self._reading("a completion"):
            read = (reply.get("usage") or {}).get("prompt_tokens")
            (choice,) = reply["choices"]
        if not isinstance(prompt, str) and read is not None and read != len(prompt):
            change = "cut" if read < len(prompt) else "lengthened"
            raise self.connection.error(
                f"{change} a prompt of {len(prompt)} tokens to {read}. Use fewer or shorter "
                "demonstrations, or give the server a longer context"
            )
        return choice

    def text(self, prompt: Input, max_tokens: int) -> tuple[str, bool]:
        """Return the greedy continuation, and whether the model ended it."""
        choice = self._complete(prompt, max_tokens=max_tokens)
        with self._reading("a completion"):
            return str(choice["text"]), choice.get("finish_reason") == "stop"

    def positions(self, prompt: Input, **options: Any) -> list[Position | None]:
        """Return each place that the server scores: the new token and, with echo, the prompt's."""
        choice = self._complete(prompt, **options)
        with self._reading("log-probabilities"):
            found = choice.get("logprobs")
            if not found:
                return []
            if "content" in found:
                return [_llama_position(each) for each in found["content"]]
            tops = found.get("top_logprobs") or [None] * len(found["tokens"])
            columns = zip(found["tokens"], found["token_logprobs"], tops, strict=True)
            return [
                None if value is None else _position(t, value, top) for t, value, top in columns
            ]


def _position(text: str, value: Any, top: dict[str, Any] | None) -> Position:
    likeliest = [Token(name, log_prob_of(each)) for name, each in (top or {}).items()]
    return Position(Token(text, log_prob_of(value)), likeliest)


def _llama_position(entry: dict[str, Any]) -> Position:
    def token(each: dict[str, Any]) -> Token:
        text = bytes(each.get("bytes") or b"").decode(errors="backslashreplace")
        return Token(text or each["token"], log_prob_of(each["logprob"]), each.get("id"))

    return Position(token(entry), [token(each) for each in entry["top_logprobs"]])
