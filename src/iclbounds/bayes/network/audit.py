"""Measures a network against the Bayesian predictor of its own pretraining law."""

from collections.abc import Callable
from typing import Any

import numpy as np

from iclbounds.bayes.built_in_law import is_built_in
from iclbounds.bayes.law import PretrainingLaw
from iclbounds.bayes.network import mean_bounds
from iclbounds.bayes.network.instruction_swap import NotMeasurableError, measure_sensitivity
from iclbounds.bayes.network.laws import CheckedLaw, outputs_for, over_outputs
from iclbounds.bayes.network.predictions import Predictor
from iclbounds.bayes.network.result import QUANTITIES, NetworkAudit
from iclbounds.bayes.network.setting import Setting
from iclbounds.bayes.predictor.batch import PromptBatch
from iclbounds.bayes.predictor.formats import as_format
from iclbounds.bayes.tasks.divergence import kl_terms
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError


def audit_network(
    predict: Callable[[PromptBatch], Any],
    model: PretrainingLaw,
    *,
    n_demos: int,
    n_prompts: int = 2000,
    true_task: Any = None,
    drawn_from: PretrainingLaw | None = None,
    prompt_format: int | None = None,
    instruction_probs: Any = None,
    delta: float = 0.05,
    rng: Any = 0,
) -> NetworkAudit:
    """Measure a network beside the Bayesian predictor of its pretraining law, with bounds.

    At each N it gives the excess loss ε_N = E KL(q* ‖ q), the model error E TV(q*, q) ≤ √(ε_N/2),
    the regret Σ_{n<N} E KL(p* ‖ q) ≤ H(task) + Σ_{n<N} ε_n, the errors E TV(p*, q) and E TV(p*, q*)
    of Theorems 4.3 and 4.7, and the sensitivity of Eq. 30 beside Corollary 4.5. Here q is the
    network's prediction, q* the Bayesian one, and p* the true task's. `NetworkAudit` says what each
    quantity is in regression, and outside the pretraining law.

    Parameters
    ----------
    predict : callable
        Maps a `PromptBatch` to an array or a tensor, as `model.predict_batch` does. It is called
        two to five times, on `n_prompts` prompts each. It must be deterministic, and position n
        must not depend on the output at n or on anything later; both are tested. The batches have
        no `tasks`.
    model : PretrainingLaw
        The law that the network was trained on: a built-in model, or your own. Its predictor is
        tested as the network is, and must also be calibrated on the law's own prompts.
    n_demos : int
    n_prompts : int, default 2000
        n_prompts × (n_demos + 1) × outputs is at most 2²⁶.
    true_task : optional
        Draw every prompt from this task, and not from the prior.
    drawn_from : PretrainingLaw, optional
        Another law to draw the prompts from. `true_task` is then a task of that law.
    prompt_format : int, optional
        Draw the prompts in this format, from 0 to 6 (Eqs. 19 to 24).
    instruction_probs : dict or array_like, optional
        The distribution of that format's instructions, as it is given to `TaskModel.drift`. By
        default they are uniform over the correct ones, or over the incorrect ones.
    delta : float, default 0.05
        The probability that a bound which is not estimated fails at some N.
    rng : int or numpy.random.Generator, default 0
        Do not reuse a seed that drew training prompts.

    Returns
    -------
    NetworkAudit

    Examples
    --------
    >>> import iclbounds as ib
    >>> model = ib.TaskModel.arithmetic(max_operand=2, noise=0.3)
    >>> hasty = ib.TaskModel.arithmetic(max_operand=2, noise=0.1)
    >>> audit = ib.audit_network(hasty.predict_batch, model, n_demos=4, n_prompts=500)
    >>> print(f"{audit.model_error[4]:.1f} <= {audit.bounds['model_error']['pinsker'][4]:.1f}")
    0.2 <= 0.3
    """
    law = CheckedLaw("model", model)
    checks.function("predict", predict)
    setting = Setting(
        law,
        law if drawn_from is None or drawn_from is model else CheckedLaw("drawn_from", drawn_from),
        n_prompts=checks.count("n_prompts", n_prompts, 2),
        n_demos=checks.count("n_demos", n_demos),
        true_task=true_task,
        prompt_format=None if prompt_format is None else as_format(prompt_format, "prompt_format"),
        instruction_probs=instruction_probs,
        delta=checks.real("delta", delta, checks.OPEN_UNIT),
        # A stream of its own, or the default seed would repeat a training run's first batch.
        rng=np.random.default_rng(checks.generator(rng).integers(2**63, size=2)),
    )
    drawn, batch, exact = setting.prompts()
    network = Predictor(predict, "predict", exact.shape[2:])
    found = network(batch)
    network.refuse_look_ahead(batch, found, setting.rng)

    left_out = {}
    truths = setting.source.true_predictions(drawn)
    if truths is None:
        reason = f"{setting.source.name} has no method true_predictions"
        left_out = dict.fromkeys(("regret", "error", "predictor_error"), reason)
    else:
        truths = over_outputs(truths, drawn, exact, batch.labels)
    from_exact = _divergence(exact, found)
    samples = {"excess_loss": from_exact, "model_error": _distance(exact, found)}
    targets = _drawn_outputs(exact, batch, setting) if truths is None else truths
    from_targets = _divergence(targets, found)
    if not setting.is_pretraining_law:
        samples["excess_loss"] = from_targets - _predictors_loss(targets, exact)
    if truths is not None:
        samples["regret"] = mean_bounds.before_each(from_targets)
        samples["error"] = _distance(truths, found)
        samples["predictor_error"] = _distance(truths, exact)
    bounds = mean_bounds.of_distances(samples, from_exact, setting, is_discrete=found.ndim == 3)
    if truths is not None:
        if cause := _why_no_regret_bound(setting, found):
            left_out["regret_bound"] = cause
        else:
            bounds["regret"] = mean_bounds.of_regret(samples["excess_loss"], setting)
    try:
        samples["sensitivity"], bounds["sensitivity"] = measure_sensitivity(network, setting)
    except NotMeasurableError as error:
        left_out["sensitivity"] = str(error)
    means: dict[str, Any] = dict.fromkeys(QUANTITIES)
    means |= {name: each.mean(axis=0) for name, each in samples.items()}
    return NetworkAudit(
        **means,
        standard_errors={name: _standard_error(each) for name, each in samples.items()},
        bounds=bounds,
        left_out=left_out,
        prompt_format=setting.prompt_format,
        is_pretraining_law=setting.is_pretraining_law,
        is_regression=found.ndim == 2,
        n_prompts=setting.n_prompts,
        delta=setting.delta,
        description=setting.description,
    )


def _divergence(a: Floats, b: Floats) -> Floats:
    """Return the loss of b over that of a, as an exact mean over the outputs that a predicts."""
    return (a - b) ** 2 if a.ndim == 2 else kl_terms(a, b).sum(axis=2)


def _distance(a: Floats, b: Floats) -> Floats:
    gaps = np.abs(a - b)
    return gaps if a.ndim == 2 else np.minimum(1, gaps.sum(axis=2) / 2)


def _drawn_outputs(like: Floats, batch: PromptBatch, setting: Setting) -> Floats:
    """Return the outputs as predictions that are sure of them. Their mean is the true task's."""
    outputs = outputs_for(like, batch, setting.source.name)
    return outputs if like.ndim == 2 else 1.0 * (outputs[..., None] == np.arange(like.shape[2]))


def _predictors_loss(targets: Floats, exact: Floats) -> Floats:
    predictors = _divergence(targets, exact)
    if np.isinf(predictors).any():
        raise InputError(
            "the model's predictor gives probability 0 to an output that these prompts can have, "
            "so its own loss is infinite; give the model some noise"
        )
    return predictors


def _why_no_regret_bound(setting: Setting, found: Floats) -> str | None:
    if found.ndim == 2:
        return "regret_bound is in nats, and this regret is a sum of squared errors"
    if setting.source is not setting.model or setting.prompt_format is not None:
        return "it holds only for prompts from the model's own pretraining law"
    if not is_built_in(setting.model.law):
        return "it needs the entropy of the prior, which only the built-in laws give"
    return None


def _standard_error(samples: Floats) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        spread = samples.std(axis=0, ddof=1)
    return np.where(np.isnan(spread), np.inf, spread) / np.sqrt(len(samples))
