"""Hypothesis strategies for the paper's objects.

Each reaches the whole of its range: the ends, every decade between them, and every size up to its
`max_` argument. A counterexample shrinks towards multiples of 1/16, which are short and exact.
"""

import itertools
import math
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy
from mpmath import mp

from iclbounds.bayes.latent import family_of
from iclbounds.bayes.model import TaskModel
from iclbounds.bayes.predictor.formats import as_format, mixture_for, prompt_in
from iclbounds.core import checks
from iclbounds.core.prompt import Prompt
from iclbounds.verify._objects import AttentionHead, LinearRollout, LipschitzFunction, Polynomial
from iclbounds.verify._ranges import (
    MOST_DRAWN,
    TINY,
    distinct_points,
    reals,
    sequences,
    sixteenths,
    whole_numbers,
)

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

_BELOW_ONE = math.nextafter(1, 0)
# The product of a prior, an input's and an output's probability then stays inside float64.
_LEAST_PROBABILITY = 1e-100
# Tasks any closer could not be told apart (Assumption 4.1), nor could instructions (Eq. 18).
_LEAST_GAP = 1e-9
# Past it, float64 loses most digits of a polynomial's values in the basis of powers.
_LAST_FLOAT_DEGREE = 16


def numbers(low: float, high: float) -> SearchStrategy[float]:
    """Draw from [low, high]: both ends, numbers just inside them, and every order of magnitude.

    Near 0 the magnitudes go down to 1e-300. Other draws are spread evenly, or are multiples of
    1/16.

    Examples
    --------
    >>> from hypothesis import find
    >>> from iclbounds.verify import strategies
    >>> find(strategies.numbers(0.001, 0.1), lambda x: x <= 0.001)
    0.001
    """
    start = checks.real("low", low)
    return reals(start, checks.real("high", high, checks.Interval(start, math.inf, "[)")))


def lipschitz_functions(*, max_knots: int = 3) -> SearchStrategy[LipschitzFunction]:
    """Draw piecewise linear functions from [0, 1] to [0, 1], with up to `max_knots` corners.

    Corners may lie next to each other or to an end, so slopes have any magnitude up to 1e300.
    Each is callable, and has ``.lipschitz`` and ``.maximum(intervals)``.

    Examples
    --------
    >>> from hypothesis import find
    >>> from iclbounds.verify import strategies
    >>> find(strategies.lipschitz_functions(), lambda f: f(1) == 1 and f(0) == 0).lipschitz
    1.0
    """
    counts = whole_numbers(0, checks.count("max_knots", max_knots))

    @st.composite
    def function(draw: st.DrawFn, corners: Any, height: Any) -> LipschitzFunction:
        knots = (0.0, *draw(corners), 1.0)
        # A loss is often 0 over a whole stretch from the anchor.
        flat = draw(st.integers(1, len(knots) - 1)) if draw(st.booleans()) else 0
        pattern = [draw(height) for _ in range(min(len(knots) - flat, MOST_DRAWN))]
        values = itertools.islice(itertools.cycle(pattern), len(knots) - flat)
        return LipschitzFunction(knots, (0.0,) * flat + tuple(values))

    # One steep piece would set the constant of nearly every function, so it is drawn apart.
    gentle = function(distinct_points(sixteenths(1 / 16, 15 / 16), counts), sixteenths(0, 1))
    steep = function(distinct_points(numbers(TINY, _BELOW_ONE), counts), numbers(0, 1))
    faint = st.builds(_scaled, gentle, numbers(1e-100, 1e-2))
    return st.one_of(gentle, steep, faint)


def _scaled(f: LipschitzFunction, factor: float) -> LipschitzFunction:
    return f._replace(values=tuple(factor * value for value in f.values))


def _through(values: tuple[float, ...]) -> Polynomial:
    """Return the polynomial with these values at the extreme points of T_n, from 1 to −1."""
    degree = len(values) - 1
    with mp.workdps(60 + degree):
        cosines = [mp.cospi(mp.mpf(k) / degree) for k in range(2 * degree)]
        weighted = [mp.mpf(values[0]) / 2, *values[1:-1], mp.mpf(values[-1]) / 2]
        noise = max(map(abs, values)) * mp.eps * 1e10
        series = []
        for k in range(degree + 1):  # the discrete cosine transform gives the weight of T_k
            total = mp.fdot(weighted, [cosines[j * k % len(cosines)] for j in range(degree + 1)])
            series.append(total * (abs(total) > noise) * (2 if 0 < k < degree else 1) / degree)
        powers = list(np.polynomial.chebyshev.cheb2poly(series))
    powers += [mp.zero] * (len(values) - len(powers))
    return Polynomial(tuple(map(float, powers) if degree <= _LAST_FLOAT_DEGREE else powers))


def polynomials(*, max_degree: int = 4) -> SearchStrategy[Polynomial]:
    """Draw polynomials by their values, within ±1, at the extreme points of T_n on [−1, 1].

    T_n itself is among them. Each is callable, and has ``.degree``, ``.derivative()`` and
    ``.maximum(intervals)``, of its absolute value.

    Examples
    --------
    >>> from hypothesis import find
    >>> from iclbounds.verify import strategies
    >>> find(strategies.polynomials(), lambda p: p.coefficients[-1] == 8).coefficients
    (1.0, 0.0, -8.0, 0.0, 8.0)
    """
    most = checks.count("max_degree", max_degree, 1) + 1
    # T_n is the extreme case of every inequality on polynomials, and too rare among all.
    alternating = st.builds(
        lambda length, sign: tuple(sign * (-1) ** k for k in range(length)),
        whole_numbers(2, most),
        st.sampled_from([1.0, -1.0]),
    )
    return (sequences(numbers(-1, 1), 2, most) | alternating).map(_through)


def interval_unions(*, max_pieces: int = 3) -> SearchStrategy[tuple[tuple[float, float], ...]]:
    """Draw disjoint intervals of [0, 1] in rising order, as (start, end) pairs.

    Examples
    --------
    >>> from hypothesis import find
    >>> from iclbounds.verify import strategies
    >>> len(find(strategies.interval_unions(), lambda pieces: len(pieces) > 1))
    2
    """
    pieces = whole_numbers(1, checks.count("max_pieces", max_pieces, 1))
    ends = distinct_points(numbers(0, 1), pieces.map(lambda count: 2 * count))
    return ends.map(lambda x: tuple(zip(x[::2], x[1::2], strict=True)))


def _pair(rare: float, is_second: bool) -> tuple[float, float]:
    """Return two probabilities. Drawing the smaller lets either be far below the rounding of 1."""
    return (1 - rare, rare) if is_second else (rare, 1 - rare)


def _are_apart(outputs: Any) -> bool:
    """Return whether each task's outputs differ from those of every other."""
    logs = np.log(np.maximum(outputs, TINY)).reshape(len(outputs), -1)
    return len(np.unique(np.round(logs / _LEAST_GAP) + 0.0, axis=0)) == len(outputs)


def task_models(*, max_tasks: int = 3, noise_free: bool = False) -> SearchStrategy[TaskModel]:
    """Draw task models with two inputs and two outputs.

    Every probability is positive, and may be as small as 1e-100. Instruction t is the correct one
    for task t (Eq. 18). With `noise_free`, each task is a function (Eq. 16), so there are at most
    four.

    Examples
    --------
    >>> from hypothesis import find
    >>> from iclbounds.verify import strategies
    >>> find(strategies.task_models(max_tasks=2), lambda model: True)
    <TaskModel: 2 tasks, 2 inputs, 2 outputs>
    """
    most = checks.count("max_tasks", max_tasks, 2)
    checks.flag("noise_free", noise_free)
    sizes = whole_numbers(2, min(most, 4) if noise_free else most)
    weight, confusion = numbers(_LEAST_PROBABILITY, 1), numbers(_LEAST_PROBABILITY, 1 - _LEAST_GAP)
    pair = st.builds(_pair, numbers(_LEAST_PROBABILITY, 0.5), st.booleans())
    functions = st.permutations([np.eye(2)[[a, b]] for a in (0, 1) for b in (0, 1)])

    @st.composite
    def model(draw: st.DrawFn) -> TaskModel:
        size = draw(sizes)
        prior = np.array(draw(sequences(weight, size, size)))
        inputs = draw(sequences(pair, size, size))
        if noise_free:
            outputs = np.array(draw(functions)[:size])
        else:
            outputs = np.array(draw(sequences(st.tuples(pair, pair), size, size)))
            if not _are_apart(outputs):
                outputs[:, 0] = [_pair(k / (size + 1), True) for k in range(1, size + 1)]
        unclear = draw(confusion)
        return TaskModel(
            prior=prior / prior.sum(),
            inputs=inputs,
            outputs=outputs,
            instructions=(1 - unclear) * np.eye(size) + unclear / size,
        )

    return model()


def prompts(
    model: TaskModel, format: int, *, true_task: Any = 0, max_demos: int = 6
) -> SearchStrategy[Prompt]:
    """Draw prompts in a format of Eqs. 19 to 24, with up to `max_demos` demonstrations.

    Any pair that the true task allows may appear, however unlikely, and so may a run of one pair.

    Examples
    --------
    >>> import iclbounds as ib
    >>> from hypothesis import find
    >>> from iclbounds.verify import strategies
    >>> model = ib.TaskModel.arithmetic()
    >>> find(strategies.prompts(model, 4, true_task="add"), lambda prompt: True).repeat
    True
    """
    checks.instance("model", model, TaskModel)
    family, truth = family_of(model, true_task)
    kind = as_format(format)
    instruction = st.sampled_from(mixture_for(family, truth, kind, None).instructions)
    possible = np.argwhere((model.inputs[truth, :, None] > 0) & (model.outputs[truth] > 0))
    pair = whole_numbers(0, len(possible) - 1).map(
        lambda k: (model.input_labels[possible[k, 0]], model.output_labels[possible[k, 1]])
    )

    def build(items: tuple[Any, ...]) -> Prompt:
        return prompt_in(kind, *zip(*items, strict=True))

    most = checks.count("max_demos", max_demos) + 1
    return sequences(st.tuples(pair, instruction), 1, most).map(build)


def rollouts(*, max_steps: int = 4) -> SearchStrategy[LinearRollout]:
    """Draw linear rollouts (Eq. 69) of two to `max_steps` steps.

    The factors lie within ±2 and the errors within ±1, and may be as small as 1e-300.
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
    return st.builds(build, sequences(st.tuples(factor, factor, error), 1, most), factor, error)


def attention_heads(*, max_tokens: int = 3, dim: int = 2) -> SearchStrategy[AttentionHead]:
    """Draw the scores and `dim`-dimensional values of one query's tokens and pads (Eq. 56).

    There are up to `max_tokens` of each. Scores lie within ±1,000, so that a token's share of the
    attention can be below the range of float64, and the entries of values within ±1.
    Each has ``.scores``, ``.pad_scores``, ``.value_norm``, and ``.change()``, the real effect of
    the pads.

    Examples
    --------
    >>> from hypothesis import find
    >>> from iclbounds.verify import strategies
    >>> len(find(strategies.attention_heads(), lambda head: head.change() > 0).values[0])
    2
    """
    size = checks.count("dim", dim, 1)
    token = st.tuples(numbers(-4, 4) | numbers(-1000, 1000), sequences(numbers(-1, 1), size, size))
    tokens = sequences(token, 1, checks.count("max_tokens", max_tokens, 1))
    return st.builds(
        lambda own, pads: AttentionHead(*zip(*own, strict=True), *zip(*pads, strict=True)),
        tokens,
        tokens,
    )
