"""Claims about the bounds that the audits of real models rest on."""

import itertools
from fractions import Fraction
from typing import Any

import numpy as np
from mpmath import mp

from iclbounds.bayes.theorems.cube import cube_bounds
from iclbounds.confidence.conformal import conformal_bound
from iclbounds.core.estimate import Estimate
from iclbounds.cot.sampled_chain import chain_bound
from iclbounds.verify._ranges import TINY, sequences, whole_numbers
from iclbounds.verify.claim import Claim
from iclbounds.verify.strategies import lipschitz_functions, numbers


def _some_step_wrong(losses: list[Any]) -> Any:
    """Add up every way in which a chain can go wrong."""
    ways = itertools.product((False, True), repeat=len(losses))
    return mp.fsum(
        mp.fprod(loss if is_wrong else 1 - loss for loss, is_wrong in zip(losses, way, strict=True))
        for way in ways
        if any(way)
    )


def _cube_claim(key: str, name: str, source: str, formula: str) -> Claim:
    """Return a claim on u ↦ f(mean of u), whose slope is that of f over √k."""

    def right(f: Any, dim: int, degree: int, inner: Any) -> Any:
        return cube_bounds(
            lipschitz=Estimate(float(f.lipschitz / mp.sqrt(dim))),
            inner_loss=Estimate(float(f.maximum([(0, inner)]))),
            dim=dim,
            degree=degree,
            inner=float(inner),
            ceiling=np.inf,
        )[key]

    sizes = {"dim": whole_numbers(1, 100), "degree": whole_numbers(1, 100)}
    return Claim(
        name,
        source=source,
        statement=f"the largest loss on [0, 1]^k ≤ {formula}, from s on [0, r]^k",
        premises={"f": lipschitz_functions(), **sizes, "inner": numbers(TINY, 1)},
        left=lambda f, **_: f.maximum([(0, 1)]),
        right=right,
    )


def _order_gap(q: list[Any], **_: Any) -> Any:
    """Return E abs(q(z) − q(z′))/2 over the orders of one set of demonstrations."""
    return mp.fsum(abs(a - b) for a in q for b in q) / (2 * len(q) ** 2)


def _share_missed(scores: list[Any], delta: Any) -> Fraction:
    """Return the exact chance of a miss, when any of the scores is as likely to be the new one."""
    values = np.array(scores, dtype=float)
    others = [np.delete(values, i) for i in range(values.size)]
    limits = conformal_bound(others, delta=float(delta)).value
    return Fraction(int((values > limits).sum()), values.size)


CLAIMS = [
    Claim(
        "chain-product",
        source="Product bound on a sampled chain",
        statement="P(some step is wrong) ≤ 1 − Π(1 − ℓ_k)",
        premises={"losses": sequences(numbers(0, 1), 1, 5)},
        left=_some_step_wrong,
        right=lambda losses: chain_bound(losses),
    ),
    _cube_claim("paper", "cube", "Instruction cube", "ε + (2x)^(nk)·(s + ε)"),
    _cube_claim("sharp", "cube-sharp", "Instruction cube, sharp", "ε + T_nk(x)·(s + ε)"),
    _cube_claim("lipschitz", "cube-lipschitz", "Instruction cube, direct", "s + l·√k·(1 − r)"),
    Claim(
        "order-gap",
        source="Order gap",
        statement="E|q(z) − q(z′)|/2 ≤ E|q − q*| for any exchangeable predictor q*",
        premises={
            "q": sequences(numbers(0, 1), 2, 6),
            "prediction": numbers(0, 1),
        },
        left=_order_gap,
        right=lambda q, prediction: mp.fsum(abs(each - prediction) for each in q) / len(q),
    ),
    Claim(
        "conformal",
        source="Conformal bound",
        statement="a new exchangeable score exceeds conformal_bound with probability at most δ",
        premises={
            "scores": sequences(numbers(0, 4) | numbers(0, 1e300), 2, 24),
            "delta": numbers(TINY, 1 - 1e-16),
        },
        left=_share_missed,
        right=lambda delta, **_: delta,
    ),
]
