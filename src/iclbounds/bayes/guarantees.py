"""How many demonstrations are enough, at a stated confidence."""

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.bayes._family import Mixture
from iclbounds.bayes._log_ratio import FiniteRatio, LogRatio
from iclbounds.bayes.latent import LatentTaskModel, family_of
from iclbounds.core import checks
from iclbounds.core.bound import Bound
from iclbounds.core.errors import InputError
from iclbounds.core.formula import Formula

if TYPE_CHECKING:
    from iclbounds.bayes._ville import Race


class NoConvergenceError(InputError):
    """No number of demonstrations suffices. The message names the rival task."""


def _races(
    model: LatentTaskModel,
    true_task: Any,
    instruction: Any,
    instruction_probs: Any,
    query: Any,
    all_queries: bool = False,
) -> list["Race"]:
    """Return one race for each query that must be covered, the likely worst first."""
    from iclbounds.bayes._ville import Race, Rival

    family, truth = family_of(model, true_task)
    labels, others = family.tasks.labels, family.rivals(truth)
    if all_queries and query is not None:
        raise InputError("give query or all_queries=True, not both")
    if instruction is not None and instruction_probs is not None:
        raise InputError(
            "give instruction (shown once) or instruction_probs (drawn each time), not both"
        )
    log_probs, drawn, fixed = np.zeros(1), np.zeros((len(labels), 1)), np.zeros((len(labels), 1))
    if instruction is not None:
        fixed = family.instruction_logs([instruction])
    if instruction_probs is not None:
        mixture = family.mixture(instruction_probs)
        log_probs, drawn = np.log(mixture.probs), mixture.log_likelihoods
    start = np.log(family.prior)[:, None] + fixed + family.query_logs(truth, query)
    for table in (start, drawn):
        if np.isneginf(table[truth]).any():
            column = table[:, table[truth].argmin()]
            winner = f", in favour of {labels[column.argmax()]!r}" if column.max() > -np.inf else ""
            raise NoConvergenceError(
                "no number of demonstrations suffices: an instruction or the query rules out the "
                f"true task {labels[truth]!r}{winner}"
            )
    rivals = [
        Rival(family.log_ratio(truth, t), FiniteRatio(log_probs, drawn[t] - drawn[truth]))
        for t in others
    ]
    if not all(rival.loses for rival in rivals):
        drift = family.drift(truth, Mixture((), np.exp(log_probs), drawn))
        worst = min(others, key=drift.__getitem__)
        raise NoConvergenceError(
            f"no number of demonstrations suffices: the rival task {labels[worst]!r} "
            f"{'wins' if drift[worst] < -1e-12 else 'never falls behind by more than rounding'}, "
            f"with a drift of {drift[worst]:.3g} a demonstration"
        )
    log_odds = np.unique((start - start[truth])[others].T, axis=0)
    if all_queries:  # the demonstrations are the same for all, and each rival gets its best start
        return [Race(rivals, log_odds.max(axis=0))]
    return [Race(rivals, row) for row in sorted(log_odds, key=lambda row: -row.max())]


def _log_limits(tolerance: float, delta: float) -> tuple[float, float]:
    """Return the logs of the largest allowed odds of a wrong task, and of δ."""
    tol = checks.real("tolerance", tolerance, checks.OPEN_UNIT)
    return math.log(tol) - math.log1p(-tol), math.log(checks.real("delta", delta, checks.OPEN_UNIT))


def _by_ville(races: list["Race"], log_limit: float, log_delta: float) -> int:
    from iclbounds.bayes._ville import least_count

    def excess(race: "Race", n: float) -> float:
        return race.log_failure(n, log_limit) - log_delta

    needed = 0
    for race in races:
        needed = least_count(functools.partial(excess, race), needed)
    return needed


def burn_in(model: LatentTaskModel, *, true_task: Any, rate: float, delta: float) -> int:
    """Return an N₀ from which Lemma F.1 (Eq. 95), and so Theorem 4.3, holds with confidence.

    It is the least N₀ with Σ_t exp(−N₀·I_t) ≤ δ, where I_t = sup_s [−ln r_t(s) − sα] and
    r_t(s) = Σ p*^(1−s)·p_t^s. With probability 1 − δ the lemma then holds at every N ≥ N₀, for
    demonstrations that are drawn independently.

    Parameters
    ----------
    model : TaskModel or RegressionModel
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
    from iclbounds.bayes import _ville

    family, truth = family_of(model, true_task)
    others = family.rivals(truth)
    alpha = checks.real("rate", rate, checks.NON_NEGATIVE)
    log_delta = math.log(checks.real("delta", delta, checks.OPEN_UNIT))

    def exponent(ratio: LogRatio, s: float) -> tuple[float, float]:
        value, slope = ratio.cumulant(s)
        return value + s * alpha, slope + alpha

    ratios = (family.log_ratio(truth, rival) for rival in others)
    exponents = np.array(
        [_ville.least(functools.partial(exponent, r), _ville.LARGEST_S) for r in ratios]
    )
    if exponents.max() > -1e-14:
        kl = family.kl(truth)
        nearest = min(others, key=kl.__getitem__)
        raise NoConvergenceError(
            f"no number of demonstrations suffices: rate must be clearly below {kl[nearest]:.6g}, "
            f"the KL divergence of the rival task {family.tasks.labels[nearest]!r}; got {alpha}"
        )
    return _ville.least_count(lambda n: np.logaddexp.reduce(n * exponents) - log_delta, 1)


def demos_needed(
    model: LatentTaskModel,
    *,
    true_task: Any,
    tolerance: float,
    delta: float,
    instruction: Any = None,
    instruction_probs: Any = None,
    query: Any = None,
    all_queries: bool = False,
    sharp: bool = False,
) -> int:
    """Return a number of demonstrations from which the error of Eq. 27 stays within a tolerance.

    With probability 1 − δ, the posterior mass on wrong tasks is at most `tolerance` at this N
    and at every later one. It comes from Ville's inequality: with τ = tol/(1 − tol), the chance
    of failure is at most Σ_t (A_t/τ)^s·r_t(s)^N for any 0 < s ≤ 1, with A_t as in Eq. 91 and r_t
    as in `burn_in`, or a like sum with an s for each rival. Inverting Eq. 117 gives too few.

    The demonstrations must be drawn independently from the true task. Dependent ones, such as
    those of a Markov chain, can need far more.

    Parameters
    ----------
    model : TaskModel or RegressionModel
    true_task
    tolerance, delta : float
        Each in (0, 1).
    instruction : optional
        One instruction that counts once (formats 1 to 4).
    instruction_probs : dict or array_like, optional
        Instructions drawn anew for each demonstration and the query (formats 5 and 6). Give one
        instruction probability 1 for a repeated one that counts each time.
    query : optional
        By default the result holds for any one query that the true task can ask, fixed before
        the demonstrations are drawn.
    all_queries : bool, default False
        Hold for all those queries at once, so that one may be chosen after the demonstrations.
    sharp : bool, default False
        Work out each rival's chance of passing its share of τ, in place of bounding it. The
        result is never larger, and close to `demos_necessary`.

    Returns
    -------
    int

    Raises
    ------
    InputError
        If no N suffices. The message names the rival task that wins.

    Notes
    -----
    Neither method is the paper's. The default rests on Ville's inequality [1]_. For the sharp
    one, a rival's log-odds is a random walk, whose steps are rounded up onto a grid. Its law at N
    comes from a Fourier transform, and that of its later maximum from Spitzer's identity [2]_.
    The rivals are then added by a bound that holds however they depend on each other.
    Where the grid would pass 2¹⁸ cells it is coarser, and the gain smaller.

    References
    ----------
    .. [1] Ville, "Étude critique de la notion de collectif", 1939.
    .. [2] Spitzer, "A combinatorial lemma and its application to probability theory",
       Transactions of the American Mathematical Society 82, 1956.

    Examples
    --------
    >>> import iclbounds as ib
    >>> model = ib.TaskModel.arithmetic(noise=0.5)
    >>> ib.demos_needed(model, true_task="add", tolerance=0.01, delta=0.05, instruction="minus")
    16
    """
    checks.flag("all_queries", all_queries)
    checks.flag("sharp", sharp)
    log_limit, log_delta = _log_limits(tolerance, delta)
    races = _races(model, true_task, instruction, instruction_probs, query, all_queries)
    needed = _by_ville(races, log_limit, log_delta)
    if sharp:
        from iclbounds.bayes._two_sided import count_needed

        return count_needed(races, log_limit, log_delta, needed)
    return needed


def demos_necessary(
    model: LatentTaskModel,
    *,
    true_task: Any,
    tolerance: float,
    delta: float,
    instruction: Any = None,
    instruction_probs: Any = None,
    query: Any = None,
) -> int:
    """Return a number of demonstrations below which the guarantee of `demos_needed` is false.

    From any smaller N on, the posterior mass on wrong tasks (Eq. 114) exceeds `tolerance` at some
    point with probability above δ. So the true number lies between this and `demos_needed`.

    Parameters
    ----------
    model, true_task, tolerance, delta, instruction, instruction_probs, query
        As in `demos_needed`. With no `query`, the result is that of the hardest one.

    Returns
    -------
    int

    Notes
    -----
    This is not in the paper. It takes the hardest rival alone, and the chance that its odds ever
    pass tol/(1 − tol), with the steps of their log rounded down onto a grid. The law of the walk's
    later maximum comes from Spitzer's identity [1]_.

    References
    ----------
    .. [1] Spitzer, "A combinatorial lemma and its application to probability theory", Transactions
       of the American Mathematical Society 82, 1956.

    Examples
    --------
    >>> import iclbounds as ib
    >>> coins = ib.TaskModel(prior=[0.5, 0.5], inputs=[[1], [1]],
    ...                      outputs=[[[0.8, 0.2]], [[0.2, 0.8]]])
    >>> asked = dict(true_task=0, tolerance=0.01, delta=0.05)
    >>> ib.demos_necessary(coins, **asked), ib.demos_needed(coins, **asked, sharp=True)
    (16, 16)
    """
    from iclbounds.bayes._two_sided import count_necessary

    log_limit, log_delta = _log_limits(tolerance, delta)
    races = _races(model, true_task, instruction, instruction_probs, query)
    return count_necessary(races, log_limit, log_delta, _by_ville(races, log_limit, log_delta))


def finite_sample_bound(
    model: LatentTaskModel,
    *,
    true_task: Any,
    n_demos: ArrayLike,
    delta: ArrayLike,
    instruction: Any = None,
    instruction_probs: Any = None,
    query: Any = None,
    all_queries: bool = False,
    sharp: bool = False,
) -> Bound:
    """Bound the posterior mass on wrong tasks at N demonstrations and at every later N.

    This is Theorem 4.3 (Eq. 116) without "sufficiently large": the least tolerance for which
    `demos_needed` is at most N. It too needs independent demonstrations.

    Parameters
    ----------
    model, true_task, instruction, instruction_probs, query, all_queries, sharp
        As in `demos_needed`.
    n_demos : int or array_like
    delta : float or array_like
        The bound's failure probability.

    Returns
    -------
    Bound

    Notes
    -----
    This is not in the paper. It rests on Ville's inequality [1]_ or, if `sharp`, on Spitzer's
    identity [2]_, as `demos_needed` does. One call for many N is far faster than a call for each.

    References
    ----------
    .. [1] Ville, "Étude critique de la notion de collectif", 1939.
    .. [2] Spitzer, "A combinatorial lemma and its application to probability theory", Transactions
       of the American Mathematical Society 82, 1956.

    Examples
    --------
    >>> import iclbounds as ib
    >>> coins = ib.TaskModel(prior=[0.5, 0.5], inputs=[[1], [1]],
    ...                      outputs=[[[0.8, 0.2]], [[0.2, 0.8]]])
    >>> ib.finite_sample_bound(coins, true_task=0, n_demos=[22, 23], delta=0.05).value.round(4)
    array([0.014 , 0.0082])
    """
    from iclbounds.bayes._odds_limits import log_limits

    checks.flag("all_queries", all_queries)
    checks.flag("sharp", sharp)
    formula = Formula()
    n = formula.count("n_demos", n_demos)
    risk = formula.exact("delta", delta, checks.OPEN_UNIT)
    races = _races(model, true_task, instruction, instruction_probs, query, all_queries)
    sizes, log_deltas = (each.ravel() for each in np.broadcast_arrays(n, np.log(risk)))
    limits = np.max([log_limits(race, sizes, log_deltas) for race in races], axis=0)
    source = "Theorem 4.3, finite-sample form"
    latex = r"\inf\{\frac{\tau}{1 + \tau} : \inf_s \sum_t (A_t/\tau)^s\,r_t(s)^N \leq \delta\}"
    if sharp:
        from iclbounds.bayes._two_sided import sharp_log_limits

        limits = np.minimum(limits, sharp_log_limits(races, sizes, log_deltas))
        source = "Theorem 4.3, sharp finite-sample form"
        latex = (
            r"\inf\{\frac{\tau}{1 + \tau} : P(\sum_t \sup_{n \geq N} A_t B_t > \tau) \leq \delta\}"
        )
    log_mass = -np.logaddexp(0, -limits).reshape(np.broadcast_shapes(n.shape, risk.shape))
    return formula.bound(
        {"wrong tasks": log_mass}, source=source, latex=latex, ceiling=1.0, failure_probability=risk
    )
