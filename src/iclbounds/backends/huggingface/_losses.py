"""Losses along a path, from the log-probabilities (ln q₀, ln q₁) of its two answers."""

import math
from collections.abc import Callable

import numpy as np

from iclbounds.core import logs
from iclbounds.core.checks import Floats
from iclbounds.paths.target import moving_total_variation

_NOISE_SCAN = np.linspace(0, 1, 17)
_NOISE_STEPS = np.arange(-2, 3) / 512


def total_variation(t: Floats, log_q: Floats, *, same_answer: bool) -> Floats:
    """Return the distance to the target with mass 1 − t on one answer and t on the other."""
    if same_answer:
        return np.abs(np.expm1(log_q[0]))
    return moving_total_variation(t, *np.exp(log_q))


def negative_log_likelihood(t: Floats, log_q: Floats) -> Floats:
    """Return the cross-entropy to the same target."""
    return np.abs(logs.times(1 - t, log_q[0]) + logs.times(t, log_q[1]))


def reference_distance(log_q: Floats, log_reference: Floats, *, same_answer: bool) -> Floats:
    """Return the total variation between two models on {answer 0, answer 1, anything else}."""
    gap = np.exp(log_q) - np.exp(log_reference)
    if same_answer:
        return np.abs(gap[0])
    return np.minimum(1, (np.abs(gap).sum(axis=0) + np.abs(gap.sum(axis=0))) / 2)


def noise_floor(loss_at: Callable[[Floats], Floats]) -> float:
    """Return the size of the rounding noise in a loss: twice its largest sampled deviation.

    It is measured where the loss moves most, since a saturated probability hides noise. Over
    steps this short, the third difference of a smooth loss vanishes, and that of independent
    noise has √20 times its deviation.
    """
    steepest = np.argsort(np.abs(np.diff(loss_at(_NOISE_SCAN))))[-3:]
    t = (_NOISE_SCAN[steepest] + _NOISE_SCAN[steepest + 1])[:, None] / 2 + _NOISE_STEPS
    loss = loss_at(t.ravel()).reshape(t.shape)
    return float(2 * np.abs(np.diff(loss, n=3)).max() / math.sqrt(20))
