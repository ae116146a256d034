"""How far a Bernstein polynomial lies from a Lipschitz function (Lemma 2.2)."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.core import checks, logs
from iclbounds.core.bound import Bound
from iclbounds.core.errors import InputError
from iclbounds.core.formula import Formula, Upper

_SERIES_FROM = 20
_SMALL_REMAINDERS = np.array(
    [0.0]
    + [
        math.lgamma(k + 1) - (k + 0.5) * math.log(k) + k - 0.5 * math.log(math.tau)
        for k in range(1, _SERIES_FROM + 1)
    ]
)


def _stirling_remainder(k: Any) -> Any:
    """Return ln k! − ln(√(2πk)·(k/e)^k) for whole k ≥ 1."""
    z = 1 / k
    series = z * (1 / 12 - z**2 * (1 / 360 - z**2 * (1 / 1260 - z**2 / 1680)))
    small = _SMALL_REMAINDERS[np.minimum(k, _SERIES_FROM).astype(np.intp)]
    return np.where(k < _SERIES_FROM, small, series)


def log_uniform_error(degree: Any, dim: Any = 1.0) -> Any:
    """Return ln √(k/(4n))."""
    return 0.5 * (np.log(dim) - np.log(degree)) - logs.LOG_2


def log_pointwise_error(degree: Any, at: Any) -> Any:
    """Return ln M_n(t), where M_n(t) = E|S/n − t| = 2t(1 − j/n)·P(S = j) and j = ⌊nt⌋.

    P(S = j) comes from Stirling's series: a difference of log-gammas loses six digits by n = 10⁹.
    """
    n, t = degree, np.minimum(at, 1 - at)
    mode = np.floor(n * t)
    excess = n * t - mode
    j = np.maximum(mode, 1)
    rest = np.maximum(n - j, 1)
    log_mass = (
        _stirling_remainder(n)
        - _stirling_remainder(j)
        - _stirling_remainder(rest)
        + j * np.log1p(excess / j)
        + rest * np.log1p(-excess / rest)
        + 0.5 * (np.log(n / rest) - np.log(j) - math.log(math.tau))
    )
    log_mass = np.where(mode == 0, n * np.log1p(-t), log_mass)
    return logs.log(2 * t) + np.log1p(-mode / n) + log_mass


def log_largest_error(degree: Any, up_to: Any) -> Any:
    """Return the log of the maximum of M_n on [0, `up_to`].

    M_n is symmetric about ½, and its peaks, at j/(n + 1), rise towards the middle.
    """
    end = np.minimum(up_to, 0.5)
    last_peak = np.floor(end * (degree + 1)) / (degree + 1)
    return np.maximum(log_pointwise_error(degree, end), log_pointwise_error(degree, last_peak))


def _is_degree_per_axis(degree: Any, dim: Any) -> bool:
    """Return whether `degree` is a tuple with one number for each of `dim` axes."""
    if not isinstance(degree, tuple):
        return False
    k = Formula().upper_count("dim", dim, 1)
    return k.ndim == 0 and Formula().count("degree", degree, 1).shape == (k,)


def bernstein_error(
    *, lipschitz: Upper, degree: ArrayLike, dim: Upper = 1, at: ArrayLike | None = None
) -> Bound:
    """Bound the distance between a Lipschitz function and its Bernstein polynomial.

    Over the whole cube the bound is l·√(k/(4n)) (Lemma 2.2, Eq. 3; Eqs. 157 and 158). At a
    point t of [0, 1] it is l·M_n(t), with M_n(t) = 2·C(n−1, j)·t^(j+1)·(1−t)^(n−j) and
    j = ⌊nt⌋, and the function u ↦ l·abs(u − t) attains this bound. At a point x of a cube it is
    l·√(Σ x(1−x)/n). With a degree n_j for each axis, these sums become Σ 1/(4n_j) and Σ
    x_j(1−x_j)/n_j.

    Parameters
    ----------
    lipschitz : float, array_like, Bound or Estimate
        l ≥ 0, in the Euclidean norm.
    degree : int, tuple of int or array_like
        n ≥ 1, along each axis. A tuple of `dim` degrees has one for each axis, as
        `Bernstein.degrees` does. A list or an array broadcasts, and gives a bound for each entry.
    dim : int, default 1
        k ≥ 1.
    at : float or array_like, optional
        Points in [0, 1]; of shape (..., k) if k > 1.

    Returns
    -------
    Bound

    Examples
    --------
    >>> import iclbounds as ib
    >>> print(ib.bernstein_error(lipschitz=1, degree=4))
    0.25
    >>> print(ib.bernstein_error(lipschitz=1, degree=4, at=[0, 0.5]))
    [0, 0.1875]
    >>> print(ib.bernstein_error(lipschitz=1, degree=(2, 64, 64), dim=3))
    0.3645
    """
    formula = Formula()
    slope = formula.upper("lipschitz", lipschitz)
    weights: Any = 1.0
    if is_per_axis := _is_degree_per_axis(degree, dim):
        # With their harmonic mean as n, k/n is Σ 1/n_j.
        degrees = checks.counts("degree", degree, 1)
        n = degrees[0] if degrees.size == 1 else 1 / np.mean(1 / degrees)
        weights = n / degrees
    else:
        n = formula.count("degree", degree, 1)
    if at is None:
        log_error = log_uniform_error(n, formula.upper_count("dim", dim, 1))
        source, latex = "Lemma 2.2, Eq. 3", r"l\sqrt{k/(4n)}"
        if is_per_axis:
            latex = r"l\sqrt{\sum_j 1/(4n_j)}"
    elif (k := checks.count("dim", dim, 1)) == 1:
        log_error = log_pointwise_error(n, formula.exact("at", at, checks.UNIT))
        source, latex = "Lemma 2.2, sharp", r"l\,M_n(t)"
    else:
        x = Formula().exact("at", at, checks.UNIT)
        if x.shape[-1:] != (k,):
            raise InputError(f"at must have shape (..., {k}) when dim={k}, got shape {x.shape}")
        variance = formula.broadcasts("at", np.sum(weights * x * (1 - x), axis=-1))
        log_error = 0.5 * (logs.log(variance) - np.log(n))
        source, latex = "Eq. 157", r"l\sqrt{\sum_j x_j(1 - x_j)/n}"
        if is_per_axis:
            latex = r"l\sqrt{\sum_j x_j(1 - x_j)/n_j}"
    return formula.bound(
        {"error": logs.log_product(slope.log, log_error)}, source=source, latex=latex
    )
