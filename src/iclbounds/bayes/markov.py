"""In-context learning of Markov chains."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.bayes.predictor.batch import PromptBatch
from iclbounds.bayes.predictor.batch_posterior import log_odds
from iclbounds.bayes.predictor.formats import PromptFormat
from iclbounds.bayes.simulation.trajectories import Simulation, empty_simulation
from iclbounds.bayes.tabular import TabularModel
from iclbounds.bayes.tasks.chains import Chains
from iclbounds.bayes.tasks.family import Mixture
from iclbounds.bayes.tasks.state_labels import by_index, by_state
from iclbounds.bayes.tasks.symbols import Symbols, distribution, prior_over
from iclbounds.core import checks, logs
from iclbounds.core.blocks import blocks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError

_POSITIONS_PER_DRAW = 2**20


class MarkovModel(TabularModel):
    """Finitely many Markov chains. A demonstration is one transition, and the query the last state.

    It has no instructions. States and tasks are named by their indices. `demos_needed` and the
    related functions give it a guarantee that allows for the dependence between transitions, for up
    to 128 states.

    Parameters
    ----------
    transitions : array_like
        P_t(a, b), of shape (tasks, states, states), for two tasks or more. Each row sums to 1.
        DataFrames, and a Series as `start`, are read by their labels. Labels other than the
        indices are numbered in the order of the first table's rows.
    prior : array_like, optional
        π(t) > 0. Uniform by default.
    start : array_like, optional
        The law of the first state, which all tasks share. Uniform by default.

    Notes
    -----
    This model is not the paper's. With M(a, b) = P*(a, b)^(1−s)·P_t(a, b)^s, the guarantees put
    start·M^N·1 in the place of r_t(s)^N, for s ≤ 1. `kl` and `chernoff_information` are long-run
    rates. If the true chain can end up in several closed classes, `kl` is the least rate over those
    classes.

    Examples
    --------
    >>> import iclbounds as ib
    >>> chains = ib.MarkovModel([[[0.99, 0.01], [0.01, 0.99]], [[0.99, 0.01], [0.5, 0.5]]])
    >>> chains.posterior(ib.Prompt([(0, 1), (1, 1)], 1)).probs.round(3)
    array([0.664, 0.336])
    """

    _family: Chains

    def __init__(
        self,
        transitions: ArrayLike,
        *,
        prior: ArrayLike | None = None,
        start: ArrayLike | None = None,
    ) -> None:
        transitions, start, _ = by_state(transitions, start)
        table = distribution("transitions", transitions, ("tasks", "states", "states"), {})
        n_tasks, n_states, n_next = table.shape
        if n_tasks < 2 or n_states != n_next:
            raise InputError(
                "transitions must have the shape (tasks, states, states), for two tasks or more; "
                f"got {table.shape}"
            )
        uniform = np.full((n_tasks, n_states), 1 / n_states)
        self._family = Chains(
            prior_over(by_index("prior", prior, n_tasks), {"tasks": n_tasks}),
            None,
            Symbols("task", n_tasks),
            checks.frozen(uniform),
            table,
            Symbols("input", n_states),
            Symbols("output", n_states),
            distribution(
                "start", uniform[0] if start is None else start, ("states",), {"states": n_states}
            ),
        )
        self._family.refuse_twins()

    @property
    def transitions(self) -> Floats:
        """P_t(a, b), with a matrix for each task."""
        return self._family.outputs

    @property
    def start(self) -> Floats:
        """The law of the first state."""
        return self._family.start

    def chernoff_information(self, *, true_task: Any) -> Floats:
        """Return C_t = −min ln ρ(M) over 0 < s < 1 for each task, with ρ the spectral radius.

        The chance that task t still leads after N transitions falls as exp(−N·C_t).
        """
        from iclbounds.bayes.demos.chain_rival import ChainRival

        family, truth = self._with(true_task)
        found = np.zeros(len(family.prior))
        for rival in family.rivals(truth):
            found[rival] = ChainRival(self._family, truth, rival).chernoff_information()
        return found

    def _simulate(
        self, truth: int, kind: PromptFormat, mixture: Mixture, **options: Any
    ) -> Simulation:
        """Follow chains whose query moves on with them, so column N asks about state N."""
        result = empty_simulation(options["n_prompts"], options["n_demos"])
        length = result.error.shape[1]
        for rows, _ in blocks(result.error.shape, max(length, _POSITIONS_PER_DRAW)):
            tasks = np.full(len(result.error[rows]), truth)
            inputs, outputs = self._family.draw(tasks, length, options["rng"])
            for part, odds in log_odds(self._family, PromptBatch(inputs=inputs, outputs=outputs)):
                log_probs = odds - logs.log_total(odds)[..., None]
                chances = self.transitions.transpose(1, 2, 0)[inputs[part], outputs[part]]
                gaps = chances - chances[..., truth, None]
                result.error[rows][part] = np.abs(np.vecdot(logs.exp(log_probs), gaps))
                result.log_wrong_mass[rows][part] = logs.log_total(np.delete(log_probs, truth, 2))
        return result

    def __repr__(self) -> str:
        return "<MarkovModel: {} tasks, {} states>".format(*self.transitions.shape)
