"""Measures how far a wrong instruction moves a network, on the same prompts in two formats."""

import contextlib

import numpy as np

from iclbounds.bayes.built_in_law import is_built_in
from iclbounds.bayes.latent import LatentTaskModel
from iclbounds.bayes.network import sensitivity
from iclbounds.bayes.network.mean_bounds import Bounds, confidence_limit, estimated
from iclbounds.bayes.network.predictions import Predictor
from iclbounds.bayes.network.setting import Setting
from iclbounds.bayes.predictor.batch import PromptBatch
from iclbounds.bayes.tabular import TabularModel
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError


class NotMeasurableError(Exception):
    """The laws do not allow a sensitivity. The message says why."""


def _formats(setting: Setting) -> tuple[int, int]:
    """Return the correct and the incorrect format with the layout of the audit's own prompts."""
    kind = setting.prompt_format
    if kind == 0:
        raise NotMeasurableError("format 0 has no instruction")
    if kind is None and setting.example.instructions is None:
        raise NotMeasurableError("the model's prompts have no instructions")
    if not setting.source.takes("prompt_format"):
        raise NotMeasurableError(f"{setting.source.name}.sample_batch takes no prompt_format")
    number = int(kind or setting.example.prompt_format or 1)
    correct = number if number % 2 else number - 1
    return correct, correct + 1


def _paired_batches(setting: Setting, formats: tuple[int, int]) -> list[PromptBatch]:
    seed = setting.rng.integers(2**63)
    try:
        first, second = batches = [
            setting.as_the_model_reads(
                setting.draw(setting.n_prompts, np.random.default_rng(seed), kind)
            )
            for kind in formats
        ]
    except (ValueError, NotImplementedError) as error:
        cause = f"formats {formats[0]} and {formats[1]} cannot both be drawn ({error})"
        raise NotMeasurableError(cause) from None
    if not all(
        np.array_equal(getattr(first, k), getattr(second, k)) for k in ("inputs", "outputs")
    ):
        raise NotMeasurableError(
            f"one seed gives other inputs or outputs in format {formats[0]} than in format "
            f"{formats[1]}, so let {setting.source.name}.sample_batch draw the instructions last"
        )
    return batches


def _simulated(setting: Setting, formats: tuple[int, int]) -> sensitivity.Simulated | None:
    """Follow the predictor on more prompts, with its wrong mass, if its tables are known."""
    model, source = setting.model.law, setting.source.law
    if not (isinstance(model, TabularModel) and isinstance(source, LatentTaskModel)):
        return None
    if not (is_built_in(model) and is_built_in(source)):
        return None
    with contextlib.suppress(InputError):  # among more prompts, one may rule out every task
        return sensitivity.simulate_predictor(
            model,
            source,
            formats,
            setting.n_prompts,
            setting.rng,
            n_demos=setting.n_demos,
            true_task=setting.true_task,
            instruction_probs={setting.prompt_format: setting.instruction_probs},
        )
    return None


def measure_sensitivity(network: Predictor, setting: Setting) -> tuple[Floats, Bounds]:
    """Return samples of the sensitivity (Eq. 30), and bounds on its mean."""
    formats, delta = _formats(setting), setting.delta
    batches = _paired_batches(setting, formats)
    found = [sensitivity.at_answers(network(each), each) for each in batches]
    samples = np.abs(found[0] - found[1])
    bounds = {"direct": confidence_limit(samples, delta)} if network.axes else {}
    try:
        with np.errstate(invalid="ignore", divide="ignore"):
            exact = [sensitivity.at_answers(setting.predictor(each), each) for each in batches]
    except InputError:  # an incorrect instruction has probability 0, and q* is then undefined
        return samples, bounds
    errors = [np.abs(q - q_exact) for q, q_exact in zip(found, exact, strict=True)]
    own = np.abs(exact[0] - exact[1])
    if not network.axes:
        total = (own + errors[0] + errors[1]).mean(axis=0)
        return samples, {"tight": estimated(total, "Corollary 4.5, tight")}
    finer = _simulated(setting, formats)
    bounds["tight"] = sensitivity.tight_form(finer.sensitivity if finer else own, errors, delta)
    if finer and finer.wrong_masses and 6 not in formats:  # the corollary is for formats 1 to 5
        bounds["paper"] = sensitivity.eq31_forms(finer.wrong_masses, errors, delta)["paper"]
    return samples, bounds
