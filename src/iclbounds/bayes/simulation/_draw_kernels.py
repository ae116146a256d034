"""Compiled kernels that draw prompts. They give the same draws as `RowSampler` in NumPy."""

import numpy as np
from numpy.typing import NDArray

from iclbounds.core.checks import Floats, Ints
from iclbounds.core.jit import kernel


@kernel
def _inverse(cumulative: Floats, guide: NDArray[np.uint32], row: int, uniform: float) -> int:
    index = guide[np.uint64(row), np.uint32(uniform * guide.shape[1])]
    while cumulative[np.uint64(row), index] <= uniform:
        index += np.uint32(1)
    return index


@kernel
def draw_from_one_row(
    cumulative: Floats,
    guide: NDArray[np.uint32],
    state: NDArray[np.uint64],
    out: NDArray[np.uint32],
) -> None:
    """Draw indices from the first row, and advance `state`, which is that of NumPy's SFC64.

    The generator's step is written out, since a call for each number costs more than the draw.
    """
    a, b, c, counter = state[0], state[1], state[2], state[3]
    for p in range(out.shape[0]):
        for n in range(out.shape[1]):
            bits = a + b + counter
            turned = c << np.uint64(24) | c >> np.uint64(40)
            a, b, c = b ^ b >> np.uint64(11), c * np.uint64(9), turned + bits
            counter += np.uint64(1)
            out[p, n] = _inverse(cumulative, guide, 0, np.int64(bits >> np.uint64(11)) * 2.0**-53)
    state[0], state[1], state[2], state[3] = a, b, c, counter


@kernel
def draw_pairs(
    cumulative: Floats,
    guide: NDArray[np.uint32],
    rows: Ints,
    uniforms: Floats,
    n_outputs: int,
    inputs: Ints,
    outputs: Ints,
) -> None:
    """Draw each line of uniform numbers from its own row, whose entries are pairs x·Y + y."""
    for p in range(len(uniforms)):
        for n in range(uniforms.shape[1]):
            pair = _inverse(cumulative, guide, rows[p], uniforms[p, n])
            x = np.uint32(pair) // np.uint32(n_outputs)
            inputs[p, n], outputs[p, n] = x, pair - x * n_outputs


@kernel
def draw_chains(
    cumulative: Floats, guide: NDArray[np.uint32], rows: Ints, states: Ints, uniforms: Floats
) -> Ints:
    """Draw the states that follow `states`. Chain p leaves state a by the row `rows[p] + a`."""
    out = np.empty(uniforms.shape, np.int64)
    for p in range(len(out)):
        state = states[p]
        for n in range(uniforms.shape[1]):
            state = out[p, n] = _inverse(cumulative, guide, rows[p] + state, uniforms[p, n])
    return out
