"""Compiled kernels that follow the posterior through many prompts."""

import math

import numpy as np
from numpy.typing import NDArray

from iclbounds.core.checks import Floats
from iclbounds.core.jit import kernel, summing_kernel

Indices = NDArray[np.uint32]

# Linear weights start at 1 for the leading rival and move by at most exp(±HEADROOM) before they
# are rebuilt. One below exp(_NEGLIGIBLE) can then not matter beside a total above _SMALLEST_TOTAL.
HEADROOM = 200.0
_NEGLIGIBLE = -500.0
_SMALLEST_TOTAL = 1e-100
# Under this common factor the odds are 0 in float64, and products that underflow are slow.
_UNDERFLOWS = -770.0 - HEADROOM


@kernel
def draw(cumulative: Floats, guide: Indices, uniforms: Floats) -> Indices:
    """Invert a distribution function, starting each search from a table of guesses."""
    out = np.empty(uniforms.size, np.uint32)
    for i in range(uniforms.size):
        index = guide[np.uint32(uniforms[i] * guide.size)]
        while cumulative[index] <= uniforms[i]:
            index += np.uint32(1)
        out[i] = index
    return out


@kernel
def _rebuild(log_odds: Floats, weights: Floats) -> float:
    """Set the linear weights from the log-odds, and return the log of their common factor."""
    shift = log_odds.max()
    for t in range(weights.size):
        gap = log_odds[t] - shift
        weights[t] = math.exp(gap) if gap > _NEGLIGIBLE else 0.0
    return shift


@kernel
def _totals(weights: Floats, gaps: Floats) -> tuple[float, float]:
    total = moved = 0.0
    for t in range(weights.size):
        total += weights[t]
        moved += weights[t] * gaps[t]
    return total, moved


@kernel
def _outcome(total: float, moved: float, shift: float, root: float) -> tuple[float, float, float]:
    """Return the error, and the wrong mass as a log and a factor.

    It is compiled apart from `follow` so that no product is reordered: root² alone may underflow.
    """
    odds = total * root * root
    if total == 0:
        return 0.0, -math.inf, 1.0
    if odds < 1e-17:
        return abs(moved) * root * root, shift, total
    if odds < 1:
        mass = odds / (1 + odds)
        return abs(moved) / total * mass, 0.0, mass
    return abs(moved) / (total * (1 + 1 / odds)), -math.log1p(1 / odds), 1.0


@summing_kernel
def follow(
    start: Floats,
    gaps: Floats,
    log_ratios: Floats,
    ratios: Floats,
    ends_truth: NDArray[np.bool_],
    items: Indices,
    items_a_step: int,
    period: int,
    error: Floats,
    log_wrong_mass: Floats,
    factors: Floats,
) -> bool:
    """Follow one batch of prompts, and return False if some prompt rules out every task.

    `items[p]` holds prompt p's first instruction, then `items_a_step` items for each
    demonstration. They index the rivals' likelihood ratios. The log-odds are exact sums, and
    linear weights save the exponentials in between; alone, they would lose a rival for good
    once it underflowed. The caller adds ln `factors` to `log_wrong_mass`, since NumPy's log
    is vectorised and numba's is not.
    """
    rivals = start.shape[1]
    log_odds, weights = np.empty(rivals), np.zeros(rivals)
    for p in range(start.shape[0]):
        gap, sequence = gaps[p], items[p]
        for t in range(rivals):
            log_odds[t] = start[p, t]
        truth_out, place, age, shift, root = False, 0, period, 0.0, 1.0
        for n in range(error.shape[1]):
            for _ in range(items_a_step if n else 1):
                item = sequence[place]
                place += 1
                total = moved = 0.0
                for t in range(rivals):  # a call of _totals here would cost as much as the loop
                    log_odds[t] += log_ratios[item, t]
                    weight = weights[t] = weights[t] * ratios[item, t]
                    total += weight
                    moved += weight * gap[t]
                if ends_truth[item]:
                    truth_out, age = True, period
            age += 1
            if age > period or (total < _SMALLEST_TOTAL and shift > -math.inf):
                shift, age = _rebuild(log_odds, weights), 0
                if truth_out and shift == -math.inf:
                    return False
                total, moved = _totals(weights, gap)
                root = math.exp(shift / 2) if shift > _UNDERFLOWS else 0.0
                root = math.inf if truth_out else root
            error[p, n], log_wrong_mass[p, n], factors[p, n] = _outcome(total, moved, shift, root)
    return True
