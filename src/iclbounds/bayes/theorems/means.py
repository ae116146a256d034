"""Bounds on means over prompts: the regret, the wrong mass, and a network's distance from Bayes."""

from __future__ import annotations

import reprlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.bayes.built_in_law import BuiltInLaw, is_built_in
from iclbounds.bayes.hidden_markov import HiddenMarkovModel
from iclbounds.bayes.latent import LatentTaskModel
from iclbounds.bayes.ridge import RidgeModel
from iclbounds.core import logs
from iclbounds.core.bound import Bound
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.formula import Formula, Upper


def _surprises(weights: Floats) -> Floats:
    """Return −ln of each entry's share of its column, also where one entry is nearly all."""
    leaders = weights.argmax(axis=0)[None]
    largest = np.take_along_axis(weights, leaders, 0)
    others = weights / largest
    np.put_along_axis(others, leaders, 0, 0)
    return np.log1p(others.sum(axis=0)) + (np.log(largest) - logs.log(weights))


def _task_entropy(model: LatentTaskModel | HiddenMarkovModel) -> tuple[float, str]:
    """Return what is unknown of the task before the first demonstration, and its formula."""
    joint, latex = model.prior[:, None], "H(T)"
    if isinstance(model, LatentTaskModel) and isinstance(model.instructions, np.ndarray):
        joint, latex = joint * model.instructions, "H(T | I)"
    joint = joint[:, joint.any(axis=0)]
    return logs.times(joint, _surprises(joint)).sum(), latex


def _ridge_information(model: RidgeModel, n: Floats) -> Floats:
    """Bound E ½ ln det(I + XᵀX·τ²/σ²), by Jensen's inequality on the non-zero eigenvalues."""
    rank, trace = model._rank_and_trace
    m = np.minimum(n, rank)
    log_ratio = 2 * (np.log(model.scale) - logs.log(model.noise))
    growth = np.logaddexp(0, np.log(np.maximum(1, n / rank)) + np.log(trace) + log_ratio)
    return logs.times(m / 2, growth)


def regret_bound(
    model: BuiltInLaw, *, n_demos: ArrayLike | None = None, true_task: Any = None
) -> Bound:
    """Bound the Bayesian predictor's regret Σ_n E KL(p* ‖ q*), over the positions n < N, in nats.

    p* is the true task's law of the output, and q* the prediction (Eq. 26). With tasks from the
    prior the bound is the entropy H(task), or H(task | instruction) for a table of instructions.
    For one true task it is −ln π(t*). A network's regret is this plus its excess losses, which
    `audit_network` measures.

    For a `RidgeModel` the bound is (m/2)·ln(1 + N·tr Σ·τ²/(m·σ²)), where m is the smaller of N and
    the rank of Σ. A fixed w adds ‖w‖²/(2τ²). With no noise, the regret in nats and this bound are
    infinite.

    Prompts follow the pretraining law, with an instruction from p(i | t) if the model has any. A
    chosen format, such as an incorrect instruction, can cost more.

    Parameters
    ----------
    model : TaskModel, MarkovModel, HiddenMarkovModel, RegressionModel or RidgeModel
    n_demos : int or array_like, optional
        N. Only a `RidgeModel` needs it: the other bounds hold for every N.
    true_task : optional

    Returns
    -------
    Bound

    Notes
    -----
    This is not in the paper. The regret is the information that the outputs give about the task
    [1]_. The bound for a fixed w is that of [2]_, with Jensen's inequality on the determinant.

    References
    ----------
    .. [1] Jeon, Lee, Lei and Van Roy, "An information-theoretic analysis of in-context learning",
       arXiv:2401.15530.
    .. [2] Kakade and Ng, "Online bounds for Bayesian algorithms", NeurIPS 2004.

    Examples
    --------
    >>> import iclbounds as ib
    >>> print(ib.regret_bound(ib.TaskModel.arithmetic(), true_task="add"))
    1.099
    >>> print(ib.regret_bound(ib.RidgeModel(4, noise=0.5), n_demos=[10, 100]))
    [7.428, 11.99]
    """
    if not is_built_in(model):
        raise InputError(
            "model must be one of the library's laws, with its own sample_batch and predict_batch, "
            f"since the bound comes from its prior; got {reprlib.repr(model)}"
        )
    formula = Formula()
    n = None if n_demos is None else formula.count("n_demos", n_demos)
    terms: dict[str, Any]
    if isinstance(model, RidgeModel):
        if n is None:
            raise InputError("a RidgeModel's regret grows without bound, so it needs n_demos")
        terms = {"demonstrations": _ridge_information(model, n)}
        latex = r"\frac{m}{2}\ln\left(1 + \frac{N\,\mathrm{tr}\,\Sigma\,\tau^2}{m\sigma^2}\right)"
        if true_task is not None:
            terms["prior"] = ((model._weights_of(true_task) / model.scale) ** 2).sum() / 2
            latex += r" + \frac{\Vert w \Vert^2}{2\tau^2}"
    else:
        assert isinstance(model, LatentTaskModel | HiddenMarkovModel)
        if true_task is None:
            unknown, latex = _task_entropy(model)
        else:
            unknown = _surprises(model.prior[:, None])[model._task_index(true_task), 0]
            latex = r"-\ln \pi(t^*)"
        terms = {"prior": unknown}
    log_terms = {name: logs.log(value) for name, value in terms.items()}
    return formula.bound(log_terms, source="Regret bound", latex=latex)


def mean_error_bound(
    model: LatentTaskModel,
    *,
    true_task: Any,
    n_demos: ArrayLike,
    instruction: Any = None,
    instruction_probs: Any = None,
    query: Any = None,
) -> Bound:
    """Bound the mean wrong mass (Eq. 114), and so the mean error (Eq. 27), at N and later.

    The bound is Σ_t min_s s^s·(1 − s)^(1−s)·A_t^s·r_t(s)^N over s in [0, 1], and at most 1. A_t
    and r_t are those of `demos_needed`. The mean is over the demonstrations, so the bound has no
    failure probability.

    Parameters
    ----------
    model, true_task, instruction, instruction_probs, query
        As in `demos_needed`. By default there is no instruction, and the query is the worst.
    n_demos : int or array_like

    Returns
    -------
    Bound

    Notes
    -----
    This is not in the paper. It follows from b/(1 + b) ≤ s^s·(1 − s)^(1−s)·b^s for a rival's odds
    b. `demos_needed(of="mean_error")` also weighs each rival by how wrong its answers are.

    Examples
    --------
    >>> import iclbounds as ib
    >>> coins = ib.TaskModel(prior=[0.5, 0.5], inputs=[[1], [1]],
    ...                      outputs=[[[0.8, 0.2]], [[0.2, 0.8]]])
    >>> print(ib.mean_error_bound(coins, true_task=0, n_demos=[0, 1, 10]))
    [0.5, 0.4, 0.05369]
    """
    from iclbounds.bayes.demos.mean_error import log_mean_bound
    from iclbounds.bayes.demos.rivals import Rivals

    formula = Formula()
    sizes = formula.count("n_demos", n_demos)
    rivals = Rivals(model, true_task, "wrong_mass", instruction, instruction_probs, query)
    log = np.reshape([log_mean_bound(rivals, n) for n in sizes.flat], sizes.shape)
    return formula.bound(
        {"wrong tasks": log},
        source="Theorem 4.3, in the mean",
        latex=r"\sum_t \min_s s^s (1 - s)^{1 - s} A_t^s\,r_t(s)^N",
        ceiling=1.0,
    )


def pinsker_bound(excess_loss: Upper) -> Bound:
    """Bound a network's mean distance from the Bayesian predictor by its excess loss.

    E TV(q*, q) ≤ √(ε/2), by Pinsker's and Jensen's inequalities. The total variation is at least
    abs(q − q*) at every answer, so this bounds the model error of Corollary 4.5 (Eq. 31) too.

    Parameters
    ----------
    excess_loss : float, array_like, Bound or Estimate
        ε = E KL(q* ‖ q), in nats. Under the pretraining law, and only there, it is the network's
        log loss minus the predictor's.

    Returns
    -------
    Bound

    Examples
    --------
    >>> import iclbounds as ib
    >>> print(ib.pinsker_bound(ib.Estimate(0.02)))
    0.1 (estimated)
    """
    formula = Formula()
    excess = formula.upper("excess_loss", excess_loss)
    return formula.bound(
        {"excess loss": (excess.log - logs.LOG_2) / 2},
        source="Pinsker's inequality",
        latex=r"\sqrt{\varepsilon/2}",
        ceiling=1.0,
    )


def tight_sensitivity_bound(predictor_sensitivity: Upper, *, model_error: Upper = 0.0) -> Bound:
    """Bound a network's sensitivity to the instruction: Corollary 4.5 in its tight form.

    E abs(q_i − q_i′) ≤ E abs(q*_i − q*_i′) + E abs(q_i − q*_i) + E abs(q_i′ − q*_i′) = S + 2ε.
    Eq. 31 has the bound 2w in the place of S. S itself can be estimated by simulation, to any
    precision.

    Parameters
    ----------
    predictor_sensitivity : float, array_like, Bound or Estimate
        S, the Bayesian predictor's own mean sensitivity.
    model_error : float, array_like, Bound or Estimate, default 0.0
        ε, the average of the network's mean distances from that predictor under the two
        instructions.

    Returns
    -------
    Bound
        With the terms "demonstrations" and "pretraining", as `sensitivity_bound` has.

    Examples
    --------
    >>> import iclbounds as ib
    >>> print(ib.tight_sensitivity_bound(0.03, model_error=0.01))
    0.05
    """
    formula = Formula()
    own = formula.upper("predictor_sensitivity", predictor_sensitivity)
    error = formula.upper("model_error", model_error)
    return formula.bound(
        {"demonstrations": own.log, "pretraining": logs.LOG_2 + error.log},
        source="Corollary 4.5, tight",
        latex=r"S + 2\varepsilon",
        ceiling=1.0,
    )
