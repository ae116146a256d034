"""In-context linear regression with a normal prior, whose Bayesian predictor is ridge."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.bayes.built_in_law import BatchRequest, BuiltInLaw
from iclbounds.bayes.predictor.batch import PromptBatch, vectors_in, with_points
from iclbounds.bayes.predictor.ridge_solve import ridge_predictions
from iclbounds.bayes.tasks.lines import draw_lines, line_means
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.labels import by_label, labels_of

_MOST_DIMENSIONS = 4096
_SCALES = checks.Interval(1e-50, 1e50)
_ROUNDING = 1e-6  # of a covariance, as correlations; it lets float32 in


class RidgeModel(BuiltInLaw):
    """Linear regression in context, with fresh weights for each prompt.

    w ~ N(0, τ²·I), x ~ N(0, Σ) and y = w·x + σ·ε. The Bayesian prediction is ridge regression,
    xᵀ(XᵀX + σ²/τ²·I)⁻¹Xᵀy, whatever Σ is. With no noise it is the least-squares solution of least
    norm. A task is its vector of weights, and there are no instructions.

    Parameters
    ----------
    dim : int
        d, at most 4,096.
    noise : float
        σ ≥ 0.
    scale : float, default 1.0
        τ > 0.
    covariance : array_like, optional
        Σ, as a positive semi-definite matrix of shape (d, d), or as its diagonal. By default, I.

    Notes
    -----
    This model is that of [1]_. The paper's theorems need finitely many tasks, so of the guarantees
    only `regret_bound` accepts it. With no noise, an input counts as linearly dependent on the
    earlier ones if it lies within a relative 1e-10 of their span.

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

    def __init__(
        self, dim: int, *, noise: float, scale: float = 1.0, covariance: ArrayLike | None = None
    ) -> None:
        self._dim = checks.count("dim", dim, 1, _MOST_DIMENSIONS)
        self._noise = checks.real("noise", noise, checks.NON_NEGATIVE)
        if self._noise:
            checks.real("noise, unless it is 0,", noise, _SCALES)
        self._scale = checks.real("scale", scale, _SCALES)
        self._root = None if covariance is None else _root_of(covariance, self._dim)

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

    @property
    def covariance(self) -> Floats:
        """Σ, the covariance matrix of an input."""
        return np.eye(self.dim) if self._root is None else self._root.T @ self._root

    @property
    def _rank_and_trace(self) -> tuple[int, float]:
        if self._root is None:
            return self.dim, self.dim
        return len(self._root), float(np.vdot(self._root, self._root))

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

    def _values_per_position(self, request: BatchRequest) -> int:
        return self.dim + 1

    def _draw_batch(self, request: BatchRequest, rng: Any) -> PromptBatch:
        request.refuse_instructions("a RidgeModel")
        if request.true_task is None:
            weights = rng.normal(0, self.scale, (request.n_prompts, self.dim))
        else:
            weights = np.tile(self._weights_of(request.true_task), (request.n_prompts, 1))
        inputs, outputs = draw_lines(weights, self.noise, request.length, rng, self._root)
        return PromptBatch(
            inputs=inputs, outputs=outputs, tasks=weights, prompt_format=request.prompt_format
        )

    def _read(self, batch: PromptBatch) -> PromptBatch:
        return with_points(batch, self.dim)

    def _predict(self, batch: PromptBatch) -> Floats:
        out = ridge_predictions(batch.inputs, batch.outputs, self.noise / self.scale)
        if not np.isfinite(out).all():
            raise InputError(
                "the batch's numbers are so large that the predictions overflow float64"
            )
        return out

    def _truths(self, batch: PromptBatch) -> Floats:
        return line_means(batch.inputs, vectors_in("tasks", batch, (len(batch), self.dim)))

    def __repr__(self) -> str:
        text = f"{self.dim} dimensions, noise {self.noise:g}, scale {self.scale:g}"
        return f"<RidgeModel: {text}{'' if self._root is None else ', with a covariance'}>"


def _root_of(covariance: Any, dim: int) -> Floats:
    """Return R with RᵀR = Σ, and as many rows as Σ has eigenvalues above rounding."""
    ordered = by_label("covariance", covariance, labels_of(covariance), -1)
    given = checks.reals("covariance", ordered, checks.Interval(-1e100, 1e100))
    if given.shape not in ((dim,), (dim, dim)):
        raise InputError(
            f"covariance must be a matrix of shape ({dim}, {dim}), or its diagonal; got shape "
            f"{given.shape}"
        )
    matrix = np.diag(given) if given.ndim == 1 else given
    variances = checks.reals("each variance in covariance", matrix.diagonal(), checks.NON_NEGATIVE)
    if not variances.any():
        raise InputError("covariance must have a positive variance, or every input would be 0")
    # Rounding is judged on the correlations, so that an input on a small scale keeps its variance.
    deviations = np.sqrt(variances)
    units = np.where(deviations > 0, deviations, deviations.max())
    correlations = matrix / units / units[:, None]
    is_uneven = np.abs(correlations - correlations.T) > _ROUNDING
    checks.refuse_where("covariance", matrix, is_uneven, "symmetric")
    values, vectors = np.linalg.eigh(correlations)
    if values[0] < -_ROUNDING * values[-1]:
        raise InputError(
            "covariance must be positive semi-definite, and its matrix of correlations has the "
            f"eigenvalue {values[0]:.3g}"
        )
    is_kept = values > dim * np.finfo(float).eps * values[-1]
    return (vectors[:, is_kept] * np.sqrt(values[is_kept])).T * deviations
