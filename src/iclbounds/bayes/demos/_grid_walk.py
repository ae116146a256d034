"""The chance that one rival's log-odds ever passes a level from N on, with its steps on a grid.

Steps that are rounded up give an upper bound, and steps that are rounded down a lower one. All laws
are tilted by exp(s·x) before their Fourier transform, so that tiny chances keep their digits.
"""

import copy
import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from iclbounds.bayes.demos.ville import Rival, root
from iclbounds.bayes.tasks.log_ratio import FiniteRatio, LogRatio
from iclbounds.core import logs
from iclbounds.core.checks import Floats

_MOST_CELLS = 2**18
_CELL_SHARE = 0.02  # of the rate at which the rival falls behind; rounding costs half of it
_FEW_VALUES = 16
_ON_GRID = 1e-10  # in cells: a step this near a grid point is on it, but for rounding
_RUIN_SPAN = 96.0  # over the largest s; the maximum's law then wraps round by exp(−24)
_LOG_OUTSIDE = -25.0  # the tilted mass that a window may miss on either side
_ERROR = 1e-8  # allows for the wrapping and for rounding, in a tilted law of mass 1
_HORIZON = 1e9  # steps after N at which a density's cut-off tail is allowed for


class Tail(NamedTuple):
    """A bound on the log of the chance of passing each of some rising levels."""

    levels: Floats
    log_chances: Floats

    def level_for(self, log_chances: Floats) -> Floats:
        """Return the least level at which an upper bound is at most each given chance."""
        return np.append(self.levels, np.inf)[np.searchsorted(-self.log_chances, -log_chances)]

    def upper_at(self, levels: Floats) -> Floats:
        """Return an upper bound's values, from the next level down."""
        return np.append(0.0, self.log_chances)[np.searchsorted(self.levels, levels, "right")]

    def lower_at(self, level: float) -> float:
        """Return a lower bound's value, from the next level up."""
        return np.append(self.log_chances, -np.inf)[np.searchsorted(self.levels, level, "right")]


def _rounded(values: Floats, width: float | Floats, side: int) -> Floats:
    return side * np.ceil(side * values / width - _ON_GRID) * width


def _on_grid(ratio: LogRatio, width: float, side: int) -> tuple[FiniteRatio, float]:
    lows, highs, log_probs, log_left_out = ratio.cells(width)
    ends = highs if side > 0 else lows
    # The ends of a density's cells are on the grid already.
    values = np.rint(ends / width) * width if ratio.span else _rounded(ends, width, side)
    return FiniteRatio(log_probs, values), log_left_out


def _fitted_width(rival: Rival, width: float, side: int) -> float:
    """Return a width that rounds the steps least. A few values often lie on or near a lattice."""
    if rival.pair.span:
        return width
    values = np.concatenate([each.cells(width).lows for each in (rival.pair, rival.instruction)])
    if values.size > _FEW_VALUES or not width < (largest := np.abs(values).max()) < 1e4 * width:
        return width
    widths = largest / np.arange(math.ceil(largest), largest / width + 1)[:, None]
    widths = np.append(widths[widths >= width], width)[:, None]
    errors = np.abs(_rounded(values, widths, side) - values).max(axis=1)
    return float(widths[np.maximum(errors, width / 100).argmin(), 0])


def _tail_of_start(instruction: LogRatio, side: int) -> Tail:
    """Return the tail at N = 0 of a rival that any pair rules out."""
    values, _, log_probs, _ = instruction.cells(1.0)
    at_or_above = np.logaddexp.accumulate(log_probs[::-1])[::-1]
    log_chances = np.append(at_or_above[1:], -np.inf) if side > 0 else at_or_above
    return Tail(values + side * _ON_GRID, log_chances + side * _ON_GRID)


class _Grid:
    """One rival's walk on the multiples of one width. `side` is 1 for up and −1 for down."""

    def __init__(self, rival: Rival, width: float, side: int) -> None:
        self._width, self._side = width, side
        self._pair, self._log_left_out = _on_grid(rival.pair, width, side)
        self._instruction, _ = _on_grid(rival.instruction, width, side)
        self.rival = Rival(self._pair, self._instruction)

    def _transform(self, ratio: FiniteRatio, s: float, size: int) -> NDArray[np.complex128]:
        """Return the transform of the tilted law, scaled to mass 1 and wrapped onto a circle."""
        places = (np.rint(ratio.values / self._width) % size).astype(int)
        weights = logs.exp(ratio.log_probs + s * ratio.values - ratio.cumulant(s)[0])
        return fft.rfft(np.bincount(places, weights, size))

    @functools.cached_property
    def _ruin(self) -> Floats:
        """Bound the log of the chance that the walk ever rises by more than 0, 1, ... cells."""
        s = self.rival.highest / 2
        size = fft.next_fast_len(math.ceil(_RUIN_SPAN / (2 * s * self._width)) + 16, real=True)
        step = self._transform(self._pair, s, size) * self._transform(self._instruction, s, size)
        # Spitzer: ln E[z^max] = Σ_{k>0} (z^k − 1)·Σ_n P(S_n = k)/n.
        visits = fft.irfft(-np.log(1 - math.exp(self.rival.step(s)[0]) * step), size)
        visits[0] = visits[size // 2 :] = 0
        untilt = logs.exp(-s * self._width * np.arange(size))
        tilted = fft.irfft(np.exp(fft.rfft(visits) - visits @ untilt), size)
        chances = np.cumsum((tilted * untilt)[:0:-1])[::-1]
        allowed = chances + self._side * _ERROR * tilted.sum() * untilt[1:]
        return logs.log(np.maximum(allowed, 0))

    def _log_ruin(self, size: int) -> Floats:
        if self._pair.values[-1] + self._instruction.values[-1] < self._width / 2:
            return np.full(size, -np.inf)
        by_ville = -self.rival.highest * self._width * np.arange(1, size + 1)
        known = self._ruin[:size]
        beyond = np.full(size - known.size, self._side * np.inf)
        return np.minimum(by_ville, np.append(known, beyond))

    def tilt(self, n_demos: float, log_delta: float) -> float:
        """Return the s that centres the law at N where its tail is about δ."""

        def excess(s: float) -> float:
            value, slope = self.rival.term(s, 0.0, n_demos)
            return s * slope - value + log_delta

        return root(excess, 0.0, min(self.rival.highest, 8 / self._width))

    def window(self, n_demos: float, s: float) -> range:
        """Return the cells that hold the tilted law at N, by Chernoff's bound on either side."""
        rough = self._window(n_demos, s, np.geomspace(1e-3, 3e-2, 3))
        if rough.stop - rough.start <= _MOST_CELLS / 8:
            return rough
        return self._window(n_demos, s, np.geomspace(0.1 / _MOST_CELLS, 32, 24))

    def _window(self, n_demos: float, s: float, moves_a_cell: Floats) -> range:
        moves = np.outer([-1, 1], moves_a_cell / self._width)
        values = self.rival.term(s + moves.ravel(), 0.0, n_demos)[0].reshape(moves.shape)
        below, above = (values - self.rival.term(s, 0.0, n_demos)[0] - _LOG_OUTSIDE) / moves
        return range(
            math.floor(below.max() / self._width), math.ceil(above.min() / self._width) + 1
        )

    def tail(self, n_demos: float, s: float, window: range) -> Tail:
        """Return the tail of the law at N plus the later maximum."""
        size, width = fft.next_fast_len(len(window), real=True), self._width
        pair, instruction = (self._transform(r, s, size) for r in (self._pair, self._instruction))
        law = fft.irfft((pair * instruction) ** n_demos * instruction, size)
        law = np.roll(law, -window.start % size)
        n_levels = size + math.ceil(_RUIN_SPAN / (3 * self.rival.highest * width))
        # From above the level, the walk has passed it already.
        log_ruin = np.append(np.zeros(size), self._log_ruin(n_levels))
        ruin = logs.exp(log_ruin + s * width * np.arange(-size, n_levels))
        length = fft.next_fast_len(ruin.size, real=True)
        tilted = fft.irfft(fft.rfft(law, length) * fft.rfft(ruin, length), length)[size : ruin.size]
        levels = width * (window.start + np.arange(n_levels, dtype=float))
        allowed = np.maximum(0, tilted + self._side * (_ERROR + 1e-14 * n_demos))
        log_chances = self.rival.term(s, 0.0, n_demos)[0] - s * levels + logs.log(allowed)
        margin = 10 * _ON_GRID * (n_demos + 100) * width
        if self._side < 0:  # a chance holds up to the next grid point
            return Tail(levels + width - margin, np.maximum.accumulate(log_chances[::-1])[::-1])
        left_out = self._log_left_out + math.log(n_demos + _HORIZON)
        return Tail(levels + margin, np.logaddexp(np.minimum.accumulate(log_chances), left_out))


class GridWalk:
    """One rival's walk, on the finest grid that each N allows.

    Steps below `floor` need no cells of their own. The tail is then accurate only well above it.
    """

    def __init__(self, rival: Rival, side: int, floor: float = -math.inf) -> None:
        rival = copy.copy(rival)
        rival.pair = rival.pair.with_floor(floor)
        self._rival, self._side = rival, side
        s = min(rival.highest / 2, 1.0)
        self._finest = max(
            _CELL_SHARE * min(1.0, -rival.step(s)[0] / s),
            max(rival.pair.span, _RUIN_SPAN / rival.highest / 4) / _MOST_CELLS,
        )
        self._grids: dict[int, _Grid] = {}

    def _grid(self, doublings: int) -> _Grid:
        if doublings not in self._grids:
            width = _fitted_width(self._rival, self._finest * 2**doublings, self._side)
            self._grids[doublings] = _Grid(self._rival, width, self._side)
        return self._grids[doublings]

    def tail(self, n_demos: float, log_delta: float) -> Tail:
        """Return a tail that is accurate near δ. It is empty where no grid will do."""
        rival, can_start = self._rival, not self._rival.instruction.is_empty
        if rival.pair.is_empty and can_start and n_demos == 0:
            return _tail_of_start(rival.instruction, self._side)
        for doublings in range(30 if can_start and not rival.pair.is_empty else 0):
            grid = self._grid(doublings)
            if not grid.rival.loses or grid.rival.highest < rival.highest / 2:
                break
            s = grid.tilt(n_demos, log_delta)
            window = grid.window(n_demos, s)
            if window.stop - window.start <= _MOST_CELLS:
                return grid.tail(n_demos, s, window)
        return Tail(np.empty(0), np.empty(0))
