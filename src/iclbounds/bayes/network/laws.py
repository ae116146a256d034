"""Calls a pretraining law, built in or the user's own, and refuses what no audit could trust."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from iclbounds.bayes.law import PretrainingLaw, check_law
from iclbounds.bayes.network.calibration import miscalibration
from iclbounds.bayes.network.predictions import Predictor
from iclbounds.bayes.predictor.batch import PromptBatch, copy_of, indices_in
from iclbounds.bayes.tasks.symbols import Symbols
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError

_LONGEST_NAME = 200


class CheckedLaw:
    """A law, known only by the methods of `PretrainingLaw`. `name` is its argument's."""

    def __init__(self, name: str, law: PretrainingLaw) -> None:
        check_law(name, law)
        self.name, self.law = name, law

    def __str__(self) -> str:
        has_text = type(self.law).__repr__ is not object.__repr__
        text = repr(self.law) if has_text else ""
        return text if 0 < len(text) <= _LONGEST_NAME else f"<{type(self.law).__name__}>"

    def takes(self, option: str) -> bool:
        """Return whether `sample_batch` has this parameter, or takes any keyword."""
        parameters = inspect.signature(self.law.sample_batch).parameters
        return option in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())

    def draw(self, n_prompts: int, n_demos: int, rng: Any, **options: Any) -> PromptBatch:
        """Return a batch from the law. An option that is None is not passed on."""
        asked = {name: value for name, value in options.items() if value is not None}
        method = f"{self.name}.sample_batch"
        for option in ("n_demos", "rng", *asked):
            if not self.takes(option):
                raise InputError(f"this audit needs {option}=, and {method} does not take it")
        batch = self.law.sample_batch(n_prompts, n_demos=n_demos, rng=rng, **asked)
        checks.instance(f"what {method} returns", batch, PromptBatch)
        if batch.outputs.shape != (n_prompts, n_demos + 1):
            raise InputError(
                f"{method} must return outputs of shape (n_prompts, n_demos + 1), which is "
                f"{(n_prompts, n_demos + 1)} here, since the query has one too; got "
                f"{batch.outputs.shape}"
            )
        checks.reals(f"the outputs of {method}", batch.outputs)
        wanted = asked.get("prompt_format")
        is_bare = wanted in (0, 2) and not batch.prompt_format and batch.instructions is None
        if wanted is not None and batch.prompt_format != wanted and not is_bare:
            raise InputError(
                f"{method} was asked for prompt_format={wanted:d}, so its batch must have that "
                f"prompt_format; got {batch.prompt_format}"
            )
        return copy_of(batch)

    def predictor(self) -> Predictor:
        """Return the Bayesian predictor, whose first result sets the shape of a prediction."""
        return Predictor(self.law.predict_batch, f"{self.name}.predict_batch")

    def refuse_miscalibrated(self, method: str, predictions: Floats, batch: PromptBatch) -> None:
        """Refuse predictions that the law's own outputs contradict."""
        if cause := miscalibration(predictions, outputs_for(predictions, batch, self.name)):
            raise InputError(
                f"{self.name}.{method} is not calibrated on the prompts of {self.name}"
                f".sample_batch: {cause}. Check that both use the same prior and noise, and that "
                "each prompt draws a task of its own"
            )

    def true_predictions(self, batch: PromptBatch) -> Floats | None:
        """Return what each prompt's own task predicts, if the law can say."""
        if (method := getattr(self.law, "true_predictions", None)) is None:
            return None
        found = Predictor(method, f"{self.name}.true_predictions", sees_tasks=True)(batch)
        self.refuse_miscalibrated("true_predictions", found, batch)
        return found


def outputs_for(predictions: Floats, batch: PromptBatch, name: str) -> Any:
    """Return the batch's outputs as numbers for means, or as indices into probabilities."""
    if predictions.ndim == 2:
        return batch.outputs.astype(np.float64, copy=False)
    size, outputs = predictions.shape[2], batch.outputs
    checks.refuse_where(
        f"each output of {name}.sample_batch",
        outputs,
        (outputs < 0) | (outputs >= size) | (outputs % 1 != 0),
        f"an index from 0 to {size - 1}, since there are probabilities for {size} outputs (in "
        "regression, predict means of shape (P, N + 1))",
    )
    return outputs.astype(np.int64, copy=False)


def relabelled(batch: PromptBatch, labels: Mapping[str, tuple[Any, ...]]) -> PromptBatch:
    """Return the batch with the indices of these labels, for each kind that both have."""
    kinds = [kind for kind in labels if kind in batch.labels and labels[kind] != batch.labels[kind]]
    arrays: dict[str, Any] = {
        f"{kind}s": indices_in(Symbols.listed(kind, labels[kind]), batch, np.ndim(array))
        for kind in kinds
        if (array := getattr(batch, f"{kind}s", None)) is not None
    }
    return replace(batch, **arrays, labels={**batch.labels, **{k: labels[k] for k in kinds}})


def over_outputs(truths: Floats, drawn: PromptBatch, exact: Floats, labels: Any) -> Floats:
    """Return the true tasks' predictions over the outputs of the model, which has these labels."""
    own, wanted = drawn.labels.get("output"), labels.get("output")
    if truths.ndim == exact.ndim == 3 and own and wanted and own != wanted:
        used = np.flatnonzero(truths.any(axis=(0, 1)))
        places = Symbols.listed("output", wanted).indices(own[y] for y in used)
        moved = np.zeros(exact.shape)
        moved[..., places] = truths[..., used]
        return moved
    if truths.shape != exact.shape:
        raise InputError(
            f"true_predictions must return the shape of predict_batch, {exact.shape}; got "
            f"{truths.shape}"
        )
    return truths
