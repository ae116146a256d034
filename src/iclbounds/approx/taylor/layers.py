"""The layers of a transformer on Taylor models. Each works along the last axis."""

import math

import numpy as np

from iclbounds.approx.taylor import functions
from iclbounds.approx.taylor.model import TaylorModel, aligned
from iclbounds.approx.taylor.series import Array, library_of


def total(x: TaylorModel) -> TaylorModel:
    """Return the sum, and keep its axis."""
    return x.mapped(lambda array: array.sum(-1)[..., None])


def mean(x: TaylorModel) -> TaylorModel:
    """Return the mean, and keep its axis."""
    return total(x) * (1 / x.remainder.shape[-1])


def rms_norm(x: TaylorModel, epsilon: float) -> TaylorModel:
    """Return x/√(mean(x²) + ε)."""
    return x * functions.power(mean(x * x) + epsilon, -0.5)


def layer_norm(x: TaylorModel, epsilon: float) -> TaylorModel:
    """Return `rms_norm` of x less its mean."""
    return rms_norm(x - mean(x), epsilon)


def gelu(x: TaylorModel) -> TaylorModel:
    """Return x·Φ(x)."""
    return x * ((functions.erf(x * math.sqrt(0.5)) + 1) * 0.5)


def gelu_by_tanh(x: TaylorModel) -> TaylorModel:
    """Return x·(1 + tanh(√(2/π)·(x + 0.044715·x³)))/2."""
    return x * functions.sigmoid(x * (x * x * 0.044715 + 1) * math.sqrt(8 / math.pi))


def silu(x: TaylorModel) -> TaylorModel:
    """Return x·σ(x)."""
    return x * functions.sigmoid(x)


def _leader(x: TaylorModel, scores: Array) -> TaylorModel:
    """Return the polynomial of the entry with the highest score at the centre.

    A softmax ignores any shift. This one is smooth, unlike a maximum, and takes out the motion
    that all entries share.
    """
    xp, places = library_of(scores), scores.argmax(-1)[None, ..., None]
    take = np.take_along_axis if xp is np else xp.take_along_dim
    coefficients = take(x.coefficients, places, -1)
    return TaylorModel(coefficients, xp.zeros_like(coefficients[0]), x.radius)


def _without_hidden(x: TaylorModel, is_hidden: Array) -> TaylorModel:
    """Return x with −inf for the hidden entries, whose motion must not shrink the disc."""
    if not bool(is_hidden.any()):
        return x
    xp = library_of(x.coefficients)
    kept = x.mapped(lambda array: xp.where(is_hidden, 0, array))
    kept.coefficients[0] = xp.where(is_hidden, -math.inf, kept.at_center)
    return kept


def log_sum_exp(x: TaylorModel) -> TaylorModel:
    """Return ln Σ exp x, and keep its axis."""
    shift = _leader(x, x.at_center)
    return functions.log(total(functions.exp(x - shift))) + shift


def log_softmax(x: TaylorModel) -> TaylorModel:
    """Return x less `log_sum_exp`."""
    shifted = x - _leader(x, x.at_center)
    return shifted - functions.log(total(functions.exp(shifted)))


def softmax(x: TaylorModel, weights: TaylorModel | None = None) -> TaylorModel:
    """Return w·exp(x)/Σ w·exp(x). Unlike a bias of ln w, a weight is smooth down to 0."""
    if weights is not None:
        x, weights = aligned(x, weights)
        x = x.shifted(library_of(x.remainder).zeros_like(weights.at_center))
    scores = x.at_center
    is_hidden = scores == -math.inf
    if weights is not None:
        with np.errstate(divide="ignore"):
            scores = scores + library_of(scores).log(weights.at_center)
        is_hidden = is_hidden | (weights.size() == 0)
    terms = functions.exp(_without_hidden(x - _leader(x, scores), is_hidden))
    if weights is not None:
        terms = terms * weights
    # A row that is hidden whole gives zeros, as it does in torch's attention.
    return terms * functions.reciprocal(total(terms).shifted(is_hidden.all(-1)[..., None]))
