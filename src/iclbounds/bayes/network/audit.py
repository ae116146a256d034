"""Measures a network against the Bayesian predictor of its own pretraining law."""

from collections.abc import Callable
from typing import Any

import numpy as np

from iclbounds.bayes.latent import LatentTaskModel
from iclbounds.bayes.law import PretrainingLaw, check_law
from iclbounds.bayes.network import sensitivity
from iclbounds.bayes.network.predictions import Network
from iclbounds.bayes.network.result import NetworkAudit
from iclbounds.bayes.predictor.batch import PromptBatch, refuse_too_large
from iclbounds.bayes.tabular import TabularModel
from iclbounds.bayes.tasks.divergence import kl_terms
from iclbounds.bayes.theorems.means import pinsker_bound, regret_bound
from iclbounds.confidence.upper_bounds import mean_bound
from iclbounds.core import checks, logs
from iclbounds.core.bound import Bound, Caveat
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError

_ARRAYS_HELD = 8
_Bounds = dict[str, Bound]


def audit_network(
    predict: Callable[[PromptBatch], Any],
    model: PretrainingLaw,
    *,
    n_demos: int,
    n_prompts: int = 2000,
    true_task: Any = None,
    drawn_from: PretrainingLaw | None = None,
    delta: float = 0.05,
    rng: Any = 0,
) -> NetworkAudit:
    """Measure a network beside the Bayesian predictor of its pretraining law, with bounds.

    At each N it gives the excess loss ε_N = E KL(q* ‖ q), the model error E TV(q*, q) ≤ √(ε_N/2),
    the regret Σ_{n<N} E KL(p* ‖ q) ≤ H(task) + Σ_{n<N} ε_n, and the sensitivity of Eq. 30 beside
    Corollary 4.5. `NetworkAudit` says what each is in regression, and outside the pretraining law.

    Parameters
    ----------
    predict : callable
        Maps a `PromptBatch` to an array or a tensor, as `model.predict_batch` does. It is called
        two to five times, on `n_prompts` prompts each. It must be deterministic, and position n
        must not depend on the output at n or on anything later; both are tested.
    model : TaskModel, MarkovModel, RegressionModel or RidgeModel
        The law that the network was trained on.
    n_demos : int
    n_prompts : int, default 2000
        n_prompts × (n_demos + 1) × outputs is at most 2²⁶.
    true_task : optional
        Draw every prompt from this task, and not from the prior.
    drawn_from : optional
        Another model to draw the prompts from, for a shifted law. `true_task` is then its task.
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
    source = model if drawn_from is None else drawn_from
    check_law("model", model)
    check_law("drawn_from", source)
    network = Network(predict, model)
    size, length = checks.count("n_prompts", n_prompts, 2), checks.count("n_demos", n_demos) + 1
    risk = checks.real("delta", delta, checks.OPEN_UNIT)
    width = max([*model._prediction_axes, source._values_a_position(None)])
    refuse_too_large("this audit", _ARRAYS_HELD * size * length * width)
    # A stream of its own, or the default seed would repeat a training run's first batch.
    generator = np.random.default_rng(checks.generator(rng).integers(2**63, size=2))
    asked = {"n_demos": length - 1, "true_task": true_task}

    drawn = source.sample_batch(size, rng=generator, **asked)
    batch = model._read(drawn)
    exact, truths = model.predict_batch(batch), _truths(model, source, drawn)
    found = network(batch)
    network.refuse_look_ahead(batch, found, generator)
    is_pretraining_law = source is model and true_task is None
    samples, divergence = _losses(found, exact, truths, is_pretraining_law)
    bounds = {"model_error": _model_error_bounds(samples["model_error"], divergence, found, risk)}
    if source is model and isinstance(model, TabularModel):
        allowed = regret_bound(model, true_task=true_task).value
        total = allowed + _before_each(_mean(samples["excess_loss"]))
        bounds["regret"] = {"entropy": _estimated(total, "Regret bound, with the excess loss")}
    if isinstance(model, LatentTaskModel) and _has_both_formats(model, source, true_task):
        samples["sensitivity"], bounds["sensitivity"] = _sensitivity(
            network, model, source, size, risk, generator, asked
        )
    law = "its pretraining law" if source is model else repr(source)
    task = "" if true_task is None else f", with the task {true_task!r} alone"
    means: dict[str, Any] = {name: _mean(each) for name, each in samples.items()}
    return NetworkAudit(
        **means,
        standard_errors={name: _standard_error(each) for name, each in samples.items()},
        bounds=bounds,
        is_pretraining_law=is_pretraining_law,
        is_regression=found.ndim == 2,
        n_prompts=size,
        delta=risk,
        description=f"A network beside the predictor of {model!r}, on prompts from {law}{task}.",
    )


def _truths(model: PretrainingLaw, source: PretrainingLaw, drawn: PromptBatch) -> Floats:
    """Return the true tasks' predictions, over the outputs of `model`."""
    truths = source._truths(drawn)
    if source is model or not isinstance(model, TabularModel):
        return truths
    used = np.flatnonzero(truths.any(axis=(0, 1)))
    places = model._family.output_symbols.indices(drawn.labels["output"][y] for y in used)
    moved = np.zeros((*drawn.outputs.shape, *model._prediction_axes))
    moved[..., places] = truths[..., used]
    return moved


def _losses(
    found: Floats, exact: Floats, truths: Floats, is_pretraining_law: bool
) -> tuple[dict[str, Floats], Floats]:
    """Return each prompt's excess loss, model error and regret, and its divergence from q*.

    Means over the answer are taken exactly, which leaves less noise than scoring a drawn one.
    """

    def divergence(a: Floats, b: Floats) -> Floats:
        return (a - b) ** 2 if a.ndim == 2 else kl_terms(a, b).sum(axis=2)

    from_exact, from_truth = divergence(exact, found), divergence(truths, found)
    excess = from_exact
    if not is_pretraining_law:
        predictors = divergence(truths, exact)
        if np.isinf(predictors).any():
            raise InputError(
                "the model's predictor gives no chance to an output that these prompts can have, "
                "so its own loss is infinite; give the model some noise"
            )
        excess = from_truth - predictors
    distance = np.abs(found - exact)
    samples = {
        "excess_loss": excess,
        "model_error": distance if found.ndim == 2 else np.minimum(1, distance.sum(axis=2) / 2),
        "regret": _before_each(from_truth),
    }
    return samples, from_exact


def _before_each(values: Floats) -> Floats:
    """Return the sums over the positions before each N."""
    return np.cumsum(np.insert(values[..., :-1], 0, 0, axis=-1), axis=-1)


def _mean(samples: Floats) -> Floats:
    return samples.mean(axis=0)


def _standard_error(samples: Floats) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        spread = samples.std(axis=0, ddof=1)
    return np.where(np.isnan(spread), np.inf, spread) / np.sqrt(len(samples))


def _estimated(values: Floats, source: str) -> Bound:
    return Bound.from_log(
        logs.log(np.maximum(0, values)), caveats=[Caveat.ESTIMATED], source=source
    )


def _model_error_bounds(errors: Floats, divergence: Floats, found: Floats, delta: float) -> _Bounds:
    if found.ndim == 2:
        return {"jensen": _estimated(np.sqrt(_mean(divergence)), "Jensen's inequality")}
    return {
        "direct": mean_bound(errors.T, delta=delta / errors.shape[1]),
        "pinsker": pinsker_bound(_estimated(_mean(divergence), "E KL(q* ‖ q)")),
    }


def _has_both_formats(model: LatentTaskModel, source: PretrainingLaw, true_task: Any) -> bool:
    """Return whether each task that can be drawn has a correct and an incorrect instruction."""
    if not isinstance(source, LatentTaskModel):
        return False
    if model.instructions is None or source.instructions is None:
        return False
    correct = source._family.correct_instructions(source.instruction_labels)
    if true_task is not None:
        correct = correct[[source._with(true_task)[1]]]
    return bool((correct.any(axis=1) & ~correct.all(axis=1)).all())


def _sensitivity(
    network: Network,
    model: LatentTaskModel,
    source: PretrainingLaw,
    n_prompts: int,
    delta: float,
    rng: Any,
    asked: dict[str, Any],
) -> tuple[Floats, _Bounds]:
    """Return samples of the sensitivity between formats 1 and 2, and bounds on its mean."""
    batches = sensitivity.paired_batches(model, source, (1, 2), n_prompts, rng, **asked)
    found = [sensitivity.at_answers(network(each), each) for each in batches]
    samples = np.abs(found[0] - found[1])
    bounds = {}
    is_tabular = isinstance(model, TabularModel)
    if is_tabular:
        bounds["direct"] = mean_bound(samples.T, delta=delta / samples.shape[1])
    try:
        exact = [sensitivity.at_answers(model.predict_batch(each), each) for each in batches]
        if is_tabular:
            own = sensitivity.simulate_predictor(model, source, (1, 2), n_prompts, rng, **asked)
    except InputError:  # an incorrect instruction has probability 0, and q* is then undefined
        return samples, bounds
    errors = [np.abs(q - q_exact) for q, q_exact in zip(found, exact, strict=True)]
    if not is_tabular:
        total = np.abs(exact[0] - exact[1]) + errors[0] + errors[1]
        return samples, {"tight": _estimated(_mean(total), "Corollary 4.5, tight")}
    bounds["tight"] = sensitivity.tight_form(own.sensitivity, errors, delta)
    if own.wrong_masses:
        bounds["paper"] = sensitivity.eq31_forms(own.wrong_masses, errors, delta)["paper"]
    return samples, bounds
