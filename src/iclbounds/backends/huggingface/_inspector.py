"""What a study must know of a model that runs in this process."""

from collections.abc import Callable, Hashable, Sequence

from iclbounds.backends.huggingface import _fingerprint
from iclbounds.backends.huggingface._checked import CheckedPasses
from iclbounds.adapters.inspection import Inspector
from iclbounds.text.tokens import Encoded, Encoder
from iclbounds.runs.legacy._tokens import version1_tokens
from iclbounds.core.prompt import Prompt

_TOKENS_SHOWN = 4


class LocalInspector(Inspector):
    """The inspector of a `LanguageModel`, whose tokens and weights can all be read."""

    def __init__(
        self, encoder: Encoder, passes: CheckedPasses, align: Callable[[Prompt, Prompt], object]
    ) -> None:
        super().__init__(encoder.layout)
        self._encoder, self._passes, self._align = encoder, passes, align

    @property
    def tokens_a_pass(self) -> int:
        return self._passes.network.batch_size.tokens

    def encode(self, prompt: Prompt) -> Encoded:
        encoded = self._encoder.encode(prompt)
        self._passes.network.refuse_unfit(encoded.tokens, len(encoded.tokens) - 1)
        return encoded

    def align(self, anchor: Prompt, test: Prompt) -> None:
        self._align(anchor, test)

    def version1_change(self, prompt: Prompt) -> tuple[list[str], list[str]] | None:
        old, new = version1_tokens(self._encoder, prompt), self.encode(prompt).tokens
        if old == new:
            return None
        start = next(i for i in range(len(new) + 1) if old[i : i + 1] != new[i : i + 1])
        shown = slice(start, start + _TOKENS_SHOWN)
        names = self._encoder.vocabulary.tokenizer.convert_ids_to_tokens
        return names(list(old[shown])), names(list(new[shown]))

    def rounding(self, prompts: Sequence[Prompt]) -> list[float]:
        return self._passes.rounding([self.encode(prompt) for prompt in prompts])

    def fingerprint(self) -> str:
        with self._passes.network.measuring():
            return _fingerprint.fingerprint(self._passes.network.model)

    def stamp(self) -> Hashable:
        with self._passes.network.measuring():
            return _fingerprint.stamp(self._passes.network.model)
