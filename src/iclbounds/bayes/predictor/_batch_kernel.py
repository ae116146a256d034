"""The compiled Bayesian prediction at every position of many prompts."""

import math

import numpy as np

from iclbounds.core.checks import Floats, Ints
from iclbounds.core.jit import kernel, summing_kernel

# No factor exceeds 1, so a weight that has underflowed cannot matter beside a total above this.
_SMALLEST_TOTAL = 1e-100


@kernel
def _from_logs(log_weights: Floats, weights: Floats) -> float:
    """Shift the logs so that their largest is 0, set the weights, and return their total."""
    shift, total = log_weights.max(), 0.0
    for t in range(weights.size):
        log_weights[t] -= shift
        weights[t] = math.exp(log_weights[t])
        total += weights[t]
    return total


@summing_kernel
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

    `start` has each prompt's log-weights, and `instructions` has no column unless they vary.
    The weights are plain products. Once they have faded, they are rebuilt from sums of logs.
    """
    n_tasks, varying = start.shape[1], instructions.shape[1] > 0
    log_weights, weights = np.empty(n_tasks), np.empty(n_tasks)
    for p in range(len(out)):
        for t in range(n_tasks):
            log_weights[t] = start[p, t]
        _from_logs(log_weights, weights)
        summed = 0
        for n in range(out.shape[1]):
            x, total = np.uint64(inputs[p, n]), 0.0
            if varying:
                for t in range(n_tasks):
                    weights[t] *= instruction_probs[t, np.uint64(instructions[p, n])]
            for t in range(n_tasks):
                weights[t] *= input_probs[t, x]
                total += weights[t]
            if not total >= _SMALLEST_TOTAL:
                for m in range(summed, n + 1):
                    for t in range(n_tasks):
                        log_weights[t] += np.log(input_probs[t, inputs[p, m]])
                        if varying:
                            log_weights[t] += np.log(instruction_probs[t, instructions[p, m]])
                        if m:
                            before = output_probs[t, inputs[p, m - 1], outputs[p, m - 1]]
                            log_weights[t] += np.log(before)
                summed, total = n + 1, _from_logs(log_weights, weights)
                if not total >= 1:
                    return False
            scale = 1 / total
            for y in range(out.shape[2]):
                chance = 0.0
                for t in range(n_tasks):
                    chance += weights[t] * scale * output_probs[t, x, y]
                out[p, n, y] = chance
            for t in range(n_tasks):
                weights[t] *= output_probs[t, x, np.uint64(outputs[p, n])]
    return True
