"""Claims that a verdict on a mean, or a threshold on a score, is false at most δ of the time."""

import functools
from typing import Any

import numpy as np
from hypothesis import strategies as st

from iclbounds.confidence.selective import selective_threshold
from iclbounds.confidence.upper_bounds import mean_bound
from iclbounds.verify._ranges import whole_numbers
from iclbounds.verify.catalogue._probabilities import rarely
from iclbounds.verify.strategies import numbers

_RUNS, _LABELLINGS = 2000, 150


def _false_verdict(p: float, n: int, delta: float, seed: int, *, side: str) -> Any:
    """Return whether any look at up to n tosses calls their mean under, or over, the true p."""
    ones = np.random.default_rng(seed).random((_RUNS, n)) < p
    # A lower bound is 1 minus the upper bound of 1 − x.
    counts, mean = (ones.cumsum(axis=1), p) if side == "under" else ((~ones).cumsum(axis=1), 1 - p)
    most, limits = -1, []  # the most ones with which the bound is below the mean; it never falls
    for size in range(1, n + 1):
        most += bool(mean_bound(np.arange(size) <= most, delta=delta) < mean)
        limits.append(most)
    return (counts <= limits).any(axis=1)


def _risk_exceeded(
    risk: float, power: float, n: int, has_unlabelled: bool, delta: float, seed: int
) -> Any:
    """Return whether the true risk is too high, where the score 1 − u is wrong with chance u^k."""
    rng, exceeded = np.random.default_rng(seed), []
    for _ in range(_LABELLINGS):
        u, chance, others = rng.random((3, n))
        unlabelled = 1 - others if has_unlabelled else None
        cut = selective_threshold(
            1 - u, chance < u**power, risk=risk, delta=delta, unlabelled=unlabelled
        )
        exceeded.append(np.clip(1 - cut, 0, 1) ** power / (power + 1) > risk)
    return np.array(exceeded)


CLAIMS = [
    *(
        rarely(
            f"verdict-{side}",
            "Confidence sequence",
            f"checking after every sample ever declares the mean {side} a tolerance that it equals",
            {"p": numbers(1e-6, 1 - 1e-6), "n": whole_numbers(1, 60)},
            functools.partial(_false_verdict, side=side),
        )
        for side in ("under", "over")
    ),
    rarely(
        "selective-risk",
        "Selective risk",
        "more than a share α of the answers above selective_threshold are wrong",
        {
            "risk": numbers(0.01, 0.5),
            "power": numbers(0.1, 10),
            "n": whole_numbers(1, 1000),
            "has_unlabelled": st.booleans(),
        },
        _risk_exceeded,
    ),
]
