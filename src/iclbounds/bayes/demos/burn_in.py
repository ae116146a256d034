"""Lemma F.1 with a number: from which N on every rival has fallen behind at a given rate."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from iclbounds.bayes.latent import LatentTaskModel, family_of
from iclbounds.bayes.tasks.chains import Chains
from iclbounds.bayes.tasks.family import Family
from iclbounds.core import checks, logs
from iclbounds.core.errors import NoConvergenceError
from iclbounds.core.printing import rounded_down


def _lag(family: Family, truth: int, rival: int, rate: float) -> Callable[[float], float] | None:
    """Return N ↦ ln of a bound on the chance that a rival falls slower than `rate` from N on."""
    from iclbounds.bayes.demos import chain_rival, ville

    if isinstance(family, Chains):
        return chain_rival.ChainRival(family, truth, rival).lag(rate)
    ratio = family.log_ratio(truth, rival)

    def exponent(s: float) -> tuple[float, float]:
        value, slope = ratio.cumulant(s)
        return value + s * rate, slope + rate

    least = ville.least(exponent, ville.LARGEST_S)
    return None if least > -1e-14 else lambda n: n * least


def burn_in(model: LatentTaskModel, *, true_task: Any, rate: float, delta: float) -> int:
    """Return an N₀ from which Lemma F.1 (Eq. 95), and so Theorem 4.3, holds with confidence.

    It is the least N₀ with Σ_t exp(−N₀·I_t) ≤ δ, where I_t = sup_s [−ln r_t(s) − sα] and
    r_t(s) = Σ p*^(1−s)·p_t^s. With probability 1 − δ the lemma then holds at every N ≥ N₀, for
    independent demonstrations or the transitions of a `MarkovModel`.

    Parameters
    ----------
    model : TaskModel, MarkovModel or RegressionModel
    true_task
    rate : float
        α, below every rival's KL divergence.
    delta : float
        δ in (0, 1).

    Returns
    -------
    int

    Notes
    -----
    The paper gives no N₀. This one comes from Ville's inequality [1]_, since B_t^s/r_t(s)^N is a
    martingale of mean one.

    References
    ----------
    .. [1] Ville, "Étude critique de la notion de collectif", 1939.

    Examples
    --------
    >>> import iclbounds as ib
    >>> coins = ib.TaskModel(prior=[0.5, 0.5], inputs=[[1], [1]],
    ...                      outputs=[[[0.8, 0.2]], [[0.2, 0.8]]])
    >>> ib.burn_in(coins, true_task=0, rate=0.4, delta=0.05)
    46
    """
    from iclbounds.bayes.demos import ville

    family, truth = family_of(model, true_task)
    others = family.rivals(truth)
    alpha = checks.real("rate", rate, checks.NON_NEGATIVE)
    log_delta = math.log(checks.real("delta", delta, checks.OPEN_UNIT))
    lags = [lag for rival in others if (lag := _lag(family, truth, rival, alpha))]
    if len(lags) < len(others):
        kl = family.kl(truth)
        nearest = min(others, key=kl.__getitem__)
        verdict = "suffices" if alpha >= kl[nearest] else "is known to suffice"
        raise NoConvergenceError(
            f"no number of demonstrations {verdict}: rate must be below "
            f"{rounded_down(kl[nearest], 6)}, the KL divergence of the rival task "
            f"{family.tasks.labels[nearest]!r}, by more than rounding; got {alpha}"
        )
    return ville.least_count(lambda n: logs.log_sum(*(lag(n) for lag in lags)) - log_delta, 1)
