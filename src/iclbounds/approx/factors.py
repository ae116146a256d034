"""How much a polynomial can grow: the Remez, Chebyshev and Markov factors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.core import checks, logs
from iclbounds.core.bound import Bound
from iclbounds.core.formula import Formula, Upper


def log_chebyshev(degree: Any, log_x: Any, *, sharp: bool) -> Any:
    """Return ln T_n(x) if `sharp`, else ln (2x)^n, for x ≥ 1.

    It starts from ln x because a rounded x near 1 has already lost the answer.
    """
    if not sharp:
        return logs.times(degree, logs.LOG_2 + log_x)
    arccosh = log_x + np.log1p(np.sqrt(-np.expm1(logs.times(-2, log_x))))
    u = logs.times(degree, arccosh)
    near_zero = np.log1p(2 * np.sinh(np.minimum(u, 1) / 2) ** 2)
    return np.where(u < 1, near_zero, u - logs.LOG_2 + np.log1p(np.exp(-u) ** 2))


def log_remez(degree: Any, coverage: Any, *, sharp: bool) -> Any:
    """Return ln T_n(2/c − 1) if `sharp`, else ln (4/c)^n."""
    if sharp:
        return log_chebyshev(degree, np.log1p(1 - coverage) - np.log(coverage), sharp=True)
    if isinstance(degree, float) and isinstance(coverage, float):  # Python's floats never warn
        return np.float64((math.log(4) - float(np.log(coverage))) * float(degree))
    with np.errstate(over="ignore"):  # in this order NumPy reuses its one temporary array
        return -(np.log(coverage) - math.log(4)) * degree


def remez_factor(*, coverage: ArrayLike, degree: Upper, sharp: bool = False) -> Bound:
    """Bound a polynomial's maximum on an interval by its maximum on a part of it.

    Lemma 2.1 (Eq. 2) gives the factor (4/c)^n. The sharp one is T_n(2/c − 1), which the
    Chebyshev polynomial of [0, c] attains.

    Parameters
    ----------
    coverage : float or array_like
        c = mes(E)/mes(J), the part's share of the interval, in (0, 1].
    degree : int or array_like
        n ≥ 0.
    sharp : bool, default False

    Returns
    -------
    Bound

    Examples
    --------
    >>> import iclbounds as ib
    >>> ib.remez_factor(coverage=0.5, degree=3)
    <Bound Lemma 2.1, Eq. 2: 512>
    >>> ib.remez_factor(coverage=0.5, degree=3, sharp=True)
    <Bound Lemma 2.1, sharp: 99>
    """
    checks.flag("sharp", sharp)
    formula = Formula()
    c = formula.exact("coverage", coverage, checks.SHARE)
    n = formula.upper_count("degree", degree)
    return formula.bound(
        {"factor": log_remez(n, c, sharp=sharp)},
        source="Lemma 2.1, sharp" if sharp else "Lemma 2.1, Eq. 2",
        latex=r"T_n(2/c - 1)" if sharp else r"(4/c)^n",
    )


def chebyshev_factor(*, ratio: Upper, degree: Upper, sharp: bool = False) -> Bound:
    """Bound a polynomial's maximum on a ball by its maximum on a smaller, concentric ball.

    Eq. 165 gives the factor (2x)^m. The sharp one is T_m(x) (Eq. 164), which T_m attains.

    Parameters
    ----------
    ratio : float, array_like, Bound or Estimate
        x = R/r ≥ 1, the ratio of the radii.
    degree : int or array_like
        m ≥ 0, the total degree.
    sharp : bool, default False

    Returns
    -------
    Bound

    Examples
    --------
    >>> import iclbounds as ib
    >>> print(ib.chebyshev_factor(ratio=2, degree=[1, 2, 3], sharp=True))
    [2, 7, 26]
    """
    checks.flag("sharp", sharp)
    formula = Formula()
    x = formula.upper("ratio", ratio, checks.AT_LEAST_ONE)
    m = formula.upper_count("degree", degree)
    return formula.bound(
        {"factor": log_chebyshev(m, x.log, sharp=sharp)},
        source="Eq. 164" if sharp else "Eq. 165",
        latex=r"T_m(x)" if sharp else r"(2x)^m",
    )


def log_markov(log_degree: Any, width: Any, *, ball: bool) -> Any:
    """Return ln(4m²/w), or ln(2m²/w) on a ball."""
    return math.log(2 if ball else 4) + 2 * log_degree - np.log(width)


def markov_factor(*, degree: Upper, width: ArrayLike, ball: bool = False) -> Bound:
    """Bound a polynomial's gradient on a convex body by its maximum there.

    The factor is 4m²/w (Lemma G.2, Eq. 167), and 2m²/w on a ball, where it is attained. The
    paper takes w to be the diameter, which makes the lemma false; here it is the minimal width.

    Parameters
    ----------
    degree : int or array_like
        m ≥ 0, the total degree.
    width : float or array_like
        w > 0, the least distance between two parallel planes that enclose the body. It is 2R for a
        ball.
    ball : bool, default False

    Returns
    -------
    Bound

    Examples
    --------
    >>> import iclbounds as ib
    >>> print(ib.markov_factor(degree=3, width=2, ball=True))
    9
    """
    checks.flag("ball", ball)
    formula = Formula()
    m = formula.upper_count("degree", degree)
    w = formula.exact("width", width, checks.POSITIVE)
    return formula.bound(
        {"factor": log_markov(logs.log(m), w, ball=ball)},
        source="Lemma G.2, on a ball" if ball else "Lemma G.2, Eq. 167 with the minimal width",
        latex=r"2m^2/w" if ball else r"4m^2/w",
    )
