"""Ville's bound solved for the limit on the odds, at many N at once.

Every s gives a valid limit, so the searches here can only make it tighter.
"""

import math
from collections.abc import Callable

import numpy as np

from iclbounds.bayes.demos.ville import Race, Rival
from iclbounds.core import logs
from iclbounds.core.checks import Floats

_SMALLEST_S = 1e-12
_HALVINGS = 28  # of ln s; near its minimum a bound moves with the square of the error
_MOST_ROUNDS = 50
_ROUNDING = 2e-13

_Convex = Callable[[Floats], tuple[Floats, Floats]]


def roots(rising: Callable[[Floats], Floats], highest: float, size: int) -> Floats:
    """Return where each of some rising functions of s crosses 0, or the nearest allowed s."""
    top = np.full(size, highest)
    is_at_top = rising(top) <= 0
    if is_at_top.all():
        return top
    step = math.log(highest / _SMALLEST_S) / 2
    place = np.log(top) - step
    for _ in range(_HALVINGS):
        step /= 2
        place -= np.copysign(step, rising(np.exp(place)))
    return np.where(is_at_top, top, np.exp(place))


def _least_limit(convex: _Convex, highest: float, log_deltas: Floats) -> Floats:
    """Return the least (f(s) − ln δ)/s, the limit at which exp(f(s) − s·limit) is δ."""

    def scaled_slope(s: Floats) -> Floats:
        value, slope = convex(s)
        return s * slope - value + log_deltas

    s = roots(scaled_slope, highest, log_deltas.size)
    return (convex(s)[0] - log_deltas) / s


def own_limit(rival: Rival, log_odds: float, sizes: Floats, log_deltas: Floats) -> Floats:
    """Return the limit that one rival's log-odds passes with a chance of at most δ."""
    return _least_limit(lambda s: rival.term(s, log_odds, sizes), rival.highest, log_deltas)


def _together(race: Race, sizes: Floats, log_deltas: Floats) -> Floats:
    """Return the limit from one s ≤ 1 for all rivals."""

    def total(s: Floats) -> tuple[Floats, Floats]:
        values, slopes = np.stack([r.term(s, a, sizes) for r, a in race.runners], axis=-1)
        value = logs.log_total(values)
        return value, (logs.exp(values - value[:, None]) * slopes).sum(axis=1)

    return _least_limit(total, min(1.0, *(r.highest for r, _ in race.runners)), log_deltas)


def _best_line(rival: Rival, log_starts: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Return the best s at some limit, and the log of the rival's chance there."""
    s = roots(lambda s: rival.term(s, log_starts, sizes)[1], rival.highest, sizes.size)
    return s, rival.term(s, log_starts, sizes)[0]


def _room(values: Floats, s: Floats, log_deltas: Floats) -> Floats:
    """Return how far the limit may fall before Σ exp(values + s·fall) reaches δ."""
    fall = ((log_deltas[:, None] - values) / s).min(axis=1)  # too far, so Newton comes back to it
    for _ in range(_MOST_ROUNDS):
        terms = values + s * fall[:, None]
        total = logs.log_total(terms)
        fall = fall - (total - log_deltas) / (logs.exp(terms - total[:, None]) * s).sum(axis=1)
        if (total - log_deltas).max() < _ROUNDING:
            break
    return fall


def _apart(race: Race, sizes: Floats, log_deltas: Floats) -> Floats:
    """Return the limit from an equal share and an s of its own for each rival."""
    each = log_deltas - math.log(len(race.runners))
    limit = np.max([own_limit(rival, a, sizes, each) for rival, a in race.runners], axis=0)
    moving = np.arange(sizes.size if len(race.runners) > 1 else 0)
    for _ in range(_MOST_ROUNDS):
        if not moving.size:
            break
        lines = [_best_line(r, a - limit[moving], sizes[moving]) for r, a in race.runners]
        s, values = np.stack(lines, axis=-1)
        is_slack = logs.log_total(values) < log_deltas[moving] - 1e-11
        moving, before = moving[is_slack], limit[moving[is_slack]]
        if moving.size:
            limit[moving] -= _room(values[is_slack], s[is_slack], log_deltas[moving])
            moving = moving[limit[moving] < before]
    return limit + race.log_rivals


def log_limits(race: Race, sizes: Floats, log_deltas: Floats) -> Floats:
    """Return the log of a limit that the total odds pass, from N on, with a chance of at most δ."""
    limits = np.full(sizes.size, -np.inf)
    is_open = race.log_survival(sizes) > log_deltas
    if is_open.any():
        # N times the cumulant's rounding must not tip the sum over δ.
        given = race, sizes[is_open], (log_deltas - 1e-15 * (sizes + 100))[is_open]
        found = np.minimum(_together(*given), _apart(*given))
        limits[is_open] = found + _ROUNDING * np.maximum(1, np.abs(found))
    return limits
