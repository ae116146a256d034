"""One model's completions and tokens, read from the replies of vLLM and of llama.cpp."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from iclbounds.backends.server._greedy import greedy_settings
from iclbounds.backends.server._shared_cache import SharedCache
from iclbounds.backends.server.connection import Connection, RejectedError, log_prob_of
from iclbounds.core.errors import InputError

#: A prompt as token ids, or as text for a server that takes nothing else.
Input = Sequence[int] | str

_ID_AS_TEXT = "token_id:"


class Token(NamedTuple):
    """A token that a server has scored. llama.cpp gives its id, and vLLM its text or its id."""

    text: str
    log_prob: float
    id: int | None = None

    @property
    def has_text(self) -> bool:
        """Whether the server gave the token's text, and not its id in that place."""
        return not self.text.startswith(_ID_AS_TEXT)


class Position(NamedTuple):
    """The token at one place in a text, and the likeliest ones there."""

    token: Token
    likeliest: list[Token]

    @property
    def is_beaten(self) -> bool:
        """Whether another token is likelier."""
        return any(each.log_prob > self.token.log_prob for each in self.likeliest)


class Generated(NamedTuple):
    """A greedy continuation. It `is_capped` if the server wrote fewer tokens than were asked."""

    text: str
    has_ended: bool
    is_capped: bool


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
        #: How many prompts llama-server keeps. More at a time push each other out.
        self.slots: int | None = None
        self._cache = SharedCache(math.inf)
        if self._owner == "llamacpp":
            self._read_slots()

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

    def detokenise(self, tokens: Sequence[int]) -> str:
        """Return the text of the server's own tokens."""
        body = {"model": self.model, "tokens": tokens}
        with self._reading("the text of its tokens"):
            reply = self.connection.post(self.connection.beside_v1("/detokenize"), body)
            return str(reply["content" if "content" in reply else "prompt"])

    def _read_slots(self) -> None:
        with contextlib.suppress(RejectedError), self._reading("its slots"):
            properties = self.connection.get(self.connection.beside_v1("/props"))
            self.slots = int(properties["total_slots"])
            if length := int(properties["default_generation_settings"]["n_ctx"]):
                # It does not say whether its slots share these positions, as by default they do.
                self.context_length, self._cache = length, SharedCache(length)

    def _complete(
        self, prompt: Input, *, max_tokens: int = 1, by_id: bool = False, **options: Any
    ) -> tuple[dict[str, Any], int | None]:
        """Return a greedy completion and its length, if the server read the whole prompt."""
        body = {"model": self.model, "prompt": prompt, "max_tokens": max_tokens}
        body |= greedy_settings(self._owner) | options
        if self._owner == "vllm":
            body["return_tokens_as_token_ids"] = by_id
        self.n_completions += 1
        with self._cache.holding(len(prompt) + max_tokens):
            reply = self.connection.post("/completions", body)
        with self._reading("a completion"):
            usage = reply.get("usage") or {}
            read, written = usage.get("prompt_tokens"), usage.get("completion_tokens")
            (choice,) = reply["choices"]
        if not isinstance(prompt, str) and read is not None and read != len(prompt):
            change = "cut" if read < len(prompt) else "lengthened"
            raise self.connection.error(
                f"{change} a prompt of {len(prompt)} tokens to {read} tokens. Use fewer or "
                "shorter demonstrations, or give the server a longer context"
            )
        return choice, written

    def generate(self, prompt: Input, max_tokens: int) -> Generated:
        """Return the greedy continuation, and refuse one that the server's settings have bent."""
        choice, written = self._complete(prompt, max_tokens=max_tokens, logprobs=1)
        positions = [position for position in self._positions(choice) if position]
        for position in positions:
            if position.is_beaten:
                raise self.connection.error(
                    f"does not decode greedily: it wrote {position.token.text!r} where another "
                    "token is likelier. Start it with no penalty, bias or grammar of its own"
                )
        with self._reading("a completion"):
            text, has_ended = str(choice["text"]), choice.get("finish_reason") == "stop"
            is_capped = not has_ended and written is not None and written < max_tokens
        if has_ended and positions and self._owner == "llamacpp":
            text = text.removesuffix(positions[-1].token.text)  # --special spells out the EOS
        return Generated(text, has_ended, is_capped)

    def next_token(self, prompt: Input, listed: int, *, by_id: bool) -> Position | None:
        """Return the token that decoding takes. llama.cpp gives none for part of a character."""
        found = self.positions(prompt, logprobs=listed, by_id=by_id)
        return found[0] if found else None

    def positions(self, prompt: Input, **options: Any) -> list[Position | None]:
        """Return each place that the server scores: the new token and, with echo, the prompt's."""
        choice, _ = self._complete(prompt, **options)
        return self._positions(choice)

    def _positions(self, choice: dict[str, Any]) -> list[Position | None]:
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
    def token(name: str, log_prob: Any) -> Token:
        is_id = name.startswith(_ID_AS_TEXT)
        number = int(name.removeprefix(_ID_AS_TEXT)) if is_id else None
        return Token(name, log_prob_of(log_prob), number)

    return Position(token(text, value), [token(*each) for each in (top or {}).items()])


def _llama_position(entry: dict[str, Any]) -> Position:
    def token(each: dict[str, Any]) -> Token:
        text = bytes(each.get("bytes") or b"").decode(errors="backslashreplace")
        return Token(text or each["token"], log_prob_of(each["logprob"]), each.get("id"))

    return Position(token(entry), [token(each) for each in entry["top_logprobs"]])
