"""Compares the two sides of a claim on one example, by relative error at any magnitude."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np
from mpmath import mp

from iclbounds.verify._sides import Side, as_number, evaluate, screened, with_every_doubt
from iclbounds.verify.claim import Claim, ProbabilityClaim

TEST_LEVEL = 1e-9
# A Bound's log is good to 1e-12, and its arguments are rounded to float64 on the way in.
RELATIVE_SLACK = 1e-10
_SMALL = 1e-12
_FAR = 1e6


def _ends(side: Side, error: Any) -> tuple[Any, Any]:
    if side.overflowed:
        return -mp.inf, mp.inf
    if mp.isinf(side.value) and error:
        largest = sys.float_info.max
        return (largest, mp.inf) if side.value > 0 else (-mp.inf, -largest)
    return side.value - error, side.value + error


def _exceeds(left: Any, right: Any) -> bool:
    return bool(left > (right if mp.isinf(right) else right + RELATIVE_SLACK * abs(right)))


def score_of(left: Any, right: Any) -> float:
    """Return the log of the ratio or, for other signs, another float that rises as left does."""
    if left > 0 and right > 0:
        return 0.0 if left == right else _limited(mp.log(left / right))
    if left < 0 and right < 0:
        return score_of(-right, -left)
    if left == 0:
        return -_FAR if right >= 0 else _FAR
    if left > 0:
        return _FAR
    gap = -left / right if right else -left
    return -_FAR - float(mp.log1p(min(gap, sys.float_info.max)))


def _limited(log: Any) -> float:
    return float(max(1 - _FAR, min(log, _FAR)))


class EvaluatedExample(NamedTuple):
    """An example, with the value of each side of the claim on it."""

    example: dict[str, Any]
    left: Side
    right: Side

    @property
    def violates(self) -> bool:
        """Whether the left side is the larger, whatever the rounding."""
        low, _ = _ends(self.left, self.left.error + self.left.doubt)
        _, high = _ends(self.right, self.right.error + self.right.doubt)
        return _exceeds(low, high)

    @property
    def is_undecided(self) -> bool:
        """Whether rounding decides. Many true claims are 0 ≤ 0 somewhere, so firm zeros pass."""
        left, right = self.left, self.right
        # No Bound is negative, however it came to be 0.
        if left.is_firm_zero and (right.is_firm_zero or (right.is_bound and right.value == 0)):
            return False
        _, high = _ends(left, left.error)
        low, _ = _ends(right, right.error)
        if left.is_firm_zero and left.is_precise and low > 0:
            return False
        return _exceeds(high, low) and not self.violates

    @property
    def is_blank(self) -> bool:
        """Whether it shows nothing: a side came out as 0, beside one that rounding could equal."""
        sides = self.left, self.right
        return any(s.is_lost for s in sides) and all(abs(s.value) < _SMALL for s in sides)

    @property
    def score(self) -> float:
        """What the search climbs: 0 where the sides are equal. Rounding errors count against it."""
        if self.left.overflowed or self.right.overflowed:
            return -math.inf
        (left, _), (_, right) = (
            _ends(self.left, self.left.error),
            _ends(self.right, self.right.error),
        )
        return score_of(left, right)

    @property
    def ratio(self) -> Any:
        """Left over right. It is 0 where a side overflowed, which keeps the search away."""
        if self.left.overflowed or self.right.overflowed:
            return mp.zero
        if self.right.value > 0 and not mp.isinf(self.right.value):
            return self.left.value / self.right.value
        return mp.inf if self.violates else mp.zero


def _least_probability(happened: Any) -> float:
    """Return the least probability that a one-sided exact binomial test does not reject."""
    from scipy.special import betaincinv

    count, trials = int(np.sum(happened)), np.size(happened)
    return float(betaincinv(count, trials - count + 1, TEST_LEVEL)) if count else 0.0


def screen(claim: Claim, example: dict[str, Any]) -> list[Any] | None:
    """Return a quick estimate of both sides, or None if only `run_trial` can give them."""
    if isinstance(claim, ProbabilityClaim):
        return None
    return screened({"left": claim.left, "right": claim.right}, example)


def run_trial(claim: Claim, example: dict[str, Any]) -> EvaluatedExample:
    """Evaluate both sides."""
    left, right = (f"the {side} side of {claim.name!r}" for side in ("left", "right"))
    if isinstance(claim, ProbabilityClaim):  # its counts are exact already
        least = mp.mpf(_least_probability(claim.left(**example)))
        allowed = as_number(right, claim.right(**example))
        return EvaluatedExample(example, Side(least, is_precise=False), Side(allowed))
    trial = EvaluatedExample(
        example, evaluate(left, claim.left, example), evaluate(right, claim.right, example)
    )
    if not trial.violates:
        return trial
    return EvaluatedExample(
        example,
        with_every_doubt(left, claim.left, example, trial.left),
        with_every_doubt(right, claim.right, example, trial.right),
    )
