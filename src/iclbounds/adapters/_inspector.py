"""What a study must know of a language model before it trusts a run to it."""

from collections.abc import Callable, Sequence

from iclbounds.adapters._checked import CheckedPasses
from iclbounds.adapters._network import Network
from iclbounds.adapters._tokens import Encoded
from iclbounds.core.prompt import Prompt


class Inspector:
    """The part of `LanguageModel` that serves studies, and is not public."""

    def __init__(
        self, network: Network, passes: CheckedPasses, encode: Callable[[Prompt], Encoded]
    ) -> None:
        self._network, self._passes, self._encode = network, passes, encode

    def tokens(self, prompt: Prompt) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Return the context's tokens and the answer's, or refuse a prompt that does not fit."""
        encoded = self._encode(prompt)
        return encoded.context, encoded.answer

    def rounding(self, prompts: Sequence[Prompt]) -> list[float]:
        """Return how far rounding alone can move each answer's log-probability, in nats."""
        return self._passes.rounding([self._encode(prompt) for prompt in prompts])
