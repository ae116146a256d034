"""What every pretraining law offers: batches of prompts, and the Bayesian prediction on them."""

import abc
import math
import reprlib
from typing import Any

from iclbounds.bayes.predictor.batch import PromptBatch, refuse_too_large
from iclbounds.bayes.predictor.formats import PromptFormat, as_format
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError


class PretrainingLaw(abc.ABC):
    """The methods that `TaskModel`, `MarkovModel`, `RegressionModel` and `RidgeModel` share."""

    def sample_batch(
        self,
        n_prompts: int,
        *,
        n_demos: int,
        prompt_format: int | None = None,
        true_task: Any = None,
        natural_instructions: bool = False,
        rng: Any = None,
    ) -> PromptBatch:
        """Draw prompts as arrays, from the pretraining law (Eqs. 16 and 17) or in a test format.

        One seed gives the same tasks, inputs and outputs in every format. A batch holds at most
        2²⁹ numbers.

        Parameters
        ----------
        n_prompts, n_demos : int
        prompt_format : int, optional
            By default each prompt has one instruction from p(i | t), if the model has any. Format
            0 has none. In formats 1 to 6 (Eqs. 19 to 24) they are uniform over the correct or the
            incorrect ones of the prompt's task.
        true_task : optional
            The task of every prompt. By default each draws its own from the prior.
        natural_instructions : bool, default False
            Draw a format's instructions from p(i | t), correct or not. Use it to pretrain on
            repeated or varying instructions.
        rng : int or numpy.random.Generator, optional

        Returns
        -------
        PromptBatch

        Examples
        --------
        >>> import iclbounds as ib
        >>> batch = ib.TaskModel.arithmetic().sample_batch(100, n_demos=8, prompt_format=5, rng=0)
        >>> batch.tasks.shape, batch.inputs.shape, batch.instructions.shape
        ((100,), (100, 9), (100, 9))
        """
        checks.flag("natural_instructions", natural_instructions)
        shape = checks.count("n_prompts", n_prompts, 1), checks.count("n_demos", n_demos) + 1
        kind = None if prompt_format is None else as_format(prompt_format, "prompt_format")
        is_natural = natural_instructions or kind is None
        n_values = math.prod(shape) * self._values_a_position(kind)
        what = f"a batch of {shape[0]:,} prompts with {shape[1] - 1:,} demonstrations"
        refuse_too_large(what, n_values)
        with checks.memory_for(what, n_values):
            return self._draw_batch(shape, kind, true_task, is_natural, checks.generator(rng))

    def predict_batch(self, batch: PromptBatch) -> Floats:
        """Return the exact Bayesian prediction Σ_t p(t | z)·p(y | x, t) (Eq. 26) at each position.

        Position n has seen the inputs up to n, and the outputs before n. A repeated instruction
        counts once, and a model that has no instructions ignores the batch's.

        Parameters
        ----------
        batch : PromptBatch
            It may be another model's. A prompt that no task of this model allows is refused.

        Returns
        -------
        ndarray
            Probabilities, of shape (P, N + 1, outputs). In regression, means, of shape (P, N + 1).
            It holds at most 2²⁹ numbers.

        Examples
        --------
        >>> import iclbounds as ib
        >>> coins = ib.TaskModel(prior=[0.5, 0.5], inputs=[[1], [1]],
        ...                      outputs=[[[0.2, 0.8]], [[0.8, 0.2]]])
        >>> coins.predict_batch(ib.PromptBatch(inputs=[[0, 0]], outputs=[[1, 0]]))
        array([[[0.5 , 0.5 ],
                [0.32, 0.68]]])
        """
        checks.instance("batch", batch, PromptBatch)
        n_values = batch.outputs.size * math.prod(self._prediction_axes)
        what = f"the predictions for {len(batch):,} prompts with {batch.n_demos:,} demonstrations"
        refuse_too_large(what, n_values)
        with checks.memory_for(what, n_values):
            return self._predict(self._read(batch))

    @property
    @abc.abstractmethod
    def _prediction_axes(self) -> tuple[int, ...]:
        """The shape of one prediction: (outputs,) for probabilities, and () for a mean."""

    @abc.abstractmethod
    def _values_a_position(self, kind: PromptFormat | None) -> int:
        """Return how many numbers a batch holds for each position of a prompt."""

    @abc.abstractmethod
    def _draw_batch(
        self,
        shape: tuple[int, int],
        kind: PromptFormat | None,
        true_task: Any,
        is_natural: bool,
        rng: Any,
    ) -> PromptBatch:
        """Draw the tasks, then the pairs, and the instructions last."""

    @abc.abstractmethod
    def _read(self, batch: PromptBatch) -> PromptBatch:
        """Return the batch checked, and with this model's indices."""

    @abc.abstractmethod
    def _predict(self, batch: PromptBatch) -> Floats:
        """Return the predictions on a batch that has been read."""

    @abc.abstractmethod
    def _truths(self, batch: PromptBatch) -> Floats:
        """Return what each prompt's own task predicts, on a batch that this model drew."""


def check_law(name: str, model: Any) -> None:
    """Refuse anything but one of the four models."""
    if not isinstance(model, PretrainingLaw):
        raise InputError(
            f"{name} must be a TaskModel, a MarkovModel, a RegressionModel or a RidgeModel, "
            f"got {reprlib.repr(model)}"
        )
