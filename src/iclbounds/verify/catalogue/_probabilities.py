"""Claims that something fails with probability at most δ, each tried by simulation."""

import functools
import math
from typing import Any

import numpy as np
from hypothesis import strategies as st

from iclbounds.bayes.demos.burn_in import burn_in
from iclbounds.bayes.demos.guarantees import demos_necessary, demos_needed, finite_sample_bound
from iclbounds.bayes.model import TaskModel
from iclbounds.bayes.regression import RegressionModel
from iclbounds.confidence.upper_bounds import mean_bound, quantile_bound
from iclbounds.core.checks import Floats
from iclbounds.verify._ranges import whole_numbers
from iclbounds.verify.claim import REFUTED, ProbabilityClaim
from iclbounds.verify.strategies import numbers

_TRIALS = 2000
_HORIZON = 100  # how far past N a prompt is followed
_TOLERANCE = 0.01
_CHANCE = {"delta": numbers(1e-6, 0.99), "seed": st.integers(0, 2**32)}


def _coins(p: float, q: float, clarity: float = 0.5) -> TaskModel:
    """Return two coins, of which the first is true, and an instruction for each."""
    return TaskModel(
        prior=[0.5, 0.5],
        inputs=[[1], [1]],
        outputs=[[[1 - p, p]], [[1 - q, q]]],
        instructions=[[clarity, 1 - clarity], [1 - clarity, clarity]],
    )


def _log_ratios(p: float, q: float, n: int, seed: int, trials: int = _TRIALS) -> Floats:
    """Return ln B after 0, 1, ..., n tosses of the true coin, with a row for each trial."""
    heads = np.random.default_rng(seed).random((trials, n)) < p
    steps = np.where(heads, math.log(q / p), math.log((1 - q) / (1 - p)))
    return np.hstack([np.zeros((trials, 1)), np.cumsum(steps, axis=1)])


def _rate(p: float, q: float) -> float:
    return (p * math.log(p / q) + (1 - p) * math.log((1 - p) / (1 - q))) / 2


def _eq95_fails(p: float, q: float, delta: float, seed: int) -> Any:
    start = burn_in(_coins(p, q), true_task=0, rate=_rate(p, q), delta=delta)
    n = np.arange(start + _HORIZON + 1)
    return (_log_ratios(p, q, n[-1], seed) > -_rate(p, q) * n)[:, start:].any(axis=1)


def _exceeds(p: float, q: float, seed: int, start: int, limit: float, horizon: int) -> Any:
    log_odds = _log_ratios(p, q, start + horizon, seed)[:, start:].max(axis=1)
    return np.exp(-np.logaddexp(0, -log_odds)) > limit


def _too_few(p: float, q: float, delta: float, seed: int, sharp: bool = False) -> Any:
    needed = demos_needed(_coins(p, q), true_task=0, tolerance=_TOLERANCE, delta=delta, sharp=sharp)
    return _exceeds(p, q, seed, needed, _TOLERANCE, _HORIZON)


def _above_the_bound(
    p: float, q: float, delta: float, seed: int, n: int, sharp: bool = False
) -> Any:
    bound = finite_sample_bound(_coins(p, q), true_task=0, n_demos=n, delta=delta, sharp=sharp)
    return _exceeds(p, q, seed, n, float(bound), _HORIZON)


def _fewer_will_do(p: float, q: float, delta: float, seed: int) -> Any:
    """Return whether w stays within the tolerance from one demonstration fewer on."""
    necessary = demos_necessary(_coins(p, q), true_task=0, tolerance=_TOLERANCE, delta=delta)
    return ~_exceeds(p, q, seed, necessary - 1, _TOLERANCE, _HORIZON)


def _some_query_fails(p: float, q: float, delta: float, seed: int) -> Any:
    """Return whether the worst query fails. Each of 4 rivals has a rare query of its own."""
    rare, size = 0.01, 4
    own = np.vstack([np.full(size, rare / size), rare * np.eye(size)])
    heads = np.append(p, np.full(size, q))[:, None, None]
    model = TaskModel(
        prior=np.full(size + 1, 1 / (size + 1)),
        inputs=np.column_stack([np.full(size + 1, 1 - rare), own]),
        outputs=np.tile(np.concatenate([1 - heads, heads], axis=2), (1, size + 1, 1)),
    )
    start = demos_needed(
        model, true_task=0, tolerance=_TOLERANCE, delta=delta, all_queries=True, sharp=True
    )
    rng, n = np.random.default_rng(seed), start + _HORIZON
    inputs = rng.choice(size + 1, (_TRIALS, n), p=model.inputs[0])
    ratios = model.inputs[1:] / model.inputs[0]
    odds = np.cumprod(ratios[:, inputs], axis=2) * np.exp(_log_ratios(p, q, n, seed + 1)[:, 1:])
    by_query = np.tensordot(ratios.T, odds[..., start - 1 :], axes=1)
    return by_query.max(axis=(0, 2)) > _TOLERANCE / (1 - _TOLERANCE)


def _line_fails(gap: float, delta: float, seed: int) -> Any:
    model = RegressionModel([0, gap], noise=1)
    start = demos_needed(model, true_task=0, tolerance=_TOLERANCE, delta=delta)
    x, y = np.random.default_rng(seed).standard_normal((2, _TRIALS, start + _HORIZON))
    log_odds = np.cumsum((y**2 - (y - gap * x) ** 2) / 2, axis=1)[:, start - 1 :]
    return log_odds.max(axis=1) > math.log(_TOLERANCE / (1 - _TOLERANCE))


def _against_the_drift(
    p: float, q: float, clarity: float, wrong: float, seed: int, **_: Any
) -> Any:
    """Return whether the drift's task is behind, at an N where Hoeffding says it should lead."""
    drift = _coins(p, q, clarity).drift(true_task=0, instruction_probs=[1 - wrong, wrong])[1]
    pull = math.log(clarity / (1 - clarity))
    spread = math.log(p * (1 - q) / (q * (1 - p))) + 2 * pull
    n = math.ceil(2 * (spread / max(abs(drift), 1e-3)) ** 2)  # exp(−2n·drift²/spread²) < 1/16
    rng = np.random.default_rng(seed)
    heads, misleading = rng.binomial(n, p, _TRIALS), rng.binomial(n, wrong, _TRIALS)
    log_odds = heads * math.log(q / p) + (n - heads) * math.log((1 - q) / (1 - p))
    return (log_odds + (2 * misleading - n) * pull) * drift * (abs(drift) >= 1e-3) > 0


def _mean_missed(
    p: float, low: float, n: int, delta: float, seed: int, binary: bool = False, sharp: bool = False
) -> Any:
    """Return whether the bound missed, for sorted samples that are 1 with chance p, else `low`."""
    low = 0.0 if binary else low
    ones, trial = np.unique(
        np.random.default_rng(seed).binomial(n, p, _TRIALS), return_inverse=True
    )
    samples = np.where(np.arange(n)[::-1] < ones[:, None], 1.0, low)
    return (
        mean_bound(samples, delta=delta, binary=binary, sharp=sharp)[trial].value
        < p + (1 - p) * low
    )


def _quantile_missed(p: float, n: int, delta: float, seed: int) -> Any:
    samples = np.random.default_rng(seed).random((_TRIALS, n))
    return quantile_bound(samples, quantile=p, delta=delta).value < p


def rarely(
    name: str, source: str, event: str, premises: Any, left: Any, **options: Any
) -> ProbabilityClaim:
    """Return the claim that an event has probability at most δ."""
    return ProbabilityClaim(
        name,
        source=source,
        statement=f"with probability at most δ, {event}",
        premises={**_CHANCE, **premises},
        left=left,
        right=lambda delta, **_: delta,
        **options,
    )


_COINS = {"p": numbers(11 / 16, 1 - 1e-9), "q": numbers(1e-9, 7 / 16)}
_SAMPLES = {"p": numbers(1e-6, 1 - 1e-6), "n": whole_numbers(1, 200)}

CLAIMS = [
    rarely(
        "burn-in",
        "Lemma F.1, Eq. 95",
        "B_t > exp(−αN) at some N from burn_in on",
        _COINS,
        _eq95_fails,
    ),
    rarely(
        "inverted-rate",
        "Eq. 117 solved for N",
        "w > 0.01 at the N where exp(−αN) reaches 0.01",
        _COINS,
        lambda p, q, delta, seed: _exceeds(
            p, q, seed, math.ceil(-math.log(_TOLERANCE) / _rate(p, q)), _TOLERANCE, 0
        ),
        expected=REFUTED,
        witnesses=[{"p": 0.6875, "q": 0.4375, "delta": 0.0625, "seed": 0}],
    ),
    rarely(
        "demos-needed",
        "Demonstrations needed",
        "w > 0.01 at some N from demos_needed on",
        _COINS,
        _too_few,
    ),
    rarely(
        "finite-sample",
        "Theorem 4.3, finite-sample form",
        "w exceeds finite_sample_bound at N or later",
        {**_COINS, "n": whole_numbers(0, 200)},
        _above_the_bound,
    ),
    rarely(
        "demos-needed-sharp",
        "Demonstrations needed, sharp",
        "w > 0.01 at some N from the sharp demos_needed on",
        _COINS,
        functools.partial(_too_few, sharp=True),
    ),
    rarely(
        "finite-sample-sharp",
        "Theorem 4.3, sharp finite-sample form",
        "w exceeds the sharp finite_sample_bound at N or later",
        {**_COINS, "n": whole_numbers(0, 200)},
        functools.partial(_above_the_bound, sharp=True),
    ),
    ProbabilityClaim(
        "demos-necessary",
        source="Demonstrations necessary",
        statement="with probability at most 1 − δ, w ≤ 0.01 at every N from demos_necessary − 1 on",
        premises={**_CHANCE, **_COINS},
        left=_fewer_will_do,
        right=lambda delta, **_: 1 - delta,
    ),
    rarely(
        "all-queries",
        "Demonstrations needed, for all queries",
        "w > 0.01 for some query, at some N from demos_needed on",
        _COINS,
        _some_query_fails,
    ),
    rarely(
        "regression",
        "Demonstrations needed, in linear regression",
        "w > 0.01 at some N from demos_needed on",
        {"gap": numbers(0.5, 100)},
        _line_fails,
    ),
    rarely(
        "drift-criterion",
        "Drift criterion for format 6",
        "the task that the drift's sign predicts to win is behind after many demonstrations",
        {**_COINS, "clarity": numbers(0.5 + 1e-9, 1 - 1e-9), "wrong": numbers(0, 1)},
        _against_the_drift,
    ),
    rarely(
        "mean",
        "Mean bound",
        "the mean exceeds mean_bound",
        {**_SAMPLES, "low": numbers(0, 1), "binary": st.booleans()},
        _mean_missed,
    ),
    rarely(
        "mean-sharp",
        "Mean bound, Gaffke",
        "the mean exceeds the sharp mean_bound",
        {**_SAMPLES, "low": numbers(0, 1)},
        functools.partial(_mean_missed, sharp=True),
    ),
    rarely(
        "quantile", "Quantile bound", "the quantile exceeds its bound", _SAMPLES, _quantile_missed
    ),
]
