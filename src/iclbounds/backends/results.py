"""What a scorer returns for one prompt, beyond a single number."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iclbounds.core.checks import Floats


@dataclass(frozen=True)
class TokenScores:
    """The result of `LanguageModel.token_scores`: each answer token's score, with teacher forcing.

    Attributes
    ----------
    tokens : tuple of str
        The answer's tokens, with the stop after it. A token that holds only part of a character is
        shown as bytes.
    log_probs : ndarray
        Their log-probabilities (Appendix H.3).
    greedy : ndarray of bool
        Whether each is the likeliest token.
    step_starts : tuple of int
        The index of the first token of each step. A step ends with its separator.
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
        With zero embeddings, which are attended to and shift the positions of later tokens
        (Appendix D.2).
    masked : float or ndarray
        With pads that are masked out and do not shift any positions.
    """

    plain: float | Floats
    zero: float | Floats
    masked: float | Floats


@dataclass(frozen=True)
class InstructionGradient:
    """The result of `LanguageModel.instruction_gradient`. Conclusions can depend on the norm.

    Attributes
    ----------
    log_prob : float
        ln p, as `LanguageModel.log_prob` gives it.
    prob_norm : float
        ‖∇p‖ over all instruction tokens, the left side of Eq. 29. It is also small when p is.
    log_prob_norm : float
        ‖∇ ln p‖.
    token_norm : float
        The mean over the instruction's tokens of each one's ‖∇ ln p‖.
    """

    log_prob: float
    prob_norm: float
    log_prob_norm: float
    token_norm: float


class StepErrors(NamedTuple):
    """The result of `FunctionModel.step_errors`: which steps of one chain are wrong.

    Attributes
    ----------
    errors : ndarray of bool
    is_exact : bool
        If False, a step that greedy decoding gets right may be counted as an error.
    n_tokens : int or None
        The number of tokens in the answer, if known.
    """

    errors: NDArray[np.bool_]
    is_exact: bool
    n_tokens: int | None = None
