"""Tasks that are Markov chains. A pair is one transition."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iclbounds.bayes.tasks.divergence import kl_terms
from iclbounds.bayes.tasks.family import answer_gaps
from iclbounds.bayes.tasks.tables import Tables
from iclbounds.core import logs
from iclbounds.core.checks import Floats, Ints


def reachable(edges: NDArray[np.bool_], sources: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return which states some path leads to from `sources`, themselves included."""
    found, newest = sources.copy(), sources
    while newest.any():
        newest = edges[newest].any(axis=0) & ~found
        found |= newest
    return found


def _eliminated(table: Floats, add: np.ufunc, multiply: np.ufunc, divide: np.ufunc) -> Floats:
    """Remove the states from the last one down, in place, by a method that never subtracts."""
    for last in range(len(table) - 1, 0, -1):
        into, out_of, rest = table[:last, last], table[last, :last], table[:last, :last]
        divide(into, add.reduce(out_of), out=into)
        add(rest, multiply.outer(into, out_of), out=rest)
    return table


def _log_stationary(transitions: Floats) -> Floats:
    """Return the log of an irreducible chain's stationary law, whose range may pass float64."""
    try:
        with np.errstate(all="raise"):
            table = logs.log(_eliminated(transitions.copy(), np.add, np.multiply, np.divide))
    except FloatingPointError:  # logs are slower, and have the range
        table = _eliminated(logs.log(transitions), np.logaddexp, np.add, np.subtract)
    law = np.zeros(len(table))
    for state in range(1, len(table)):
        law[state] = logs.log_total(law[:state] + table[:state, state])
    return law - logs.log_total(law)


@dataclass(frozen=True)
class Chains(Tables):
    """`outputs` are the transitions. `inputs` are uniform, as a state is the last output."""

    start: Floats

    def visited(self, truth: int) -> NDArray[np.bool_]:
        """Return which states the true chain can be in."""
        return reachable(self.outputs[truth] > 0, self.start > 0)

    def kl(self, truth: int) -> Floats:
        """Return the long-run KL divergence of a transition, where the chain ends up worst."""
        from scipy.sparse.csgraph import connected_components

        own = self.outputs[truth]
        by_state = np.array([kl_terms(own, each).sum(axis=1) for each in self.outputs])
        classes = connected_components(own > 0, connection="strong")[1]
        rates = []
        for inside in (classes == each for each in np.unique(classes[self.visited(truth)])):
            if not own[inside][:, ~inside].any():
                log_law = _log_stationary(own[np.ix_(inside, inside)])
                rates.append(logs.log_total(logs.log(by_state[:, inside]) + log_law))
        return logs.exp(np.min(rates, axis=0))

    def log_ratio(self, truth: int, rival: int) -> Any:
        raise TypeError("a chain's transitions are dependent, so no one law gives their ratios")

    def query_logs(self, truth: int, query: Any = None) -> Floats:
        if query is not None:
            self.input_symbols.index(query)
        return np.zeros((len(self.prior), 1))

    def gaps(self, truth: int, query: Any = None) -> tuple[Floats, Floats]:
        """Return the gaps that hold at every state, since the chain chooses the query."""
        largest, shared = answer_gaps(self.outputs[:, self.visited(truth)], truth)
        return largest.max(axis=0, keepdims=True), shared.min(keepdims=True)

    def _rows_of(self, tasks: slice) -> Floats:
        return self.outputs[tasks].reshape(-1, self.start.size)

    def draw(self, tasks: Ints, length: int, rng: Any) -> tuple[Ints, Ints]:
        sampler, rows = self._sampler_for(tasks)
        first = rng.choice(self.start.size, len(tasks), p=self.start)
        outputs = sampler.walk(rows * self.start.size, first, length, rng)
        return np.column_stack([first, outputs[:, :-1]]), outputs
