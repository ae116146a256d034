"""What every built-in law offers: batches of prompts, and the Bayesian prediction on them."""

import abc
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from iclbounds.bayes.predictor.batch import PromptBatch, refuse_too_large
from iclbounds.bayes.predictor.formats import PromptFormat, as_format
from iclbounds.core import checks
from iclbounds.core.checks import Floats, Ints
from iclbounds.core.errors import InputError


class BatchRequest(NamedTuple):
    """The arguments of `sample_batch`. `length` counts the demonstrations and the query."""

    n_prompts: int
    length: int
    prompt_format: PromptFormat | None
    true_task: Any
    natural_instructions: bool
    instruction_probs: Any

    def refuse_instructions(self, law: str) -> None:
        """Refuse a format that needs instructions, on behalf of a law that has none."""
        if self.prompt_format:
            raise InputError(
                f"format {self.prompt_format:d} needs instructions, and {law} has none"
            )


class BuiltInLaw(abc.ABC):
    """The methods that all the library's own laws share. They make each a `PretrainingLaw`."""

    def sample_batch(
        self,
        n_prompts: int,
        *,
        n_demos: int,
        prompt_format: int | None = None,
        true_task: Any = None,
        natural_instructions: bool = False,
        instruction_probs: Any = None,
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
            0 has none. In formats 1 to 6 (Eqs. 19 to 24) the instructions are uniform over the
            correct or the incorrect ones of the prompt's task.
        true_task : optional
            The task of every prompt. By default each draws its own from the prior.
        natural_instructions : bool, default False
            Draw a format's instructions from p(i | t), correct or not. Use it to pretrain on
            repeated or varying instructions.
        instruction_probs : dict or array_like, optional
            Draw a format's instructions from this distribution, as it is given to `drift`.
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
        request = BatchRequest(
            checks.count("n_prompts", n_prompts, 1),
            checks.count("n_demos", n_demos) + 1,
            None if prompt_format is None else as_format(prompt_format, "prompt_format"),
            true_task,
            natural_instructions,
            instruction_probs,
        )
        if instruction_probs is not None and (natural_instructions or not prompt_format):
            raise InputError(
                "instruction_probs needs a prompt_format from 1 to 6, and no natural_instructions"
            )
        n_values = request.n_prompts * request.length * self._values_per_position(request)
        what = (
            f"a batch of {request.n_prompts:,} prompts with {request.length - 1:,} demonstrations"
        )
        refuse_too_large(what, n_values)
        with checks.memory_for(what, n_values):
            return self._draw_batch(request, checks.generator(rng))

    def predict_batch(self, batch: PromptBatch) -> Floats:
        """Return the exact Bayesian prediction Σ_t p(t | z)·p(y | x, t) (Eq. 26) at each position.

        Position n has seen the inputs up to n, and the outputs before n. A repeated instruction
        counts once, and a model that has no instructions ignores the batch's.

        Parameters
        ----------
        batch : PromptBatch
            It may have been drawn by another model. A prompt that no task of this model allows is
            refused.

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
        return self._within_limits(self._predict, batch)

    def true_predictions(self, batch: PromptBatch) -> Floats:
        """Return what each prompt's own task predicts at each position, p(y | x, t*) in Eq. 27.

        Parameters
        ----------
        batch : PromptBatch
            Its `tasks` must be this model's.

        Returns
        -------
        ndarray
            In the shape of `predict_batch`.

        Examples
        --------
        >>> import iclbounds as ib
        >>> batch = ib.PromptBatch(inputs=[[[1.0], [3.0]]], outputs=[[2.1, 5.8]], tasks=[[2.0]])
        >>> ib.RidgeModel(1, noise=1).true_predictions(batch)
        array([[2., 6.]])
        """
        checks.instance("batch", batch, PromptBatch)
        if batch.tasks is None:
            raise InputError("true_predictions needs a batch with tasks, and this one has none")
        return self._within_limits(self._truths, batch)

    def _within_limits(
        self, predict: Callable[[PromptBatch], Floats], batch: PromptBatch
    ) -> Floats:
        checks.instance("batch", batch, PromptBatch)
        n_values = batch.outputs.size * math.prod(self._prediction_axes)
        what = f"the predictions for {len(batch):,} prompts with {batch.n_demos:,} demonstrations"
        refuse_too_large(what, n_values)
        with checks.memory_for(what, n_values):
            return predict(self._read(batch))

    @property
    @abc.abstractmethod
    def _prediction_axes(self) -> tuple[int, ...]:
        """The shape of one prediction: (outputs,) for probabilities, and () for a mean."""

    @abc.abstractmethod
    def _values_per_position(self, request: BatchRequest) -> int:
        """Return how many numbers a batch holds for each position of a prompt."""

    @abc.abstractmethod
    def _draw_batch(self, request: BatchRequest, rng: Any) -> PromptBatch:
        """Draw the tasks, then the pairs, and the instructions last."""

    @abc.abstractmethod
    def _read(self, batch: PromptBatch) -> PromptBatch:
        """Return the batch checked, and with this model's indices."""

    @abc.abstractmethod
    def _predict(self, batch: PromptBatch) -> Floats:
        """Return the predictions on a batch that has been read."""

    @abc.abstractmethod
    def _truths(self, batch: PromptBatch) -> Floats:
        """Return what each prompt's own task predicts, on a batch that has been read."""


def is_built_in(law: Any) -> bool:
    """Return whether a law is one of the library's, and still draws and predicts as that does.

    A bound that is worked out from a model's tables says nothing of a subclass with other methods.
    """
    methods = ("sample_batch", "predict_batch", "true_predictions")
    return isinstance(law, BuiltInLaw) and all(
        getattr(getattr(law, name), "__func__", None) is getattr(BuiltInLaw, name)
        for name in methods
    )


def task_indices(batch: PromptBatch, n_tasks: int) -> Ints:
    """Return the batch's tasks, checked as indices."""
    if batch.tasks.dtype.kind not in "iu" or batch.tasks.ndim != 1:
        raise InputError(
            "this model needs the batch's tasks as one whole-number index for each prompt; got "
            f"{batch.tasks.dtype} of shape {batch.tasks.shape}"
        )
    is_unknown = (batch.tasks < 0) | (batch.tasks >= n_tasks)
    checks.refuse_where("the batch's tasks", batch.tasks, is_unknown, f"from 0 to {n_tasks - 1}")
    return batch.tasks.astype(np.int64)
