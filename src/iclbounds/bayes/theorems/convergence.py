"""Theorem 4.3, Lemma F.2 and their corollaries: formats 1 to 5."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.core import checks, logs
from iclbounds.core.bound import Bound, Caveat
from iclbounds.core.errors import InputError
from iclbounds.core.formula import Formula, Upper
from iclbounds.core.labels import by_label, labels_of, shared_order


def log_decay(formula: Formula, n_tasks: Upper, log_odds: Any, rate: ArrayLike, n: Any) -> Any:
    """Return ln((|T| − 1)·A·exp(−αN))."""
    rivals = formula.upper_count("n_tasks", n_tasks, 1) - 1
    alpha = formula.exact("rate", rate, checks.NON_NEGATIVE)
    decay = logs.times(alpha, n)
    checks.refuse_where("rate × n_demos", decay, decay == np.inf, "within float64")
    return logs.log_product(logs.log(rivals), log_odds, -decay)


def posterior_bound(
    *, n_demos: ArrayLike, n_tasks: Upper, max_odds: Upper, rate: ArrayLike
) -> Bound:
    """Bound the posterior mass on wrong tasks, and so the prediction's error, by Theorem 4.3.

    The bound is (|T| − 1)·A_max·exp(−αN) (Eqs. 116 and 117). It holds only from a random
    number of demonstrations on, so it carries `Caveat.ASYMPTOTIC`. `burn_in` bounds that
    number, and `finite_sample_bound` holds at a given N.

    Parameters
    ----------
    n_demos : int or array_like
        N ≥ 0.
    n_tasks : int or array_like
        |T|.
    max_odds : float, array_like, Bound or Estimate
        A_max, from `odds_bound` or `TaskModel.constants`.
    rate : float or array_like
        α, finite and below every rival's KL divergence.

    Returns
    -------
    Bound

    Examples
    --------
    >>> import iclbounds as ib
    >>> ib.posterior_bound(n_demos=40, n_tasks=3, max_odds=4, rate=0.25)
    <Bound Theorem 4.3, Eq. 117: 0.0003632 (asymptotic)>
    """
    formula = Formula()
    n = formula.count("n_demos", n_demos)
    odds = formula.upper("max_odds", max_odds)
    return formula.bound(
        {"wrong tasks": log_decay(formula, n_tasks, odds.log, rate, n)},
        source="Theorem 4.3, Eq. 117",
        latex=r"(|T| - 1)\,A_{\max}\,e^{-\alpha N}",
        ceiling=1.0,
        caveats=[Caveat.ASYMPTOTIC],
    )


def odds_from_logs(
    formula: Formula, log_ratios: Sequence[Any], score_norm: Upper, radius: Upper, *, sharp: bool
) -> Bound:
    """Return Eq. 109 from the logs of its three ratios, with the rivals along the last axis."""
    g, d = formula.upper("score_norm", score_norm), formula.upper("radius", radius)
    if sharp:
        largest = logs.log_product(*log_ratios).max(axis=-1)
    else:
        largest = logs.log_product(*(ratios.max(axis=-1) for ratios in log_ratios))
    ratios = r"\frac{\pi_t}{\pi_*}", r"\frac{p(x|t)}{p(x|t^*)}", r"\frac{p(i_0|t)}{p(i_0|t^*)}"
    return formula.bound(
        {
            "odds": logs.log_product(
                formula.broadcasts("the ratios", largest),
                logs.times(2, logs.times(g.value, d.value)),
            )
        },
        source="Lemma F.2, sharp" if sharp else "Lemma F.2, Eq. 109",
        latex=r"e^{2GD} \max_t " + (" " if sharp else r" \max_t ").join(ratios),
    )


def odds_bound(
    *,
    prior: ArrayLike,
    query_likelihood: ArrayLike,
    instruction_likelihood: ArrayLike,
    true_task: int,
    score_norm: Upper,
    radius: Upper,
    sharp: bool = False,
) -> Bound:
    """Bound a rival's odds before any demonstration: A_max of Lemma F.2.

    Eq. 109 is exp(2GD) times the product of the largest ratios, rival over true task, of the
    prior and of the two likelihoods. The sharp form takes the largest product instead.

    Parameters
    ----------
    prior, query_likelihood, instruction_likelihood : array_like
        π(t), p(query | t) and p(i₀ | t), with the tasks along the last axis.
    true_task : int
        Its index on that axis. Tables with pandas labels follow the order of `prior`.
    score_norm : float, array_like, Bound or Estimate
        G, a bound on ‖∇ ln p(i | t)‖ over a convex set of instructions.
    radius : float, array_like, Bound or Estimate
        D, the farthest that an instruction lies from i₀.
    sharp : bool, default False

    Returns
    -------
    Bound

    Examples
    --------
    >>> import iclbounds as ib
    >>> ib.odds_bound(prior=[0.5, 0.25, 0.25], query_likelihood=[2, 4, 1],
    ...               instruction_likelihood=[1, 2, 4], true_task=0, score_norm=0, radius=1)
    <Bound Lemma F.2, Eq. 109: 4>
    """
    checks.flag("sharp", sharp)
    truth = checks.count("true_task", true_task)
    arguments = {
        "prior": prior,
        "query_likelihood": query_likelihood,
        "instruction_likelihood": instruction_likelihood,
    }
    tasks = shared_order({k: labels_of(v, -1) for k, v in arguments.items()}, "label all three")
    prior, query_likelihood, instruction_likelihood = (
        by_label(name, table, tasks, -1) for name, table in arguments.items()
    )
    tables = Formula()
    given = {
        "prior": tables.exact("prior", prior, checks.SHARE),
        "query_likelihood": tables.exact("query_likelihood", query_likelihood, checks.NON_NEGATIVE),
        "instruction_likelihood": tables.exact(
            "instruction_likelihood", instruction_likelihood, checks.NON_NEGATIVE
        ),
    }
    lengths = {name: table.shape[-1] if table.ndim else 0 for name, table in given.items()}
    if len(set(lengths.values())) > 1 or lengths["prior"] < max(2, truth + 1):
        raise InputError(
            f"each table needs one entry per task, for two tasks or more and true_task={truth}; "
            f"got the lengths {lengths}"
        )
    log_ratios = []
    for name, table in given.items():
        own = checks.reals(f"{name} of the true task", table[..., [truth]], checks.POSITIVE)
        log_ratios.append(logs.log(np.delete(table, truth, axis=-1)) - np.log(own))
    return odds_from_logs(Formula(), log_ratios, score_norm, radius, sharp=sharp)


def prediction_bound(wrong_mass: Upper, *, true_probability: ArrayLike) -> Bound:
    """Bound the error of Eq. 27 by max(p*, 1 − p*)·w, the sharp form of Eq. 114.

    Parameters
    ----------
    wrong_mass : float, array_like, Bound or Estimate
        w, the posterior mass on wrong tasks.
    true_probability : float or array_like
        p*, the answer's probability under the true task.

    Returns
    -------
    Bound
        Its ceiling is max(p*, 1 − p*).

    Examples
    --------
    >>> import iclbounds as ib
    >>> print(ib.prediction_bound(0.1, true_probability=0.8))
    0.08
    """
    formula = Formula()
    w = formula.upper("wrong_mass", wrong_mass)
    p = formula.exact("true_probability", true_probability, checks.UNIT)
    reach = np.maximum(p, 1 - p)
    return formula.bound(
        {"wrong tasks": np.log(reach) + w.log},
        source="Theorem 4.3, sharp",
        latex=r"\max(p^*, 1 - p^*)\,w",
        ceiling=reach,
    )


def gradient_bound(wrong_mass: Upper, *, score_norm: Upper, sharp: bool = False) -> Bound:
    """Bound the gradient of the prediction in the instruction, by Corollary 4.4.

    Eqs. 127 and 129 give 4G·w. The sharp form is 2G·m(1 − m) with m = min(w, ½), which two
    tasks with the scores ±G attain.

    Parameters
    ----------
    wrong_mass : float, array_like, Bound or Estimate
        w, the posterior mass on wrong tasks.
    score_norm : float, array_like, Bound or Estimate
        G, for the *whole* instruction vector: √(N + 1) times one instruction's if they vary, and
        N + 1 times if one is repeated and counted each time. `TaskModel.constants` gives it.
    sharp : bool, default False

    Returns
    -------
    Bound
        Its ceiling is G/2, which no gradient exceeds.

    Examples
    --------
    >>> import iclbounds as ib
    >>> print(ib.gradient_bound(0.1, score_norm=1))
    0.4
    >>> print(ib.gradient_bound(0.1, score_norm=1, sharp=True))
    0.18
    """
    checks.flag("sharp", sharp)
    formula = Formula()
    w, g = formula.upper("wrong_mass", wrong_mass), formula.upper("score_norm", score_norm)
    if sharp:
        log_m = np.minimum(w.log, -logs.LOG_2)
        share = logs.LOG_2 + log_m + np.log1p(-logs.exp(log_m))
    else:
        share = math.log(4) + w.log
    return formula.bound(
        {"wrong tasks": logs.log_product(g.log, share)},
        source="Corollary 4.4, sharp" if sharp else "Corollary 4.4, Eq. 129",
        latex=r"2G\,m(1 - m),\ m = \min(w, 1/2)" if sharp else r"4G\,w",
        derived_ceiling=g.value / 2,
    )


def sensitivity_bound(wrong_mass: Upper, *, model_error: Upper = 0.0, sharp: bool = False) -> Bound:
    """Bound how far swapping the instruction moves the prediction (Eq. 28, Corollary 4.5).

    The bound is 2w + 2ε, or w + 2ε if `sharp`. Each argument must bound its quantity under
    *both* instructions: with a model error averaged over instructions, Corollary 4.5 is false.

    Parameters
    ----------
    wrong_mass : float, array_like, Bound or Estimate
        w, the posterior mass on wrong tasks.
    model_error : float, array_like, Bound or Estimate, default 0.0
        ε, the distance of a learned predictor from the Bayesian one.
    sharp : bool, default False

    Returns
    -------
    Bound
        With the terms "demonstrations" and "pretraining".

    Examples
    --------
    >>> import iclbounds as ib
    >>> print(ib.sensitivity_bound(0.1, model_error=0.02, sharp=True))
    0.14
    """
    checks.flag("sharp", sharp)
    formula = Formula()
    w, error = formula.upper("wrong_mass", wrong_mass), formula.upper("model_error", model_error)
    return formula.bound(
        {
            "demonstrations": w.log + (0 if sharp else logs.LOG_2),
            "pretraining": logs.LOG_2 + error.log,
        },
        source="Corollary 4.5, sharp" if sharp else "Corollary 4.5, Eq. 31",
        latex=r"w + 2\varepsilon" if sharp else r"2w + 2\varepsilon",
        ceiling=1.0,
    )
