"""How far from 0 a polynomial is proven to stay at 0 or above."""

import numpy as np

from iclbounds.core.checks import Floats

_MOST_STEPS, _CLOSE = 40, 2e-16


def reach_of(coefficients: Floats) -> Floats:
    """Return for each row a u in [0, 1] such that Σ c_k·z^k ≥ 0 on all of [0, u].

    Each step goes as far as the value and the slope prove under a bound on the curvature, so no
    dip is missed, however narrow. The steps close in on a simple root as fast as Newton's do.
    """
    n_terms = coefficients.shape[1]
    degrees = np.arange(n_terms)
    # A factor z^m changes no sign, and would leave the steps nothing to start from.
    padded = np.pad(coefficients, [(0, 0), (0, n_terms)])
    rows = np.take_along_axis(padded, (coefficients != 0).argmax(axis=1)[:, None] + degrees, 1)
    rows = rows / np.maximum(np.abs(rows).max(axis=1, keepdims=True), np.finfo(float).tiny)
    reach = np.where(rows[:, 0] >= np.abs(rows[:, 1:]).sum(axis=1), 1.0, 0.0)
    bends = np.abs(rows) @ (degrees * (degrees - 1) / 2)
    going = np.flatnonzero((rows[:, 0] > 0) & (reach < 1))
    for _ in range(_MOST_STEPS):
        if not going.size:
            break
        own, powers = rows[going], reach[going, None] ** degrees
        value = np.maximum(0, np.vecdot(own, powers))
        slope, bend = np.vecdot(own[:, 1:] * degrees[1:], powers[:, :-1]), bends[going]
        root = np.hypot(slope, 2 * np.sqrt(bend) * np.sqrt(value))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            step = np.where(slope > 0, (root + slope) / (2 * bend), 2 * value / (root - slope))
        step = np.nan_to_num(step, nan=0.0)
        reach[going] = np.minimum(1, reach[going] + step)
        going = going[(reach[going] < 1) & (step > _CLOSE * reach[going])]
    return reach
