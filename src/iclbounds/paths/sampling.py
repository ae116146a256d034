"""Chooses where on a path to measure the loss."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.progress import progress_bar
from iclbounds.paths.samples import PathSamples, recorded_ceiling
from iclbounds.paths.slope import interval_slopes, is_level, unexplained

# Nine even points, and a probe near each end, where a fading token acts fastest.
_START = np.sort(np.append(np.linspace(0, 1, 9), [1 / 256, 255 / 256]))
# A round reads all earlier points, so it adds a share of their number, to keep the cost linear.
_POINTS_PER_ROUND, _GROWTH = 2, 1 / 64
_POINTS_PER_CALL = 64
_NARROWEST = 2.0**-20
_MOST_POINTS = 10**7


def _next_points(t: Floats, loss: Floats, noise: float, most: int) -> Floats:
    """Return the midpoints of the intervals most likely to hide a steeper slope."""
    width = np.diff(t)
    slopes = interval_slopes(t, loss)
    signed = np.diff(loss) / width
    bend = np.abs(np.diff(signed)) / (width[:-1] + width[1:])
    change = 2 * width * np.maximum(np.append(bend, 0), np.append(0, bend))
    # The width's weight, and the floor under flat stretches, keep a kink or a peak that is
    # already found from using up the budget. Both were chosen on recorded paths.
    score = (slopes + change + 0.2 * slopes.max()) * width**0.4
    steps = unexplained(t, loss, noise)
    score = np.where(steps > 1, score.max() * steps, score)  # a possible step comes before those
    if not is_level(t, loss, noise):
        score[np.argmax(slopes)] = np.inf
    usable = np.flatnonzero((width > _NARROWEST) & (slopes.max() * width >= 20 * noise))
    chosen = usable[np.argsort(-score[usable], kind="stable")[:most]]
    return t[chosen] + width[chosen] / 2


def sample_curve(
    measure: Callable[[Floats], Floats], budget: int = 33, noise: float = 0.0
) -> tuple[Floats, Floats]:
    """Return adaptively chosen points, in rising order, and any function's values there."""
    t, values = _START, measure(_START)
    while t.size < budget:
        most = max(_POINTS_PER_ROUND, int(_GROWTH * t.size))
        new = _next_points(t, values, noise, min(most, budget - t.size))
        if new.size == 0:
            break
        t, values = np.append(t, new), np.append(values, measure(new))
        order = np.argsort(t, kind="stable")
        t, values = t[order], values[order]
    return t, values


def sample_path(
    loss_at: Callable[[Floats], ArrayLike],
    *,
    points: int | None = None,
    max_points: int = 33,
    ceiling: float | None = None,
    metadata: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> PathSamples:
    """Measure any loss along a path (Eq. 44), so as to estimate its Lipschitz constant.

    Adaptive sampling starts from nine even points and a probe near each end. It then bisects
    the intervals that may hide a step, and those with the largest slope plus change of slope.

    Parameters
    ----------
    loss_at : callable
        Maps an array of t to the loss at each. The array of the first call includes both 0 and 1.
    points : int, optional
        A number of evenly spaced points. By default the sampling is adaptive.
    max_points : int, default 33
        The evaluations that adaptive sampling may spend, from 11 to 10⁷.
    ceiling : float, optional
        The largest value that the loss can take, such as 1 for a probability. An audit calls a
        bound vacuous if it is at or above this value. By default there is no ceiling.
    metadata : dict, optional
        Kept with the samples. If it has a "noise", no interval is split so far that this noise
        would make up a fifth of the slope.
    progress : bool, default False
        Show a progress bar on standard error.

    Returns
    -------
    PathSamples
        Read its `converged` before you rely on its `slope`.

    Examples
    --------
    >>> import iclbounds as ib
    >>> smooth = ib.sample_path(lambda t: t**2)
    >>> round(smooth.slope, 2), smooth.converged
    (2.0, True)
    >>> ib.sample_path(lambda t: 1.0 * (t > 0.3)).converged
    False
    """
    checks.flag("progress", progress)
    checks.function("loss_at", loss_at)
    budget = planned_points(points, max_points)
    record = PathSamples([0, 1], [0, 0], metadata).metadata  # refused before any costly work
    record |= recorded_ceiling(ceiling)
    noise = record.get("noise") or 0.0
    with progress_bar(budget, "point", progress) as bar:

        def measure(t: Floats) -> Floats:
            loss = checks.reals("the result of loss_at", loss_at(t.copy()), checks.NON_NEGATIVE)
            if loss.shape != t.shape:
                raise InputError(
                    f"loss_at must return one loss for each of its {t.size} values of t, "
                    f"got {loss.size} (shape {loss.shape})"
                )
            bar.update(t.size)
            return loss.copy()

        def measure_in_parts(t: Floats) -> Floats:
            parts = np.array_split(t, -(-t.size // _POINTS_PER_CALL))
            return np.concatenate([measure(part) for part in parts])

        if points is not None:
            t = np.roll(np.linspace(0, 1, budget), 1)
            loss = measure_in_parts(t)
        else:
            t, loss = sample_curve(measure_in_parts, budget, noise)
    record["sampling"] = "adaptive" if points is None else "even"
    record["converged"] = PathSamples(t, loss, record).converged
    return PathSamples(t, loss, record)


def planned_points(points: int | None, max_points: int) -> int:
    """Return the most points that `sample_path` will measure."""
    if points is None:
        name, total = "max_points", checks.count("max_points", max_points, _START.size)
    else:
        name, total = "points", checks.count("points", points, 2)
    checks.real(name, total, checks.Interval(2, _MOST_POINTS))
    return total
