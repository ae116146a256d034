"""Ville's inequality for the transitions of a Markov chain.

Let M(a, b) = P*(a, b)^(1−s)·P_t(a, b)^s, and B_n the rival's likelihood ratio. For any v ≥ 1 with
M·v ≤ v, B_n^s·v(X_n) is a supermartingale, so P(B_n ≥ b at some n ≥ N) ≤ b^(−s)·start·M^N·v.
For s ≤ 1 the rows of M sum to 1 at most, by Hölder's inequality, and v = 1 is the best choice.

A rival that agrees with the true chain where that gets stuck keeps its last odds for ever. Only a
larger s can show that those are under a limit, so such a rival takes the least v that fits.
"""

import bisect
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from iclbounds.bayes.demos.ville import Rival
from iclbounds.bayes.tasks.chains import Chains, reachable
from iclbounds.bayes.tasks.log_ratio import NEVER
from iclbounds.core import logs
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError

MOST_STATES = 128
#: The N that stands for all larger ones, for a rival that may never fall behind. Past it, the
#: rounding of M^N would pass for a fall.
HORIZON = 2.0**40
_LARGEST_S, _LARGEST_LOG_WEIGHT = 1e6, 300.0
_COMPLEX_STEP = 1e-120  # Im f(s + ih)/h is f′(s), with no difference to cancel
_ROUNDING = 1e-13  # a slower fall for each transition is lost in the rounding of M
_VALUES_PER_BLOCK = 2**18
_BURN_IN_S = np.union1d(np.geomspace(1e-6, 0.05, 24), np.linspace(0.05, 1, 39))


def _log_power(start: Floats, matrices: Any, ends: Any, powers: Floats) -> Any:
    """Return ln(start·M^n·end) for each of some matrices, rescaling as they are squared."""
    vectors = np.tile(start.astype(matrices.dtype), (len(matrices), 1, 1))
    log_vectors, log_matrices = np.zeros((2, len(matrices)))
    while powers.any():
        is_odd = powers % 2 == 1
        vectors[is_odd] = vectors[is_odd] @ matrices[is_odd]
        log_vectors += np.where(is_odd, log_matrices, 0) + _rescale(vectors)
        powers = np.floor(powers / 2)
        matrices = matrices @ matrices
        log_matrices = 2 * log_matrices + _rescale(matrices)
    totals = (vectors[:, 0] * ends).sum(axis=1)
    return np.where(
        totals.real > 0, log_vectors + np.log(np.where(totals.real > 0, totals, 1)), NEVER
    )


def _rescale(arrays: Any) -> Floats:
    largest = arrays.real.max(axis=(1, 2))
    largest[largest == 0] = 1
    arrays /= largest[:, None, None]
    return np.log(largest)


def _between_counts(at_counts: Callable[[Floats], Any], n_demos: Floats) -> Any:
    """Join a function's values at whole numbers by lines, for the searches over N."""
    whole = np.floor(n_demos)
    below, rest = at_counts(whole), n_demos - whole
    return (1 - rest) * below + rest * at_counts(whole + 1) if rest.any() else below


class ChainRival(Rival):
    """One rival chain, on the states that the true chain can reach before it rules that out."""

    def __init__(self, chains: Chains, truth: int, rival: int) -> None:
        if chains.start.size > MOST_STATES:
            raise InputError(
                f"the guarantees take chains of at most {MOST_STATES} states, "
                f"got {chains.start.size:,}"
            )
        own, other = chains.outputs[truth], chains.outputs[rival]
        shared = (own > 0) & (other > 0)
        kept = reachable(shared, chains.start > 0)
        inside = np.ix_(kept, kept)
        self.start = chains.start[kept]
        #: The true chain's probabilities, without the transitions that rule the rival out.
        self.probs = np.where(shared, own, 0)[inside]
        self.log_ratios = np.log(np.where(shared, other, 1)[inside])
        self.log_ratios -= np.log(np.where(shared, own, 1)[inside])
        tells = ((np.sqrt(own) - np.sqrt(other)) ** 2).sum(axis=1)[kept] > _ROUNDING
        is_stuck = ~reachable(shared[inside].T, tells)
        self.loses = not is_stuck.any()
        #: Whether, were the rival true, its odds would pass any limit in steps that both allow.
        self.would_win = self.loses and bool((shared == (other > 0))[kept].all())
        self._ruled_out = np.where(shared, 0, own).sum(axis=1)[kept]
        is_settled = is_stuck.any() and (own == other)[kept][is_stuck].all()
        self.highest = self._largest_s() if is_settled else 1.0

    def _largest_s(self) -> float:
        """Return an s ≥ 1 up to which v exists, and no path's weight leaves float64."""
        along_a_path = np.abs(self.log_ratios).max(axis=1).sum()
        limit = _LARGEST_LOG_WEIGHT / max(along_a_path, _LARGEST_LOG_WEIGHT / _LARGEST_S)
        tried = np.geomspace(1, max(1, limit), 256).tolist()
        first_without = bisect.bisect_left(tried, True, key=lambda s: self._ends(s) is None)
        return tried[max(0, first_without - 2)]  # the last one may lie next to a pole of v

    def _ends(self, s: complex) -> Any:
        """Return the least v ≥ 1 with M·v ≤ v, or None if there is none.

        The states where v > 1 are found by policy iteration, as in optimal stopping. It solves for
        v − 1, which is exactly 0 where the two chains agree for ever.
        """
        size = self.start.size
        excess, is_above = np.zeros(size, complex), np.zeros(size, bool)
        if s.real <= 1:
            return 1 + excess
        matrix = self.matrices(s)
        gains = (self.probs * np.expm1(s * self.log_ratios)).sum(axis=1) - self._ruled_out
        while (joins := ((gains + matrix @ excess).real > 0) & ~is_above).any():
            is_above |= joins
            system = (np.eye(size) - matrix)[np.ix_(is_above, is_above)]
            try:
                excess[is_above] = np.linalg.solve(system, gains[is_above])
            except np.linalg.LinAlgError:
                return None
            if not (excess.real[is_above] > 0).all():
                return None
        return 1 + excess

    def matrices(self, s: Any) -> Any:
        """Return M at each s."""
        return np.exp(logs.log(self.probs) + np.multiply.outer(s, self.log_ratios))

    def log_radius(self, s: float) -> float:
        """Return the log of M's spectral radius, the long-run counterpart of ln r(s)."""
        return float(logs.log(np.abs(np.linalg.eigvals(self.matrices(s))).max()))

    def term(self, s: Any, log_start: Any, n_demos: Any) -> tuple[Any, Any]:
        """Return ln(start^s·E B_N^s·v(X_N)) and its derivative."""
        if not self.loses:
            n_demos = np.minimum(n_demos, HORIZON)
        shape = np.broadcast_shapes(np.shape(s), np.shape(n_demos))
        exponents, sizes = (np.broadcast_to(each, shape).ravel() for each in (s, n_demos))
        found = np.empty(exponents.size, complex)
        block = max(1, _VALUES_PER_BLOCK // self.probs.size)
        for part in (slice(first, first + block) for first in range(0, found.size, block)):
            stepped = exponents[part] + 1j * _COMPLEX_STEP
            ends = np.array([self._ends(each) for each in stepped]) if self.highest > 1 else 1.0
            at_counts = functools.partial(_log_power, self.start, self.matrices(stepped), ends)
            found[part] = _between_counts(at_counts, sizes[part].astype(float))
        value, slope = found.real.reshape(shape), found.imag.reshape(shape) / _COMPLEX_STEP
        return s * log_start + value, log_start + slope

    def lag(self, rate: float) -> Callable[[float], float] | None:
        """Return N ↦ ln of a bound on P(B_n > exp(−rate·n) at some n ≥ N), if one is found."""
        in_range = _BURN_IN_S[_BURN_IN_S * rate * self.start.size < 600]  # v stays in float64
        usable = [s for s in in_range if self.log_radius(s) + s * rate < -_ROUNDING]
        if not usable:
            return None
        exponents, size = np.array(usable), self.start.size
        matrices = self.matrices(exponents) * np.exp(exponents * rate)[:, None, None]
        ends = np.linalg.solve(np.eye(size) - matrices, np.ones((len(usable), size, 1)))
        ends /= ends.min(axis=1, keepdims=True)
        for _ in range(200):  # each pass keeps v ≥ max(1, M·v), and lowers v
            ends = np.maximum(1, matrices @ ends)
        at_counts = functools.partial(_log_power, self.start, matrices, ends[..., 0])
        return lambda n: float(_between_counts(at_counts, np.full(len(usable), float(n))).min())

    def chernoff_information(self) -> float:
        """Return −min ln ρ(M) over 0 < s < 1."""
        from scipy.optimize import minimize_scalar

        if self.log_radius(0.5) == -math.inf:
            return math.inf
        inner = minimize_scalar(self.log_radius, bounds=(0, 1), options={"xatol": 1e-9}).fun
        return max(0.0, -min(inner, self.log_radius(0.0), self.log_radius(1.0)))
