"""A bound on the next of some exchangeable scores."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.confidence.ranks import log_of_sample, quantile_rank
from iclbounds.core import checks
from iclbounds.core.bound import Bound
from iclbounds.core.errors import InputError
from iclbounds.core.formula import Formula


def conformal_bound(scores: ArrayLike, *, delta: float) -> Bound:
    """Bound a new score by the ⌈(n + 1)(1 − δ)⌉-th smallest of n earlier ones.

    If all n + 1 scores are exchangeable, the new one exceeds the bound with probability at most δ.
    That probability is marginal over all n + 1 scores: it is not conditional on the earlier scores
    or on the new case.

    Parameters
    ----------
    scores : array_like
        The earlier scores, from 0 to inf, along the last axis. With fewer than 1/δ − 1 scores, the
        bound is infinite.
    delta : float
        A δ that is below a multiple of 1/(n + 1) only by rounding error, such as ``1 - 0.9``,
        counts as that multiple, which is then the result's `failure_probability`.

    Returns
    -------
    Bound

    Notes
    -----
    This is split conformal prediction [1]_, and is not in the paper.

    References
    ----------
    .. [1] Vovk, Gammerman and Shafer, "Algorithmic Learning in a Random World", 2005.

    Examples
    --------
    >>> import iclbounds as ib
    >>> print(ib.conformal_bound(range(1, 20), delta=0.1))
    18 (fails with probability ≤ 0.1)
    """
    values = Formula().exact("scores", scores, checks.Interval(0, math.inf))
    if values.ndim == 0 or values.shape[-1] == 0:
        raise InputError(
            f"scores must be a sequence of one or more numbers, got shape {values.shape}"
        )
    formula, risk = Formula(), checks.real("delta", delta, checks.OPEN_UNIT)
    formula.broadcasts("scores", values[..., 0])
    size = values.shape[-1] + 1
    rank = quantile_rank(size, risk)
    ordered = np.concatenate([np.sort(values), np.full_like(values[..., :1], np.inf)], axis=-1)
    return formula.bound(
        {"score": log_of_sample(ordered[..., rank - 1])},
        source="Conformal bound",
        latex=r"s_{(k)},\ k = \lceil (n + 1)(1 - \delta) \rceil",
        failure_probability=max(risk, (size - rank) / size),
    )
