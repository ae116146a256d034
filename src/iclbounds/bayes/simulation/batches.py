"""Draws the pairs and the instructions of a batch, once its tasks are known."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from iclbounds.bayes.predictor.formats import PromptFormat, instructions_for
from iclbounds.bayes.simulation.row_sampler import RowSampler
from iclbounds.bayes.tasks.chains import Chains
from iclbounds.bayes.tasks.family import Family
from iclbounds.bayes.tasks.instructions import InstructionDensity
from iclbounds.bayes.tasks.tables import Tables
from iclbounds.core.checks import Floats, Ints
from iclbounds.core.tiers import wants_kernels

_KERNELS = "iclbounds.bayes.simulation._draw_kernels"
_VALUES_A_BLOCK = 2**14
_CALLS_A_DRAW = 15


def blocks(shape: tuple[int, ...], size: int = _VALUES_A_BLOCK) -> Iterator[tuple[slice, slice]]:
    """Yield the rows and columns of blocks with about `size` entries, in reading order."""
    width = max(1, min(shape[1], size))
    height = max(1, size // width)
    for row in range(0, shape[0], height):
        for column in range(0, shape[1], width):
            yield slice(row, row + height), slice(column, column + width)


class TableDraws:
    """Independent pairs, from each task's joint table."""

    def __init__(self, tables: Tables) -> None:
        joint = tables.inputs[:, :, None] * tables.outputs
        self._sampler, self._n_outputs = RowSampler(joint.reshape(len(joint), -1)), joint.shape[2]

    def __call__(self, tasks: Ints, length: int, rng: Any) -> tuple[Ints, Ints]:
        shape = len(tasks), length
        inputs, outputs = np.empty(shape, np.int64), np.empty(shape, np.int64)
        size = min(inputs.size, _VALUES_A_BLOCK)
        compiled = wants_kernels(_KERNELS, _CALLS_A_DRAW * inputs.size / size, size)
        sampler, n_outputs = self._sampler, self._n_outputs
        for part in blocks(shape):
            rows, x, y = tasks[part[0]], inputs[part], outputs[part]
            uniforms = rng.random(x.shape)
            if compiled:
                from iclbounds.bayes.simulation._draw_kernels import draw_pairs

                draw_pairs(sampler.cumulative, sampler.guide, rows, uniforms, n_outputs, x, y)
            else:
                np.divmod(sampler(rows, uniforms), n_outputs, out=(x, y))
        return inputs, outputs


class ChainDraws:
    """The transitions of one chain for each prompt."""

    def __init__(self, chains: Chains) -> None:
        self._start = chains.start
        self._sampler = RowSampler(chains.outputs.reshape(-1, chains.start.size))

    def __call__(self, tasks: Ints, length: int, rng: Any) -> tuple[Ints, Ints]:
        shape = len(tasks), length
        inputs, outputs = np.empty(shape, np.int64), np.empty(shape, np.int64)
        inputs[:, 0] = rng.choice(self._start.size, len(tasks), p=self._start)
        height = min(len(tasks), max(1, _VALUES_A_BLOCK // length))
        compiled = wants_kernels(_KERNELS, _CALLS_A_DRAW * inputs.size / height, height)
        for rows, columns in blocks(shape):
            states = outputs[rows, columns.start - 1] if columns.start else inputs[rows, 0]
            uniforms = rng.random(outputs[rows, columns].shape)
            firsts = tasks[rows] * self._start.size
            outputs[rows, columns] = self._follow(firsts, states.copy(), uniforms, compiled)
        inputs[:, 1:] = outputs[:, :-1]
        return inputs, outputs

    def _follow(self, firsts: Ints, states: Ints, uniforms: Floats, compiled: bool) -> Ints:
        sampler = self._sampler
        if compiled:
            from iclbounds.bayes.simulation._draw_kernels import draw_chains

            return draw_chains(sampler.cumulative, sampler.guide, firsts, states, uniforms)
        out: Ints = np.empty(uniforms.shape, np.int64)
        for n in range(out.shape[1]):
            states = out[:, n] = sampler(firsts + states, uniforms[:, n, None])[:, 0]
        return out


def line_means(inputs: Floats, weights: Floats) -> Floats:
    """Return w·x at each position, with a row of weights for each prompt."""
    return np.einsum("pnd,pd->pn", inputs, weights)


def draw_lines(weights: Floats, noise: float, length: int, rng: Any) -> tuple[Floats, Floats]:
    """Draw x ~ N(0, I) and y = w·x + σ·ε, with a row of weights for each prompt."""
    inputs = rng.standard_normal((len(weights), length, weights.shape[1]))
    outputs = rng.standard_normal((len(weights), length))
    outputs *= noise
    outputs += line_means(inputs, weights)
    return inputs, outputs


class InstructionDraws:
    """The instructions of a batch, in any format."""

    def __init__(self, family: Family) -> None:
        self._family, self._model = family, family.need_instructions()
        self._samplers: dict[bool, RowSampler] = {}

    @functools.cached_property
    def _are_correct(self) -> Any:
        return self._family.correct_instructions(self._model._labels)

    def _fitting(self, kind: PromptFormat, tasks: Any) -> RowSampler:
        """Return what draws uniformly among each task's correct or incorrect instructions."""
        fits = self._are_correct == kind.correct
        for task in np.intersect1d(np.flatnonzero(~fits.any(axis=1)), tasks):
            instructions_for(self._family, task, kind)  # which refuses it by name
        if kind.correct not in self._samplers:
            counts = np.maximum(1, fits.sum(axis=1, keepdims=True))
            self._samplers[kind.correct] = RowSampler(fits / counts)
        return self._samplers[kind.correct]

    @functools.cached_property
    def _pretraining(self) -> RowSampler:
        assert not isinstance(self._model, InstructionDensity)
        return RowSampler(self._model.table)

    def __call__(self, kind: PromptFormat, tasks: Ints, to_fit: Any, length: int, rng: Any) -> Any:
        """Draw from p(i | t), or to fit the format if `to_fit` lists the tasks that can come."""
        model, shape = self._model, (len(tasks), length if kind.varying else 1)
        if to_fit is None and isinstance(model, InstructionDensity):
            drawn: Any = model._draw(np.repeat(tasks, shape[1]), rng).reshape(*shape, -1)
        else:
            sampler = self._pretraining if to_fit is None else self._fitting(kind, to_fit)
            drawn = np.empty(shape, np.int64)
            for part in blocks(shape):
                drawn[part] = sampler(tasks[part[0]], rng.random(drawn[part].shape))
            if isinstance(model, InstructionDensity):
                drawn = np.array(model._labels)[drawn]
        if kind.repeated:
            return np.repeat(drawn, length, axis=1)
        return drawn if kind.varying else drawn[:, 0]
