"""The rivals of a true task: where each starts, how it falls behind, and what error it can add."""

from typing import Any

import numpy as np

from iclbounds.bayes.demos.chain_rival import HORIZON, ChainRival
from iclbounds.bayes.demos.ville import Race, Rival
from iclbounds.bayes.latent import LatentTaskModel, family_of
from iclbounds.bayes.tasks.chains import Chains
from iclbounds.bayes.tasks.family import Mixture
from iclbounds.bayes.tasks.log_ratio import FiniteRatio
from iclbounds.core import logs
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError, NoConvergenceError

_HORIZON_ROUNDING = 1e-3  # of a bound's log, after so many transitions


class Rivals:
    """All rivals, under one kind of prompt. Each table has a row for each distinct query.

    Attributes
    ----------
    each : list of Rival
    log_odds : ndarray
        ln A_t, with a column for each rival.
    gaps : ndarray
        g_t, such that the quantity in question is at most Σ_t g_t·p(t | z). For the wrong mass it
        is 1. For the error it is the most by which the rival misjudges an answer's probability.
    shared_gaps : ndarray
        One column, g, such that the quantity is at least g times the wrong mass.
    """

    def __init__(
        self,
        model: LatentTaskModel,
        true_task: Any,
        of: str,
        instruction: Any = None,
        instruction_probs: Any = None,
        query: Any = None,
        *,
        all_queries: bool = False,
    ) -> None:
        family, truth = self._family, self._truth = family_of(model, true_task)
        size, others = len(family.prior), family.rivals(truth)
        if all_queries and query is not None:
            raise InputError("give query or all_queries=True, not both")
        if instruction is not None and instruction_probs is not None:
            raise InputError(
                "give instruction (shown once) or instruction_probs (drawn each time), not both"
            )
        self._all_queries = all_queries
        self._mixture = Mixture((), np.ones(1), np.zeros((size, 1)))
        if instruction_probs is not None:
            self._mixture = family.mixture(instruction_probs)
        fixed = 0.0 if instruction is None else family.instruction_logs([instruction])
        start = np.log(family.prior)[:, None] + fixed + family.query_logs(truth, query)
        log_probs, drawn = np.log(self._mixture.probs), self._mixture.log_likelihoods
        for table in (start, drawn):
            self._refuse_to_rule_out_truth(table)
        self.are_chains = isinstance(family, Chains)
        if self.are_chains and query is not None:
            raise InputError(
                "a MarkovModel takes no query=: its query is the chain's last state, and the "
                "guarantee covers every state"
            )
        self.each = [
            ChainRival(family, truth, t)
            if isinstance(family, Chains)
            else Rival(family.log_ratio(truth, t), FiniteRatio(log_probs, drawn[t] - drawn[truth]))
            for t in others
        ]
        log_odds = (start - start[truth])[others].T
        gaps, shared = np.ones_like(log_odds), np.ones(len(log_odds))
        if of != "wrong_mass":
            gaps, shared = family.gaps(truth, query)
        distinct = np.unique(np.column_stack([log_odds, gaps, shared]), axis=0)
        self.log_odds, self.gaps, self.shared_gaps = np.hsplit(distinct, [len(others), -1])

    def _refuse_to_rule_out_truth(self, table: Floats) -> None:
        labels, truth = self._family.tasks.labels, self._truth
        if np.isneginf(table[truth]).any():
            column = table[:, table[truth].argmin()]
            winner = f", in favour of {labels[column.argmax()]!r}" if column.max() > -np.inf else ""
            raise NoConvergenceError(
                "no number of demonstrations suffices: an instruction or the query rules out the "
                f"true task {labels[truth]!r}{winner}"
            )

    @property
    def stay(self) -> Any:
        """For each rival, whether it fails to fall behind."""
        return np.array([not rival.loses for rival in self.each])

    def no_convergence(self, *, is_certain: bool) -> NoConvergenceError:
        """Return the error that names the rival which does best, of those not ruled out."""
        places = np.array(self._family.rivals(self._truth))
        places = places[self.stay & (self.log_odds > -np.inf).any(axis=0)]
        drift = self._family.drift(self._truth, self._mixture)
        worst = places[drift[places].argmin()]
        if self.are_chains:
            return NoConvergenceError(
                "no number of demonstrations is known to suffice: the true chain can end up among "
                f"states where the rival task {self._family.tasks.labels[worst]!r} agrees with it "
                "up to rounding, and the odds that it then keeps may be too large"
            )
        is_certain = is_certain and drift[worst] <= 0  # any positive drift suffices in the end
        return NoConvergenceError(
            f"no number of demonstrations {'suffices' if is_certain else 'is known to suffice'}: "
            f"the rival task {self._family.tasks.labels[worst]!r} "
            f"{'wins' if drift[worst] < 0 else 'never falls behind by more than rounding'}, "
            f"with a drift of {drift[worst]:.3g} per demonstration"
        )

    def covered(self, table: Floats) -> Floats:
        """Return a table's rows or, if all queries are covered at once, each rival's largest."""
        return table.max(axis=0, keepdims=True) if self._all_queries else table

    def races(self, log_weights: Floats) -> list[Race]:
        """Return races of the weighted odds, one for each query, the likely worst first."""
        starts = np.unique(self.covered(self.log_odds + log_weights), axis=0)
        if not self.are_chains and (self.stay & (starts > -np.inf)).any():
            # A rival that does no harm may outrun the one that would.
            is_certain = not (self.stay & (starts == -np.inf)).any() or self.gaps.min() == 1
            raise self.no_convergence(is_certain=is_certain)
        return [Race(self.each, row) for row in sorted(starts, key=lambda row: -row.max())]

    def races_to_one(self, gaps: Floats, tolerance: float, log_delta: float) -> list[Race]:
        """Return races that must pass 1 for Σ_t gaps_t·p(t | z) to pass `tolerance`.

        With the odds b_t, that sum is Σ gaps_t·b_t/(1 + Σ b_t). It is within the tolerance if
        Σ b_t·(gaps_t − tol)/tol ≤ 1, and terms below 0 only help. From some N on, each race
        passes 1 with a chance of at most δ.
        """
        races = self.races(logs.log(np.maximum(gaps - tolerance, 0)) - np.log(tolerance))
        for race in races:
            if not all(rival.loses for rival, _ in race.runners):
                self.refuse_lasting(race.log_failure(HORIZON) - log_delta)
        return races

    def refuse_lasting(self, log_excess: float) -> None:
        """Refuse chains whose bound, over its target, is not clearly below 1 at the `HORIZON`."""
        if log_excess > -_HORIZON_ROUNDING:
            raise self.no_convergence(is_certain=False)
