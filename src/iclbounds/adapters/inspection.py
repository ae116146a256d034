"""What a study must know of a scorer before it trusts a run to it. None of this is public."""

from collections.abc import Hashable, Sequence

from iclbounds.text.layout import QUERY, Layout
from iclbounds.text.tokens import Encoded
from iclbounds.core.prompt import Prompt


class Inspector:
    """The answers for a scorer of which little is known. An adapter overrides what it knows."""

    def __init__(self, layout: Layout | None = None) -> None:
        self._layout = layout

    @property
    def tokens_a_pass(self) -> int | None:
        """How many tokens fill one forward pass, if the model runs in this process."""
        return None

    def encode(self, prompt: Prompt) -> Encoded | None:
        """Refuse a prompt that cannot be scored, and return its tokens if they are known."""
        if self._layout is not None:
            self._layout.write(prompt)
        return None

    def align(self, anchor: Prompt, test: Prompt) -> None:
        """Refuse two prompts whose path does not fit."""

    def version1_change(self, prompt: Prompt) -> tuple[list[str], list[str]] | None:
        """Return the tokens that version 0.1.0 scored and today's, from where they differ."""
        return None

    def steps(self, prompt: Prompt) -> list[str]:
        """Return the steps of the prompt's answer, as the template writes them."""
        if self._layout is not None:
            return [piece.text for piece in self._layout.steps(QUERY, prompt.answer)[::2]]
        answer = prompt.answer
        return [str(step) for step in (answer if isinstance(answer, tuple) else [answer])]

    def rounding(self, prompts: Sequence[Prompt]) -> list[float]:
        """Return how far rounding is known to move each answer's log-probability, in nats."""
        return [0.0] * len(prompts)

    def fingerprint(self) -> str | None:
        """Return a hash of every weight, if they can be read."""
        return None

    def stamp(self) -> Hashable:
        """Return a quick sign that changes whenever the model may have."""
        return None


def inspector_of(scorer: object) -> Inspector:
    """Return the scorer's own inspector, or one that knows nothing."""
    own = getattr(scorer, "inspector", None)
    return own if isinstance(own, Inspector) else Inspector()
