"""What the models with finitely many inputs and outputs share."""

from dataclasses import replace

from iclbounds.bayes.built_in_law import task_indices
from iclbounds.bayes.latent import LatentTaskModel
from iclbounds.bayes.predictor.batch import PromptBatch, indices_in
from iclbounds.bayes.predictor.batch_posterior import predict_tables, with_own_instructions
from iclbounds.bayes.predictor.posterior import Posterior, posterior_of
from iclbounds.bayes.tasks.tables import Tables
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.prompt import Prompt


class TabularModel(LatentTaskModel):
    """The methods that `TaskModel` and `MarkovModel` share."""

    _family: Tables

    def posterior(self, prompt: Prompt, *, count_repeats: bool = False) -> Posterior:
        """Return the exact posterior and predictive (Eqs. 26 and 88), for any of the six formats.

        A repeated instruction counts once, as in Eq. 87. With `count_repeats` it counts at each
        of its N + 1 appearances, and format 4 can then converge to a wrong task.
        """
        checks.flag("count_repeats", count_repeats)
        return posterior_of(self._family, prompt, count_repeats)

    @property
    def _prediction_axes(self) -> tuple[int, ...]:
        return self._family.outputs.shape[2:]

    @property
    def _pair_labels(self) -> dict[str, tuple[object, ...]]:
        tables = self._family
        return {"input": tables.input_symbols.labels, "output": tables.output_symbols.labels}

    def _read(self, batch: PromptBatch) -> PromptBatch:
        return replace(
            with_own_instructions(self._family, batch),
            inputs=indices_in(self._family.input_symbols, batch),
            outputs=indices_in(self._family.output_symbols, batch),
            labels={**batch.labels, **self._batch_labels(batch.instructions is not None)},
        )

    def _predict(self, batch: PromptBatch) -> Floats:
        return predict_tables(self._family, batch)

    def _truths(self, batch: PromptBatch) -> Floats:
        return self._family.outputs[task_indices(batch, self.prior.size)[:, None], batch.inputs]
