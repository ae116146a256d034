"""Hypothesis strategies for the paper's objects.

Numbers lie on binary grids, so that a counterexample is short and exact in float64.
"""

import math
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from iclbounds.bayes.latent import family_of
from iclbounds.bayes.model import TaskModel
from iclbounds.bayes.predictor.formats import as_format, mixture_for, prompt_in
from iclbounds.core import checks
from iclbounds.core.prompt import Prompt
from iclbounds.verify._objects import AttentionHead, LinearRollout, LipschitzFunction, Polynomial

__all__ = [
    "AttentionHead",
    "LinearRollout",
    "LipschitzFunction",
    "Polynomial",
    "attention_heads",
    "interval_unions",
    "lipschitz_functions",
    "numbers",
    "polynomials",
    "prompts",
    "rollouts",
    "task_models",
]

_STEPS = 16


def numbers(low: float, high: float) -> SearchStrategy[float]:
    """Draw multiples of 1/16 from [low, high], favouring the ends, where bounds are tight.

    Examples
    --------
    >>> from hypothesis import find
    >>> from iclbounds.verify import strategies
    >>> find(strategies.numbers(0, 1), lambda x: 0.7 < x < 0.8)
    0.75
    """
    first = math.ceil(checks.real("low", low) * _STEPS)
    last = math.floor(checks.real("high", high, checks.Interval(first / _STEPS, math.inf)) * _STEPS)
    return (st.integers(first, last) | st.sampled_from([first, last])).map(lambda k: k / _STEPS)


def _tuples(item: SearchStrategy[Any], least: int, most: int) -> SearchStrategy[tuple[Any, ...]]:
    return st.lists(item, min_size=least, max_size=most).map(tuple)


def lipschitz_functions(*, max_knots: int = 3) -> SearchStrategy[LipschitzFunction]:
    """Draw piecewise linear functions from [0, 1] to [0, 1], with up to `max_knots` corners.

    Each is callable, and has ``.lipschitz`` and ``.maximum(intervals)``.

    Examples
    --------
    >>> from hypothesis import find
    >>> from iclbounds.verify import strategies
    >>> find(strategies.lipschitz_functions(), lambda f: f(1) == 1 and f(0) == 0).lipschitz
    1.0
    """
    height = numbers(0, 1) | st.just(0.0)  # a loss is often 0 over a whole stretch
    corners = st.dictionaries(
        numbers(1 / 16, 15 / 16), height, max_size=checks.count("max_knots", max_knots)
    )

    def joined(start: float, end: float, inner: dict[float, float]) -> LipschitzFunction:
        return LipschitzFunction(
            *zip((0.0, start), *sorted(inner.items()), (1.0, end), strict=True)
        )

    return st.builds(joined, height, height, corners)


def polynomials(*, max_degree: int = 4) -> SearchStrategy[Polynomial]:
    """Draw polynomials by their values, within ±1, at the extreme points of T_n on [−1, 1].

    T_n itself is among them. Each is callable, and has ``.degree``, ``.derivative()`` and
    ``.maximum(intervals)``, of its absolute value.

    Examples
    --------
    >>> from hypothesis import find
    >>> from iclbounds.verify import strategies
    >>> find(strategies.polynomials(), lambda p: p(1) == 1 and p(-1) == -1).coefficients
    (0.0, 1.0)
    """

    def through(values: tuple[float, ...]) -> Polynomial:
        nodes = np.cos(np.linspace(np.pi, 0, len(values)))
        exact = np.linalg.solve(np.vander(nodes, increasing=True), values)
        return Polynomial(tuple((np.round(exact * 2**30) / 2**30 + 0.0).tolist()))

    return _tuples(numbers(-1, 1), 2, checks.count("max_degree", max_degree, 1) + 1).map(through)


def interval_unions(*, max_pieces: int = 3) -> SearchStrategy[tuple[tuple[float, float], ...]]:
    """Draw disjoint intervals of [0, 1] in rising order, as (start, end) pairs.

    Examples
    --------
    >>> from hypothesis import find
    >>> from iclbounds.verify import strategies
    >>> len(find(strategies.interval_unions(), lambda pieces: len(pieces) > 1))
    2
    """
    most = 2 * checks.count("max_pieces", max_pieces, 1)
    ends = st.lists(numbers(0, 1), min_size=2, max_size=most, unique=True).map(sorted)
    return ends.map(lambda x: tuple(zip(x[::2], x[1::2], strict=False)))


def task_models(*, max_tasks: int = 3, noise_free: bool = False) -> SearchStrategy[TaskModel]:
    """Draw task models with two inputs and two outputs.

    Instruction t is the correct one for task t (Eq. 18). With `noise_free`, each task is a
    function (Eq. 16), so there are at most four.

    Examples
    --------
    >>> from hypothesis import find
    >>> from iclbounds.verify import strategies
    >>> find(strategies.task_models(), lambda model: True)
    <TaskModel: 2 tasks, 2 inputs, 2 outputs>
    """
    share = numbers(1 / 16, 15 / 16)
    chance = st.sampled_from([0.0, 1.0]) if noise_free else share
    tasks = st.lists(
        st.tuples(share, share, chance, chance),
        min_size=2,
        max_size=checks.count("max_tasks", max_tasks, 2),
        unique_by=lambda task: task[2:],
    )

    def build(rows: list[tuple[float, ...]], clarity: float) -> TaskModel:
        table, size = np.array(rows), len(rows)
        both = np.stack([1 - table, table], axis=-1)
        return TaskModel(
            prior=table[:, 0] / table[:, 0].sum(),
            inputs=both[:, 1],
            outputs=both[:, 2:],
            instructions=clarity * np.eye(size) + (1 - clarity) / size,
        )

    return st.builds(build, tasks, share)


def prompts(
    model: TaskModel, format: int, *, true_task: Any = 0, max_demos: int = 6
) -> SearchStrategy[Prompt]:
    """Draw prompts in one of the formats of Eqs. 19 to 24: any that the true task allows.

    Examples
    --------
    >>> import iclbounds as ib
    >>> from hypothesis import find
    >>> from iclbounds.verify import strategies
    >>> model = ib.TaskModel.arithmetic()
    >>> find(strategies.prompts(model, 4, true_task="add"), lambda prompt: True).instruction
    '-'
    """
    checks.instance("model", model, TaskModel)
    family, truth = family_of(model, true_task)
    kind = as_format(format)
    instruction = st.sampled_from(mixture_for(family, truth, kind, None).instructions)
    possible = np.argwhere(model.inputs[truth, :, None] * model.outputs[truth])
    pair = st.sampled_from([(model.input_labels[x], model.output_labels[y]) for x, y in possible])

    def build(items: tuple[Any, ...]) -> Prompt:
        return prompt_in(kind, *zip(*items, strict=True))

    most = checks.count("max_demos", max_demos) + 1
    return _tuples(st.tuples(pair, instruction), 1, most).map(build)


def rollouts(*, max_steps: int = 4) -> SearchStrategy[LinearRollout]:
    """Draw linear rollouts (Eq. 69) of two steps or more.

    Each has ``.run()``, which returns the real drift and end-to-end error, ``.slope`` (L* up to its
    sign), ``.errors``, and ``.recursion``, the arguments of `iclbounds.cot_drift`.

    Examples
    --------
    >>> from hypothesis import find
    >>> from iclbounds.verify import strategies
    >>> len(find(strategies.rollouts(), lambda rollout: rollout.run()[0] > 0).errors)
    2
    """
    factor, error = numbers(-2, 2), numbers(-1, 1)

    def build(steps: tuple[Any, ...], slope: float, last: float) -> LinearRollout:
        keeps, gains, errors = zip(*steps, strict=True)
        return LinearRollout(keeps, gains, slope, (*errors, last))

    most = checks.count("max_steps", max_steps, 2) - 1
    return st.builds(build, _tuples(st.tuples(factor, factor, error), 1, most), factor, error)


def attention_heads(*, max_tokens: int = 3, dim: int = 2) -> SearchStrategy[AttentionHead]:
    """Draw the scores and `dim`-dimensional values of one query's tokens and pads (Eq. 56).

    Each has ``.scores``, ``.pad_scores``, ``.value_norm``, and ``.change()``, the real effect of
    the pads.

    Examples
    --------
    >>> from hypothesis import find
    >>> from iclbounds.verify import strategies
    >>> find(strategies.attention_heads(), lambda head: head.change() > 0).scores
    (0.0,)
    """
    size = checks.count("dim", dim, 1)
    token = st.tuples(numbers(-4, 4), _tuples(numbers(-1, 1), size, size))
    tokens = _tuples(token, 1, checks.count("max_tokens", max_tokens, 1))
    return st.builds(
        lambda own, pads: AttentionHead(*zip(*own, strict=True), *zip(*pads, strict=True)),
        tokens,
        tokens,
    )
