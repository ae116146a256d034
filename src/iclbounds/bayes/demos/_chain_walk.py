"""A rival chain's own chance of leading again, from both sides, by a recursion on a grid.

The grid is over the state and the rival's log-odds. Steps are rounded up for an upper bound and
down for a lower one, so a coarse grid costs only tightness. Over many small steps that cost is
large, so `_chain_transform` then improves each result.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from iclbounds.bayes.demos import _chain_transform
from iclbounds.bayes.demos.chain_rival import ChainRival
from iclbounds.bayes.demos.ville import Race
from iclbounds.core.checks import Floats

_MOST_CELLS, _FEWEST_CELLS = 2**14, 2**8
_MOST_WORK = 2**28  # cells × transitions × steps, for all rivals together
_MARGIN = 7.0  # the grid's ends move a chance by about δ·exp(−_MARGIN)


class _ChainWalk:
    """Yields, for N = 0, 1, ..., the chance that the log-odds passes 0 from N on, by its start."""

    def __init__(self, rival: ChainRival, is_upper: bool, low: float, high: float, cells: int):
        self._rival, self._is_upper = rival, is_upper
        self._width = (high - low) / cells
        self.levels = self._width * (math.floor(low / self._width) + np.arange(cells + 2))
        self._round = np.ceil if is_upper else np.floor
        size = self.levels.size
        self._shifts = np.clip(self._round(rival.log_ratios / self._width), -size, size).astype(int)

    def _step_back(self, chances: Floats) -> Floats:
        reach, size = np.abs(self._shifts).max(), self.levels.size
        padded = np.pad(chances, [(0, 0), (reach, reach)], mode="edge")
        if self._is_upper:
            padded[:, reach + size :] = 1
        else:
            padded[:, :reach] = 0
        earlier = np.zeros_like(chances)
        for a, b in np.argwhere(self._rival.probs):
            first = reach + self._shifts[a, b]
            earlier[a] += self._rival.probs[a, b] * padded[b, first : first + size]
        return earlier

    def chances(self, horizon: int) -> Iterator[Floats]:
        """Look `horizon` steps past N. Beyond that, Ville's bound or 0 stands in."""
        is_past = self.levels > 0
        beyond = np.exp(np.minimum(0, self.levels)) if self._is_upper else is_past.astype(float)
        chances = np.tile(beyond, (self._rival.start.size, 1))
        for _ in range(horizon):
            chances = np.where(is_past, 1, self._step_back(chances))
            if self._is_upper:
                np.minimum(chances, beyond, out=chances)
        while True:
            yield self._rival.start @ chances
            chances = self._step_back(chances)

    def at(self, chances: Floats, log_odds: float | Floats) -> Floats:
        """Read one of the yielded arrays, on the safe side."""
        places = self._round((log_odds - self.levels[0]) / self._width)
        ends = {"right": 1.0} if self._is_upper else {"left": 0.0}
        return np.interp(places, np.arange(self.levels.size), chances, **ends)


def _walks(
    race: Race, is_upper: bool, log_delta: float, highest_start: float, n_steps: float
) -> list[_ChainWalk]:
    """Return a walk for each runner, or none if the work allows no useful grid."""
    rivals = [rival for rival, _ in race.runners if isinstance(rival, ChainRival)]
    n_transitions = sum(np.count_nonzero(rival.probs) + rival.start.size for rival in rivals)
    cells = min(_MOST_CELLS, int(_MOST_WORK / max(1, n_transitions * n_steps)))
    if cells < _FEWEST_CELLS:
        return []
    reach = _MARGIN - log_delta
    return [_ChainWalk(r, is_upper, -reach, max(0, highest_start) + reach, cells) for r in rivals]


def _failures(race: Race, is_upper: bool, log_delta: float, enough: int) -> Floats:
    """Return each runner's chance of taking the race past 1, with a row for each N < `enough`."""
    starts = [log_odds + is_upper * math.log(len(race.runners)) for _, log_odds in race.runners]
    walks = _walks(race, is_upper, log_delta, max(starts, default=0), 2 * enough)
    found = [
        [walk.at(each, start) for each in itertools.islice(walk.chances(enough), enough)]
        for walk, start in zip(walks, starts, strict=False)
    ]
    return np.transpose(found)


def count_needed(races: Sequence[Race], log_delta: float, enough: int) -> int:
    """Return an N that keeps the race from passing 1, and is at most `enough`, which does."""
    (race,) = races
    failures = _failures(race, True, log_delta, enough)
    if failures.size:
        suffices = failures.sum(axis=1) <= math.exp(log_delta)
        enough = int(min(np.flatnonzero(suffices), default=enough))
    return _chain_transform.count_needed(race, log_delta, enough)


def count_necessary(races: Sequence[Race], log_delta: float, enough: int) -> int:
    """Return a number of demonstrations below which one rival alone takes the race past 1."""
    (race,) = races
    failures, known = _failures(race, False, log_delta, enough), 0
    if failures.size:
        known = 1 + int(max(np.flatnonzero(failures.max(axis=1) > math.exp(log_delta)), default=-1))
    return _chain_transform.count_necessary(race, log_delta, known, enough)


def sharp_log_limits(
    races: Sequence[Race], sizes: Floats, log_deltas: Floats, by_ville: Floats
) -> Floats:
    """Lower Ville's limits, which the total odds pass, from N on, with a chance of at most δ."""
    (race,) = races
    on_grid = _log_limits_on_grid(race, sizes, log_deltas, by_ville)
    return _chain_transform.log_limits(race, sizes, log_deltas, on_grid)


def _log_limits_on_grid(race: Race, sizes: Floats, log_deltas: Floats, by_ville: Floats) -> Floats:
    found, is_open = by_ville.copy(), np.isfinite(by_ville)
    if not is_open.any():
        return found
    starts = [log_odds + math.log(len(race.runners)) for _, log_odds in race.runners]
    last, log_delta = int(sizes[is_open].max()), log_deltas.min()
    highest = max(starts) - by_ville[is_open].min() + _MARGIN
    walks = _walks(race, True, log_delta, highest, 2 * last + 64)
    if not walks:
        return found
    limits = max(starts) - walks[0].levels
    each_n = zip(*(walk.chances(last + 64) for walk in walks), strict=True)
    for n, chances in enumerate(itertools.islice(each_n, last + 1)):
        for case in np.flatnonzero(is_open & (sizes == n)):
            parts = zip(walks, chances, starts, strict=True)
            total = np.sum([walk.at(own, start - limits) for walk, own, start in parts], axis=0)
            found[case] = limits[total <= math.exp(log_deltas[case])].min(initial=found[case])
    return found
