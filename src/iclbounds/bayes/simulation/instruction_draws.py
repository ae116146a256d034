"""Draws the instructions of a batch, once its tasks are known."""

import functools
from typing import Any

import numpy as np

from iclbounds.bayes.predictor.formats import PromptFormat, instructions_for
from iclbounds.bayes.tasks.family import Family
from iclbounds.bayes.tasks.instructions import InstructionDensity
from iclbounds.bayes.tasks.row_sampler import RowSampler
from iclbounds.core.checks import Ints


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

    def _from_probs(self, instruction_probs: Any, shape: tuple[int, int], rng: Any) -> Any:
        mixture, model = self._family.mixture(instruction_probs), self._model
        picks = rng.choice(mixture.probs.size, shape, p=mixture.probs)
        if isinstance(model, InstructionDensity):
            return model._points(mixture.instructions)[picks]
        return model._symbols.indices(mixture.instructions)[picks]

    def __call__(
        self, kind: PromptFormat, tasks: Ints, to_fit: Any, probs: Any, length: int, rng: Any
    ) -> Any:
        """Draw from `probs`, if given, or else from p(i | t).

        If `to_fit` lists the tasks that can come, draw to fit the format in place of p(i | t).
        """
        model, shape = self._model, (len(tasks), length if kind.varying else 1)
        if probs is not None:
            drawn = self._from_probs(probs, shape, rng)
        elif to_fit is None and isinstance(model, InstructionDensity):
            drawn = model._draw(np.repeat(tasks, shape[1]), rng).reshape(*shape, -1)
        else:
            sampler = self._pretraining if to_fit is None else self._fitting(kind, to_fit)
            drawn = sampler.draw(tasks, shape[1], rng)
            if isinstance(model, InstructionDensity):
                drawn = np.array(model._labels)[drawn]
        if kind.repeated:
            return np.repeat(drawn, length, axis=1)
        return drawn if kind.varying else drawn[:, 0]
