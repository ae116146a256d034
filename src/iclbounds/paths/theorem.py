"""Theorem 2.3 (formally C.5): the loss at a test prompt, from the loss near pretraining."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.approx.error import log_largest_error, log_uniform_error
from iclbounds.approx.factors import log_remez
from iclbounds.core import checks, logs
from iclbounds.core.bound import Bound, Caveat
from iclbounds.core.checks import Floats
from iclbounds.core.formula import Formula, Upper
from iclbounds.core.two_terms import two_terms


def paper_degree(lipschitz: Any) -> Any:
    """Return max(1, ⌈l²⌉), with l² taken exactly: one degree more multiplies Eq. 43 by A."""
    if isinstance(lipschitz, float) and lipschitz < 2**26:
        top, bottom = lipschitz.as_integer_ratio()
        return np.float64(max(1, -(-(top**2) // bottom**2)))
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        square = lipschitz * lipschitz
        # Dekker's split into 26-bit halves gives the rounding error of the square.
        spread = lipschitz * (2.0**27 + 1)
        high = spread - (spread - lipschitz)
        low = lipschitz - high
        rounded_down = ((high * high - square) + 2 * high * low) + low * low > 0
    return np.maximum(1, np.where(rounded_down, np.floor(square) + 1, np.ceil(square)))


def _eq42(slope: Floats, c: Floats, s: Floats, n: Floats) -> tuple[Floats, Floats, Floats]:
    """Return ln Aⁿ, and each term of Eq. 42 over Aⁿ."""
    growth = n * np.log(4 / c)
    return growth, s, (0.5 + 0.5 * np.exp(-np.minimum(growth, 50))) * slope / np.sqrt(n)


def _along_a_line(slope: Floats, c: Floats, s: Floats) -> tuple[float, Floats, Floats]:
    return 0.0, s, slope * (1 - c)


def generalization_bound(
    *,
    lipschitz: Upper,
    coverage: ArrayLike,
    pretrain_loss: Upper,
    degree: ArrayLike | None = None,
    sharp: bool = False,
    ceiling: ArrayLike = 1.0,
) -> Bound:
    """Bound the loss at the test prompt by Theorem 2.3.

    With A = 4/c, the three forms are:

    - Eq. 42, at a given degree: Aⁿ·s + (1 + Aⁿ)·l/(2√n). In this form degree 1 is the best.
    - Eq. 43, with no degree: Aⁿ·s + (1 + Aⁿ)/2 at n = max(1, ⌈l²⌉). It is at least 2.5.
    - The sharp form: T_n(2/c − 1)·(s + l·max of M_n on [0, c]), for the covered set [0, c].
      Here a higher degree can give a smaller bound, once c > 0.89.

    `lipschitz_bound` is below all three.

    Parameters
    ----------
    lipschitz : float, array_like, Bound or Estimate
        l ≥ 0, the Lipschitz constant of the loss in t, from anchor (0) to test prompt (1).
    coverage : float or array_like
        c in (0, 1], the share of the path that lies in the pretraining set.
    pretrain_loss : float, array_like, Bound or Estimate
        s ≥ 0, the largest loss on the pretraining set.
    degree : int or array_like, optional
        n ≥ 1. The sharp form uses 1 if no degree is given.
    sharp : bool, default False
    ceiling : float, default 1.0
        The largest value that the loss can take; inf if there is none.

    Returns
    -------
    Bound
        With the terms "pretraining" and "approximation".

    Examples
    --------
    >>> import iclbounds as ib
    >>> given = dict(lipschitz=2.5, coverage=0.25, pretrain_loss=0.0)
    >>> ib.generalization_bound(**given)
    <Bound Theorem C.5, Eq. 43: 1.343e+08 (vacuous)>
    >>> ib.generalization_bound(**given, degree=1)
    <Bound Theorem C.5, Eq. 42: 21.25 (vacuous)>
    """
    checks.flag("sharp", sharp)
    formula = Formula()
    slope = formula.upper("lipschitz", lipschitz)
    c = formula.exact("coverage", coverage, checks.SHARE)
    s = formula.upper("pretrain_loss", pretrain_loss)
    n = np.float64(1) if degree is None else formula.count("degree", degree, 1)

    if sharp:
        source = "Theorem C.5, sharp route"
        latex = r"T_n(2/c - 1)\left(s + l \max_{t \leq c} M_n(t)\right)"
        growth = log_remez(n, c, sharp=True)
        approximation = logs.log_product(growth, slope.log, log_largest_error(n, c))
    elif degree is None:
        source = "Theorem C.5, Eq. 43"
        latex = r"(4/c)^n s + \frac{1 + (4/c)^n}{2},\ n = \max(1, \lceil l^2 \rceil)"
        growth = log_remez(paper_degree(slope.value), c, sharp=False)
        approximation = np.logaddexp(0, growth) - logs.LOG_2
    else:
        source = "Theorem C.5, Eq. 42"
        latex = r"(4/c)^n s + \left(1 + (4/c)^n\right)\frac{l}{2\sqrt{n}}"
        if fast := two_terms(("pretraining", "approximation"), _eq42, slope.given, c, s.given, n):
            return formula.bound(fast, source=source, latex=latex, ceiling=ceiling, log=fast.log)
        growth = log_remez(n, c, sharp=False)
        approximation = logs.log_product(np.logaddexp(0, growth), slope.log, log_uniform_error(n))
    terms = {"pretraining": logs.log_product(growth, s.log), "approximation": approximation}
    return formula.bound(terms, source=source, latex=latex, ceiling=ceiling)


def lipschitz_bound(
    *, lipschitz: Upper, coverage: ArrayLike, pretrain_loss: Upper, ceiling: ArrayLike = 1.0
) -> Bound:
    """Bound the loss at the test prompt by s + l·(1 − c), the best that these inputs allow.

    It needs only the premises of Theorem C.5, and the loss s + l·dist(t, [0, c]) attains it.

    Parameters
    ----------
    lipschitz, coverage, pretrain_loss, ceiling
        l, c, s and the trivial bound, as in `generalization_bound`. Here c may be 0: only the
        anchor is then known, and the bound is s + l.

    Returns
    -------
    Bound
        With the terms "pretraining" and "distance".

    Notes
    -----
    This is not in the paper [1]_. It takes the place of its Eqs. 42 and 43, and needs no
    polynomial.

    References
    ----------
    .. [1] "Demonstrations, CoT, and Prompting: A Theoretical Analysis of ICL", arXiv:2603.19611.

    Examples
    --------
    >>> import iclbounds as ib
    >>> ib.lipschitz_bound(lipschitz=0.1, coverage=0.5, pretrain_loss=0.01)
    <Bound Lipschitz bound: 0.06>
    """
    formula = Formula()
    slope = formula.upper("lipschitz", lipschitz)
    c = formula.exact("coverage", coverage, checks.UNIT)
    s = formula.upper("pretrain_loss", pretrain_loss)
    described: dict[str, Any] = {"source": "Lipschitz bound", "latex": r"s + l\,(1 - c)"}
    if fast := two_terms(("pretraining", "distance"), _along_a_line, slope.given, c, s.given):
        return formula.bound(fast, **described, ceiling=ceiling, log=fast.log)
    terms = {"pretraining": s.log, "distance": logs.log_product(slope.log, logs.log(1 - c))}
    return formula.bound(terms, **described, ceiling=ceiling)


def informal_bound(
    *,
    lipschitz: Upper,
    shift: Upper,
    pretrain_loss: Upper,
    constant: Upper = 1.0,
    ceiling: ArrayLike = 1.0,
) -> Bound:
    """Evaluate the informal form C·κ^(L²)·s (Eq. 4; Lemma E.4 has κ = exp(1)).

    It is false as a bound, because it drops the additive term of Eq. 42: the loss
    max(0, t − ½) has s = 0 on [0, ½] and reaches ½. The result carries `Caveat.INFORMAL`.
    Lemma E.4 assumes Eq. 4, and holds wherever Eq. 4 holds.

    Parameters
    ----------
    lipschitz, pretrain_loss, ceiling
        L, s and the trivial bound, as in `generalization_bound`.
    shift : float, array_like, Bound or Estimate
        κ ≥ 1, the degree of distribution shift; 4/coverage in Eq. 43.
    constant : float, array_like, Bound or Estimate, default 1.0
        C ≥ 0.

    Returns
    -------
    Bound

    Examples
    --------
    >>> import iclbounds as ib
    >>> ib.informal_bound(lipschitz=2, shift=2, pretrain_loss=0.01)
    <Bound Theorem 2.3, Eq. 4: 0.16 (informal)>
    """
    formula = Formula()
    slope = formula.upper("lipschitz", lipschitz)
    kappa = formula.upper("shift", shift, checks.AT_LEAST_ONE)
    s = formula.upper("pretrain_loss", pretrain_loss)
    factor = formula.upper("constant", constant)
    growth = logs.times(slope.value, logs.times(slope.value, kappa.log))
    return formula.bound(
        {"pretraining": logs.log_product(factor.log, growth, s.log)},
        source="Theorem 2.3, Eq. 4",
        latex=r"C\,\kappa^{L^2} s",
        ceiling=ceiling,
        caveats=[Caveat.INFORMAL],
    )
