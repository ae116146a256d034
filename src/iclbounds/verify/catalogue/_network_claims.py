"""Claims behind the audit of a network: the regret, the mean wrong mass, Pinsker, and chains."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from hypothesis import strategies as st
from mpmath import mp

from iclbounds.bayes.demos.guarantees import demos_needed
from iclbounds.bayes.hidden_markov import HiddenMarkovModel
from iclbounds.bayes.markov import MarkovModel
from iclbounds.bayes.model import TaskModel
from iclbounds.bayes.ridge import RidgeModel
from iclbounds.bayes.theorems.means import mean_error_bound, pinsker_bound, regret_bound
from iclbounds.verify._objects import as_bound
from iclbounds.verify._ranges import whole_numbers
from iclbounds.verify.catalogue._probabilities import rarely
from iclbounds.verify.claim import Claim
from iclbounds.verify.strategies import numbers

_TRIALS, _HORIZON, _TOLERANCE = 2000, 100, 0.01


def _coins(prior: float, p: float, q: float, **_: Any) -> TaskModel:
    outputs = [[[1 - p, p]], [[1 - q, q]]]
    return TaskModel(prior=[prior, 1 - prior], inputs=[[1], [1]], outputs=outputs)


def _joint(prior: Any, p: Any, q: Any, n: int) -> Iterator[tuple[Any, Any]]:
    """Yield, for each count of heads in n tosses, its probability jointly with each coin."""
    prior, p, q = map(mp.mpf, (prior, p, q))
    for k in range(n + 1):
        ways = math.comb(n, k)
        yield (
            ways * prior * p**k * (1 - p) ** (n - k),
            ways * (1 - prior) * q**k * (1 - q) ** (n - k),
        )


def _regret(prior: Any, p: Any, q: Any, n: int, is_fixed: bool) -> Any:
    """Return Σ E KL(p* ‖ q*) over n positions, which is the KL divergence of the whole prompt."""

    def of(own: Any, other: Any, weight: Any) -> Any:
        return own * (-mp.log(weight) - mp.log1p(other / own))

    first = mp.fsum(of(a, b, mp.mpf(prior)) for a, b in _joint(prior, p, q, n))
    if is_fixed:
        return max(0, first / prior)
    return max(0, first + mp.fsum(of(b, a, 1 - mp.mpf(prior)) for a, b in _joint(prior, p, q, n)))


def _ridge_regret(ratio: Any, half_n: int) -> Any:
    """Return E ½ ln(1 + χ²_N·τ²/σ²), the regret in one dimension, for an even N."""
    z = 1 / (2 * mp.mpf(ratio) ** 2)
    term, total = mp.exp(z) * mp.e1(z), 0
    for k in range(1, half_n + 1):  # the terms are exp(z)·E_k(z)
        total, term = total + term, (1 - z * term) / k
    return total / 2


def _ridge_by_design(first: Any, second: Any, ratio: Any, n: int) -> tuple[Any, RidgeModel]:
    """Return ½ ln det(I + XᵀX·τ²/σ²), where XᵀX has these two eigenvalues and a third of 0.

    The model has Σ = XᵀX/N. The log-determinant is concave, so no inputs with that Σ have a larger
    mean of it.
    """
    information = sum(mp.log1p(mp.mpf(each) * mp.mpf(ratio) ** 2) for each in (first, second)) / 2
    covariance = [float(first) / n, float(second) / n, 0]
    return information, RidgeModel(3, noise=1, scale=float(ratio), covariance=covariance)


def _hidden_tables(keeps: Any, rival_keeps: Any, shows: Any) -> tuple[Any, Any]:
    """Return two chains that keep their state with these chances, and emissions that show it."""
    first, second, emissions = ([[p, 1 - p], [1 - p, p]] for p in (keeps, rival_keeps, shows))
    return [first, second], emissions


def _hidden_regret(prior: Any, n: int, is_fixed: bool, **chances: Any) -> Any:
    """Return Σ E KL(p* ‖ q*) over n positions. The first symbol is fair under both tasks."""
    moves, emits = _hidden_tables(**{name: mp.mpf(each) for name, each in chances.items()})

    def likelihood(task: int, symbols: tuple[int, ...]) -> Any:
        states = [mp.mpf(0.5)] * 2
        for y in symbols:
            seen = [states[s] * emits[s][y] for s in (0, 1)]
            states = [seen[0] * moves[task][0][s] + seen[1] * moves[task][1][s] for s in (0, 1)]
        return sum(states)

    weights, total = (mp.mpf(prior), 1 - mp.mpf(prior)), 0
    for symbols in itertools.product((0, 1), repeat=n + 1):
        own = [likelihood(task, symbols) for task in (0, 1)]
        mixed = mp.fdot(weights, own)
        total += mp.fdot((1, 0) if is_fixed else weights, [p * mp.log(p / mixed) for p in own])
    return max(0, total)


def _divergence(a: Any, b: Any) -> Any:
    with mp.extradps(60):
        a, b = mp.mpf(a), mp.mpf(b)
        return a * mp.log(a / b) + (1 - a) * (mp.log1p(-a) - mp.log1p(-b))


def _chain_fails(keep: float, rival_keeps: float, delta: float, seed: int) -> Any:
    """Return whether w passes the tolerance. The two chains differ only in state 1."""
    transitions = np.array([[[keep, 1 - keep], [1 - k, k]] for k in (keep, rival_keeps)])
    start = demos_needed(MarkovModel(transitions), true_task=0, tolerance=_TOLERANCE, delta=delta)
    rng = np.random.default_rng(seed)
    states, log_odds = rng.integers(2, size=_TRIALS), np.zeros(_TRIALS)
    steps, has_failed = np.log(transitions[1] / transitions[0]), np.zeros(_TRIALS, bool)
    for n in range(1, start + _HORIZON):
        before, states = states, states ^ (rng.random(_TRIALS) > keep)
        log_odds += steps[before, states]
        has_failed |= (n >= start) & (log_odds > math.log(_TOLERANCE / (1 - _TOLERANCE)))
    return has_failed


_COINS = {
    "prior": numbers(1e-6, 1 - 1e-6),
    "p": numbers(0.501, 1 - 1e-6),
    "q": numbers(1e-6, 0.499),
    "n": whole_numbers(0, 30),
}

CLAIMS = [
    Claim(
        "regret",
        source="Regret bound",
        statement="the predictor's regret is at most H(task), or −ln π(t*) for one true task",
        premises={**_COINS, "is_fixed": st.booleans()},
        left=_regret,
        right=lambda is_fixed, **coins: regret_bound(
            _coins(**coins), true_task=0 if is_fixed else None
        ),
    ),
    Claim(
        "regret-ridge",
        source="Regret bound, for ridge",
        statement="ridge's regret is at most (d/2)·ln(1 + N·τ²/σ²); tried at d = 1",
        premises={"ratio": numbers(0.5, 1000), "half_n": whole_numbers(1, 30)},
        left=_ridge_regret,
        right=lambda ratio, half_n: regret_bound(
            RidgeModel(1, noise=1, scale=ratio), n_demos=2 * half_n
        ),
    ),
    Claim(
        "regret-ridge-short",
        source="Regret bound, for ridge",
        statement="ridge's regret is at most (m/2)·ln(1 + N·tr Σ·τ²/(m·σ²)); tried at N = m = 1",
        premises={
            "ratio": numbers(0.5, 1000),
            "variance": numbers(1, 100),
            "half_d": whole_numbers(1, 15),
        },
        # One input's squared norm is χ² with d degrees of freedom, as that of d inputs is at d = 1.
        left=lambda ratio, variance, half_d: _ridge_regret(ratio * mp.sqrt(variance), half_d),
        right=lambda ratio, variance, half_d: regret_bound(
            RidgeModel(2 * half_d, noise=1, scale=ratio, covariance=[variance] * (2 * half_d)),
            n_demos=1,
        ),
    ),
    Claim(
        "regret-ridge-covariance",
        source="Regret bound, for ridge",
        statement="½ ln det(I + N·Σ·τ²/σ²) is at most that bound; tried for a Σ of rank 2, N ≥ 2",
        premises={
            **dict.fromkeys(("first", "second", "ratio"), numbers(1e-3, 1000)),
            "n": whole_numbers(2, 30),
        },
        left=lambda **design: _ridge_by_design(**design)[0],
        right=lambda **design: regret_bound(_ridge_by_design(**design)[1], n_demos=design["n"]),
    ),
    Claim(
        "regret-hidden-markov",
        source="Regret bound, for hidden Markov models",
        statement="the forward algorithm's regret is at most H(task), or −ln π(t*) for one task",
        premises={
            **dict.fromkeys(("prior", "keeps", "rival_keeps", "shows"), numbers(1e-6, 1 - 1e-6)),
            "n": whole_numbers(0, 3),
            "is_fixed": st.booleans(),
        },
        left=_hidden_regret,
        right=lambda prior, n, is_fixed, **chances: regret_bound(
            HiddenMarkovModel(*_hidden_tables(**chances), prior=[prior, 1 - prior]),
            true_task=0 if is_fixed else None,
        ),
    ),
    Claim(
        "mean-wrong-mass",
        source="Theorem 4.3, in the mean",
        statement="E w ≤ Σ_t min_s s^s·(1 − s)^(1−s)·A_t^s·r_t(s)^N",
        premises=_COINS,
        left=lambda prior, **more: (
            mp.fsum(a * b / (a + b) for a, b in _joint(prior, **more)) / prior
        ),
        right=lambda n, **coins: mean_error_bound(_coins(**coins), true_task=0, n_demos=n),
    ),
    Claim(
        "pinsker",
        source="Pinsker's inequality",
        statement="TV(q*, q) ≤ √(KL(q* ‖ q)/2)",
        premises=dict.fromkeys("ab", numbers(1e-100, 1 - 1e-12)),
        left=lambda a, b: abs(a - b),
        right=lambda a, b: pinsker_bound(as_bound(_divergence(a, b))),
    ),
    rarely(
        "demos-needed-markov",
        "Theorem 4.3, for a Markov chain",
        "the wrong mass exceeds the tolerance at or after demos_needed transitions",
        {"keep": numbers(0.7, 0.99), "rival_keeps": numbers(0.01, 0.5)},
        _chain_fails,
    ),
]
