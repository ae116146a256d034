"""A rival chain's chance of leading again, from the law of its odds B at one N.

The odds are a supermartingale, so they later pass 1 with a chance of at most E min(1, B). By
optional stopping it is at least E min(1, B/r), with r the largest ratio of one transition. These
nearly meet where transitions tell little, which is where a grid's rounding adds up. Both follow
from min(1, B) = ∫ B^(½+iu)/(¼ + u²) du/2π, as E B^s is a power of a matrix.
"""

import math
from functools import partial

import numpy as np

from iclbounds.bayes.demos.chain_rival import ChainRival
from iclbounds.bayes.demos.ville import Race, first_count
from iclbounds.core.checks import Floats

_LAST_FREQUENCY = 200.0
_MARGIN = 7.0  # the sum's period moves a chance by δ·exp(−_MARGIN) at most
_MOST_WORK = 2**28  # frequencies × states³, for all rivals together
# Within these, nothing that matters underflows, and rounding is far below the integral's tail.
_MOST_REACH, _MOST_DEMOS = 200.0, 10**9


class _Transform:
    """E min(1, A·B_N) for one rival, by the trapezoidal rule."""

    def __init__(self, rival: ChainRival, reach: float) -> None:
        self._rival, self._reach, step = rival, reach, math.pi / reach
        frequencies = step * np.arange(math.ceil(_LAST_FREQUENCY / step) + 1)
        self._exponents = 0.5 + 1j * frequencies
        self._weights = np.where(frequencies, 1, 0.5) * step / math.pi / (0.25 + frequencies**2)
        self._matrices = rival.matrices(self._exponents)
        self._n_demos, self._vectors = 0, self._first_vectors()

    def _first_vectors(self) -> Floats:
        return np.tile(self._rival.start, (self._exponents.size, 1, 1))

    def between(self, n_demos: int, log_start: float) -> tuple[float, float]:
        """Return a number below the mean, and one above it, for A = exp(`log_start`)."""
        if n_demos < self._n_demos:
            self._n_demos, self._vectors = 0, self._first_vectors()
        if steps := n_demos - self._n_demos:
            self._vectors = self._vectors @ np.linalg.matrix_power(self._matrices, steps)
            self._n_demos = n_demos
        moments = (np.exp(self._exponents * log_start) * self._vectors.sum(axis=(1, 2))).real
        total, tail = self._weights @ moments, 1.01 * moments[0] / (math.pi * _LAST_FREQUENCY)
        # The rule adds a copy of min(1, B) at each multiple of 2·reach in ln B.
        repeats = (1 + math.exp(log_start)) / math.expm1(self._reach)
        return total - tail - repeats, total + tail


def _transforms(race: Race, log_delta: float, log_scale: float, n_demos: float) -> list[_Transform]:
    """Return one for each runner, with odds up to exp(`log_scale`) times its own, or else none."""
    rivals = [rival for rival, _ in race.runners if isinstance(rival, ChainRival)]
    highest = max((log_odds for _, log_odds in race.runners), default=0.0) + log_scale
    reach = max(0, highest) - log_delta + _MARGIN
    work = _LAST_FREQUENCY * reach / math.pi * sum(max(16, r.start.size) ** 3 for r in rivals)
    if work > _MOST_WORK or reach > _MOST_REACH or n_demos > _MOST_DEMOS:
        return []
    return [_Transform(rival, reach) for rival in rivals]


def _most_failure(race: Race, transforms: list[_Transform], n: int, log_limit: float = 0) -> float:
    parts = zip(transforms, race.runners, strict=True)
    return sum(each.between(n, log_odds - log_limit)[1] for each, (_, log_odds) in parts)


def count_needed(race: Race, log_delta: float, enough: int) -> int:
    """Return an N that keeps the race from passing 1, and is at most `enough`, which does."""
    transforms = _transforms(race, log_delta, 0, enough)

    def suffices(n: int) -> bool:
        return _most_failure(race, transforms, n) <= math.exp(log_delta)

    if not (transforms and enough and suffices(enough - 1)):
        return enough
    return first_count(suffices, 0, enough - 1)


def count_necessary(race: Race, log_delta: float, known: int, enough: int) -> int:
    """Return `known` or more, below which one rival alone takes the race past 1."""
    transforms = _transforms(race, log_delta, 0, enough)

    def may_suffice(transform: _Transform, log_start: float, n: int) -> bool:
        return transform.between(n, log_start)[0] <= math.exp(log_delta)

    for transform, (rival, log_odds) in zip(transforms, race.runners, strict=False):
        assert isinstance(rival, ChainRival)
        holds = partial(may_suffice, transform, log_odds - rival.log_ratios.max(initial=0))
        if rival.would_win and known < enough and not holds(known):
            known = first_count(holds, known + 1, enough)
    return known


def log_limits(race: Race, sizes: Floats, log_deltas: Floats, known: Floats) -> Floats:
    """Lower the `known` limits, which the total odds pass from N on with a chance of at most δ."""
    found = known.copy()
    cases = np.flatnonzero((np.abs(known) < _MOST_REACH / 4) & (sizes <= _MOST_DEMOS))
    if not cases.size:
        return found
    transforms = _transforms(race, log_deltas[cases].min(), _MARGIN - known[cases].min(), 0)
    for case in cases[np.argsort(sizes[cases])] if transforms else ():
        for step in _MARGIN / 2 ** np.arange(1, 13):
            failure = _most_failure(race, transforms, int(sizes[case]), found[case] - step)
            if failure <= math.exp(log_deltas[case]):
                found[case] -= step
    return found
