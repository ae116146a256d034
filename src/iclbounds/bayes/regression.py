"""In-context linear regression over finitely many tasks."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.bayes.built_in_law import task_indices
from iclbounds.bayes.latent import LatentTaskModel, instruction_model
from iclbounds.bayes.predictor.batch import PromptBatch, with_points
from iclbounds.bayes.predictor.batch_posterior import predict_lines, with_own_instructions
from iclbounds.bayes.predictor.formats import PromptFormat
from iclbounds.bayes.predictor.posterior import Posterior, from_largest, instruction_evidence
from iclbounds.bayes.simulation.draws import LinePairs
from iclbounds.bayes.simulation.trajectories import Simulation, simulate
from iclbounds.bayes.tasks.family import Mixture
from iclbounds.bayes.tasks.instructions import InstructionDensity
from iclbounds.bayes.tasks.lines import Lines, line_means
from iclbounds.bayes.tasks.symbols import Symbols, prior_over
from iclbounds.core import checks, logs
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.labels import by_label, labels_of, shared_order
from iclbounds.core.prompt import Prompt

if TYPE_CHECKING:
    from scipy.stats import Mixture as ScipyMixture

_MOST_SIGNAL = 1e50  # keeps every square within float64


class RegressionPosterior(Posterior):
    """The result of `RegressionModel.posterior`. Its predictive is a mixture of normals.

    The error of Eq. 27 is a difference of densities here. It is given in units of the largest
    density, 1/(σ√(2π)), so that it is at most the mass on wrong tasks.
    """

    def __init__(self, log_weights: Floats, tasks: Symbols, means: Floats, noise: float) -> None:
        super().__init__(log_weights, tasks, None)
        self._means, self._noise = means, noise

    @classmethod
    def from_log_likelihoods(
        cls, log_likelihoods: ArrayLike, *, prior: ArrayLike, outputs: ArrayLike | None = None
    ) -> Posterior:
        """Return a plain `Posterior`, since log-likelihoods alone give no regression weights."""
        return Posterior.from_log_likelihoods(log_likelihoods, prior=prior, outputs=outputs)

    def _chances(self, answer: Any) -> Floats:
        with np.errstate(over="ignore"):
            return logs.exp(
                -(((checks.real("answer", answer) - self._means) / self._noise) ** 2) / 2
            )

    @property
    def mean(self) -> float:
        """E[y | z], the prediction with the least squared error."""
        return float(self.probs @ self._means)

    @property
    def predictive(self) -> ScipyMixture:
        """p(y | z) (Eq. 26), as a `scipy.stats.Mixture`."""
        from scipy import stats

        parts = [stats.Normal(mu=mean, sigma=self._noise) for mean in self._means]
        return stats.Mixture(parts, weights=self.probs)

    def probability(self, answer: Any) -> float:
        """Return the predictive density at `answer`."""
        return super().probability(answer) / (self._noise * math.sqrt(2 * math.pi))


class RegressionModel(LatentTaskModel):
    """Linear regression in context: x ~ N(0, I) and y = w_t·x + σ·ε, for finitely many w_t.

    It supports the six formats (Eqs. 19 to 24) and every guarantee as `TaskModel` does. An input is
    a vector of length d, an output a number, and a task is named by its row of `weights`.

    Parameters
    ----------
    weights : array_like
        w_t, of shape (tasks, d), all different.
    noise : float
        σ > 0.
    prior : array_like, optional
        π(t) > 0. Uniform by default.
    instructions : array_like or InstructionDensity, optional
        p(i | t), of shape (tasks, instructions).

    Notes
    -----
    This model is not the paper's. With u = ‖w_t − w*‖²/σ², a rival's KL divergence is u/2, and its
    Chernoff information is ln(1 + u/4)/2. The task distribution is that of [1]_.

    References
    ----------
    .. [1] Raventós, Paul, Chen and Ganguli, "Pretraining task diversity and the emergence of
       non-Bayesian in-context learning for regression", arXiv:2306.15063.

    Examples
    --------
    >>> import iclbounds as ib
    >>> model = ib.RegressionModel([[1, 0], [0, 1]], noise=1)
    >>> model.kl(true_task=0)
    array([0., 1.])
    >>> round(model.posterior(ib.Prompt([([2, 0], 2.0)], [1, 0])).mean, 3)
    0.881
    """

    _family: Lines

    def __init__(
        self,
        weights: ArrayLike,
        *,
        noise: float,
        prior: ArrayLike | None = None,
        instructions: ArrayLike | InstructionDensity | None = None,
    ) -> None:
        table = checks.reals("weights", weights)
        if table.ndim not in (1, 2) or len(table) < 2 or not table.size:
            raise InputError(
                f"weights must have the shape (tasks, d), for two tasks or more; got {table.shape}"
            )
        table, size = checks.frozen(table.reshape(len(table), -1)), len(table)
        sigma = checks.real("noise", noise, checks.POSITIVE)
        labels, prior, instructions = _by_task(weights, prior, instructions)
        tasks = Symbols("task", size, labels)
        _refuse_twins(table, sigma, tasks)
        start = prior_over(np.full(size, 1 / size) if prior is None else prior, {"tasks": size})
        self._family = Lines(
            start, instruction_model(instructions, None, size), tasks, table, sigma
        )

    @property
    def weights(self) -> Floats:
        """w_t, with a row for each task."""
        return self._family.weights

    @property
    def noise(self) -> float:
        """σ, the standard deviation of an output."""
        return self._family.noise

    def posterior(self, prompt: Prompt, *, count_repeats: bool = False) -> RegressionPosterior:
        """Return the exact posterior and predictive, as `TaskModel.posterior` does."""
        checks.flag("count_repeats", count_repeats)
        checks.instance("prompt", prompt, Prompt)
        lines = self._family
        xs = lines.points("input", [x for x, _ in prompt.demos])
        ys = checks.reals("each output", [y for _, y in prompt.demos])
        if ys.ndim != 1:
            raise InputError(f"each output must be one number, got shape {ys.shape[1:]}")
        from_instructions = from_largest(instruction_evidence(lines, prompt, count_repeats))
        if from_instructions.max() == -np.inf:
            raise InputError("no task allows the prompt: its instructions rule out every task")
        with np.errstate(over="ignore", invalid="ignore"):
            misfits = np.array([(((ys - xs @ w) / lines.noise) ** 2).sum() for w in lines.weights])
            means = lines.weights @ lines.points("query", [prompt.query])[0]
        if not (np.isfinite(misfits).all() and np.isfinite(means).all()):
            raise InputError(
                "the prompt's numbers are so large that their squares overflow float64"
            )
        log_weights = np.log(lines.prior) + from_instructions + from_largest(-misfits / 2)
        return RegressionPosterior(log_weights, lines.tasks, means, lines.noise)

    def _simulate(
        self, truth: int, kind: PromptFormat, mixture: Mixture, **options: Any
    ) -> Simulation:
        source = LinePairs(self._family, truth, mixture)
        return simulate(source, len(self.prior), kind, mixture, **options)

    @property
    def _prediction_axes(self) -> tuple[int, ...]:
        return ()

    def _read(self, batch: PromptBatch) -> PromptBatch:
        return with_own_instructions(self._family, with_points(batch, self.weights.shape[1]))

    def _predict(self, batch: PromptBatch) -> Floats:
        return predict_lines(self._family, batch)

    def _truths(self, batch: PromptBatch) -> Floats:
        return line_means(batch.inputs, self.weights[task_indices(batch, self.prior.size)])

    def __repr__(self) -> str:
        return "<RegressionModel: {} tasks in {} dimensions>".format(*self.weights.shape)


def _by_task(weights: Any, prior: Any, instructions: Any) -> tuple[Any, Any, Any]:
    """Return the tasks' pandas labels, if any, and the other two arguments in their order."""
    rows = {"weights": labels_of(weights)}
    if prior is not None:
        rows["prior"] = labels_of(prior)
    if isinstance(instructions, InstructionDensity):
        tasks = shared_order(rows | {"instructions": instructions._tasks}, "label them all")
        return labels_of(weights), by_label("prior", prior, tasks), instructions._for_tasks(tasks)
    if instructions is not None:
        rows["instructions"] = labels_of(instructions)
    tasks = shared_order(rows, "label them all")
    ordered = by_label("prior", prior, tasks), by_label("instructions", instructions, tasks)
    return labels_of(weights), *ordered


def _refuse_twins(weights: Floats, noise: float, tasks: Symbols) -> None:
    with np.errstate(over="ignore"):
        signals = weights / noise
    checks.refuse_where("weights/noise", signals, np.abs(signals) > _MOST_SIGNAL, "within ±1e50")
    seen: dict[bytes, int] = {}
    for task, row in enumerate(signals.round(50) + 0.0):
        if (twin := seen.setdefault(row.tobytes(), task)) != task:
            raise InputError(
                f"the tasks {tasks.labels[twin]!r} and {tasks.labels[task]!r} cannot be told "
                "apart: they have the same weights, which violates Assumption 4.1"
            )
