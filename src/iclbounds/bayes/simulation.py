"""The exact predictor's error on many random prompts, at every number of demonstrations."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from iclbounds.bayes._tables import Mixture, Tables
from iclbounds.bayes.formats import PromptFormat
from iclbounds.core import checks, logs
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.threads import for_each_slice

MAX_OUTPUT_VALUES = 2**29
_VALUES_A_SLICE = 2**16
_LONGEST_PERIOD = 64


@dataclass(frozen=True)
class Simulation:
    """The result of `TaskModel.simulate`. Column N is the prompt cut to N demonstrations.

    Attributes
    ----------
    error : ndarray
        The left side of Eq. 27, of shape (n_prompts, n_demos + 1).
    log_wrong_mass : ndarray
        The log of the posterior mass on wrong tasks, of the same shape.
    """

    error: Floats
    log_wrong_mass: Floats


class _Sampler:
    """Draws indices with given probabilities, in constant time each."""

    def __init__(self, probs: Floats) -> None:
        self._cumulative = np.append(np.cumsum(probs[:-1]), np.inf)
        cells = 2 ** min(20, max(10, probs.size.bit_length() + 4))
        edges = np.arange(cells) / cells
        self._guide = np.searchsorted(self._cumulative, edges, side="right").astype(np.uint32)

    def __call__(self, rng: Any, *shape: int) -> Any:
        from iclbounds.bayes._kernels import draw

        return draw(self._cumulative, self._guide, rng.random(shape).ravel()).reshape(shape)


class Walk:
    """The rivals' likelihood ratios for each item: the pairs that can occur, then instructions."""

    def __init__(self, tables: Tables, truth: int, mixture: Mixture) -> None:
        self.pairs = tables.possible_pairs(truth)
        self._tables, self._truth = tables, truth
        items = np.hstack([tables.log_joint(self.pairs), mixture.log_likelihoods])
        self._ends_truth = items[truth] == -np.inf
        items -= np.where(self._ends_truth, 0, items[truth])
        self._log_ratios = self._of_rivals(items, -np.inf)
        self._largest = np.abs(self._log_ratios[np.isfinite(self._log_ratios)]).max(initial=1e-9)
        # The cap matters only where the period is 0, and the linear weights are never used.
        self._ratios = logs.exp(np.minimum(self._log_ratios, 300))

    def _of_rivals(self, table: Floats, fill: float) -> Floats:
        """Return the rivals' rows as columns, padded to whole vectors."""
        rivals = np.delete(table, self._truth, axis=0)
        out = np.full((rivals.shape[1], -(-len(rivals) // 4) * 4), fill)
        out[:, : len(rivals)] = rivals.T
        return out

    def follow(self, queries: Any, items: Any, error: Floats, log_wrong_mass: Floats) -> None:
        """Fill the results for prompts whose last pair is `queries`."""
        from iclbounds.bayes import _kernels

        tables, truth = self._tables, self._truth
        x, y = np.divmod(self.pairs[queries], tables.outputs.shape[2])
        start = np.log(tables.prior)[:, None] + logs.log(tables.inputs[:, x])
        chances = tables.outputs[:, x, y]
        items_a_step = (items.shape[1] - 1) // max(1, error.shape[1] - 1)
        period = int(
            min(_LONGEST_PERIOD, _kernels.HEADROOM / (self._largest * max(1, items_a_step)))
        )
        factors = np.empty_like(error)
        if not _kernels.follow(
            self._of_rivals(start - start[truth], -np.inf),
            self._of_rivals(chances - chances[truth], 0.0),
            self._log_ratios,
            self._ratios,
            self._ends_truth,
            items,
            items_a_step,
            period,
            error,
            log_wrong_mass,
            factors,
        ):
            raise InputError(
                "no task allows one of the simulated prompts: an instruction rules the true task "
                "out, and the rest of the prompt rules out every rival"
            )
        log_wrong_mass += np.log(factors, out=factors)


def simulate(
    tables: Tables,
    truth: int,
    format: PromptFormat,
    mixture: Mixture,
    *,
    n_demos: int,
    n_prompts: int,
    count_repeats: bool,
    rng: Any,
    workers: int,
) -> Simulation:
    """Draw prompts in slices, each with its own random stream, and follow them."""
    shape = n_prompts, n_demos + 1
    if n_prompts * (n_demos + 1) > MAX_OUTPUT_VALUES:
        raise InputError(
            f"n_prompts × (n_demos + 1) must be at most 2^29 (8 GiB of results), got {shape}"
        )
    with checks.memory_for(f"a simulation of shape {shape}", 2 * math.prod(shape)):
        result = Simulation(np.empty(shape), np.empty(shape))
    with checks.memory_for("a simulation of this model", tables.outputs.size):
        walk = Walk(tables, truth, mixture)
        pairs = _Sampler(np.exp(tables.log_joint(walk.pairs, truth)))
    instructions = _Sampler(mixture.probs)
    each_step = format.varying or (format.repeated and count_repeats)
    entropy = rng.integers(2**63, size=2).tolist()

    def run(part: slice) -> None:
        stream, size = np.random.default_rng([*entropy, part.start]), part.stop - part.start
        queries = pairs(stream, size)
        items = np.empty((size, 1 + n_demos * (1 + each_step)), np.uint32)
        items[:, 1 :: 1 + each_step] = pairs(stream, size, n_demos)
        drawn = instructions(stream, size, n_demos + 1 if format.varying else 1) + walk.pairs.size
        items[:, slice(None, None, 2) if each_step else slice(1)] = drawn
        walk.follow(queries, items, result.error[part], result.log_wrong_mass[part])

    per_slice = max(1, _VALUES_A_SLICE // max(n_demos + 1, len(tables.prior)))
    for_each_slice(run, n_prompts, per_slice, workers)
    return result
