"""A bound on the loss at a query whose answer is unknown."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from iclbounds.adapters.base import backend_of
from iclbounds.adapters.scorer import Scorer
from iclbounds.confidence.conformal import conformal_bound
from iclbounds.core import checks, logs
from iclbounds.core.bound import Bound
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.printing import confidence, log_rounded_up
from iclbounds.core.prompt import Prompt
from iclbounds.core.strict_json import strict
from iclbounds.studies.chains.final_answers import AnswerRule
from iclbounds.studies.chains.problems import checked_problems, repeated_problems
from iclbounds.studies.chains.repeats import readings
from iclbounds.studies.same_inputs import identity_for

# Where the model is right, the bound equals the loss, so rounding must not put it just below.
_NATS_OF_ROUNDING = 1e-4
_RELATIVE_ROUNDING = 1e-12


def _answered(prompt: Prompt, answer: str | None) -> Prompt:
    return replace(prompt, answer=answer)


def _own_losses(model: Any, prompts: Sequence[Prompt], max_tokens: int) -> Floats:
    """Return 1 − q of the model's own greedy answers, or 1 for one that cannot be scored."""
    # Without their answers, so that labelled prompts and new ones are treated alike.
    texts = model.generate([_answered(p, None) for p in prompts], max_tokens=max_tokens)
    scorable = {}
    for index, (prompt, text) in enumerate(zip(prompts, texts, strict=True)):
        if text.strip():
            with contextlib.suppress(InputError):
                backend_of(model).encode(own := _answered(prompt, text))
                scorable[index] = own
    losses = np.ones(len(prompts))
    if scorable:
        losses[list(scorable)] = _losses(model, list(scorable.values()))
    return losses


def _losses(model: Scorer, prompts: Sequence[Prompt]) -> Floats:
    return np.abs(np.expm1(backend_of(model).log_probs([prompts])))


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """The result of `calibrate`.

    Attributes
    ----------
    factor : Bound
        c: a new prompt's loss is at most c times that of the model's own answer.
    losses, own_losses : ndarray
        On the labelled prompts, 1 − q of the true answers and of the model's own.
    delta : float
    """

    factor: Bound
    losses: Floats
    own_losses: Floats
    delta: float
    _model: Scorer
    _max_tokens: int

    def bound(self, prompts: Prompt | Sequence[Prompt]) -> Bound:
        """Bound each prompt's loss 1 − q by c·ℓ̂. The prompts need no answer, and one is ignored.

        Each entry fails with probability at most δ, over the labelled prompts and the new one.
        """
        is_one = isinstance(prompts, Prompt)
        listed = checked_problems("prompts", [prompts] if isinstance(prompts, Prompt) else prompts)
        own = _own_losses(self._model, listed, self._max_tokens)
        if backend_of(self._model).tokens_a_pass is not None:
            own = own + (1 - own) * _NATS_OF_ROUNDING
        log = np.full(own.shape, np.inf)
        if self.factor.log < np.inf:
            log = self.factor.log + logs.log(own) + _RELATIVE_ROUNDING
        return Bound.from_log(
            log[0] if is_one else log,
            ceiling=1.0,
            failure_probability=self.delta,
            source="Conformal bound on an unseen prompt",
            latex=r"c\,\hat\ell",
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the members as strict JSON."""
        return strict({name: value for name, value in vars(self).items() if name[0] != "_"})

    def __repr__(self) -> str:
        if self.factor.log == np.inf:
            return (
                f"{len(self.losses)} labelled prompts give no finite factor at δ = {self.delta:g}."
            )
        return (
            f"From {len(self.losses)} labelled prompts: with probability {confidence(self.delta)}, "
            f"a new prompt's loss is at most {log_rounded_up(self.factor.log)} times\n"
            "that of the model's own answer. That is on average over prompts drawn as these\n"
            "were. It is no promise about a given query, and fails mostly where the model is wrong."
        )


def calibrate(
    model: Scorer, prompts: Sequence[Prompt], *, delta: float = 0.1, max_tokens: int = 32
) -> Calibration:
    """Learn from labelled prompts a bound on the loss at new ones, whose answers are unknown.

    With ℓ̂ the loss of the model's own greedy answer, c is the `iclbounds.conformal_bound` of
    ℓ/ℓ̂. Then ℓ ≤ c·ℓ̂ on a new prompt with probability 1 − δ, over it and the labelled ones.

    It promises nothing about a given query, about prompts that are drawn in another way, or about
    those on which the model is wrong. If the model is right more than 1 − δ of the time, c is
    about 1, and the bound fails just where the model is wrong.

    Parameters
    ----------
    model : Scorer
        It must be able to generate.
    prompts : sequence of Prompt
        With answers, and drawn as the new ones will be. It takes 1/δ − 1 or more distinct ones.
    delta : float, default 0.1
    max_tokens : int, default 32
        The length at which the model's own answer is cut.

    Returns
    -------
    Calibration

    Notes
    -----
    This is split conformal prediction [1]_, and is not in the paper. Its score is the ratio of the
    true answer's loss to that of the model's own answer.

    References
    ----------
    .. [1] Vovk, Gammerman and Shafer, "Algorithmic Learning in a Random World", 2005.

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds.adapters import LanguageModel
    >>> from iclbounds.studies import calibrate
    >>> lm = LanguageModel.load("HuggingFaceTB/SmolLM2-135M")
    >>> demos = [("go", "went"), ("eat", "ate"), ("see", "saw")]
    >>> known = [ib.Prompt(demos, verb, verb + "ed") for verb in ("walk", "talk", "jump", "look")]
    >>> calibrate(lm, known, delta=0.2).bound(ib.Prompt(demos, "play")).failure_probability
    0.2
    """
    if not (isinstance(model, Scorer) and hasattr(model, "generate")):
        raise InputError(
            "model must be a Scorer that can generate, such as a LanguageModel or a ServedModel; "
            f"got {type(model).__name__}"
        )
    labelled = checked_problems("prompts", prompts)
    risk, most = (
        checks.real("delta", delta, checks.OPEN_UNIT),
        checks.count("max_tokens", max_tokens, 1),
    )
    for index, prompt in enumerate(labelled):
        if prompt.answer is None:
            raise InputError(f"each of prompts needs an answer, and that at index {index} has none")
    losses, own = _losses(model, labelled), _own_losses(model, labelled, most)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(losses == 0, 0, losses / own)
    kept = readings(repeated_problems(labelled, AnswerRule(), identity_for(model, None)))
    factor = max(conformal_bound(ratios[each], delta=risk) for each in kept)
    return Calibration(factor, checks.frozen(losses), checks.frozen(own), risk, model, most)
