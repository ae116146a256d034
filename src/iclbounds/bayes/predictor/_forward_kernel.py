"""The compiled forward algorithm. Every table has the tasks along its last axis, in whole vectors.

Each task's filter holds plain products. Once one has faded, its total moves into a log-weight.
"""

import math

import numpy as np
from numpy.typing import NDArray

from iclbounds.core.checks import Floats, Ints
from iclbounds.core.jit import inlined_kernel, kernel
from iclbounds.core.lanes import add, load, multiply, multiply_add, repeated, store, total
from iclbounds.core.tiers import LANES

_FADED = 1e-40


@inlined_kernel
def _observe(states: Floats, emitted: Floats, symbol: int, seen: Floats, chances: Floats) -> None:
    """Fill `seen` with each state's chance jointly with the symbol, and sum these for each task."""
    n_states, width = seen.shape
    for first in range(0, width, LANES):
        chance = repeated(0.0)
        for s in range(n_states):
            place = s * width + first
            joint = multiply(load(states, place), load(emitted, symbol * seen.size + place))
            store(seen, place, joint)
            chance = add(chance, joint)
        store(chances, first, chance)


@inlined_kernel
def _advance(seen: Floats, steps: Floats, out: Floats) -> None:
    """Fill each row of `out` with its sum over the states, for four rows at a time in registers."""
    size, width = seen.size, seen.shape[1]
    for first in range(0, width, LANES):
        for row in range(0, len(steps), 4):
            a, b, c, d = repeated(0.0), repeated(0.0), repeated(0.0), repeated(0.0)
            for s in range(len(seen)):
                state, at = load(seen, s * width + first), row * size + s * width + first
                a = multiply_add(state, load(steps, at), a)
                b = multiply_add(state, load(steps, at + size), b)
                c = multiply_add(state, load(steps, at + 2 * size), c)
                d = multiply_add(state, load(steps, at + 3 * size), d)
            at = row * width + first
            store(out, at, a)
            store(out, at + width, b)
            store(out, at + 2 * width, c)
            store(out, at + 3 * width, d)


@kernel
def _rescale(states: Floats, chances: Floats, log_weights: Floats, weights: Floats) -> None:
    """Make each task's filter sum to 1, and its weight hold what that took out."""
    for t in range(log_weights.size):
        log_weights[t] += np.log(chances[t])
        is_possible = log_weights[t] > -np.inf
        for s in range(len(states)):
            states[s, t] = states[s, t] / chances[t] if is_possible else 0.0
        chances[t] = is_possible
    log_weights -= log_weights.max()
    for t in range(log_weights.size):
        weights[t] = math.exp(log_weights[t])


@inlined_kernel
def _n_below(values: Floats, least: float) -> int:
    """Count the entries that are positive and below `least`."""
    count = 0
    for i in range(values.size):
        count += (values[i] > 0) & (values[i] < least)
    return count


@kernel
def predict(
    log_priors: Floats,
    start: Floats,
    steps: Floats,
    emitted: Floats,
    least: float,
    symbols: Ints,
    out: Floats,
    is_open: NDArray[np.bool_],
) -> None:
    """Fill `out`, and clear `is_open` for each prompt that was finished.

    `steps` has the chance, from each state, of each next state and then of each next symbol, padded
    to a multiple of four rows. A prompt stays open if it is impossible, or if a possible state's
    chance falls below `least`.
    """
    n_tasks, width = log_priors.shape[1], steps.shape[2]
    ahead, seen = np.empty((len(steps), width)), np.empty((start.size, width))
    chances, weights, states = np.empty(width), np.zeros(width), ahead.reshape(-1)[: seen.size]
    for p in range(len(out)):
        log_weights = log_priors[p]
        for s in range(start.size):
            ahead[s] = start[s]
        for n in range(out.shape[1]):
            _observe(states, emitted, symbols[p, n], seen, chances)
            has_faded, mass = n == 0, 0.0
            for t in range(n_tasks):
                has_faded |= (chances[t] < _FADED) & (log_weights[t] > -np.inf)
            if has_faded:
                _rescale(seen, chances, log_weights, weights)
            for t in range(n_tasks):
                mass += weights[t] * chances[t]
            _advance(seen, steps, ahead)
            if not mass > 0 or _n_below(states, least):
                break
            scale = 1 / mass
            for symbol in range(out.shape[2]):
                at = (start.size + symbol) * width
                mixed = multiply(load(ahead, at), load(weights, 0))
                for first in range(LANES, width, LANES):
                    mixed = multiply_add(load(ahead, at + first), load(weights, first), mixed)
                out[p, n, symbol] = scale * total(mixed)
        else:
            is_open[p] = False
