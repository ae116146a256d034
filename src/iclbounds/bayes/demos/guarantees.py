"""How many demonstrations are enough, at a stated confidence."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.bayes.latent import LatentTaskModel
from iclbounds.core import checks, logs
from iclbounds.core.bound import Bound
from iclbounds.core.errors import InputError
from iclbounds.core.formula import Formula

if TYPE_CHECKING:
    from iclbounds.bayes.demos.rivals import Rivals
    from iclbounds.bayes.demos.ville import Race

# An int, or an array of them for arrays. With Any, a caller who gave numbers need not check which.
_Counts: TypeAlias = int | Any

_OF_ONE_PROMPT = ("wrong_mass", "error")


def _cases(tolerance: ArrayLike, delta: ArrayLike) -> Any:
    """Return the pairs of a tolerance and a δ, broadcast together."""
    formula = Formula()
    return np.broadcast(
        formula.exact("tolerance", tolerance, checks.SHARE),
        formula.exact("delta", delta, checks.OPEN_UNIT),
    )


def _counts(count: Callable[[float, float], int], cases: Any) -> _Counts:
    """Return `count` of each tolerance and ln δ."""
    found = [count(float(tolerance), math.log(delta)) for tolerance, delta in cases]
    kind = np.int64 if max(found, default=0) < 2**63 else object
    return checks.plain(np.array(found, dtype=kind).reshape(cases.shape))


def _by_ville(races: list[Race], log_delta: float) -> int:
    """Return an N from which each race passes 1 with a chance of at most δ."""
    from iclbounds.bayes.demos.ville import least_count

    def excess(race: Race, n: float) -> float:
        return race.log_failure(n) - log_delta

    needed = 0
    for race in races:
        needed = least_count(functools.partial(excess, race), needed)
    return needed


def _walks(rivals: Rivals) -> ModuleType:
    """Return the module that works out these rivals' own chances of leading again."""
    from iclbounds.bayes.demos import _chain_walk, _two_sided

    return _chain_walk if rivals.are_chains else _two_sided


def demos_needed(
    model: LatentTaskModel,
    *,
    true_task: Any,
    tolerance: ArrayLike,
    delta: ArrayLike | None = None,
    of: str = "wrong_mass",
    instruction: Any = None,
    instruction_probs: Any = None,
    query: Any = None,
    all_queries: bool = False,
    sharp: bool = False,
) -> _Counts:
    """Return a number of demonstrations from which the wrong mass, or the error, stays small.

    With probability 1 − δ, the posterior mass on wrong tasks (Eq. 114) is at most `tolerance` at
    this N and at every later one. It comes from Ville's inequality: with τ = tol/(1 − tol), the
    chance of failure is at most Σ_t (A_t/τ)^s·r_t(s)^N for any 0 < s ≤ 1, with A_t as in Eq. 91 and
    r_t as in `burn_in`, or a similar sum with an s for each rival. Solving Eq. 117 for N gives too
    few demonstrations.

    The error of Eq. 27 is at most the wrong mass, and far less if the tasks answer alike. Let g_t
    be the most by which a rival misjudges an answer's probability at the query. For the error, τ
    is then tol/(g_t − tol), and a rival with g_t ≤ tol drops out. The mean error is at most
    Σ_t g_t·s^s·(1 − s)^(1−s)·A_t^s·r_t(s)^N, with an s in [0, 1] for each rival.

    The demonstrations are drawn independently from the true task, or are the transitions of a
    `MarkovModel`. There start·M^N·1 stands for r_t(s)^N, with M = P*^(1−s)·P_t^s entry by entry.
    A rival chain whose posterior odds never fall to 0 is allowed, if the bound shows that they stay
    small enough.

    Parameters
    ----------
    model : TaskModel, MarkovModel or RegressionModel
    true_task
    tolerance : float or array_like
        In (0, 1].
    delta : float or array_like
        In (0, 1). The mean error needs none: its bound never fails.
    of : {"wrong_mass", "error", "mean_error"}, default "wrong_mass"
        What must stay within the tolerance: the posterior mass on wrong tasks, the error of Eq. 27
        at every answer, or that error's mean over the demonstrations.
    instruction : optional
        One instruction that counts once (formats 1 to 4).
    instruction_probs : dict or array_like, optional
        Instructions drawn anew for each demonstration and the query (formats 5 and 6). Give one
        instruction probability 1 for a repeated one that counts each time.
    query : optional
        By default the result holds for any one query that the true task can ask, fixed before
        the demonstrations are drawn.
    all_queries : bool, default False
        Make the result hold for all those queries at once, so that the query may be chosen after
        the demonstrations.
    sharp : bool, default False
        Compute the probability that each rival's odds exceed its share of τ, instead of bounding
        it. The result is never larger, and close to `demos_necessary`. The mean error has one form
        only.

    Returns
    -------
    int or ndarray

    Raises
    ------
    NoConvergenceError
        If no N suffices. The message names the rival task that wins.

    Notes
    -----
    Neither method is the paper's. The default rests on Ville's inequality [1]_. For the sharp
    one, a rival's log-odds is a random walk, whose steps are rounded up onto a grid. The walk's
    distribution at N comes from a Fourier transform, and the distribution of its later maximum from
    Spitzer's identity [2]_. The rivals' odds are then summed by a bound that holds however they
    depend on each other. Where the grid would exceed 2¹⁸ cells, a coarser one is used, and `sharp`
    gains less. For a Markov chain, the walk's distribution is computed step by step, while
    transitions × rivals × N is below about 5·10⁵. Its odds at N also come from a Fourier transform,
    while states³ × rivals is below about 3·10⁵.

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
    >>> coins = ib.TaskModel(prior=[0.5, 0.5], inputs=[[1], [1]],
    ...                      outputs=[[[0.55, 0.45]], [[0.45, 0.55]]])
    >>> asked = dict(true_task=0, tolerance=[0.01, 0.2], delta=0.05, sharp=True)
    >>> ib.demos_needed(coins, **asked, of="error")
    array([541,   0])
    """
    from iclbounds.bayes.demos.rivals import Rivals

    checks.flag("all_queries", all_queries)
    checks.flag("sharp", sharp)
    is_mean = checks.one_of("of", of, (*_OF_ONE_PROMPT, "mean_error")) == "mean_error"
    if delta is None and not is_mean:
        raise InputError(f"of={of!r} needs delta, the probability that the guarantee fails")
    cases = _cases(tolerance, 0.5 if delta is None else delta)
    rivals = Rivals(
        model, true_task, of, instruction, instruction_probs, query, all_queries=all_queries
    )
    if is_mean:
        from iclbounds.bayes.demos.mean_error import count_for_mean

        return _counts(lambda tolerance, _: count_for_mean(rivals, tolerance), cases)

    def count(tolerance: float, log_delta: float) -> int:
        races = rivals.races_to_one(rivals.gaps, tolerance, log_delta)
        needed = _by_ville(races, log_delta)
        return _walks(rivals).count_needed(races, log_delta, needed) if sharp else needed

    return _counts(count, cases)


def demos_necessary(
    model: LatentTaskModel,
    *,
    true_task: Any,
    tolerance: ArrayLike,
    delta: ArrayLike,
    of: str = "wrong_mass",
    instruction: Any = None,
    instruction_probs: Any = None,
    query: Any = None,
) -> _Counts:
    """Return a number of demonstrations below which the guarantee of `demos_needed` is false.

    From any smaller N on, the posterior mass on wrong tasks (Eq. 114) exceeds `tolerance` at some
    point with probability above δ. So the true number lies between this and `demos_needed`.

    The error of Eq. 27 is at least g times that mass, if all rivals misjudge one answer by g or
    more, and on the same side. With one rival that is exact. With several, their errors may
    cancel, so the result can be far below the true number.

    Parameters
    ----------
    model, true_task, tolerance, delta, instruction, instruction_probs, query
        As in `demos_needed`. With no `query`, the result is that of the hardest query.
    of : {"wrong_mass", "error"}, default "wrong_mass"
        As in `demos_needed`.

    Returns
    -------
    int or ndarray

    Notes
    -----
    This is not in the paper. It takes the hardest rival alone, and the chance that its odds ever
    exceed tol/(1 − tol), with the steps of their log rounded down onto a grid. The law of the
    walk's later maximum comes from Spitzer's identity [1]_. For a Markov chain that exceeds both
    size limits in the notes of `demos_needed`, the result is 0.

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
    from iclbounds.bayes.demos.rivals import Rivals

    checks.one_of("of", of, _OF_ONE_PROMPT)
    cases = _cases(tolerance, delta)
    rivals = Rivals(model, true_task, of, instruction, instruction_probs, query)

    def count(tolerance: float, log_delta: float) -> int:
        races = rivals.races_to_one(rivals.shared_gaps, tolerance, log_delta)
        return _walks(rivals).count_necessary(races, log_delta, _by_ville(races, log_delta))

    return _counts(count, cases)


def finite_sample_bound(
    model: LatentTaskModel,
    *,
    true_task: Any,
    n_demos: ArrayLike,
    delta: ArrayLike,
    of: str = "wrong_mass",
    instruction: Any = None,
    instruction_probs: Any = None,
    query: Any = None,
    all_queries: bool = False,
    sharp: bool = False,
) -> Bound:
    """Bound the posterior mass on wrong tasks, or the error, at N demonstrations and later.

    This is Theorem 4.3 (Eq. 116) without "sufficiently large": the least tolerance for which
    `demos_needed` is at most N. For the error of Eq. 27 it is g times that bound, with
    g the largest g_t of `demos_needed`, and A_t scaled by g_t/g.

    Parameters
    ----------
    model, true_task, instruction, instruction_probs, query, all_queries, sharp
        As in `demos_needed`.
    n_demos : int or array_like
    delta : float or array_like
        The bound's failure probability.
    of : {"wrong_mass", "error"}, default "wrong_mass"
        As in `demos_needed`.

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
    from iclbounds.bayes.demos._odds_limits import log_limits
    from iclbounds.bayes.demos.rivals import Rivals

    checks.flag("all_queries", all_queries)
    checks.flag("sharp", sharp)
    formula = Formula()
    n = formula.count("n_demos", n_demos)
    risk = formula.exact("delta", delta, checks.OPEN_UNIT)
    checks.one_of("of", of, _OF_ONE_PROMPT)
    rivals = Rivals(
        model, true_task, of, instruction, instruction_probs, query, all_queries=all_queries
    )
    largest = rivals.gaps.max()
    races = rivals.races(logs.log(rivals.gaps / (largest or 1)))
    sizes, log_deltas = (each.ravel() for each in np.broadcast_arrays(n, np.log(risk)))
    limits = np.max([log_limits(race, sizes, log_deltas) for race in races], axis=0)
    source = "Theorem 4.3, finite-sample form"
    latex = r"\inf\{\frac{\tau}{1 + \tau} : \inf_s \sum_t (A_t/\tau)^s\,r_t(s)^N \leq \delta\}"
    if sharp:
        limits = _walks(rivals).sharp_log_limits(races, sizes, log_deltas, limits)
        source = "Theorem 4.3, sharp finite-sample form"
        latex = (
            r"\inf\{\frac{\tau}{1 + \tau} : P(\sum_t \sup_{n \geq N} A_t B_t > \tau) \leq \delta\}"
        )
    log_mass = -np.logaddexp(0, -limits).reshape(np.broadcast_shapes(n.shape, risk.shape))
    if of == "error":
        source, latex = f"{source}, for the error", rf"g\,{latex}"
    terms = {"wrong tasks": logs.log(largest) + log_mass}
    return formula.bound(terms, source=source, latex=latex, ceiling=1.0, failure_probability=risk)
