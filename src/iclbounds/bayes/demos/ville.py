"""The chance that a rival task ever leads again, by Ville's inequality.

For s > 0, B_t^s / r_t(s)^N is a martingale of mean one, where r_t(s) = Σ p*^(1−s)·p_t^s. So any
s with r_t(s) ≤ 1 bounds that chance for all later N at once, and a search only tightens it.
"""

import bisect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import brentq

from iclbounds.bayes.tasks.log_ratio import NEVER, LogRatio
from iclbounds.core.checks import Floats

# Stands in for s = ∞. The limit at 0⁺ is the value at 0, since ruled-out items are left out.
LARGEST_S = 1e9


def root(f: Callable[[float], float], low: float, high: float) -> float:
    """Return where a rising function of s crosses 0, or the end of [low, high] nearest to that."""
    ends = math.log1p(low), math.log1p(high)
    if f(math.expm1(ends[0])) >= 0:
        return low
    if f(math.expm1(ends[1])) <= 0:
        return high
    return math.expm1(brentq(lambda v: f(math.expm1(v)), *ends, xtol=1e-15, maxiter=500))


def least(convex: Callable[[float], tuple[float, float]], highest: float) -> float:
    """Return the minimum over 0 < s ≤ `highest` of a function given with its derivative."""
    return convex(root(lambda s: convex(s)[1], 0.0, highest))[0]


class Rival:
    """One rival's likelihood ratios, for a demonstration and for a drawn instruction."""

    def __init__(self, pair: LogRatio, instruction: LogRatio) -> None:
        self.pair, self.instruction = pair, instruction
        best = root(lambda s: self.step(s)[1], 0.0, LARGEST_S)
        #: Whether the rival falls behind by more than rounding could hide.
        self.loses = self.step(best)[0] < -1e-14
        #: The largest s for which the martingale's factor is at most 1.
        self.highest = root(lambda s: self.step(s)[0], best, LARGEST_S)

    def step(self, s: float) -> tuple[float, float]:
        """Return ln(r(s)·m(s)) and its derivative."""
        pair, instruction = self.pair.cumulant(s), self.instruction.cumulant(s)
        return pair[0] + instruction[0], pair[1] + instruction[1]

    def term(self, s: Any, log_start: Any, n_demos: Any) -> tuple[Any, Any]:
        """Return ln(start^s·r(s)^N·m(s)^(N+1)) and its derivative."""
        pair, instruction = self.pair.cumulant(s), self.instruction.cumulant(s)
        return (
            s * log_start + n_demos * pair[0] + (n_demos + 1) * instruction[0],
            log_start + n_demos * pair[1] + (n_demos + 1) * instruction[1],
        )

    def best_term(self, log_start: float, n_demos: float) -> float:
        """Return the least `term` over the allowed s."""
        return least(lambda s: self.term(s, log_start, n_demos), self.highest)


class Race:
    """All rivals against the true task, from their odds A_t before any demonstration."""

    def __init__(self, rivals: Sequence[Rival], log_odds: Floats) -> None:
        self.log_rivals = math.log(len(rivals))
        self.runners = [(r, float(a)) for r, a in zip(rivals, log_odds, strict=True) if a > -np.inf]

    def log_survival(self, n_demos: Floats) -> Floats:
        """Return the log of a bound on the chance that some rival is not yet ruled out."""
        terms = [rival.term(0.0, 0.0, n_demos)[0] for rival, _ in self.runners]
        return np.logaddexp.reduce([np.full_like(n_demos, NEVER), *terms])

    def log_failure(self, n_demos: float) -> float:
        """Return the log of a bound on the chance that the total odds pass 1 from N on."""
        if not self.runners:
            return NEVER

        def together(s: float) -> tuple[float, float]:
            values, slopes = np.array([r.term(s, a, n_demos) for r, a in self.runners]).T
            weights = np.exp(values - values.max())
            return values.max() + math.log(weights.sum()), weights @ slopes / weights.sum()

        # Either one s ≤ 1 serves the sum, or each rival takes its own s and share of the limit.
        shared = least(together, min(1.0, *(rival.highest for rival, _ in self.runners)))
        share = -self.log_rivals
        apart = np.logaddexp.reduce([r.best_term(a - share, n_demos) for r, a in self.runners])
        return float(min(shared, apart))


def _crossing(falling: Callable[[float], float], start: float, scale: float) -> float:
    """Return where a falling function passes 0, searching outwards from `start`."""
    direction = 1 if falling(start) > 0 else -1
    near, far = start, start + direction * scale
    while (falling(far) > 0) == (direction > 0):
        scale *= 4
        near, far = far, far + direction * scale
        if scale > 1e90:
            return direction * math.inf
    return float(brentq(falling, near, far, xtol=1e-14, maxiter=2000))


def least_count(falling: Callable[[float], float], start: int) -> int:
    """Return the least whole number from `start` on at which a falling function is at most 0."""
    if falling(start) <= 0:
        return start
    count = max(start + 1, math.floor(_crossing(falling, start, 16)))
    while falling(count) > 0:  # the answer must be on the safe side, whatever the root's rounding
        count += 1 + (count >> 50)
    return count


def first_count(holds: Callable[[int], bool], low: int, high: int) -> int:
    """Return an N that holds, or `high`, just above one that does not, or `low`."""
    return low + bisect.bisect_left(range(low, min(high, low + 2**62)), True, key=holds)
