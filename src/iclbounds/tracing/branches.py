"""A recorded graph, as the search for a certificate asks it: on discs, and by plain passes."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from iclbounds.approx.taylor.model import TaylorModel
from iclbounds.core.checks import Floats
from iclbounds.paths.cover import Enclosed, Noise
from iclbounds.tracing import kinks, rules
from iclbounds.tracing.graph import Graph, Step, differentiable_call
from iclbounds.tracing.noise import Jitter

# A remainder grows with each wide layer, and only a high order makes up for that. Each pair is the
# number of terms for a shallow graph, and how many more it takes for each decade of depth.
_SMOOTH_TERMS, _KINKED_TERMS = (14, 0.85), (6, 0.1)
_MOST_TERMS = 192
#: With more switches than this, the kinks and not the remainders keep the pieces short.
_FEW_SWITCHES = 100
#: A batch of discs has at most so many coefficients in one tensor, so that it stays in the cache.
_VALUES_PER_BATCH, _MOST_DISCS = 2**20, 128
_SEAM_TRIALS = 2


def _depth(graph: Graph) -> float:
    """Return the decades of the numbers of summands, along the graph's deepest chain of steps."""
    depths = {graph.t: 0.0}
    for step in graph.steps:
        before = max((depths[each] for each in step.inputs), default=0.0)
        depths[step] = before + math.log10(rules.n_summands(step))
    return depths[graph.output]


class GraphBranches:
    """The graph's first `count` outputs, of which the loss is the largest."""

    def __init__(self, graph: Graph, count: int, leaders: Mapping[float, int]) -> None:
        self._graph, self._count, self.leaders = graph, count, leaders
        self._jitter = Jitter(differentiable_call, graph.device, own_dtypes=False)
        kinked = (each for each in graph.steps if rules.name_of(each.operation) in rules.KINKS)
        has_many = sum(each.memo["n_used"] for each in kinked) > _FEW_SWITCHES
        self._least_terms, per_decade = _KINKED_TERMS if has_many else _SMOOTH_TERMS
        self._terms_for_depth = per_decade * _depth(graph)
        largest = self._n_terms(1) * max(math.prod(each.shape) for each in graph.steps)
        self.batch_size = min(_MOST_DISCS, max(2, _VALUES_PER_BATCH // largest)) if has_many else 1

    def _n_terms(self, spare: float) -> int:
        """Return how many terms reach a radius that is `spare` times less than the usual one.

        With K terms for the depth, a radius is about exp(−`_terms_for_depth`/K) of its limit.
        """
        usual = min(self._terms_for_depth, _MOST_TERMS - self._least_terms)
        fewer = usual / (1 + math.log(spare) * usual / max(1, self._terms_for_depth))
        return 8 * round((self._least_terms + fewer) / 8)  # the kernels take eight at a time

    def enclose(
        self, centers: Floats, radii: Floats, spare: float, deadline: float
    ) -> list[Enclosed]:
        """Return the outputs' model on each disc, or on a smaller one."""
        stretch = kinks.Stretch(len(centers))
        order = self._n_terms(spare if self.batch_size == 1 else 1) - 1
        apply = functools.partial(rules.apply, rules.Discs(centers, stretch))
        with torch.no_grad():
            found = self._graph.run(self._graph.variable(centers, radii, order), apply, deadline)
        models = rules.evaluated(found).mapped(lambda x: x[..., : self._count].cpu().numpy())
        n_flipping, enclosed = stretch.n_flipping(), []
        for i, center in enumerate(centers.tolist()):
            model = TaylorModel(models.coefficients[:, i], models.remainder[i], models.radius[i])
            ends = center - stretch.reach[0, i], center + stretch.reach[1, i]
            doubts = [
                self._seam_doubt(end, stretch.flipping_at(side, i))
                for side, end in enumerate(ends)
                if n_flipping[side, i] > 1 and 0 <= end <= 1
            ]
            enclosed.append(Enclosed(center, model, *ends, max(doubts, default=0.0)))
        return enclosed

    def _seam_doubt(self, t: float, flipping: dict[Step, list[tuple[int, float]]]) -> float:
        """Return how far the outputs move if each undecided entry moves by its rounding.

        Where several switches flip within rounding, no piece sees the states between them.
        """
        rng, plain = np.random.default_rng(0), self._graph.values(t)

        def call(scale: float, step: Step, *arguments: Any, **keywords: Any) -> torch.Tensor:
            result = step.call(*arguments, **keywords)
            if step not in flipping:
                return result
            places, doubts = np.transpose(flipping[step])
            moves = np.bincount(
                places.astype(int), doubts * rng.random(doubts.size), result.numel()
            )
            return result + scale * torch.as_tensor(moves).to(result).reshape(result.shape)

        trials = (functools.partial(call, scale) for scale in (1, -1) * _SEAM_TRIALS)
        moved = torch.stack([self._graph.values(t, each) - plain for each in trials])
        return moved[:, : self._count].nan_to_num(0.0).abs().max().item()

    def at(self, t: Floats) -> tuple[Floats, Floats]:
        """Return the outputs and the largest's derivative at each t, by plain passes."""
        return self._graph.values_and_slopes(t, self._count, differentiable_call)

    def noise(self, t: float, values: Floats, slope: float) -> Noise:
        """Measure the rounding of those."""
        branch = int(values.argmax())
        moved, (turned,) = self._graph.values_and_slopes([t], self._count, self._jitter, branch)
        return Noise(np.abs(moved - values).max(), abs(turned - slope))
