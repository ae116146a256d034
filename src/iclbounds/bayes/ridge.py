"""In-context linear regression with a normal prior, whose Bayesian predictor is ridge."""

from typing import Any

import numpy as np

from iclbounds.bayes.law import PretrainingLaw
from iclbounds.bayes.predictor.batch import PromptBatch, with_points
from iclbounds.bayes.predictor.formats import PromptFormat
from iclbounds.bayes.predictor.ridge_solve import ridge_predictions
from iclbounds.bayes.tasks.lines import draw_lines, line_means
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError

_MOST_DIMENSIONS = 4096
_SCALES = checks.Interval(1e-50, 1e50)


class RidgeModel(PretrainingLaw):
    """Linear regression in context, with fresh weights for each prompt.

    w ~ N(0, τ²·I), x ~ N(0, I) and y = w·x + σ·ε. The Bayesian prediction is ridge regression,
    xᵀ(XᵀX + σ²/τ²·I)⁻¹Xᵀy. A task is its vector of weights, and there are no instructions.

    Parameters
    ----------
    dim : int
        d, at most 4,096.
    noise : float
        σ > 0.
    scale : float, default 1.0
        τ > 0.

    Notes
    -----
    This model is that of [1]_, with noise. The paper's theorems need finitely many tasks, so of
    the guarantees only `regret_bound` takes it.

    References
    ----------
    .. [1] Garg, Tsipras, Liang and Valiant, "What can transformers learn in-context? A case study
       of simple function classes", arXiv:2208.01066.

    Examples
    --------
    >>> import iclbounds as ib
    >>> batch = ib.PromptBatch(inputs=[[[1.0], [3.0]]], outputs=[[2.0, 6.0]])
    >>> ib.RidgeModel(1, noise=1).predict_batch(batch)
    array([[0., 3.]])
    """

    def __init__(self, dim: int, *, noise: float, scale: float = 1.0) -> None:
        self._dim = checks.count("dim", dim, 1, _MOST_DIMENSIONS)
        self._noise = checks.real("noise", noise, _SCALES)
        self._scale = checks.real("scale", scale, _SCALES)

    @property
    def dim(self) -> int:
        """d, the length of an input."""
        return self._dim

    @property
    def noise(self) -> float:
        """σ, the standard deviation of an output."""
        return self._noise

    @property
    def scale(self) -> float:
        """τ, the standard deviation of a weight."""
        return self._scale

    def _weights_of(self, true_task: Any) -> Floats:
        weights = checks.reals("true_task", true_task, checks.Interval(-1e100, 1e100))
        if weights.shape != (self.dim,):
            raise InputError(
                f"a RidgeModel's true_task is its weights, of shape ({self.dim},); "
                f"got shape {weights.shape}"
            )
        return weights

    @property
    def _prediction_axes(self) -> tuple[int, ...]:
        return ()

    def _values_a_position(self, kind: PromptFormat | None) -> int:
        return self.dim + 1

    def _draw_batch(
        self,
        shape: tuple[int, int],
        kind: PromptFormat | None,
        true_task: Any,
        is_natural: bool,
        rng: Any,
    ) -> PromptBatch:
        if kind:
            raise InputError(f"format {kind:d} needs instructions, and a RidgeModel has none")
        if true_task is None:
            weights = rng.normal(0, self.scale, (shape[0], self.dim))
        else:
            weights = np.tile(self._weights_of(true_task), (shape[0], 1))
        inputs, outputs = draw_lines(weights, self.noise, shape[1], rng)
        return PromptBatch(inputs=inputs, outputs=outputs, tasks=weights, prompt_format=kind)

    def _read(self, batch: PromptBatch) -> PromptBatch:
        return with_points(batch, self.dim)

    def _predict(self, batch: PromptBatch) -> Floats:
        out = ridge_predictions(batch.inputs, batch.outputs, self.noise / self.scale)
        if not np.isfinite(out).all():
            raise InputError("the batch's numbers are so large that the predictions pass float64")
        return out

    def _truths(self, batch: PromptBatch) -> Floats:
        return line_means(batch.inputs, batch.tasks)

    def __repr__(self) -> str:
        return f"<RidgeModel: {self.dim} dimensions, noise {self.noise:g}, scale {self.scale:g}>"
