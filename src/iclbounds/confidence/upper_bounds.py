"""Upper confidence bounds from independent samples in [0, 1], valid at every sample size."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.confidence.ranks import as_meant, log_of_sample
from iclbounds.core import checks, logs
from iclbounds.core.bound import Bound
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.formula import Formula


def _read_samples(formula: Formula, samples: ArrayLike) -> Floats:
    values = Formula().exact("samples", samples, checks.UNIT)
    if values.ndim == 0 or values.shape[-1] == 0:
        raise InputError(
            f"samples must be a sequence of one or more numbers, got shape {values.shape}"
        )
    formula.broadcasts("samples, without its last axis,", values[..., 0])
    return values


#: The share of its wealth that each bettor stakes, and its share of the first wealth. Neither may
#: depend on the samples, or on their number. Narrow data want a stake near 1, and wide data 1/√n.
_STAKES = 0.8 ** np.arange(32)
_LOG_WEIGHTS = np.log(_STAKES / _STAKES.sum())
_VALUES_PER_BLOCK = 4096
_FORMULAS = {
    "confidence sequence": (
        r"\inf\{m : \sum_j w_j \prod_i (1 + c_j\frac{m - x_i}{1 - m}) \geq 1/\delta\}"
    ),
    "Gaffke": r"\inf\{m : P(D_0 + \sum_i D_i\,x_i > m) \leq \delta\}",
    "exact binomial": r"\sup\{m : P(\mathrm{Bin}(n, m) \leq k) \geq \delta\}",
    "binomial with repeats": r"\sup\{u : P(\mathrm{Beta}(p m + 1, (1 - p) m) > u) \geq \delta\}",
}


def betting_limit(samples: Floats, delta: float, power: float = 1.0) -> float:
    """Return the least mean m at which the bettors' wealth reaches 1/δ.

    Staking c multiplies wealth by 1 − c + c(1 − x)/(1 − m), which has mean 1 at the true m and
    rises with m. So by Ville's inequality the true mean ever lies above the result, at any number
    of samples, at most δ of the time. Each bettor's wealth is raised to `power`, and by Jensen's
    inequality one below 1 keeps that true.
    """
    from scipy.optimize import brentq

    values, counts = np.unique(samples, return_counts=True)
    blocks = [slice(i, i + _VALUES_PER_BLOCK) for i in range(0, values.size, _VALUES_PER_BLOCK)]

    def excess(mean: float) -> float:
        gains = (mean - values) / (1 - mean)
        # A bettor who lost everything has the log −inf, which MKL's product flags as invalid.
        with np.errstate(divide="ignore", invalid="ignore"):
            wealth = sum(np.log1p(np.outer(_STAKES, gains[part])) @ counts[part] for part in blocks)
        return np.logaddexp.reduce(power * wealth + _LOG_WEIGHTS) + math.log(delta)

    highest = 1 - 2.0**-53
    if excess(highest) <= 0:
        return 1.0
    return min(1.0, brentq(excess, 0.0, highest, xtol=1e-300, rtol=1e-13) * (1 + 1e-12))


def _for_each_row(limit: Callable[[Floats, float], float], values: Floats, risk: Floats) -> Floats:
    return np.vectorize(limit, signature="(n),()->()", otypes=[float])(values, risk)


def mean_bound(
    samples: ArrayLike, *, delta: ArrayLike, binary: bool = False, sharp: bool = False
) -> Bound:
    """Bound the mean of independent, identically distributed samples in [0, 1] from above.

    The bound is the least m at which Σ_j w_j·Π_i (1 + c_j·(m − x_i)/(1 − m)) reaches 1/δ, with
    the stakes c_j = 0.8^j for j = 0..31 and weights w_j in proportion to them. It is a confidence
    sequence: you may look at it, draw more samples, and look again, as often as you like. It
    adapts to the variance, and ignores the order of the samples.

    This is how the library bounds the expectations in Eqs. 30 and 31.

    Parameters
    ----------
    samples : array_like
        In [0, 1], along the last axis. With `binary` or `sharp`, their number must be fixed
        beforehand.
    delta : float or array_like
        δ in (0, 1), the probability that the bound fails.
    binary : bool, default False
        Declare that only 0 and 1 *can* occur, for the exact bound of Clopper and Pearson.
    sharp : bool, default False
        Use Gaffke's bound: the 1 − δ quantile of Σ D_i·z_i, where z is the samples with a 1
        appended, and D is uniform on the simplex. On samples of zeros and ones it equals Clopper
        and Pearson's bound.

    Returns
    -------
    Bound

    Notes
    -----
    Neither method is the paper's. The default is a bound by betting [1]_, valid by Ville's
    inequality. Gaffke's bound [2]_ is tighter, and its proof [3]_ is a preprint. On n samples that
    all equal x it is 1 − (1 − x)·δ^(1/n), which no valid bound can beat.

    References
    ----------
    .. [1] Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting",
       arXiv:2010.09686.
    .. [2] Gaffke, "Three test statistics for a nonparametric one-sided hypothesis on the mean of
       a nonnegative variable", Mathematical Methods of Statistics 14, 2005.
    .. [3] Vlassis and Thomas, "An exact distribution-free test for means of nonnegative random
       variables", arXiv:2607.08415.

    Examples
    --------
    >>> import iclbounds as ib
    >>> print(ib.mean_bound([0] * 95 + [1] * 5, delta=0.05, binary=True))
    0.1023 (fails with probability ≤ 0.05)
    >>> print(f"{ib.mean_bound([0.1, 0.2] * 100, delta=0.05):.2f}")
    0.17
    >>> print(ib.mean_bound([0.1, 0.2, 0.4], delta=0.05, sharp=True))
    0.7216 (fails with probability ≤ 0.05)
    """
    checks.flag("binary", binary)
    checks.flag("sharp", sharp)
    formula = Formula()
    values = _read_samples(formula, samples)
    risk = formula.exact("delta", delta, checks.OPEN_UNIT)
    if binary:
        from scipy.special import betainccinv

        checks.refuse_where("samples", values, (values != 0) & (values != 1), "0 or 1 if binary")
        ones, size = values.sum(axis=-1), values.shape[-1]
        limit = np.where(ones == size, 1, betainccinv(ones + 1, np.maximum(size - ones, 1), risk))
    elif sharp:
        from iclbounds.confidence._gaffke import gaffke_limit

        limit = _for_each_row(gaffke_limit, values, risk)
    else:
        limit = _for_each_row(betting_limit, values, risk)
    method = "exact binomial" if binary else "Gaffke" if sharp else "confidence sequence"
    return limit_as_bound(limit, np.copy(risk)[()], method)


def limit_as_bound(limit: ArrayLike, delta: ArrayLike, method: str) -> Bound:
    """Return a confidence limit on a mean, which one of the methods gave, as a Bound."""
    log = logs.log(checks.reals("a bound on a mean", limit, checks.UNIT))
    source = f"Mean bound, {method}"
    return Bound(log, 1.0, frozenset(), delta, source, _FORMULAS[method], {"mean": log})


def quantile_bound(samples: ArrayLike, *, quantile: ArrayLike, delta: ArrayLike) -> Bound:
    """Bound a quantile of independent, identically distributed samples in [0, 1] from above.

    The bound is the k-th smallest sample, for the least k with P(Bin(n, q) ≥ k) ≤ δ. With too
    few samples for any k it is 1, and vacuous. It can stand in for a supremum such as that of
    Eq. 42 on a share q of the prompts.

    Parameters
    ----------
    samples : array_like
        In [0, 1], along the last axis.
    quantile, delta : float or array_like
        q in [0, 1], and δ in (0, 1). A binomial tail probability that exceeds δ only by rounding
        error is accepted, and is then the result's `failure_probability`.

    Returns
    -------
    Bound

    Notes
    -----
    This is not in the paper. It is the one-sided tolerance limit of [1]_, which assumes nothing
    about the distribution.

    References
    ----------
    .. [1] Wilks, "Determination of sample sizes for setting tolerance limits", Annals of
       Mathematical Statistics 12, 1941.

    Examples
    --------
    >>> import iclbounds as ib
    >>> print(ib.quantile_bound([i / 1000 for i in range(1, 101)], quantile=0.9, delta=0.05))
    0.096 (fails with probability ≤ 0.05)
    """
    from scipy.stats import binom

    formula = Formula()
    values = _read_samples(formula, samples)
    q = formula.exact("quantile", quantile, checks.UNIT)
    risk = formula.exact("delta", delta, checks.OPEN_UNIT)
    size = values.shape[-1]
    # Bisects on the tail itself, since binom.isf rounds 1 − δ.
    low = np.zeros(np.broadcast_shapes(values.shape[:-1], q.shape, risk.shape), dtype=np.int64)
    high = low + size
    for _ in range(size.bit_length()):
        middle = (low + high) // 2
        enough = binom.sf(middle, size, q) <= as_meant(risk)
        low, high = np.where(enough, low, middle + 1), np.where(enough, middle, high)
    tail = binom.sf(high, size, q)
    ordered = np.concatenate([np.sort(values), np.ones_like(values[..., :1])], axis=-1)
    rows = np.broadcast_to(ordered, (*high.shape, size + 1))
    return formula.bound(
        {"quantile": log_of_sample(np.take_along_axis(rows, high[..., None], axis=-1)[..., 0])},
        source="Quantile bound, order statistic",
        latex=r"x_{(k)},\ k = \min\{k : P(\mathrm{Bin}(n, q) \geq k) \leq \delta\}",
        ceiling=1.0,
        failure_probability=np.maximum(risk, tail) if np.any(tail > risk) else risk,
    )
