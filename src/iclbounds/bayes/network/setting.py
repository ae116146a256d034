"""Where the prompts of an audit come from, and the Bayesian predictor on them."""

import math
import reprlib
from dataclasses import KW_ONLY, dataclass
from typing import Any

from iclbounds.bayes.network.laws import CheckedLaw, outputs_for, relabelled
from iclbounds.bayes.predictor.batch import PromptBatch, refuse_too_large
from iclbounds.bayes.predictor.formats import PromptFormat
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError

_ARRAYS_HELD = 8


@dataclass
class Setting:
    """The checked arguments of `audit_network`. `source` is `model` unless the law is shifted."""

    model: CheckedLaw
    source: CheckedLaw
    _: KW_ONLY
    n_prompts: int
    n_demos: int
    true_task: Any
    prompt_format: PromptFormat | None
    instruction_probs: Any
    delta: float
    rng: Any

    def __post_init__(self) -> None:
        if self.instruction_probs is not None and not self.prompt_format:
            raise InputError("instruction_probs needs a prompt_format from 1 to 6")
        n_positions = _ARRAYS_HELD * self.n_prompts * (self.n_demos + 1)
        refuse_too_large("this audit", n_positions)
        # Two prompts show the model's labels, and how many numbers each position takes.
        self.example = self.model.draw(2, self.n_demos, self.rng)
        self.predictor = self.model.predictor()
        arrays = self.example.inputs, self.predictor(self.example), self.draw(2, self.rng).inputs
        refuse_too_large("this audit", n_positions * max(math.prod(x.shape[2:]) for x in arrays))

    @property
    def is_pretraining_law(self) -> bool:
        """Whether the prompts are those for which the predictor is Bayesian."""
        return self.source is self.model and self.true_task is None and self.prompt_format is None

    @property
    def description(self) -> str:
        """A sentence on the model and the prompts."""
        law = "its pretraining law" if self.source is self.model else str(self.source)
        text = f"A network beside the predictor of {self.model}, on prompts from {law}"
        if self.true_task is not None:
            text += f", with the task {' '.join(reprlib.repr(self.true_task).split())} alone"
        if self.prompt_format is not None:
            text += f", in format {self.prompt_format:d}"
        if self.instruction_probs is not None:
            text += (
                f", with instruction_probs {' '.join(reprlib.repr(self.instruction_probs).split())}"
            )
        return f"{text}."

    def draw(self, n_prompts: int, rng: Any, other_format: int | None = None) -> PromptBatch:
        """Return prompts of the source. `instruction_probs` is for the audit's own format alone."""
        options = {"prompt_format": self.prompt_format, "instruction_probs": self.instruction_probs}
        if other_format not in (None, self.prompt_format):
            options = {"prompt_format": PromptFormat(other_format)}
        return self.source.draw(n_prompts, self.n_demos, rng, true_task=self.true_task, **options)

    def as_the_model_reads(self, drawn: PromptBatch) -> PromptBatch:
        """Return the source's prompts with the indices that the network was trained on."""
        return relabelled(drawn, self.example.labels)

    def prompts(self) -> tuple[PromptBatch, PromptBatch, Floats]:
        """Return the audit's prompts, as drawn and as read, and the Bayesian predictions.

        The predictor is first tested, on its own law's prompts: on others it is not calibrated.
        """
        own = self.model.draw(self.n_prompts, self.n_demos, self.rng)
        exact = self.predictor(own)
        outputs_for(exact, own, self.model.name)
        self.predictor.refuse_look_ahead(own, exact, self.rng)
        self.model.refuse_miscalibrated("predict_batch", exact, own)
        if self.is_pretraining_law:
            return own, own, exact
        drawn = self.draw(self.n_prompts, self.rng)
        batch = self.as_the_model_reads(drawn)
        outputs_for(exact, batch, self.source.name)
        exact = self.predictor(batch)
        if self.prompt_format:  # other code may serve a format's instructions
            self.predictor.refuse_look_ahead(batch, exact, self.rng)
        return drawn, batch, exact
