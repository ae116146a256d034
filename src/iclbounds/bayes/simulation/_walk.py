"""Follows the posterior through drawn prompts, one item at a time."""

from typing import Any

import numpy as np

from iclbounds.bayes.tasks.family import Mixture
from iclbounds.core import logs
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.tiers import LANES

_LONGEST_PERIOD = 128


class Walk:
    """The rivals' likelihood ratios for each item: the pairs that can occur, then instructions."""

    def __init__(self, pair_logs: Floats, truth: int, mixture: Mixture) -> None:
        self.n_pairs, self._truth = pair_logs.shape[1], truth
        items = np.hstack([pair_logs, mixture.log_likelihoods])
        self._ends_truth = items[truth] == -np.inf
        items -= np.where(self._ends_truth, 0, items[truth])
        self._log_ratios = self._of_rivals(items, -np.inf)
        self._largest = np.abs(self._log_ratios[np.isfinite(self._log_ratios)]).max(initial=1e-9)
        # The cap matters only where the period is 0, and the linear weights are never used.
        self._ratios = logs.exp(np.minimum(self._log_ratios, 300))

    def _of_rivals(self, table: Floats, fill: float) -> Floats:
        """Return the rivals' rows as columns, padded to whole vectors."""
        rivals = np.delete(table, self._truth, axis=0)
        out = np.full((rivals.shape[1], -(-len(rivals) // LANES) * LANES), fill)
        out[:, : len(rivals)] = rivals.T
        return out

    def follow(
        self,
        start: Floats,
        chances: Floats,
        items: Any,
        error: Floats,
        log_wrong_mass: Floats,
        *,
        compiled: bool,
    ) -> None:
        """Fill the results after each item. `start` and `chances` have a row for each task."""
        log_odds = self._of_rivals(start - start[self._truth], -np.inf)
        gaps = self._of_rivals(chances - chances[self._truth], 0.0)
        truth_ends = np.full(len(items), items.shape[1], np.uint32)
        if self._ends_truth.any():
            ends = self._ends_truth[items]
            np.copyto(truth_ends, ends.argmax(axis=1), "unsafe", ends.any(axis=1))
        method = self._compiled if compiled else self._plain
        if not method(log_odds, gaps, items, truth_ends, error, log_wrong_mass):
            raise InputError(
                "no task allows one of the simulated prompts: an instruction rules the true task "
                "out, and the rest of the prompt rules out every rival"
            )

    def _compiled(
        self, start: Floats, gaps: Floats, items: Any, truth_ends: Any, error: Floats, mass: Floats
    ) -> bool:
        from iclbounds.bayes.simulation import _kernels

        period = int(min(_LONGEST_PERIOD, _kernels.HEADROOM / self._largest))
        tables = self._log_ratios, self._ratios
        return _kernels.follow(start, gaps, *tables, items, truth_ends, period, error, mass)

    def _plain(
        self, start: Floats, gaps: Floats, items: Any, truth_ends: Any, error: Floats, mass: Floats
    ) -> bool:
        """Follow by cumulative sums: the kernel's reference, which also serves small jobs."""
        log_odds = start[:, None] + np.cumsum(self._log_ratios[items], axis=1)
        total = logs.log_total(log_odds)
        is_truth_out = np.arange(items.shape[1]) >= truth_ends[:, None]
        if (is_truth_out & (total == -np.inf)).any():
            return False
        mass[:] = np.where(is_truth_out, 0, -np.logaddexp(0, -total))
        shares = logs.exp(log_odds - np.where(total > -np.inf, total, 0)[..., None])
        error[:] = np.abs((shares * gaps[:, None]).sum(axis=2)) * logs.exp(mass)
        return True
