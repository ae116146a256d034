"""The number of demonstrations from both sides, from each rival's own chance of leading again."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from iclbounds.bayes.demos._grid_walk import GridWalk
from iclbounds.bayes.demos._odds_limits import own_limit
from iclbounds.bayes.demos._sum_of_odds import Odds, least_limit
from iclbounds.bayes.demos.ville import Race, Rival, first_count
from iclbounds.core.checks import Floats

_NEGLIGIBLE = 1e-3  # of δ and of the odds: what the easy rivals may take between them
_OUT_OF_REACH = 25.0  # in nats


class _UpperLimits:
    """Limits on the total odds at one N and δ. Races differ only in where their rivals start."""

    def __init__(
        self, walk_of: Callable[[Rival], GridWalk], n_demos: float, log_delta: float
    ) -> None:
        self._n_demos, self._log_delta = n_demos, log_delta
        self._tail = functools.cache(lambda rival: walk_of(rival).tail(n_demos, log_delta))
        self._by_ville = functools.cache(self._ville_level)

    def _ville_level(self, rival: Rival, log_delta: float) -> float:
        if rival.term(0.0, 0.0, self._n_demos)[0] <= log_delta:
            return -math.inf
        return float(own_limit(rival, 0.0, np.array([self._n_demos]), np.array([log_delta]))[0])

    def _odds(self, rival: Rival, log_start: float) -> Odds:
        return Odds(self._tail(rival), log_start, rival.term(0.0, 0.0, self._n_demos)[0])

    def of(self, race: Race) -> float:
        """Return the log of a limit that fails with a chance of at most δ; inf if none is found."""
        if not race.runners:
            return -math.inf
        log_share = math.log(_NEGLIGIBLE / len(race.runners))
        rough = np.array(
            [a + self._by_ville(r, self._log_delta + log_share) for r, a in race.runners]
        )
        hardest = self._odds(*race.runners[rough.argmax()])
        least = hardest.level_for(np.array([self._log_delta]))[0]
        is_easy = (rough <= least + log_share) & (np.arange(rough.size) != rough.argmax())
        hard = [self._odds(*race.runners[i]) for i in np.flatnonzero(~is_easy)]
        left = self._log_delta + math.log1p(-is_easy.sum() * math.exp(log_share))
        return float(np.logaddexp.reduce([least_limit(hard, left), *rough[is_easy]]))


def _upper_walks(floor: float = -math.inf) -> Callable[[Rival], GridWalk]:
    return functools.cache(lambda rival: GridWalk(rival, 1, floor))


def _floor(races: Sequence[Race], log_delta: float) -> float:
    """Return a step after which, by Ville's inequality, a rival all but never matters again."""
    highest = max((log_odds for race in races for _, log_odds in race.runners), default=0.0)
    return log_delta - max(0, highest) - _OUT_OF_REACH


def sharp_log_limits(
    races: Sequence[Race], sizes: Floats, log_deltas: Floats, by_ville: Floats
) -> Floats:
    """Lower Ville's limits, which the total odds pass, from N on, with a chance of at most δ."""
    walk_of = _upper_walks()
    cases = zip(sizes, log_deltas, strict=True)
    found = [max(map(_UpperLimits(walk_of, *case).of, races)) for case in cases]
    return np.minimum(by_ville, found)


def count_needed(races: Sequence[Race], log_delta: float, enough: int) -> int:
    """Return an N that keeps each race from passing 1, and is at most `enough`, which does."""
    walk_of = _upper_walks(_floor(races, log_delta))

    def suffices(n_demos: int) -> bool:
        limits = _UpperLimits(walk_of, float(n_demos), log_delta)
        return all(limits.of(race) <= 0 for race in races)

    return first_count(suffices, 0, enough) if enough < 2**62 else enough


def count_necessary(races: Sequence[Race], log_delta: float, enough: int) -> int:
    """Return a number of demonstrations below which one rival alone takes a race past 1."""
    starts: dict[Rival, float] = {}
    for rival, log_odds in (runner for race in races for runner in race.runners):
        starts[rival] = max(log_odds, starts.get(rival, -math.inf))

    def may_suffice(walk: GridWalk, log_start: float, n_demos: int) -> bool:
        return walk.tail(float(n_demos), log_delta).lower_at(-log_start) <= log_delta

    necessary = 0
    for rival in sorted(starts, key=lambda rival: -rival.best_term(starts[rival], enough)):
        if rival.best_term(starts[rival], necessary) > log_delta:
            holds = functools.partial(
                may_suffice, GridWalk(rival, -1, _floor(races, log_delta)), starts[rival]
            )
            if not holds(necessary):
                necessary = first_count(holds, necessary + 1, enough)
    return necessary
