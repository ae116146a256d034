"""The exact predictor's error on many random prompts, at every number of demonstrations."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from iclbounds.bayes.predictor.formats import PromptFormat
from iclbounds.bayes.simulation.draws import PairSource
from iclbounds.bayes.tasks.family import Mixture
from iclbounds.bayes.tasks.row_sampler import RowSampler
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.threads import for_each_slice

MAX_OUTPUT_VALUES = 2**29
_MOST_PLAIN_VALUES = 2**19  # some 20 ms in NumPy, so not worth the wait for numba


@dataclass(frozen=True, repr=False)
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

    def __repr__(self) -> str:
        (n_prompts, n_sizes), means = self.error.shape, self.error[:, [0, -1]].mean(axis=0)
        return (
            f"<Simulation of {n_prompts:,} prompts: the mean error goes from {means[0]:.3g} at "
            f"N = 0 to {means[1]:.3g} at N = {n_sizes - 1:,}>"
        )


def empty_simulation(n_prompts: int, n_demos: int) -> Simulation:
    """Return a result to fill, if it is within the limit."""
    shape = n_prompts, n_demos + 1
    if math.prod(shape) > MAX_OUTPUT_VALUES:
        raise InputError(
            f"n_prompts × (n_demos + 1) must be at most 2^29 (8 GiB of results), got {shape}"
        )
    with checks.memory_for(f"a simulation of shape {shape}", 2 * math.prod(shape)):
        return Simulation(*np.empty((2, *shape)))


def simulate(
    source: PairSource,
    n_tasks: int,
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
    result = empty_simulation(n_prompts, n_demos)
    instructions = RowSampler(mixture.probs[None])
    each_step = format.varying or (format.repeated and count_repeats)
    compiled = result.error.size * max(4, n_tasks) > _MOST_PLAIN_VALUES
    entropy = rng.integers(2**63, size=2).tolist()

    def run(part: slice) -> None:
        stream, size = np.random.default_rng([*entropy, part.start]), part.stop - part.start
        items = np.empty((size, 1 + n_demos * (1 + each_step)), np.uint32)
        walk, start, chances = source.draw(stream, items[:, 1 :: 1 + each_step])
        drawn = instructions.draw(np.zeros(size, int), n_demos + 1 if format.varying else 1, stream)
        items[:, slice(None, None, 2) if each_step else slice(1)] = drawn + walk.n_pairs
        error, mass = result.error[part], result.log_wrong_mass[part]
        by_item = np.empty((2, *items.shape)) if each_step else (error, mass)
        walk.follow(start, chances, items, *by_item, compiled=compiled)
        if each_step:
            error[:], mass[:] = (each[:, ::2] for each in by_item)

    for_each_slice(run, n_prompts, source.prompts_per_slice(n_demos), workers)
    return result
