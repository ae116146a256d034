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


@summing_kernel
def _totals(weights: Floats, gaps: Floats) -> tuple[float, float]:
    total = moved = 0.0
    for t in range(weights.size):
        total += weights[t]
        moved += weights[t] * gaps[t]
    return total, moved


@kernel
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
) -> bool:
    """Follow one batch of prompts, and return False if some prompt rules out every task.

    `items[p]` holds prompt p's first instruction, then `items_a_step` items for each
    demonstration. They index the rivals' likelihood ratios. The log-odds are exact sums, and
    linear weights save the exponentials in between; alone, they would lose a rival for good
    once it underflowed.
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
                for t in range(rivals):
                    log_odds[t] += log_ratios[item, t]
                    weights[t] *= ratios[item, t]
                if ends_truth[item]:
                    truth_out, age = True, period
            total, moved = _totals(weights, gap)
            age += 1
            if age > period or (total < _SMALLEST_TOTAL and shift > -math.inf):
                shift, age = _rebuild(log_odds, weights), 0
                if truth_out and shift == -math.inf:
                    return False
                total, moved = _totals(weights, gap)
                root = math.inf if truth_out else math.exp(shift / 2)
            odds = total * root * root
            if total == 0:
                error[p, n], log_wrong_mass[p, n] = 0.0, -math.inf
            elif odds < 1e-17:
                error[p, n] = abs(moved) * root * root
                log_wrong_mass[p, n] = shift + math.log(total)
            else:
                error[p, n] = abs(moved) / (total * (1 + 1 / odds))
                log_wrong_mass[p, n] = -math.log1p(1 / odds)
    return True
