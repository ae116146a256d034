"""The forward algorithm on a mixture of hidden Markov models, at every position of a batch."""

import math
from typing import NamedTuple

import numpy as np

from iclbounds.bayes.predictor.batch_posterior import tasks_last
from iclbounds.core import logs
from iclbounds.core.checks import Floats, Ints
from iclbounds.core.errors import InputError
from iclbounds.core.threads import for_each_slice, worker_count
from iclbounds.core.tiers import wants_kernels

_KERNEL = "iclbounds.bayes.predictor._forward_kernel"
_VALUES_PER_BLOCK, _PRODUCTS_PER_SLICE = 2**16, 2**22
_CALLS_PER_POSITION = 60  # of NumPy, in `_in_logs`
_SMALLEST_NORMAL = 1e-300


class HiddenChains(NamedTuple):
    """The tables of the mixture. The last two have a matrix for each task."""

    prior: Floats
    start: Floats
    transitions: Floats
    emissions: Floats

    @property
    def products_per_position(self) -> int:
        """The cost of one step of every task's filter."""
        return self.transitions.size + self.emissions.size


def next_symbol_probs(chains: HiddenChains, symbols: Ints, tasks: Ints | None = None) -> Floats:
    """Return the next symbol's distribution after each one, with each prompt's task if given."""
    out = np.empty((*symbols.shape, chains.emissions.shape[2]))
    known = np.full(len(symbols), -1) if tasks is None else tasks
    is_open = np.ones(len(symbols), bool)
    n_values = len(symbols) * chains.products_per_position
    if wants_kernels(_KERNEL, _CALLS_PER_POSITION * symbols.shape[1], n_values):
        _by_kernel(chains, symbols, known, out, is_open)
    left, size = np.flatnonzero(is_open), _VALUES_PER_BLOCK // chains.products_per_position + 1
    for first in range(0, left.size, size):
        _in_logs(chains, symbols, known, left[first : first + size], out)
    return out


def _log_weights(chains: HiddenChains, known: Ints) -> Floats:
    """Return each prompt's log-prior over the tasks. `known` has its task, or −1."""
    is_allowed = (known[:, None] < 0) | (known[:, None] == np.arange(chains.prior.size))
    return np.where(is_allowed, np.log(chains.prior), -np.inf)


def _by_kernel(
    chains: HiddenChains, symbols: Ints, known: Ints, out: Floats, is_open: np.ndarray
) -> None:
    """Fill `out` by plain products, and leave open each prompt on which they could underflow."""
    from iclbounds.bayes.predictor._forward_kernel import predict

    # From a state this likely, a symbol, a transition and the next symbol stay a normal float.
    tables = chains.emissions, chains.transitions, chains.emissions
    log_least = math.log(_SMALLEST_NORMAL) - sum(np.log(each[each > 0].min()) for each in tables)
    least = float(logs.exp(log_least))
    if least > chains.start[chains.start > 0].min():
        return
    ahead = np.concatenate([chains.transitions, chains.transitions @ chains.emissions], axis=2)
    steps = tasks_last(np.pad(ahead, ((0, 0), (0, 0), (0, -ahead.shape[2] % 4))).mT)
    emitted = tasks_last(chains.emissions.mT)

    def run(rows: slice) -> None:
        weights, own = _log_weights(chains, known[rows]), np.ascontiguousarray(symbols[rows])
        predict(weights, chains.start, steps, emitted, least, own, out[rows], is_open[rows])

    size = _PRODUCTS_PER_SLICE // (symbols.shape[1] * chains.products_per_position) + 1
    for_each_slice(run, len(symbols), size, worker_count(None))


def _in_logs(chains: HiddenChains, symbols: Ints, known: Ints, rows: Ints, out: Floats) -> None:
    """Fill these rows of `out` from ln p(task, state | symbols), which cannot underflow."""
    moves, emitted = logs.log(chains.transitions.mT), logs.log(chains.emissions.transpose(2, 0, 1))
    joint = _log_weights(chains, known[rows])[..., None] + logs.log(chains.start)
    for n in range(symbols.shape[1]):
        joint += emitted[symbols[rows, n]]
        totals = logs.log_total(joint.reshape(len(rows), -1))
        if totals.min() == -np.inf:
            row = rows[totals.argmin()]
            subject = "every task of this model" if known[row] < 0 else "its own task"
            raise InputError(
                f"prompt {row} of the batch has probability 0 under {subject}, from position {n} on"
            )
        joint = logs.log_total((joint - totals[:, None, None])[:, :, None] + moves)
        out[rows, n] = np.einsum("pts,tsv->pv", logs.exp(joint), chains.emissions)
