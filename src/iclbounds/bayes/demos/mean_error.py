"""The mean, over the demonstrations, of the wrong mass and of the predictor's error.

A rival with the odds b has a mass of at most b/(1 + b) ≤ s^s·(1 − s)^(1−s)·b^s for s in [0, 1],
and the mean of b^s is A^s·r(s)^N. Every s gives a valid bound, so the search only tightens it.
"""

import numpy as np
from scipy.special import logit, xlogy

from iclbounds.bayes.demos._odds_limits import roots
from iclbounds.bayes.demos.chain_rival import HORIZON, ChainRival
from iclbounds.bayes.demos.rivals import Rivals
from iclbounds.bayes.demos.ville import Rival, least_count
from iclbounds.core import logs
from iclbounds.core.checks import Floats


def _log_mean_mass(rival: Rival, log_odds: Floats, n_demos: float) -> Floats:
    """Bound the log of one rival's mean mass at N and at every later N, for each starting odds."""
    found = np.where(log_odds > -np.inf, 0.0, -np.inf)
    starts = log_odds[log_odds > -np.inf]
    if (rival.loses or isinstance(rival, ChainRival)) and starts.size:

        def slope(s: Floats) -> Floats:
            return logit(s) + rival.term(s, starts, n_demos)[1]

        s = roots(slope, min(1.0, rival.highest), starts.size)
        bound = xlogy(s, s) + xlogy(1 - s, 1 - s) + rival.term(s, starts, n_demos)[0]
        found[log_odds > -np.inf] = np.minimum(0, bound)
    return found


def _log_sum_of_gaps(rivals: Rivals, log_masses: Floats) -> float:
    """Return ln Σ_t g_t·mass_t at the worst query. The masses sum to 1 at most, so g caps it."""
    log_gaps = logs.log(rivals.covered(rivals.gaps))
    return float(np.minimum(logs.log_total(log_gaps + log_masses), log_gaps.max(axis=1)).max())


def log_mean_bound(rivals: Rivals, n_demos: float) -> float:
    """Return ln Σ_t g_t·min_s s^s·(1 − s)^(1−s)·A_t^s·r_t(s)^N, at the worst query.

    It bounds the mean wrong mass or the mean error, as `rivals` was built, from N on.
    """
    columns = zip(rivals.each, rivals.covered(rivals.log_odds).T, strict=True)
    masses = [_log_mean_mass(rival, log_odds, n_demos) for rival, log_odds in columns]
    return _log_sum_of_gaps(rivals, np.transpose(masses))


def log_mean_mass_over(rivals: Rivals, n_demos: float, shifts: Floats, probs: Floats) -> float:
    """Return that bound on the wrong mass, averaged over an instruction that counts once.

    `shifts` has a row for each instruction, with the log-odds that it gives to each rival.
    """
    starts = rivals.log_odds + shifts[:, None]
    masses = [_log_mean_mass(each, starts[..., t], n_demos) for t, each in enumerate(rivals.each)]
    worst = np.minimum(0, logs.log_total(np.stack(masses, axis=-1))).max(axis=1)
    return float(logs.log_total(worst + np.log(probs)))


def count_for_mean(rivals: Rivals, tolerance: float) -> int:
    """Return the least N at which that bound is within `tolerance`."""
    log_tolerance = np.log(tolerance)
    if log_mean_bound(rivals, 0) <= log_tolerance:
        return 0
    lasting = rivals.stay & (rivals.covered(rivals.log_odds) > -np.inf)
    if rivals.are_chains and lasting.any():
        rivals.refuse_lasting(log_mean_bound(rivals, HORIZON) - log_tolerance)
    elif _log_sum_of_gaps(rivals, np.where(lasting, 0.0, -np.inf)) >= log_tolerance:
        raise rivals.no_convergence(is_certain=len(rivals.each) == 1)
    return least_count(lambda n: log_mean_bound(rivals, n) - log_tolerance, 0)
