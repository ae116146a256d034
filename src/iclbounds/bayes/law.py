"""What the audit of a network needs of a pretraining law."""

from __future__ import annotations

import reprlib
from typing import Any, Protocol, runtime_checkable

from numpy.typing import ArrayLike

from iclbounds.bayes.predictor.batch import PromptBatch
from iclbounds.core.errors import InputError


@runtime_checkable
class PretrainingLaw(Protocol):
    """A distribution of prompts (Eqs. 16 and 17), with its Bayesian predictor (Eq. 26).

    Any object with `sample_batch` and `predict_batch` serves as the `model` or the `drawn_from` of
    `audit_network`. It need not inherit from this class.

    Notes
    -----
    A law may also have the method ``true_predictions(batch)``. That returns what each prompt's own
    task predicts, in the shape of `predict_batch`, and it may read `batch.tasks`. Without it, an
    audit reports neither the regret nor the errors against the true task.

    `sample_batch` may also take `true_task`, `prompt_format` and `instruction_probs`, as that of
    `TaskModel` does. The audit passes such an argument only if you ask for it, or to measure the
    sensitivity.

    Examples
    --------
    A coin with a uniformly random bias is predicted by Laplace's rule of succession.

    >>> import numpy as np, iclbounds as ib
    >>> class Coin:
    ...     def sample_batch(self, n_prompts, *, n_demos, rng):
    ...         heads = rng.random((n_prompts, n_demos + 1)) < rng.random((n_prompts, 1))
    ...         return ib.PromptBatch(inputs=np.zeros(heads.shape, int), outputs=heads.astype(int))
    ...     def predict_batch(self, batch):
    ...         before = batch.outputs.cumsum(axis=1) - batch.outputs
    ...         p = (before + 1) / (np.arange(batch.n_demos + 1) + 2)
    ...         return np.stack([1 - p, p], axis=2)
    >>> fair = lambda batch: np.full((*batch.outputs.shape, 2), 0.5)
    >>> ib.audit_network(fair, Coin(), n_demos=1).model_error.round(3)
    array([0.   , 0.167])
    """

    def sample_batch(self, n_prompts: int, *, n_demos: int, rng: Any) -> PromptBatch:
        """Draw independent prompts, each with a task of its own. `rng` is a NumPy Generator.

        Discrete outputs are indices from 0. Real outputs are one number at each position.
        """

    def predict_batch(self, batch: PromptBatch) -> ArrayLike:
        """Return the Bayesian prediction at each position, from what comes before its output.

        That is probabilities of shape (P, N + 1, outputs), or means of shape (P, N + 1). In an
        audit the batch has no `tasks`.
        """


def check_law(name: str, law: Any) -> None:
    """Refuse an object that lacks a law's methods."""
    if isinstance(law, type):
        raise InputError(f"{name} must be an instance; got the class {law.__name__} itself")
    for method in ("sample_batch", "predict_batch"):
        if not callable(getattr(law, method, None)):
            raise InputError(
                f"{name} must be a pretraining law, with the methods sample_batch and "
                f"predict_batch; {reprlib.repr(law)} has no {method}"
            )
