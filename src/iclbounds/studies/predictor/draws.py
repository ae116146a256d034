"""Prompts from the true task of a `TaskModel`."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from iclbounds.bayes.latent import family_of
from iclbounds.bayes.model import TaskModel
from iclbounds.bayes.predictor.formats import (
    SIX_FORMATS,
    as_format,
    format_in,
    mixture_for,
    prompt_in,
)
from iclbounds.bayes.tasks.tables import Tables
from iclbounds.core import logs
from iclbounds.core.content import digest
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt, as_items
from iclbounds.studies.draws import query_last, reordered
from iclbounds.studies.plan import Pair
from iclbounds.studies.sampler import Sampler

#: Prompts with a row for each draw and a column for each N.
Grid = list[list[Prompt]]


class TrueTask:
    """The pairs that the true task can draw, and the instructions of each format that has any."""

    def __init__(self, task_model: TaskModel, true_task: Any) -> None:
        tables, truth = family_of(task_model, true_task)
        assert isinstance(tables, Tables)
        self._tables, self._possible = tables, tables.possible_pairs(truth)
        self._truth = truth
        self.probs = logs.exp(tables.log_joint(self._possible, truth))
        self.wordings: dict[int, tuple[Any, ...]] = {}
        for format in SIX_FORMATS:
            with contextlib.suppress(InputError):
                self.wordings[int(format)] = mixture_for(tables, truth, format, None).instructions

    def formats(self, asked: Any) -> list[int]:
        """Return the formats to measure: those asked for, or each of the six that is possible."""
        has_instructions = self._tables.instructions is not None
        if asked is None:
            return list(self.wordings) if has_instructions else [0]
        given = {
            as_format(each, "each of formats") for each in as_items("formats", asked, "formats")
        }
        if not given:
            raise InputError("formats must hold at least one format, got none")
        for format in given:
            mixture_for(self._tables, self._truth, format, None)  # which says what is lacking
        return sorted({int(format_in(self._tables, format)) for format in given})

    def pair(self, place: int) -> Pair:
        """Return the pair at a place in `probs`."""
        x, y = divmod(int(self._possible[place]), self._tables.outputs.shape[2])
        return self._tables.input_symbols.labels[x], self._tables.output_symbols.labels[y]

    def digest(self) -> str:
        """Return a hash of all that the prompts' law depends on."""
        labels = self._tables.input_symbols.labels, self._tables.output_symbols.labels
        # Rounded, since a checkpoint may move to a machine with other last digits.
        law = self._possible.tobytes().hex(), self.probs.astype(np.float32).tobytes().hex()
        return digest([*map(list, labels), *law, self.wordings])

    def draw(
        self, sampler: Sampler, format: int, sizes: Sequence[int], n_prompts: int
    ) -> tuple[Grid, Grid]:
        """Return a format's prompts, and each in another order. All formats share their pairs."""
        own = self.wordings[format] if format else (None,)
        stream = format or 2  # a prompt with no instruction is shuffled as in format 2
        cumulative = np.cumsum(self.probs[:-1])
        given, moved, size = [], [], sizes[-1] + 1
        for index in range(n_prompts):
            places = sampler.independent(
                "pairs", index, size=size, n_options=len(self.probs), cumulative=cumulative
            )
            picks = sampler.independent(
                "wordings", index, stream, size=size if format > 4 else 1, n_options=len(own)
            )
            pairs = list(map(self.pair, query_last(places)))
            whole = prompt_in(as_format(format), pairs, [own[pick] for pick in query_last(picks)])
            given.append([whole.first(n) for n in sizes])
            orders = [sampler.order("shuffle", index, stream, size=n) for n in sizes]
            moved.append(list(map(reordered, given[-1], orders)))
        return given, moved
