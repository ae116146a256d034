"""How much of a loss's slope comes from its target, which moves from one answer to the other."""

from collections.abc import Callable

import numpy as np

from iclbounds.core import logs
from iclbounds.core.checks import Floats
from iclbounds.paths.samples import PathSamples
from iclbounds.paths.slope import interval_slopes


def moving_total_variation(t: Floats, q0: Floats, q1: Floats) -> Floats:
    """Return the distance to a target that gives the two answers 1 − t and t."""
    return np.maximum(1 - t - q0, 0) + np.maximum(t - q1, 0)


def _cross_entropy(t: Floats, q0: Floats, q1: Floats) -> Floats:
    return -logs.times(1 - t, logs.log(q0)) - logs.times(t, logs.log(q1))


_LOSSES_WITH_A_TARGET: dict[str, Callable[[Floats, Floats, Floats], Floats]] = {
    "total_variation": moving_total_variation,
    "nll": _cross_entropy,
}


def target_sets_slope(samples: PathSamples) -> bool:
    """Return whether half or more of the steepest slope remains when q₀ and q₁ are held still."""
    loss_at = _LOSSES_WITH_A_TARGET.get(str(samples.metadata.get("loss")))
    if loss_at is None or samples.q0 is None or samples.q1 is None:
        return False
    if np.array_equal(samples.q0, samples.q1):  # one answer, so the target stands still
        return False
    start = interval_slopes(samples.t, samples.loss).argmax()
    t, loss, q0, q1 = (
        column[start : start + 2] for column in (samples.t, samples.loss, samples.q0, samples.q1)
    )
    # The name is free text in samples that a user made, so the numbers must bear it out.
    if loss[0] == loss[1] or not np.allclose(loss_at(t, q0, q1), loss, atol=4 * np.spacing(1.0)):
        return False
    held = loss_at(t, q0.mean(), q1.mean())
    # The sign counts: a target that pulls against the model does not set the slope.
    return bool((held[1] - held[0]) / (loss[1] - loss[0]) >= 0.5)
