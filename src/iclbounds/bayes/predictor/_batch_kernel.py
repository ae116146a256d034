"""The compiled Bayesian prediction at every position of many prompts."""

import math

import numpy as np

from iclbounds.core.checks import Floats, Ints
from iclbounds.core.jit import kernel
from iclbounds.core.lanes import add, load, multiply, store, total
from iclbounds.core.tiers import LANES

# No factor exceeds 1, so a weight that has underflowed cannot matter beside a total above this.
_SMALLEST_TOTAL = 1e-100


@kernel
def _from_logs(log_weights: Floats, weights: Floats) -> float:
    """Shift the logs so that their largest is 0, set the weights, and return their total."""
    shift = log_weights.max()
    for t in range(log_weights.size):
        log_weights[t] -= shift
        weights[t] = math.exp(log_weights[t])
    return weights.sum()


@kernel
def predict(
    start: Floats,
    input_probs: Floats,
    output_probs: Floats,
    instruction_probs: Floats,
    inputs: Ints,
    outputs: Ints,
    instructions: Ints,
    out: Floats,
) -> bool:
    """Fill `out`, and return False if some prompt rules out every task.

    `start` has each prompt's log-weights, and `instructions` has no column unless they vary. The
    tables have the tasks along their last axis, padded with zeros to whole vectors. The weights are
    plain products. Once they have faded, they are rebuilt from sums of logs.
    """
    n_tasks, width, n_outputs = start.shape[1], input_probs.shape[1], out.shape[2]
    varying, log_weights, weights = instructions.shape[1] > 0, np.empty(n_tasks), np.zeros(width)
    for p in range(len(out)):
        for t in range(n_tasks):
            log_weights[t] = start[p, t]
        _from_logs(log_weights, weights)
        summed = 0
        for n in range(out.shape[1]):
            x, mass = inputs[p, n], 0.0
            for first in range(0, width, LANES):
                factor = load(input_probs, x * width + first)
                if varying:
                    shown = load(instruction_probs, instructions[p, n] * width + first)
                    factor = multiply(factor, shown)
                if n:
                    pair = inputs[p, n - 1] * n_outputs + outputs[p, n - 1]
                    factor = multiply(factor, load(output_probs, pair * width + first))
                weight = multiply(load(weights, first), factor)
                store(weights, first, weight)
                mass += total(weight)
            if not mass >= _SMALLEST_TOTAL:
                for m in range(summed, n + 1):
                    for t in range(n_tasks):
                        log_weights[t] += np.log(input_probs[inputs[p, m], t])
                        if varying:
                            log_weights[t] += np.log(instruction_probs[instructions[p, m], t])
                        if m:
                            before = output_probs[inputs[p, m - 1], outputs[p, m - 1], t]
                            log_weights[t] += np.log(before)
                summed, mass = n + 1, _from_logs(log_weights, weights)
                if not mass >= 1:
                    return False
            scale = 1 / mass
            for y in range(n_outputs):
                place = (x * n_outputs + y) * width
                chance = multiply(load(weights, 0), load(output_probs, place))
                for first in range(LANES, width, LANES):
                    more = multiply(load(weights, first), load(output_probs, place + first))
                    chance = add(chance, more)
                out[p, n, y] = total(chance) * scale
    return True
