"""Theorem 4.7 (formally G.1) and Corollary 4.8: format 6, over a ball of instructions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.approx.error import log_uniform_error
from iclbounds.approx.factors import log_chebyshev, log_markov
from iclbounds.bayes.theorems.convergence import log_decay
from iclbounds.core import checks, logs
from iclbounds.core.bound import Bound, Caveat
from iclbounds.core.formula import Formula, Quantity, Upper


def instruction_ball_bound(
    *,
    n_demos: ArrayLike,
    n_tasks: Upper,
    center_odds: Upper,
    rate: ArrayLike,
    score_norm: Upper,
    radius: Upper,
    vary_query: bool = False,
) -> Bound:
    """Bound the prediction's error over a ball of instruction sequences (Eq. 154).

    The bound is (|T| − 1)·A₀·exp(2G√N·r − αN). The paper uses it on the inner ball only. Taken
    at the outer radius it is a direct bound, often far below Eq. 142. It is `Caveat.ASYMPTOTIC`.

    Parameters
    ----------
    n_demos, n_tasks, rate
        N, |T| and α, as in `posterior_bound`.
    center_odds : float, array_like, Bound or Estimate
        A₀, the largest odds of a rival at the centre. It includes the likelihood ratio of *all* the
        centre's instructions, so it grows exponentially in N if they are incorrect.
        `TaskModel.constants` gives it as `max_odds`.
    score_norm : float, array_like, Bound or Estimate
        G, for one instruction.
    radius : float, array_like, Bound or Estimate
        r.
    vary_query : bool, default False
        Let the query's instruction vary too, which puts N + 1 under the root.

    Returns
    -------
    Bound

    Examples
    --------
    >>> import iclbounds as ib
    >>> print(ib.instruction_ball_bound(n_demos=100, n_tasks=2, center_odds=1, rate=0.5,
    ...                                 score_norm=1, radius=2))
    4.54e-05 (asymptotic)
    """
    checks.flag("vary_query", vary_query)
    formula = Formula()
    n = formula.count("n_demos", n_demos)
    odds = formula.upper("center_odds", center_odds)
    g, r = formula.upper("score_norm", score_norm), formula.upper("radius", radius)
    spread = logs.times(2 * np.sqrt(n + vary_query), logs.times(g.value, r.value))
    return formula.bound(
        {"wrong tasks": log_decay(formula, n_tasks, logs.log_product(odds.log, spread), rate, n)},
        source="Theorem G.1, Eq. 154",
        latex=rf"(|T| - 1)\,A_0\,e^{{2Gr\sqrt{{{_count(vary_query)}}} - \alpha N}}",
        ceiling=1.0,
        caveats=[Caveat.ASYMPTOTIC],
    )


def _count(vary_query: bool) -> str:
    return "(N + 1)" if vary_query else "N"


class _Balls:
    """The arguments that Eqs. 142 and 175 share."""

    def __init__(
        self,
        inner: Upper,
        n_demos: Upper,
        score_norm: Upper,
        inner_radius: ArrayLike,
        outer_radius: Upper,
        vary_query: bool,
        *,
        increases_in_outer: bool = True,
    ) -> None:
        formula = self.formula = Formula()
        self.log_inner = formula.upper("inner", inner).log
        self.varied = formula.upper_count("n_demos", n_demos, 0 if vary_query else 1) + vary_query
        #: G√N bounds the score of the whole vector (Eq. 149).
        self.log_score = formula.upper("score_norm", score_norm).log + 0.5 * np.log(self.varied)
        self.r = formula.exact("inner_radius", inner_radius, checks.POSITIVE)
        if increases_in_outer:
            self.outer = formula.upper("outer_radius", outer_radius, checks.POSITIVE).value
        else:
            self.outer = formula.exact("outer_radius", outer_radius, checks.POSITIVE)
        checks.refuse_where("outer_radius", self.outer, self.outer < self.r, "inner_radius or more")

    def surrogate(self, dim: Upper, degree: ArrayLike, *, sharp: bool) -> tuple[Any, Any, Any]:
        """Return the logs of the total degree nk, of the growth factor and of ε_n."""
        k = logs.times(self.varied, self.formula.upper_count("dim", dim, 1))
        n = self.formula.count("degree", degree, 1)
        with np.errstate(over="ignore"):
            excess = (self.outer - self.r) / self.r  # R/r itself would round away a thin shell
        log_ratio = np.where(excess < 1, np.log1p(excess), np.log(self.outer) - np.log(self.r))
        growth = log_chebyshev(logs.times(n, k), log_ratio, sharp=sharp)
        # On the unit cube the predictor has the Lipschitz constant 4RG√N (Eq. 162).
        error = logs.log_product(
            2 * logs.LOG_2 + np.log(self.outer), self.log_score, log_uniform_error(n, k)
        )
        return np.log(n) + np.log(k), growth, error


def mixed_instruction_bound(
    inner: Upper,
    *,
    n_demos: Upper,
    dim: Upper,
    degree: ArrayLike,
    score_norm: Upper,
    inner_radius: ArrayLike,
    outer_radius: Upper,
    sharp: bool = False,
    vary_query: bool = False,
) -> Bound:
    """Carry a bound on the error from an inner ball of instructions to an outer one (Eq. 142).

    The bound is (2R/r)^(nk)·(inner + ε_n) + ε_n, with k = N·d and ε_n = 2GR·√d·N/√n (Eq. 143).
    Degree 1 is best in that form, though not always in the sharp one.
    `mixed_instruction_lipschitz_bound` is always smaller, and `mixed_instruction_odds_bound` is
    often far smaller. A diverging bound does not prove that the predictor fails; `TaskModel.drift`
    decides whether it converges.

    Parameters
    ----------
    inner : float, array_like, Bound or Estimate
        A bound on the inner ball, as from `instruction_ball_bound`.
    n_demos, dim, degree : int or array_like
        N, the length d of one instruction, and the surrogate's degree n along each axis.
    score_norm : float, array_like, Bound or Estimate
        G, for one instruction.
    inner_radius, outer_radius : float or array_like
        0 < r ≤ R.
    sharp : bool, default False
        Use T_nk(R/r) as the factor (Eq. 164).
    vary_query : bool, default False
        Let the query's instruction vary too: N + 1 stands for N.

    Returns
    -------
    Bound
        Its term "approximation" is ε_n.

    Examples
    --------
    >>> import iclbounds as ib
    >>> bound = ib.mixed_instruction_bound(0.0, n_demos=100, dim=1, degree=1, score_norm=1,
    ...                                    inner_radius=1, outer_radius=2)
    >>> round(bound.log10, 1), round(bound.terms["approximation"].value)
    (62.8, 400)
    """
    checks.flag("sharp", sharp)
    checks.flag("vary_query", vary_query)
    balls = _Balls(inner, n_demos, score_norm, inner_radius, outer_radius, vary_query)
    _, growth, error = balls.surrogate(dim, degree, sharp=sharp)
    factor = r"T_{nk}(R/r)" if sharp else r"(2R/r)^{nk}"
    return balls.formula.bound(
        {
            "amplified inner bound": logs.log_product(growth, balls.log_inner),
            "amplified approximation": logs.log_product(growth, error),
            "approximation": error,
        },
        source="Theorem G.1, sharp" if sharp else "Theorem G.1, Eq. 142",
        latex=factor + r"(b + \varepsilon_n) + \varepsilon_n",
        ceiling=1.0,
    )


def _shell(
    formula: Formula,
    n_demos: Upper,
    score_norm: Upper,
    inner_radius: ArrayLike,
    outer_radius: Upper,
    vary_query: bool,
) -> tuple[Any, Quantity, Any]:
    """Return N, G and R − r for a bound that needs no polynomial, so that any of them may be 0."""
    varied = formula.upper_count("n_demos", n_demos) + vary_query
    g = formula.upper("score_norm", score_norm)
    inner = formula.exact("inner_radius", inner_radius, checks.NON_NEGATIVE)
    outer = formula.upper("outer_radius", outer_radius).value
    checks.refuse_where("outer_radius", outer, outer < inner, "inner_radius or more")
    return varied, g, outer - inner


def mixed_instruction_lipschitz_bound(
    inner: Upper,
    *,
    n_demos: Upper,
    score_norm: Upper,
    inner_radius: ArrayLike,
    outer_radius: Upper,
    vary_query: bool = False,
) -> Bound:
    """Bound the error on the outer ball directly, by inner + G√N·(R − r)/2.

    The predictor's gradient never exceeds G√N/2 (a sharp Eq. 161), so no polynomial is needed.

    Parameters
    ----------
    inner, n_demos, score_norm, inner_radius, outer_radius, vary_query
        As in `mixed_instruction_bound`. Here N, r and R may be 0.

    Returns
    -------
    Bound

    Notes
    -----
    This is not in the paper [1]_. It needs only the premises of its Theorem G.1.

    References
    ----------
    .. [1] "Demonstrations, CoT, and Prompting: A Theoretical Analysis of ICL", arXiv:2603.19611.

    Examples
    --------
    >>> import iclbounds as ib
    >>> print(ib.mixed_instruction_lipschitz_bound(0.01, n_demos=4, score_norm=1,
    ...                                            inner_radius=1, outer_radius=1.5))
    0.51
    """
    checks.flag("vary_query", vary_query)
    formula = Formula()
    log_inner = formula.upper("inner", inner).log
    varied, g, width = _shell(formula, n_demos, score_norm, inner_radius, outer_radius, vary_query)
    distance = logs.log_product(g.log, logs.log(varied) / 2, logs.log(width) - logs.LOG_2)
    return formula.bound(
        {"inner bound": log_inner, "distance": distance},
        source="Lipschitz bound for format 6",
        latex=rf"b + G\sqrt{{{_count(vary_query)}}}\,(R - r)/2",
        ceiling=1.0,
    )


def mixed_instruction_odds_bound(
    wrong_mass: Upper,
    *,
    n_demos: Upper,
    score_norm: Upper,
    inner_radius: ArrayLike,
    outer_radius: Upper,
    vary_query: bool = False,
) -> Bound:
    """Bound the mass on wrong tasks, and so the error, on the outer ball: the best form of Eq. 142.

    The bound is σ(logit w + 2G√N·(R − r)), with σ the logistic function. It holds at every N.

    Parameters
    ----------
    wrong_mass : float, array_like, Bound or Estimate
        w, a bound on the posterior mass on wrong tasks over the inner ball. A bound on the
        *error* is not enough. If w is 1 or more, the result is 1.
    n_demos, score_norm, outer_radius, vary_query
        As in `mixed_instruction_bound`.
    inner_radius : float or array_like
        0 ≤ r ≤ R. With 0, w is the mass at the centre, which `Posterior.log_wrong_mass` gives.

    Returns
    -------
    Bound

    Notes
    -----
    This is not in the paper [1]_. By its Eq. 149 each rival's log-odds is 2G√N-Lipschitz in the
    instructions, and then so is the log of their sum, which is logit w. Two tasks with opposite
    scores attain it. `TaskModel.ball_supremum` estimates the true supremum.

    References
    ----------
    .. [1] "Demonstrations, CoT, and Prompting: A Theoretical Analysis of ICL", arXiv:2603.19611.

    Examples
    --------
    >>> import iclbounds as ib
    >>> print(ib.mixed_instruction_odds_bound(1e-20, n_demos=50, score_norm=1,
    ...                                       inner_radius=0.5, outer_radius=2))
    1.633e-11
    """
    checks.flag("vary_query", vary_query)
    formula = Formula()
    log_mass = np.minimum(formula.upper("wrong_mass", wrong_mass).log, 0)
    varied, g, width = _shell(formula, n_demos, score_norm, inner_radius, outer_radius, vary_query)
    spread = logs.times(2 * np.sqrt(varied), logs.times(g.value, width))
    log_odds = logs.log_product(log_mass, -logs.log(-np.expm1(log_mass)), spread)
    return formula.bound(
        {"wrong tasks": -np.logaddexp(0, -log_odds)},
        source="Odds bound for format 6",
        latex=rf"\sigma(\mathrm{{logit}}\,w + 2G\sqrt{{{_count(vary_query)}}}\,(R - r))",
        ceiling=1.0,
    )


def mixed_instruction_gradient_bound(
    inner: Upper,
    *,
    n_demos: Upper,
    dim: Upper,
    degree: ArrayLike,
    score_norm: Upper,
    inner_radius: ArrayLike,
    outer_radius: ArrayLike,
    gradient_error: Upper,
    vary_query: bool = False,
) -> Bound:
    """Bound the prediction's gradient on the outer ball, by Corollary 4.8 (Eq. 175).

    The bound is (2n²k²/R)·(2R/r)^(nk)·(inner + ε_n) + δ_n.

    Parameters
    ----------
    inner, n_demos, dim, degree, score_norm, inner_radius, outer_radius, vary_query
        As in `mixed_instruction_bound`.
    gradient_error : float, array_like, Bound or Estimate
        δ_n, the distance between the gradients of the surrogate and the predictor (Eq. 168).

    Returns
    -------
    Bound
        Its ceiling is the direct bound G√N/2.

    Examples
    --------
    >>> import iclbounds as ib
    >>> bound = ib.mixed_instruction_gradient_bound(
    ...     0.0, n_demos=4, dim=1, degree=1, score_norm=1, inner_radius=1, outer_radius=2,
    ...     gradient_error=0)
    >>> round(bound.value), bound.ceiling
    (65536, 1.0)
    """
    checks.flag("vary_query", vary_query)
    balls = _Balls(
        inner, n_demos, score_norm, inner_radius, outer_radius, vary_query, increases_in_outer=False
    )
    log_degree, growth, error = balls.surrogate(dim, degree, sharp=False)
    factor = growth + log_markov(log_degree, balls.outer, ball=True)  # 2m²/R = 4m²/(2R)
    return balls.formula.bound(
        {
            "amplified inner bound": logs.log_product(factor, balls.log_inner),
            "amplified approximation": logs.log_product(factor, error),
            "gradient approximation": balls.formula.upper("gradient_error", gradient_error).log,
        },
        source="Corollary 4.8, Eq. 175",
        latex=r"\frac{2n^2k^2}{R}(2R/r)^{nk}(b + \varepsilon_n) + \delta_n",
        derived_ceiling=logs.exp(balls.log_score) / 2,
    )
