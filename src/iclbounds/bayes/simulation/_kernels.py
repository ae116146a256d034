"""Compiled kernels that follow the posterior through many prompts."""

import math

import numpy as np
from numpy.typing import NDArray

from iclbounds.core.checks import Floats
from iclbounds.core.jit import kernel
from iclbounds.core.lanes import add, load, multiply, store, total
from iclbounds.core.tiers import LANES

Indices = NDArray[np.uint32]

# Linear weights start at 1 for the leading rival and move by at most exp(±HEADROOM) before they
# are rebuilt. One below exp(_NEGLIGIBLE) can then not matter beside a total above _SMALLEST_TOTAL.
HEADROOM = 200.0
_NEGLIGIBLE = -480.0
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
    """Sum the weights, and the weights times the gaps, at the start and after each item."""
    rivals = weights.size
    for i in range(items.size + 1):
        totals[i] = moved[i] = 0.0
    for first in range(0, rivals, LANES):
        weight, gap, log = load(weights, first), load(gaps, first), load(log_odds, first)
        totals[0] += total(weight)
        moved[0] += total(multiply(weight, gap))
        for i in range(items.size):
            place = items[i] * rivals + first
            weight, log = multiply(weight, load(ratios, place)), add(log, load(log_ratios, place))
            totals[np.uint64(i + 1)] += total(weight)
            moved[np.uint64(i + 1)] += total(multiply(weight, gap))
        store(later_log_odds, first, log)


@kernel
def _outcome(weight: float, moved: float, shift: float, root: float) -> tuple[float, float, float]:
    """Return the error, and the wrong mass as a log and a factor. root² alone may underflow."""
    odds = weight * root * root
    if weight == 0:
        return 0.0, -math.inf, 1.0
    if odds < 1e-17:
        return abs(moved) * root * root, shift, weight
    if odds < 1:
        mass = odds / (1 + odds)
        return abs(moved) / weight * mass, 0.0, mass
    return abs(moved) / (weight * (1 + 1 / odds)), -math.log1p(1 / odds), 1.0


@kernel
def _write(
    totals: Floats,
    moved: Floats,
    shift: float,
    root: float,
    error: Floats,
    logs: Floats,
    factors: Floats,
) -> None:
    """Write the outcomes of one stretch. While the true task leads, the loop vectorises."""
    behind = far_behind = 0
    for i in range(error.size):
        behind += totals[i] * root * root < 1
        far_behind += totals[i] * root * root < 1e-17
    if behind < error.size or shift == -math.inf:
        for i in range(error.size):
            error[i], logs[i], factors[i] = _outcome(totals[i], moved[i], shift, root)
    elif far_behind == error.size:
        for i in range(error.size):
            error[i], logs[i], factors[i] = abs(moved[i]) * root * root, shift, totals[i]
    else:
        for i in range(error.size):
            share = 1 / (1 + totals[i] * root * root)
            error[i] = abs(moved[i]) * share * root * root
            logs[i], factors[i] = shift, totals[i] * share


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
    factors: Floats,
) -> bool:
    """Follow prompts item by item, and return False if some prompt rules out every task.

    Prompt p's item `truth_ends[p]`, if it has so many, rules the true task out. The log-odds are
    exact sums, and linear weights save the exponentials for up to `period` items in between;
    alone, they would lose a rival for good once it underflowed. The caller adds ln `factors` to
    `log_wrong_mass`, since NumPy's log is vectorised and numba's is not.
    """
    rivals, length = start.shape[1], items.shape[1]
    log_odds, weights, later = np.empty(rivals), np.empty(rivals), np.empty(rivals)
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
            results = error[p, place:end], log_wrong_mass[p, place:end], factors[p, place:end]
            _write(totals, moved, shift, root, *results)
            for t in range(rivals):
                log_odds[t] = later[t]
            place = end
    return True
