"""What the adapter returns for one prompt, beyond a single number."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iclbounds.core.checks import Floats


@dataclass(frozen=True)
class TokenScores:
    """The result of `LanguageModel.token_scores`: each token of an answer, on the correct prefix.

    Attributes
    ----------
    tokens : tuple of str
        The answer's tokens, with the stop after it. Part of a character is shown by its bytes.
    log_probs : ndarray
        Their log-probabilities (Appendix H.3).
    greedy : ndarray of bool
        Whether each is the likeliest token.
    step_starts : tuple of int
        The first token of each step. A step ends with its separator.
    """

    tokens: tuple[str, ...]
    log_probs: Floats
    greedy: NDArray[np.bool_]
    step_starts: tuple[int, ...]

    @property
    def step_log_probs(self) -> Floats:
        """The log-probability of each step."""
        return np.add.reduceat(self.log_probs, self.step_starts)

    @property
    def step_errors(self) -> NDArray[np.bool_]:
        """Whether greedy decoding after the correct earlier steps differs from each step."""
        return np.logical_or.reduceat(~self.greedy, self.step_starts)


@dataclass(frozen=True)
class PaddingEffect:
    """The result of `LanguageModel.padding_effect`: the answer's log-probability, three ways.

    Attributes
    ----------
    plain : float or ndarray
        Without pads.
    zero : float or ndarray
        With zero embeddings, which take attention and shift positions (Appendix D.2).
    masked : float or ndarray
        With pads that are masked out and shift nothing.
    """

    plain: Any
    zero: Any
    masked: Any
