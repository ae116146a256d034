"""In-context learning of a mixture of hidden Markov models."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.bayes.built_in_law import BatchRequest, BuiltInLaw, task_indices
from iclbounds.bayes.predictor.batch import PromptBatch, indices_in
from iclbounds.bayes.predictor.forward_filter import HiddenChains, next_symbol_probs
from iclbounds.bayes.tasks.row_sampler import RowSampler
from iclbounds.bayes.tasks.state_labels import by_index, by_state
from iclbounds.bayes.tasks.symbols import Symbols, distribution, prior_over
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError


class HiddenMarkovModel(BuiltInLaw):
    """Finitely many hidden Markov models. A prompt is a sequence of symbols from one of them.

    A hidden state follows a task's transitions, and emits a symbol at each step. A batch's input at
    position n is the symbol o_n, and its output is o_(n+1). The Bayesian prediction is
    Σ_t p(t | o_0..o_n)·p(o_(n+1) | o_0..o_n, t), with the forward algorithm for each task t.

    Tasks, states and symbols are named by their indices, and there are no instructions.

    Parameters
    ----------
    transitions : array_like
        Of shape (tasks, states, states). Each row sums to 1.
    emissions : array_like
        Each state's distribution of symbols, of shape (states, symbols) for all tasks, or
        (tasks, states, symbols).
    prior : array_like, optional
        π(t) > 0. Uniform by default.
    start : array_like, optional
        The distribution of the state that emits o_0, which all tasks share. Uniform by default.

    Notes
    -----
    This is the setting of [1]_. The paper's theorems need independent demonstrations, so of the
    guarantees only `regret_bound` accepts this model. Its predictor is not exchangeable: it depends
    on the order of the demonstrations. pandas objects are read by their labels, as in
    `MarkovModel`.

    References
    ----------
    .. [1] Xie, Raghunathan, Liang and Ma, "An explanation of in-context learning as implicit
       Bayesian inference", arXiv:2111.02080.

    Examples
    --------
    >>> import iclbounds as ib
    >>> transitions = [[[0.9, 0.1], [0.2, 0.8]], [[0.5, 0.5], [0.6, 0.4]]]
    >>> model = ib.HiddenMarkovModel(transitions, [[0.7, 0.3], [0.1, 0.9]])
    >>> batch = ib.PromptBatch(inputs=[[0, 0, 1]], outputs=[[0, 1, 1]])
    >>> model.predict_batch(batch)[0, :, 1].round(4)
    array([0.5025, 0.4633, 0.5214])
    """

    def __init__(
        self,
        transitions: ArrayLike,
        emissions: ArrayLike,
        *,
        prior: ArrayLike | None = None,
        start: ArrayLike | None = None,
    ) -> None:
        transitions, start, emissions = by_state(transitions, start, emissions)
        moves = distribution("transitions", transitions, ("tasks", "states", "states"), {})
        n_tasks, n_states, n_next = moves.shape
        if n_states != n_next:
            raise InputError(
                f"transitions must have the shape (tasks, states, states), got {moves.shape}"
            )
        known = {"tasks": n_tasks, "states": n_states}
        is_shared = checks.as_floats("emissions", emissions).ndim < 3
        emitted = distribution(
            "emissions", emissions, ("tasks", "states", "symbols")[is_shared:], known
        )
        n_symbols = emitted.shape[-1]
        self._chains = HiddenChains(
            prior_over(by_index("prior", prior, n_tasks), known),
            distribution("start", _or_uniform(start, n_states), ("states",), known),
            moves,
            np.broadcast_to(emitted, (n_tasks, n_states, n_symbols)),
        )
        self._tasks = Symbols("task", n_tasks)
        self._symbols = Symbols("input", n_symbols), Symbols("output", n_symbols)
        self._moves = RowSampler(moves.reshape(-1, n_states))
        self._emitters = RowSampler(emitted.reshape(-1, n_symbols))

    @property
    def prior(self) -> Floats:
        """π(t)."""
        return self._chains.prior

    @property
    def start(self) -> Floats:
        """The distribution of the first hidden state."""
        return self._chains.start

    @property
    def transitions(self) -> Floats:
        """The hidden states' transitions, with a matrix for each task."""
        return self._chains.transitions

    @property
    def emissions(self) -> Floats:
        """Each state's distribution of symbols, with a matrix for each task."""
        return self._chains.emissions

    def _task_index(self, true_task: Any) -> int:
        return self._tasks.index(true_task)

    @property
    def _prediction_axes(self) -> tuple[int, ...]:
        return self.emissions.shape[2:]

    def _values_per_position(self, request: BatchRequest) -> int:
        return 4  # the states and the symbols, and then the inputs and the outputs

    def _draw_batch(self, request: BatchRequest, rng: Any) -> PromptBatch:
        request.refuse_instructions("a HiddenMarkovModel")
        size, n_states = request.n_prompts, self.start.size
        if request.true_task is None:
            tasks = rng.choice(self.prior.size, size, p=self.prior)
        else:
            tasks = np.full(size, self._task_index(request.true_task))
        first = rng.choice(n_states, size, p=self.start)
        later = self._moves.walk(tasks * n_states, first, request.length, rng)
        rows = np.column_stack([first, later])
        if len(self._emitters.cumulative) > n_states:  # each task has emissions of its own
            rows += n_states * tasks[:, None]
        symbols = self._emitters.draw(rows.ravel(), 1, rng).reshape(rows.shape)
        return PromptBatch(
            inputs=symbols[:, :-1].copy(),
            outputs=symbols[:, 1:].copy(),
            tasks=tasks,
            prompt_format=request.prompt_format,
            labels={each.kind: each.labels for each in self._symbols},
        )

    def _read(self, batch: PromptBatch) -> PromptBatch:
        inputs, outputs = (indices_in(each, batch) for each in self._symbols)
        checks.refuse_where(
            "each output of the batch",
            outputs[:, :-1],
            outputs[:, :-1] != inputs[:, 1:],
            "the next position's input, since a prompt is one sequence of symbols",
        )
        return replace(batch, inputs=inputs, outputs=outputs)

    def _predict(self, batch: PromptBatch) -> Floats:
        return next_symbol_probs(self._chains, batch.inputs)

    def _truths(self, batch: PromptBatch) -> Floats:
        return next_symbol_probs(self._chains, batch.inputs, task_indices(batch, self.prior.size))

    def __repr__(self) -> str:
        return "<HiddenMarkovModel: {} tasks, {} states, {} symbols>".format(*self.emissions.shape)


def _or_uniform(probs: Any, size: int) -> Any:
    return np.full(size, 1 / size) if probs is None else probs
