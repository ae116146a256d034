"""Searches a ball of instruction sequences for the one that moves the prediction most."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from iclbounds.bayes.tasks.instructions import InstructionDensity
from iclbounds.core import logs
from iclbounds.core.checks import Floats

_RIVALS_TRIED, _STARTS_CLIMBED, _MOST_STEPS = 8, 6, 200
_SHORTEST_STEP = 1e-7  # as a share of the radius


class _Search:
    """Maximises ln |Σ_t p(t | z)·gaps[t]| over offsets from the centre."""

    def __init__(
        self, density: InstructionDensity, center: Floats, log_probs: Floats, gaps: Floats
    ) -> None:
        self._density, self._center, self._gaps = density, center, gaps
        self._rest = log_probs - density._log_likelihoods(center).sum(axis=1)

    def _log_probs(self, offsets: Floats) -> Floats:
        weights = self._rest + self._density._log_likelihoods(self._center + offsets).sum(axis=1)
        return weights - logs.log_total(weights)

    def _terms(self, log_probs: Floats) -> tuple[float, Floats]:
        """Return the sum's terms, and the log of a factor taken out of them."""
        relevant = np.where(self._gaps != 0, log_probs, -np.inf)
        return relevant.max(), logs.exp(relevant - relevant.max()) * self._gaps

    def value(self, offsets: Floats) -> float:
        log_factor, terms = self._terms(self._log_probs(offsets))
        return float(log_factor + logs.log(abs(terms.sum())))

    def _direction(self, offsets: Floats) -> Floats:
        log_probs = self._log_probs(offsets)
        terms = self._terms(log_probs)[1]
        weights = terms * np.sign(terms.sum()) - abs(terms.sum()) * logs.exp(log_probs)
        gradient = self._density._scores(self._center + offsets, weights)
        return gradient / max(float(np.linalg.norm(gradient)), 1e-300)

    def climb(self, offsets: Floats, radius: float) -> float:
        """Return the largest value on the way up from one start."""
        best, step, direction = self.value(offsets), radius, self._direction(offsets)
        for _ in range(_MOST_STEPS):
            moved = _into_ball(offsets + step * direction, radius)
            if (value := self.value(moved)) > best:
                best, offsets, direction = value, moved, self._direction(moved)
                step = min(2 * step, radius)
            elif (step := step / 4) < _SHORTEST_STEP * radius:
                break
        return best


def _into_ball(offsets: Floats, radius: float) -> Floats:
    return offsets * (radius / max(radius, float(np.linalg.norm(offsets))))


def _starts(center: Floats, target: Floats, radius: float) -> Iterator[Floats]:
    """Yield moves towards a rival's own instruction, by the nearest 1, 2, 3, 4, 6, ... or all.

    The odds are flat far from the centres, so the best move may be a long one by a few.
    """
    ways = target - center
    distances = np.linalg.norm(ways, axis=1)
    nearest = np.argsort(np.where(distances > 0, distances, np.inf))
    for count in np.unique(np.geomspace(1, len(center), 16).round().astype(int)):
        chosen, offsets = nearest[:count], np.zeros_like(center)
        reach = radius / np.sqrt(count)
        offsets[chosen] = ways[chosen] * (reach / np.maximum(reach, distances[chosen]))[:, None]
        yield offsets


def largest_on_ball(
    density: InstructionDensity,
    moving: Sequence[Any],
    log_probs: Floats,
    gaps: Floats,
    radius: float,
) -> float:
    """Return the largest |Σ_t p(t | z)·gaps[t]| found; `log_probs` is ln p(t | z) at the centre."""
    pulls = log_probs + logs.log(np.abs(gaps))
    if not len(moving) or radius == 0 or pulls.max() == -np.inf:
        return float(abs(logs.exp(log_probs) @ gaps))
    center = density._points(moving)
    search = _Search(density, center, log_probs, gaps)
    rivals = [t for t in np.argsort(-pulls) if pulls[t] > -np.inf]
    starts = [np.zeros_like(center)]
    for rival in rivals[:_RIVALS_TRIED]:
        starts += _starts(center, density.centers[rival], radius)
    ranked = sorted(starts, key=search.value, reverse=True)
    return float(logs.exp(max(search.climb(each, radius) for each in ranked[:_STARTS_CLIMBED])))
