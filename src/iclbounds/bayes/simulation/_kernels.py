"""Compiled kernels that follow the posterior through many prompts."""

import math

import numpy as np
from numpy.typing import NDArray

from iclbounds.core.checks import Floats
from iclbounds.core.jit import kernel
from iclbounds.core.lanes import add, load, multiply, store, total
from iclbounds.core.tiers import LANES
from iclbounds.core.vector_math import vector_exp, vector_log

Indices = NDArray[np.uint32]

# Linear weights start at 1 for the leading rival and move by at most exp(±HEADROOM) before they
# are rebuilt. One below exp(_NEGLIGIBLE) can then not matter beside a total above _SMALLEST_TOTAL.
HEADROOM = 200.0
_NEGLIGIBLE = -480.0
_SMALLEST_TOTAL = 1e-100
# Under this common factor the odds are 0 in float64, and products that underflow are slow.
_UNDERFLOWS = -770.0 - HEADROOM

_exp, _log = kernel(vector_exp), kernel(vector_log)


@kernel
def _rebuild(log_odds: Floats, weights: Floats) -> float:
    """Set the linear weights from the log-odds, and return the log of their common factor."""
    shift = -math.inf
    for t in range(log_odds.size):
        shift = max(shift, log_odds[t])
    for t in range(log_odds.size):
        gap = log_odds[t] - shift
        weights[t] = _exp(gap) if gap > _NEGLIGIBLE else 0.0
    return shift


@kernel
def _advance(
    weights: Floats,
    gaps: Floats,
    ratios: Floats,
    log_ratios: Floats,
    items: Indices,
    totals: Floats,
    moved: Floats,
    log_odds: Floats,
    later_log_odds: Floats,
) -> None:
    """Sum the weights, and the weights times the gaps, at the start and after each item.

    Two vectors of rivals share each sum across lanes. An odd one out is paired with itself, at
    the weights of 0 that follow the rivals' own.
    """
    rivals = np.uint64(log_odds.size)
    for i in range(items.size + 1):
        totals[i] = moved[i] = 0.0
    for first in range(0, log_odds.size, 2 * LANES):
        second = min(first + LANES, log_odds.size - LANES)
        weight, gap, log = load(weights, first), load(gaps, first), load(log_odds, first)
        weight_2 = load(weights, first + LANES)
        gap_2, log_2 = load(gaps, second), load(log_odds, second)
        totals[0] += total(add(weight, weight_2))
        moved[0] += total(add(multiply(weight, gap), multiply(weight_2, gap_2)))
        for i in range(items.size):
            row, after = np.int64(items[i] * rivals), np.uint64(i + 1)
            weight = multiply(weight, load(ratios, row + first))
            weight_2 = multiply(weight_2, load(ratios, row + second))
            log = add(log, load(log_ratios, row + first))
            log_2 = add(log_2, load(log_ratios, row + second))
            totals[after] += total(add(weight, weight_2))
            moved[after] += total(add(multiply(weight, gap), multiply(weight_2, gap_2)))
        store(later_log_odds, first, log)
        store(later_log_odds, second, log_2)


@kernel
def _write(
    totals: Floats, moved: Floats, shift: float, root: float, error: Floats, log_mass: Floats
) -> None:
    """Write the outcomes of one stretch. The odds are `totals`·root², and root² may underflow."""
    if shift == -math.inf:
        error[:], log_mass[:] = 0.0, -math.inf
        return
    leads = 0
    for i in range(error.size):
        odds = totals[i] * root * root
        leads += odds >= 1
        share = 1 / (1 + odds)
        error[i], log_mass[i] = abs(moved[i]) * share * root * root, totals[i] * share
    for i in range(error.size):
        log_mass[i] = shift + _log(log_mass[i])
    # Where the rivals lead, that sum loses the digits of a log near 0.
    for i in range(error.size if leads else 0):
        odds = totals[i] * root * root
        if odds >= 1:
            error[i] = abs(moved[i]) / (totals[i] * (1 + 1 / odds))
            log_mass[i] = -math.log1p(1 / odds)


@kernel
def _usable(totals: Floats, size: int) -> int:
    """Return how many items pass before the weights have faded, or the leader is ruled out."""
    faded = 0
    for i in range(size + 1):  # with no early exit, this vectorises
        faded += totals[i] < _SMALLEST_TOTAL
    for i in range(size if faded else 0):
        if totals[i + 1] < _SMALLEST_TOTAL:
            return i
    return size


@kernel
def follow(
    start: Floats,
    gaps: Floats,
    log_ratios: Floats,
    ratios: Floats,
    items: Indices,
    truth_ends: Indices,
    period: int,
    error: Floats,
    log_wrong_mass: Floats,
) -> bool:
    """Follow prompts item by item, and return False if some prompt rules out every task.

    Prompt p's item `truth_ends[p]`, if it has so many, rules the true task out. The log-odds are
    exact sums, and linear weights save the exponentials for up to `period` items in between;
    alone, they would lose a rival for good once it underflowed.
    """
    rivals, length = start.shape[1], items.shape[1]
    log_odds, weights, later = np.empty(rivals), np.zeros(rivals + LANES), np.empty(rivals)
    totals, moved = np.empty(period + 1), np.empty(period + 1)
    for p in range(len(start)):
        for t in range(rivals):
            log_odds[t] = start[p, t]
        place, truth_end = 0, int(truth_ends[p])
        while place < length:
            for t in range(rivals):
                log_odds[t] += log_ratios[items[p, place], t]
            shift = _rebuild(log_odds, weights)
            root = math.exp(shift / 2) if shift > _UNDERFLOWS else 0.0
            if place >= truth_end:
                if shift == -math.inf:
                    return False
                root = math.inf
            size, usable = (
                -1,
                min(period, (length if place >= truth_end else truth_end) - place - 1),
            )
            while usable != size:
                size, stretch = usable, items[p, place + 1 : place + 1 + usable]
                _advance(
                    weights, gaps[p], ratios, log_ratios, stretch, totals, moved, log_odds, later
                )
                usable = _usable(totals, size) if shift > -math.inf else size
            end = place + 1 + size
            results = error[p, place:end], log_wrong_mass[p, place:end]
            _write(totals, moved, shift, root, *results)
            for t in range(rivals):
                log_odds[t] = later[t]
            place = end
    return True
