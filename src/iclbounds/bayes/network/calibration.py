"""Tests that predictions are calibrated, as a Bayesian predictor's are on its own law's prompts.

Given all that comes before it, an output less its prediction has mean 0. Each function returns a
sentence on the departure that it found, or None.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from iclbounds.core import logs
from iclbounds.core.checks import Floats, Ints

_FALSE_ALARM = 1e-9
#: The alternatives raise each probability to a power, or multiply one output's odds by a factor.
_POWERS, _FACTORS = (0, 0.5, 0.8, 0.95, 1.05, 1.25, 2), (0.1, 0.5, 0.8, 1.25, 2, 10, 1000)
_MOST_VALUES = 2**21  # more would add time, and find only smaller departures

#: Standard errors. Skewed noise imitates a shift more easily than a rescaling.
_LEAST_Z_OF_SHIFT, _LEAST_Z_OF_RESCALING = 7, 5
#: A correction matters if it removes this share of the squared error...
_MATERIAL_GAIN = 0.05
#: ...or if it rescales by this factor, up or down. Below the last slope, the predictions may be
#: the mean of rare outputs that the sample has missed.
_MATERIAL_FACTOR, _LEAST_SLOPE = 1.4, 0.3
#: A long tail may hide outputs that undo a shift. It must take more than so many like the largest.
_MOST_UNSEEN = 100
#: A correction below this share of the outputs' standard deviation may be rounding.
_NEGLIGIBLE = 0.01


def _log_ratios(probs: Floats, outputs: Ints, at_outputs: Floats) -> Iterator[tuple[str, Floats]]:
    """Yield alternatives, each with its log-likelihood ratios by position and by case."""
    for power in _POWERS:
        each = (power - 1) * np.log(at_outputs) - np.log((probs**power).sum(axis=2))
        shape = "flatter" if power < 1 else "sharper"
        yield f"the outputs follow {shape} probabilities than it gives", each.sum(axis=0)[:, None]
    counts = (outputs[..., None] == np.arange(probs.shape[2])).sum(axis=0)
    for factor in _FACTORS:
        by_output = counts * math.log(factor) - np.log1p((factor - 1) * probs).sum(axis=0)
        yield f"output {{}} comes {'less' if factor < 1 else 'more'} often than it says", by_output


def _of_probabilities(probs: Floats, outputs: Ints) -> str | None:
    """Bet against the probabilities. Right ones are refused with a chance below `_FALSE_ALARM`.

    Each likelihood ratio has mean at most 1, at one position or over all. So has their average,
    and Markov's inequality bounds the chance that it is large.
    """
    at_outputs = np.take_along_axis(probs, outputs[..., None], axis=2)[..., 0]
    if not at_outputs.all():
        row, position = np.argwhere(at_outputs == 0)[0]
        return (
            f"it gives probability 0 to output {outputs[row, position]}, which was drawn at "
            f"position {position}"
        )
    rows = slice(max(1, _MOST_VALUES // probs[0].size))
    best, cause, n_bets = -np.inf, "", 0
    for text, by_position in _log_ratios(probs[rows], outputs[rows], at_outputs[rows]):
        bets = np.vstack([by_position.sum(axis=0), by_position])
        n_bets += bets.size
        if bets.max() > best:
            place, case = np.unravel_index(bets.argmax(), bets.shape)
            where = f" at position {place - 1}" if place else ""
            best, cause = bets.max(), text.format(case) + where
    log_evidence = best - math.log(n_bets)
    if log_evidence < -math.log(_FALSE_ALARM):
        return None
    return f"{cause} (p < 1e-{int(log_evidence / logs.LOG_10)})"


def _fit(
    errors: Floats, feature: Floats, spread: float, least_z: float
) -> tuple[float, float] | None:
    """Return the errors' coefficient on a feature, and the share of their squares that it removes.

    It is None unless the coefficient is both significant and large enough to be seen in `spread`.
    """
    by_prompt, size = np.vecdot(errors, feature), np.vdot(feature, feature)
    product = by_prompt.sum()
    if abs(product) <= least_z * np.linalg.norm(by_prompt):
        return None
    removed = product**2 / size
    if removed / errors.size <= (_NEGLIGIBLE * spread) ** 2:
        return None
    return product / size, removed / np.vdot(errors, errors)


def _of_means(means: Floats, outputs: Floats) -> str | None:
    """Look for a shift or a rescaling that is significant, and that also matters.

    No test of a mean is valid for every distribution: it may lie in outputs too rare to be drawn.
    """
    if outputs.min() == outputs.max():
        return None
    unit = max(np.abs(means).max(), np.abs(outputs).max())
    means, outputs = means / unit, outputs / unit
    errors, spread = outputs - means, outputs.std()
    found = _fit(errors, np.ones(means.shape), spread, _LEAST_Z_OF_SHIFT)
    could_be_unseen = _MOST_UNSEEN * (-np.sign(errors.sum()) * errors).max() > abs(errors.sum())
    if found and found[1] >= _MATERIAL_GAIN and not could_be_unseen:
        return (
            f"adding {found[0] * unit:.3g} to its predictions removes {found[1]:.0%} of their "
            "squared error"
        )
    if found := _fit(errors, means - means.mean(), spread, _LEAST_Z_OF_RESCALING):
        slope, gain = 1 + found[0], found[1]
        is_far = slope >= _MATERIAL_FACTOR or _LEAST_SLOPE <= slope <= 1 / _MATERIAL_FACTOR
        if is_far or gain >= _MATERIAL_GAIN:
            return (
                f"the outputs change {slope:.2g} times as much as its predictions do, and "
                f"rescaling these removes {gain:.1%} of their squared error"
            )
    return None


def miscalibration(predictions: Floats, outputs: Any) -> str | None:
    """Return how the outputs depart from probabilities or means, if they clearly do."""
    test = _of_means if predictions.ndim == 2 else _of_probabilities
    return test(predictions, outputs)
