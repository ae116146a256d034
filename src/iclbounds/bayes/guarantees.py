"""How many demonstrations are enough, at a stated confidence."""

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.bayes._tables import Mixture, Tables
from iclbounds.bayes.model import TaskModel, tables_of
from iclbounds.core import checks, logs
from iclbounds.core.bound import Bound
from iclbounds.core.errors import InputError
from iclbounds.core.formula import Formula

if TYPE_CHECKING:
    from iclbounds.bayes._ville import Cumulant, Race


class NoConvergenceError(InputError):
    """No number of demonstrations suffices. The message names the rival task."""


def _unpack(model: TaskModel, true_task: Any) -> tuple[Tables, int, list[int]]:
    checks.instance("model", model, TaskModel)
    tables, truth = tables_of(model, true_task)
    return tables, truth, [task for task in range(len(tables.prior)) if task != truth]


def _pair_cumulant(tables: Tables, truth: int, rival: int) -> "Cumulant":
    from iclbounds.bayes._ville import Cumulant

    possible = tables.possible_pairs(truth)
    own = tables.log_joint(possible, truth)
    return Cumulant(own, tables.log_joint(possible, rival) - own)


def _races(
    model: TaskModel, true_task: Any, instruction: Any, instruction_probs: Any, query: Any
) -> list["Race"]:
    """Return one race for each query that must be covered, the likely worst first."""
    from iclbounds.bayes._ville import Cumulant, Race, Rival

    tables, truth, others = _unpack(model, true_task)
    labels = tables.tasks.labels
    if instruction is not None and instruction_probs is not None:
        raise InputError(
            "give instruction (shown once) or instruction_probs (drawn each time), not both"
        )
    log_probs, drawn, fixed = np.zeros(1), np.zeros((len(labels), 1)), np.zeros((len(labels), 1))
    if instruction is not None:
        fixed = tables.instruction_logs([instruction])
    if instruction_probs is not None:
        mixture = tables.mixture(instruction_probs)
        log_probs, drawn = np.log(mixture.probs), mixture.log_likelihoods
    queries = tables.inputs[truth] > 0 if query is None else [tables.input_symbols.index(query)]
    start = np.log(tables.prior)[:, None] + fixed + logs.log(tables.inputs[:, queries])
    for table in (start, drawn):
        if np.isneginf(table[truth]).any():
            column = table[:, table[truth].argmin()]
            winner = f", in favour of {labels[column.argmax()]!r}" if column.max() > -np.inf else ""
            raise NoConvergenceError(
                "no number of demonstrations suffices: an instruction or the query rules out the "
                f"true task {labels[truth]!r}{winner}"
            )
    rivals = [
        Rival(_pair_cumulant(tables, truth, t), Cumulant(log_probs, drawn[t] - drawn[truth]))
        for t in others
    ]
    if not all(rival.loses for rival in rivals):
        drift = tables.drift(truth, Mixture((), np.exp(log_probs), drawn))
        worst = min(others, key=drift.__getitem__)
        raise NoConvergenceError(
            f"no number of demonstrations suffices: the rival task {labels[worst]!r} "
            f"{'wins' if drift[worst] < -1e-12 else 'never falls behind by more than rounding'}, "
            f"with a drift of {drift[worst]:.3g} a demonstration"
        )
    log_odds = np.unique((start - start[truth])[others].T, axis=0)
    return [Race(rivals, row) for row in sorted(log_odds, key=lambda row: -row.max())]


def burn_in(model: TaskModel, *, true_task: Any, rate: float, delta: float) -> int:
    """Return an N₀ from which Lemma F.1 (Eq. 95), and so Theorem 4.3, holds with confidence.

    It is the least N₀ with Σ_t exp(−N₀·I_t) ≤ δ, where I_t = sup_s [−ln r_t(s) − sα] and
    r_t(s) = Σ p*^(1−s)·p_t^s. With probability 1 − δ the lemma then holds at every N ≥ N₀, for
    demonstrations that are drawn independently.

    Parameters
    ----------
    model : TaskModel
    true_task
    rate : float
        α, below every rival's KL divergence.
    delta : float
        δ in (0, 1).

    Returns
    -------
    int

    Examples
    --------
    >>> import iclbounds as ib
    >>> coins = ib.TaskModel(prior=[0.5, 0.5], inputs=[[1], [1]],
    ...                      outputs=[[[0.8, 0.2]], [[0.2, 0.8]]])
    >>> ib.burn_in(coins, true_task=0, rate=0.4, delta=0.05)
    46
    """
    from iclbounds.bayes import _ville

    tables, truth, others = _unpack(model, true_task)
    alpha = checks.real("rate", rate, checks.NON_NEGATIVE)
    log_delta = math.log(checks.real("delta", delta, checks.OPEN_UNIT))

    def exponent(cumulant: "Cumulant", s: float) -> tuple[float, float]:
        value, slope = cumulant(s)
        return value + s * alpha, slope + alpha

    cumulants = (_pair_cumulant(tables, truth, rival) for rival in others)
    exponents = np.array(
        [_ville.least(functools.partial(exponent, c), _ville.LARGEST_S) for c in cumulants]
    )
    if exponents.max() > -1e-14:
        kl = tables.kl(truth)
        nearest = min(others, key=kl.__getitem__)
        raise NoConvergenceError(
            f"no number of demonstrations suffices: rate must be clearly below {kl[nearest]:.6g}, "
            f"the KL divergence of the rival task {tables.tasks.labels[nearest]!r}; got {alpha}"
        )
    return _ville.least_count(lambda n: np.logaddexp.reduce(n * exponents) - log_delta, 1)


def demos_needed(
    model: TaskModel,
    *,
    true_task: Any,
    tolerance: float,
    delta: float,
    instruction: Any = None,
    instruction_probs: Any = None,
    query: Any = None,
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
    model : TaskModel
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
        the demonstrations are drawn. For k queries at once, pass δ/k.

    Returns
    -------
    int

    Raises
    ------
    InputError
        If no N suffices. The message names the rival task that wins.

    Examples
    --------
    >>> import iclbounds as ib
    >>> model = ib.TaskModel.arithmetic(noise=0.5)
    >>> ib.demos_needed(model, true_task="add", tolerance=0.01, delta=0.05, instruction="minus")
    16
    """
    from iclbounds.bayes._ville import least_count

    tol = checks.real("tolerance", tolerance, checks.OPEN_UNIT)
    log_limit = math.log(tol) - math.log1p(-tol)
    log_delta = math.log(checks.real("delta", delta, checks.OPEN_UNIT))

    def excess(race: "Race", n: float) -> float:
        return race.log_failure(n, log_limit) - log_delta

    needed = 0
    for race in _races(model, true_task, instruction, instruction_probs, query):
        needed = least_count(functools.partial(excess, race), needed)
    return needed


def _log_limit(races: list["Race"], n_demos: float, delta: float) -> float:
    """Return the log of the least limit on the odds that holds with probability 1 − δ."""
    from iclbounds.bayes._ville import crossing

    def excess(race: "Race", log_limit: float) -> float:
        return race.log_failure(n_demos, log_limit) - math.log(delta)

    limit = -math.inf
    for race in races:
        if race.log_survival(n_demos) <= math.log(delta) or (
            limit > -math.inf and excess(race, limit) <= 0
        ):
            continue
        limit = crossing(functools.partial(excess, race), 0.0, 16.0)
        # Step to the safe side of the root, and a little further for the rounding of exp and log.
        step = 1e-13 * max(1, abs(limit))
        while math.isfinite(limit) and excess(race, limit) > 0:
            limit, step = limit + step, 2 * step
        limit += step if math.isfinite(limit) else 0
    return limit


def finite_sample_bound(
    model: TaskModel,
    *,
    true_task: Any,
    n_demos: ArrayLike,
    delta: ArrayLike,
    instruction: Any = None,
    instruction_probs: Any = None,
    query: Any = None,
) -> Bound:
    """Bound the posterior mass on wrong tasks at N demonstrations and at every later N.

    This is Theorem 4.3 (Eq. 116) without "sufficiently large": the least tolerance for which
    `demos_needed` is at most N. It too needs independent demonstrations, and one fixed query.

    Parameters
    ----------
    model, true_task, instruction, instruction_probs, query
        As in `demos_needed`.
    n_demos : int or array_like
    delta : float or array_like
        The bound's failure probability.

    Returns
    -------
    Bound

    Examples
    --------
    >>> import iclbounds as ib
    >>> coins = ib.TaskModel(prior=[0.5, 0.5], inputs=[[1], [1]],
    ...                      outputs=[[[0.8, 0.2]], [[0.2, 0.8]]])
    >>> ib.finite_sample_bound(coins, true_task=0, n_demos=[22, 23], delta=0.05).value.round(4)
    array([0.014 , 0.0082])
    """
    formula = Formula()
    n = formula.count("n_demos", n_demos)
    risk = formula.exact("delta", delta, checks.OPEN_UNIT)
    races = _races(model, true_task, instruction, instruction_probs, query)
    cases = np.broadcast(n, risk)
    limits = np.reshape(
        [_log_limit(races, float(size), float(d)) for size, d in cases], cases.shape
    )
    return formula.bound(
        {"wrong tasks": -np.logaddexp(0, -limits)},
        source="Theorem 4.3, finite-sample form",
        latex=r"\inf\{\tfrac{\tau}{1 + \tau} : \inf_s \sum_t (A_t/\tau)^s\,r_t(s)^N \le \delta\}",
        ceiling=1.0,
        failure_probability=risk,
    )
