"""All that a run asks of a model, whatever its kind."""

import math
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from iclbounds.backends.results import InstructionGradient, StepErrors, TokenScores
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.paths.samples import PathSamples
from iclbounds.text.answer_reading import Continuation
from iclbounds.text.layout import QUERY, Layout
from iclbounds.text.tokens import Encoded

#: Above this log-probability each token of a text is the likeliest, so greedy decoding gives it.
SURELY_GREEDY = math.log(0.5)
_ROUNDING_ABOVE_ZERO = 1e-4

#: Groups of prompts. Those of one group start alike, so they may share a pass.
Groups = Sequence[Sequence[Prompt]]


class Score(NamedTuple):
    """An answer's log-probability, and what the same pass tells of greedy decoding's text."""

    log_prob: float
    is_right: bool | None = None
    #: That text up to where it leaves the answer, and whether that is all of it.
    written: str | None = None
    is_whole: bool | None = None
    #: The tokens of that text, where they do not yet tell. `Backend.write_on` goes on from them.
    open_tokens: Sequence[int] | None = None


class Verdict(NamedTuple):
    """The members of a `Score` that further decoding settles."""

    is_right: bool
    written: str
    is_whole: bool


class Backend(ABC):
    """A model. It fills in the methods of its `operations`, and what else it knows."""

    #: The ops of `Request` that it has; "template" if it can take another one; and "n_given" if
    #: it can generate from the right start of a chain.
    operations: frozenset[str]
    layout: Layout
    #: Whether its rounding can change a text or a slope outright, from one call to the next.
    is_noisy = False

    @property
    def tokens_per_pass(self) -> int | None:
        """How many tokens fill one forward pass, if the model runs in this process."""
        return None

    @property
    @abstractmethod
    def metadata(self) -> dict[str, Any]:
        """What the scores depend on."""

    @abstractmethod
    def log_probs(self, groups: Groups, share_prefixes: bool | None = True) -> Floats:
        """Return ln q for all prompts in turn."""

    @abstractmethod
    def render(self, prompt: Prompt) -> str | None:
        """Return the text that the model reads, if that is known."""

    def with_layout(self, layout: Layout) -> "Backend":
        """Return the same model under another layout."""
        raise NotImplementedError

    def with_template(self, template: str) -> "Backend":
        """Return the same model under another template."""
        return self.with_layout(self.layout.changed(template=template))

    def with_lists_as_python(self) -> "Backend":
        """Return the same model, to which a list in a field is shown as Python writes it."""
        return self.with_layout(self.layout.changed(lists_as_python=True))

    def scores(self, groups: Groups) -> list[Score]:
        """Return the same, with whether greedy decoding writes each answer, where that is known."""
        return [Score(value) for value in self.log_probs(groups)]

    def write_on(self, starts: Sequence[tuple[Prompt, Sequence[int]]]) -> list[Verdict]:
        """Decode greedily after each prompt's `Score.open_tokens`, until its answer is judged."""
        raise NotImplementedError

    def token_scores(self, groups: Groups, share_prefixes: bool | None = True) -> list[TokenScores]:
        """Score each token of each answer."""
        raise NotImplementedError

    def continuations(
        self, starts: Sequence[tuple[Prompt, int]], max_tokens: int
    ) -> list[Continuation]:
        """Return each prompt's whole greedy answer, of which so many right steps are given."""
        raise NotImplementedError

    def gradients(self, prompts: Sequence[Prompt]) -> list[InstructionGradient]:
        """Return each answer's gradient in its instruction."""
        raise NotImplementedError

    def path(self, anchor: Prompt, test: Prompt) -> PathSamples:
        """Return the loss along the path between two prompts."""
        raise NotImplementedError

    def step_errors(self, prompts: Sequence[Prompt]) -> list[tuple[StepErrors, float]]:
        """Return the steps that greedy decoding gets wrong, or may, and each whole ln q."""
        if "token_scores" in self.operations:
            return [
                (StepErrors(each.step_errors, True, len(each.tokens)), float(sum(each.log_probs)))
                for each in self.token_scores([prompts])
            ]
        return [
            (StepErrors(np.full(len(self.steps(prompt)), value <= SURELY_GREEDY), False), value)
            for prompt, value in zip(prompts, self.log_probs([prompts]), strict=True)
        ]

    def steps(self, prompt: Prompt) -> list[str]:
        """Return the steps of the prompt's answer, as the template writes them."""
        return [piece.text for piece in self.layout.steps(QUERY, prompt.answer)[::2]]

    def encode(self, prompt: Prompt) -> Encoded | None:
        """Refuse a prompt that cannot be scored, and return its tokens if they are known."""
        self.layout.write(prompt)
        return None

    def check_path(self, anchor: Prompt, test: Prompt) -> None:  # noqa: B027
        """Refuse two prompts whose path does not fit."""

    def caching_tokens(self) -> "Backend":
        """Return the same model for one run, in which it tokenises each prompt once."""
        return self

    def rounding(self, prompts: Sequence[Prompt]) -> list[float]:
        """Return how far rounding is known to move each answer's log-probability, in nats."""
        return [0.0] * len(prompts)

    def fingerprint(self) -> str | None:
        """Return a hash of every weight, if they can be read."""
        return None

    def stamp(self) -> Hashable:
        """Return a quick sign that changes whenever the model may have."""
        return None


def checked_log_probs(source: str, values: Any, asked: Sequence[Any]) -> Floats:
    """Return one log-probability for each thing asked, or say what `source` gave instead."""
    try:
        found = np.array([float(value) for value in values])
    except (TypeError, ValueError, RuntimeError):
        found = None
    if found is None or len(found) != len(asked):
        raise InputError(
            f"{source} must return {len(asked)} log-probabilities, one for each item that it is "
            f"given; got {reprlib.repr(values)}"
        )
    for value, item in zip(found, asked, strict=True):
        if not value <= _ROUNDING_ABOVE_ZERO:
            raise InputError(
                f"{source} must return natural logs of probabilities, which are at most 0; "
                f"got {value:g} for {reprlib.repr(item)}"
            )
    return np.minimum(found, 0)
