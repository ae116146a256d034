"""What a model must offer, and the further things that only some models can do."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from iclbounds.backends.results import Continuation, InstructionGradient, StepErrors, TokenScores
from iclbounds.core.checks import Floats
from iclbounds.core.prompt import Prompt
from iclbounds.paths.samples import PathSamples


@runtime_checkable
class Scorer(Protocol):
    """Any model: an object with `metadata` and `log_prob`. It need not inherit from this class.

    Studies take any scorer. They measure more if it also has `token_scores`, `generate`,
    `instruction_gradient` or `path`, as `LanguageModel` does.

    Examples
    --------
    >>> import numpy as np
    >>> from iclbounds.adapters import Scorer
    >>> class Learner:
    ...     metadata = {"model": "learner"}
    ...     def log_prob(self, prompts):
    ...         return np.log([1 - 0.5 ** (1 + len(prompt.demos)) for prompt in prompts])
    >>> isinstance(Learner(), Scorer)
    True
    """

    @property
    def metadata(self) -> Mapping[str, Any]:
        """What the scores depend on, as JSON, with the model's name under "model"."""
        ...

    def log_prob(self, prompts: Sequence[Prompt]) -> Floats:
        """Return ln q, the log-probability of each prompt's answer."""
        ...


@runtime_checkable
class Sweeps(Protocol):
    """A scorer with its own way to score one prompt under several numbers of demonstrations."""

    def sweep(self, prompt: Prompt, *, n_demos: Sequence[int]) -> Floats:
        """Return ln q for each number."""
        ...


@runtime_checkable
class ScoresTokens(Protocol):
    """A scorer that knows the tokens of an answer."""

    def token_scores(self, prompts: Sequence[Prompt]) -> list[TokenScores]:
        """Score each token of each answer."""
        ...


@runtime_checkable
class JudgesSteps(Protocol):
    """A scorer that knows no tokens, and can still score a chain's steps one by one."""

    def step_errors(self, prompts: Sequence[Prompt]) -> list[StepErrors]:
        """Return which steps of each answer are wrong, after the correct earlier ones."""
        ...


@runtime_checkable
class Generates(Protocol):
    """A scorer that can write an answer."""

    @property
    def metadata(self) -> Mapping[str, Any]:
        """As in `Scorer`. Its "step_separator" stands between the steps that it writes."""
        ...

    def generate(self, prompts: Sequence[Prompt], *, max_tokens: int) -> list[str]:
        """Return each free-running greedy answer."""
        ...


@runtime_checkable
class Continues(Protocol):
    """One of the library's scorers that can write on from the right start of a chain."""

    def _continue(
        self, starts: Sequence[tuple[Prompt, int]], max_tokens: int
    ) -> list[Continuation]:
        """Return each prompt's whole answer, of which so many steps are given."""
        ...


@runtime_checkable
class HasGradients(Protocol):
    """A scorer that can be differentiated in its instruction."""

    def instruction_gradient(self, prompt: Prompt) -> InstructionGradient:
        """Return the norms of the answer's gradient."""
        ...


@runtime_checkable
class Renders(Protocol):
    """A scorer that can show its text."""

    def render(self, prompt: Prompt) -> str:
        """Return the text that the model reads."""
        ...


@runtime_checkable
class HasTemplates(Protocol):
    """A scorer that can write its prompts in another way."""

    def with_template(self, template: str) -> Scorer:
        """Return a scorer of the same model."""
        ...


@runtime_checkable
class HasPaths(Protocol):
    """A scorer that can blend two prompts."""

    def path(self, anchor: Prompt, test: Prompt) -> PathSamples:
        """Return the loss along the path between them."""
        ...
