"""Lemma D.1: how far padding tokens move the output of one attention head."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.core import checks, logs
from iclbounds.core.bound import Bound
from iclbounds.core.errors import InputError
from iclbounds.core.formula import Formula, Upper

_SCORE = checks.Interval(-math.inf, math.inf, "[)")
_LARGEST_GAP = 9000.0  # Python refuses to print an int of over 4,300 digits
_ROUNDING = 1e-12


def padding_bound(
    *, scores: ArrayLike, pad_scores: Upper, value_norm: Upper, sharp: bool = False
) -> Bound:
    """Bound the change in an attention output when m padding tokens are added (Eq. 54).

    The last form of Eq. 54 is 2·C_V·m·exp(max pad score)/Z_orig. The first, which is attained,
    is 2·C_V·Z_pad/(Z_orig + Z_pad). Both need the original scores to stay as they are, which
    fails when pads shift positions: measure that with `LanguageModel.padding_effect`.

    Parameters
    ----------
    scores, pad_scores : array_like
        The attention logits of the original tokens and of the pads, along the last axis. A
        masked token scores −inf; a zero embedding scores 0.
    value_norm : float, array_like, Bound or Estimate
        C_V, a bound on the norm of every value vector, including those of the pads.
    sharp : bool, default False
        Use the first form.

    Returns
    -------
    Bound
        Its ceiling is 2·C_V.

    Examples
    --------
    >>> import iclbounds as ib
    >>> ib.padding_bound(scores=[0], pad_scores=[0], value_norm=1)
    <Bound Lemma D.1, Eq. 54: 2 (vacuous)>
    >>> ib.padding_bound(scores=[0], pad_scores=[0], value_norm=1, sharp=True)
    <Bound Lemma D.1, Eq. 54, first form: 1>
    """
    checks.flag("sharp", sharp)
    formula = Formula()
    own = Formula().exact("scores", scores, _SCORE)
    pads = formula.upper("pad_scores", pad_scores, _SCORE, axes=1).value
    norm = formula.upper("value_norm", value_norm)
    if own.ndim == 0 or own.shape[-1] == 0 or np.ndim(pads) == 0:
        raise InputError(
            "scores and pad_scores must be sequences with an entry for each token, and scores "
            f"needs one or more; got the shapes {own.shape} and {np.shape(pads)}"
        )
    top = formula.broadcasts("scores", own.max(axis=-1))
    checks.refuse_where("the largest of scores", top, top == -np.inf, "finite")
    with np.errstate(over="ignore"):  # large scores cancel here, before any rounding
        own, pads = own - top[..., None], pads - top[..., None]
    if sharp:
        share = -logs.log_sum(0, logs.log_total(own) - logs.log_total(pads))
    else:
        share = logs.log(pads.shape[-1]) + pads.max(axis=-1, initial=-np.inf) - logs.log_total(own)
    return formula.bound(
        {"pads": logs.log_product(logs.LOG_2 + norm.log, share)},
        source="Lemma D.1, Eq. 54" + (", first form" if sharp else ""),
        latex=r"2C_V\frac{Z_{pad}}{Z_{orig} + Z_{pad}}"
        if sharp
        else r"2C_V\frac{m\,e^{x_{pad,max}}}{Z_{orig}}",
        derived_ceiling=logs.times(2, norm.value),
    )


def _exact_count(tolerance: float, value_norm: float, gap: float) -> int:
    from mpmath import mp

    gap = min(gap, _LARGEST_GAP)
    with mp.workprec(2200 + 2 * int(max(gap, 0))):  # 2,200 bits subtract any two floats exactly
        return int(mp.floor(tolerance * mp.exp(gap) / (2 * mp.mpf(value_norm) - tolerance)))


def max_padding(
    *, tolerance: ArrayLike, value_norm: ArrayLike, logit_gap: ArrayLike
) -> float | checks.Floats:
    """Return the most padding tokens that Eq. 55 allows: ⌊ε·exp(Δ)/(2·C_V − ε)⌋.

    Parameters
    ----------
    tolerance : float or array_like
        ε ≥ 0, the change allowed in the attention output.
    value_norm : float or array_like
        C_V, as in `padding_bound`.
    logit_gap : float or array_like
        Δ, the highest original score minus the highest pad score.

    Returns
    -------
    int, float or ndarray
        The result is inf if any number of pads is safe, as when ε ≥ 2·C_V. For scalar arguments it
        is an exact int, with Δ capped at 9,000. For arrays it holds floats, which are exact below
        10¹¹ and rounded down above that.

    Examples
    --------
    >>> import iclbounds as ib
    >>> ib.max_padding(tolerance=0.01, value_norm=1, logit_gap=10)
    110
    """
    formula = Formula()
    eps, norm, gap = np.broadcast_arrays(
        formula.exact("tolerance", tolerance, checks.NON_NEGATIVE),
        formula.exact("value_norm", value_norm, checks.NON_NEGATIVE),
        formula.exact("logit_gap", logit_gap, checks.Interval(-math.inf, math.inf, "(]")),
    )
    unlimited = (eps - norm >= norm) | (gap == np.inf)
    if not unlimited.shape:
        return math.inf if unlimited else _exact_count(float(eps), float(norm), float(gap))
    with np.errstate(all="ignore"):
        limit = np.exp(np.minimum(np.log(eps / 2) - np.log(norm - eps / 2) + gap, 709))
    limit[unlimited] = np.inf
    count = np.floor(limit * (1 - _ROUNDING))
    doubtful = (count != np.floor(limit * (1 + _ROUNDING))) & (limit < 1e11)
    cases, which = np.unique(np.stack([eps, norm, gap], -1)[doubtful], axis=0, return_inverse=True)
    count[doubtful] = np.array([_exact_count(*case) for case in cases.tolist()])[which.ravel()]
    return count
