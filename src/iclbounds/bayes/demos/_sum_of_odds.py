"""A limit on the sum of the rivals' odds from their own tails, however the rivals depend."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from iclbounds.bayes.demos._grid_walk import Tail
from iclbounds.core import logs
from iclbounds.core.checks import Floats

_LEAST_SHARE, _SHARES_TRIED = 1e-3, 96
_RAMP_STARTS = np.log([0.1, 0.25, 0.5])[:, None, None]
_LOG_SHRINKS = np.linspace(-1.5, 0, 48)[:, None]
_RAMP_NODES = np.linspace(0, 1, 97)


class Odds(NamedTuple):
    """The upper tail of the log of one rival's largest odds."""

    tail: Tail
    log_start: float
    log_survival: float

    def level_for(self, log_chances: Floats) -> Floats:
        """Return levels that are passed with at most these chances."""
        levels = self.log_start + self.tail.level_for(log_chances)
        return np.where(self.log_survival <= log_chances, -np.inf, levels)

    def log_chance(self, levels: Floats) -> Floats:
        """Bound the chance of passing each level."""
        return np.minimum(self.tail.upper_at(levels - self.log_start), self.log_survival)


def _own_levels(rivals: Sequence[Odds], log_delta: float) -> Floats:
    """Split δ among the rivals so that the sum of their odds is least, and return their levels.

    For each price of δ, every rival picks its share. The picks are then scaled to sum to δ.
    """
    log_shares = np.linspace(math.log(_LEAST_SHARE / len(rivals)), 0, _SHARES_TRIED)
    table = np.array([rival.level_for(log_delta + log_shares) for rival in rivals])
    picks = np.zeros((len(rivals), 1))  # equal shares
    if np.isfinite(table).any():
        scale = np.where(np.isfinite(table), table, np.inf).min(axis=1)
        prices = scale[np.isfinite(scale)].max() + np.linspace(-10, 15, _SHARES_TRIED)[:, None]
        places = [np.logaddexp(row, prices + log_shares).argmin(axis=1) for row in table]
        picks = np.hstack([picks, log_shares[places]])
    picks -= logs.log_total(picks.T)
    found = np.array([r.level_for(log_delta + own) for r, own in zip(rivals, picks, strict=True)])
    return found[:, np.logaddexp.reduce(found).argmin()]


def _log_shrink(rivals: Sequence[Odds], levels: Floats, log_delta: float) -> float:
    """Return the log of a factor by which ramps in place of steps lower the sum of the levels.

    If the odds pass Σ a_t + b, then Σ min(1, max(0, odds_t − a_t)/b) reaches 1. So their chance
    is at most the sum of each rival's mean chance over [a_t, a_t + b].
    """
    total = np.logaddexp.reduce(levels)
    log_width = total + _LOG_SHRINKS + np.log1p(-np.exp(_RAMP_STARTS))
    chance = np.zeros(log_width.shape[:2])
    for rival, level in zip(rivals, levels, strict=True):
        start = level + _LOG_SHRINKS + _RAMP_STARTS
        low, high = np.maximum(start, log_width - 12), np.logaddexp(start, log_width)
        nodes = np.concatenate([start, low + (high - low) * _RAMP_NODES], axis=-1)
        widths = np.diff(logs.exp(nodes - log_width))
        relative = logs.exp(np.minimum(rival.log_chance(nodes[..., :-1]) - log_delta, 100))
        chance += (widths * relative).sum(axis=-1)
    return float(_LOG_SHRINKS[(chance < 1 - 1e-9).any(axis=0)].min(initial=0))


def least_limit(rivals: Sequence[Odds], log_delta: float) -> float:
    """Return the log of a limit that the sum of the odds passes with a chance of at most δ."""
    levels = _own_levels(rivals, log_delta)
    total = float(np.logaddexp.reduce(levels))
    if len(rivals) == 1 or not math.isfinite(total):
        return total
    return total + _log_shrink(rivals, levels, log_delta)
