"""The law of one observation's log-likelihood ratio, rival over true task."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from iclbounds.core.checks import Floats

NEVER = -1e100  # the log of an empty sum, kept finite so that 0 times it is 0
_NODES = 8
_TAIL = 90.0  # a density is cut off where less than exp(−_TAIL) of its mass is left
_VALUES_PER_BLOCK = 2**18


class Cells(NamedTuple):
    """Intervals that hold the ratio's log, and the log of each one's probability."""

    lows: Floats
    highs: Floats
    log_probs: Floats
    log_left_out: float = -math.inf


class LogRatio(Protocol):
    """The law of ln ρ over the outcomes where ρ is not 0, so its mass may be below 1."""

    @property
    def is_empty(self) -> bool:
        """Whether every outcome rules the rival out."""

    @property
    def span(self) -> float:
        """The length of the interval that `cells` cuts up; 0 if the law has atoms."""

    def cumulant(self, s: Any) -> tuple[Any, Any]:
        """Return ln E[ρ^s] and its derivative, for a number or an array."""

    def cells(self, width: float) -> Cells:
        """Return the law's atoms, or else its mass between the multiples of `width`."""

    def with_floor(self, floor: float) -> "LogRatio":
        """Return the same law, of which `cells` may put all below `floor` into one cell."""


class FiniteRatio:
    """A ratio with finitely many values."""

    span = 0.0

    def __init__(self, log_probs: Floats, log_ratios: Floats) -> None:
        possible = log_ratios > -np.inf
        self.is_empty = not possible.any()
        self.values, group = np.unique(log_ratios[possible], return_inverse=True)
        self.log_probs = np.full(self.values.size, -np.inf)
        np.logaddexp.at(self.log_probs, group, log_probs[possible])

    def cumulant(self, s: Any) -> tuple[Any, Any]:
        if self.is_empty:
            return NEVER + 0 * s, 0 * s
        if self.values.size == 1:  # as for a prompt with no drawn instructions
            return self.log_probs[0] + s * self.values[0], self.values[0] + 0 * s
        if np.size(s) > 1 and s.size * self.values.size > _VALUES_PER_BLOCK:
            halves = zip(*map(self.cumulant, np.array_split(s, 2)), strict=True)
            return np.concatenate(next(halves)), np.concatenate(next(halves))
        exponents = (np.multiply.outer(self.values, s).T + self.log_probs).T
        top = exponents.max(axis=0)
        weights = np.exp(exponents - top)
        total = weights.sum(axis=0)
        return top + np.log(total), self.values @ weights / total

    def cells(self, width: float) -> Cells:
        return Cells(self.values, self.values, self.log_probs)

    def with_floor(self, floor: float) -> "FiniteRatio":
        return self


class NormalRatio:
    """The ratio of two lines with normal inputs and noise, whose squared distance is c·σ².

    E[ρ^s] is (1 + s(1 − s)·c)^(−1/2), and ln ρ has the density exp(−x/2)·K₀(a·|x|)/(π√c), with
    a² = 1/4 + 1/c.
    """

    is_empty = False

    def __init__(self, c: float, floor: float = -math.inf) -> None:
        self._c, self._a = c, math.sqrt(0.25 + 1 / c)
        lowest = -_TAIL * c * (self._a + 0.5)
        self._ends, self._has_floor = (max(lowest, floor), _TAIL / (self._a + 0.5)), floor > lowest
        self.span = self._ends[1] - self._ends[0]

    def with_floor(self, floor: float) -> "NormalRatio":
        return NormalRatio(self._c, floor)

    def cumulant(self, s: Any) -> tuple[Any, Any]:
        excess = s * (1 - s) * self._c
        is_finite = excess > -1
        excess = np.where(is_finite, excess, 0)
        value, slope = -np.log1p(excess) / 2, self._c * (s - 0.5) / (1 + excess)
        return np.where(is_finite, value, -NEVER)[()], np.where(is_finite, slope, -NEVER)[()]

    def _log_density(self, x: Floats) -> Floats:
        from scipy.special import k0e

        # On the left the rate is a − 1/2, written so that it does not cancel.
        rate = np.where(x > 0, self._a + 0.5, 1 / (self._c * (self._a + 0.5)))
        scale = math.pi * math.sqrt(self._c)
        return np.log(k0e(self._a * np.abs(x)) / scale) - rate * np.abs(x)

    def cells(self, width: float) -> Cells:
        from scipy.integrate import tanhsinh

        first, last = math.floor(self._ends[0] / width), math.ceil(self._ends[1] / width)
        lows = width * np.arange(first, last, dtype=float)
        nodes, weights = np.polynomial.legendre.leggauss(_NODES)
        log_probs = np.full(lows.size, -np.inf)
        for node, weight in zip(nodes, weights, strict=True):
            values = self._log_density(lows + width * (1 + node) / 2)
            log_probs = np.logaddexp(log_probs, values + math.log(weight * width / 2))
        beside_the_pole = slice(-first - 1, -first + 1)
        ends = np.array([-width, 0]), np.array([0, width])
        log_probs[beside_the_pole] = tanhsinh(self._log_density, *ends, log=True).integral.real
        if not self._has_floor:
            return Cells(lows, lows + width, log_probs, -_TAIL)
        log_rest = math.log(max(0, 1 - np.exp(log_probs).sum()) + 1e-13)
        highs = np.append(lows[0], lows + width)
        return Cells(np.append(-np.inf, lows), highs, np.append(log_rest, log_probs), -_TAIL)
