"""What a study must know of a language model before it trusts a run to it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from iclbounds.adapters.huggingface import _fingerprint
from iclbounds.adapters.huggingface._checked import CheckedPasses
from iclbounds.adapters.layout import QUERY
from iclbounds.adapters.tokens import Encoded, Encoder
from iclbounds.adapters.version1_tokens import version1_tokens
from iclbounds.core.prompt import Prompt


@dataclass(frozen=True)
class Inspector:
    """The part of `LanguageModel` that serves studies, and is not public."""

    _encoder: Encoder
    _passes: CheckedPasses
    #: Returns a prompt's tokens, or refuses a prompt that does not fit.
    encode: Callable[[Prompt], Encoded]
    #: Refuses two prompts whose path does not fit.
    align: Callable[[Prompt, Prompt], object]

    def version1_tokens(self, prompt: Prompt) -> tuple[int, ...]:
        """Return the tokens that version 0.1.0 scored for this prompt."""
        return version1_tokens(self._encoder, prompt)

    def last_step(self, prompt: Prompt) -> str:
        """Return the last step of the prompt's answer, as the template writes it."""
        return self._encoder.layout.steps(QUERY, prompt.answer)[-1].text

    def rounding(self, prompts: Sequence[Prompt]) -> list[float]:
        """Return how far rounding alone can move each answer's log-probability, in nats."""
        return self._passes.rounding([self.encode(prompt) for prompt in prompts])

    def fingerprint(self) -> str:
        """Return a hash of every weight."""
        with self._passes.network.measuring():
            return _fingerprint.fingerprint(self._passes.network.model)

    def stamp(self) -> Hashable:
        """Return a quick sign of whether the fingerprint needs to be taken again."""
        with self._passes.network.measuring():
            return _fingerprint.stamp(self._passes.network.model)
