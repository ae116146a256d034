"""Corollary 4.5 from samples: the predictor's own part by simulation, and a network's beside it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from iclbounds.bayes.latent import LatentTaskModel
from iclbounds.bayes.predictor.batch import PromptBatch
from iclbounds.bayes.predictor.batch_posterior import log_odds
from iclbounds.bayes.tasks.tables import Tables
from iclbounds.bayes.theorems.convergence import sensitivity_bound
from iclbounds.bayes.theorems.means import tight_sensitivity_bound
from iclbounds.confidence.equal_samples import bound_if_all_equal
from iclbounds.confidence.upper_bounds import mean_bound
from iclbounds.core import logs
from iclbounds.core.bound import Bound
from iclbounds.core.checks import Floats

_FINER = 16  # times as many prompts as the network sees, while that costs little
_MOST_SIMULATED_VALUES = 2**23
_MANTISSAS, _SMALLEST, _MOST_UNROUNDED = 256, 1e-7, 2000


class Simulated(NamedTuple):
    """The exact predictor in two formats, with a row for each prompt and a column for each N."""

    sensitivity: Floats
    wrong_masses: tuple[Floats, ...]  # none if the true tasks are another model's


def at_answers(predictions: Floats, batch: PromptBatch) -> Floats:
    """Return each answer's probability or, in regression, the predicted mean."""
    if predictions.ndim == 2:
        return predictions
    places = batch.outputs[..., None].astype(np.int64, copy=False)
    return np.take_along_axis(predictions, places, axis=2)[..., 0]


def _answer_and_wrong_mass(tables: Tables, batch: PromptBatch) -> tuple[Floats, Floats]:
    chances, wrong = np.empty((2, *batch.outputs.shape))
    for part, odds in log_odds(tables, batch):
        probs = logs.exp(odds)
        probs /= probs.sum(axis=2, keepdims=True)
        by_task = tables.outputs.transpose(1, 2, 0)[batch.inputs[part], batch.outputs[part]]
        chances[part] = np.vecdot(probs, by_task)
        is_rival = np.arange(len(tables.prior)) != batch.tasks[part[0], None]
        wrong[part] = np.vecdot(probs, is_rival[:, None])
    return chances, wrong


def simulate_predictor(
    model: LatentTaskModel,
    source: LatentTaskModel,
    formats: tuple[int, int],
    n_prompts: int,
    rng: Any,
    *,
    n_demos: int,
    true_task: Any,
    instruction_probs: Mapping[Any, Any] | None = None,
) -> Simulated:
    """Follow the predictor of finite tables on more prompts than the network's `n_prompts`.

    `instruction_probs` has a distribution for each format that does not draw uniformly.
    """
    tables = model._family
    assert isinstance(tables, Tables)
    affordable = _MOST_SIMULATED_VALUES // ((n_demos + 1) * len(tables.prior))
    size = max(n_prompts, min(_FINER * max(n_prompts, 1000), affordable))
    # One seed gives the same tasks and pairs in both formats.
    asked = {"n_demos": n_demos, "true_task": true_task, "rng": rng.integers(2**63)}
    probs = instruction_probs or {}
    batches = [
        model._read(
            source.sample_batch(size, prompt_format=f, instruction_probs=probs.get(f), **asked)
        )
        for f in formats
    ]
    chances, wrong = zip(*(_answer_and_wrong_mass(tables, each) for each in batches), strict=True)
    return Simulated(np.abs(chances[0] - chances[1]), wrong if source is model else ())


def _bound_on_many(samples: Floats, delta: Any, sharp: bool = False) -> Bound:
    """Bound each column's mean. Rounded up by under 1%, many samples have few distinct values."""
    if sharp or len(samples) <= _MOST_UNROUNDED:
        return mean_bound(np.minimum(1, samples).T, delta=delta, sharp=sharp)
    mantissas, exponents = np.frexp(np.maximum(samples, _SMALLEST))
    coarse = np.ldexp(np.ceil(mantissas * _MANTISSAS) / _MANTISSAS, exponents)
    return mean_bound(np.minimum(1, coarse).T, delta=delta)


def tight_form(own: Floats, errors: list[Floats], delta: float, sharp: bool = False) -> Bound:
    """Return the tight form, from samples of the predictor's sensitivity and of both model errors.

    Each has a column for each N, and the results hold together with probability 1 − δ.
    """
    share = delta / (2 * own.shape[1])
    average = np.minimum(1, (errors[0] + errors[1]) / 2)
    return tight_sensitivity_bound(
        _bound_on_many(own, share), model_error=mean_bound(average.T, delta=share, sharp=sharp)
    )


def eq31_forms(
    wrong_masses: Sequence[Floats],
    errors: Sequence[Floats],
    delta: float,
    *,
    log_proved: Sequence[Floats] | None = None,
    sharp: bool = False,
) -> dict[str, Bound]:
    """Return Eq. 31 as "paper" and its "sharp" form, each with the confidence of `tight_form`.

    Each sequence has an entry for each of the two formats. `log_proved` bounds the mean wrong
    masses without samples, and `sharp` chooses Gaffke's bound on the means.
    """
    n_sizes = errors[0].shape[1]
    proved = np.zeros((2, n_sizes)) if log_proved is None else np.array(log_proved)
    half = delta / (2 * n_sizes)
    # Where the proved mean is below all that a sample could show, the sample takes no part of δ.
    is_sampled = np.logaddexp(*proved) > np.log(bound_if_all_equal(0.0, len(wrong_masses[0]), half))
    share = np.where(is_sampled, half, 2 * half)

    def larger(samples: Sequence[Floats], risk: Any) -> Floats:
        # This fails only if the larger mean's own bound does, so all of them cost one share.
        return np.max([_bound_on_many(each, risk, sharp).log for each in samples], axis=0)

    def wrong_mass(samples: Sequence[Floats], log: Floats) -> Bound:
        log = np.where(is_sampled, np.minimum(larger(samples, half), log), log)
        return Bound.from_log(log, ceiling=1.0, failure_probability=half * is_sampled)

    error = Bound.from_log(larger(errors, share), ceiling=1.0, failure_probability=share)
    # The sharp form needs the mean of the larger mass, and Eq. 31 only the larger of the means.
    of_larger = wrong_mass([np.maximum(*wrong_masses)], np.logaddexp(*proved))
    return {
        "sharp": sensitivity_bound(of_larger, model_error=error, sharp=True),
        "paper": sensitivity_bound(wrong_mass(wrong_masses, proved.max(axis=0)), model_error=error),
    }
