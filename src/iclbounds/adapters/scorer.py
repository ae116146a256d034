"""What a model must offer."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from iclbounds.core.checks import Floats
from iclbounds.core.prompt import Prompt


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
        """The settings that the scores depend on, as JSON, with the model's name under "model"."""
        ...

    def log_prob(self, prompts: Sequence[Prompt]) -> Floats:
        """Return ln q, the log-probability of each prompt's answer."""
        ...
