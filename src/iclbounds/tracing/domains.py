"""Keeps a model to a disc on which the recorded function is defined, and has not overflowed."""

import numpy as np

from iclbounds.approx.bernstein_form import bernstein_form, stay_positive
from iclbounds.approx.taylor.functions import SingularityError
from iclbounds.approx.taylor.model import TaylorModel
from iclbounds.core.checks import Floats

# An entry that is infinite at the centre, and moves by less than this, is so on the whole disc.
_LARGEST_MOTION = 1e290
_ROUNDING = 1e-14  # a weight that fades out reaches 0 only up to this share of its size
_MOST_SHRINKS = 25


def refuse_overflow(x: TaylorModel) -> None:
    """Refuse an entry that overflows at the centre alone, which would pass for a mask."""
    is_infinite = x.at_center.isinf()
    if is_infinite.any():
        motion = x.coefficients[1:, is_infinite].abs().sum(0) + x.remainder[is_infinite]
        if not (motion < _LARGEST_MOTION).all():
            raise SingularityError


def where_non_negative(weights: TaylorModel, centers: Floats) -> TaylorModel:
    """Return the model on discs in which no entry is negative for a real t in [0, 1].

    A softmax of ln(weight) stays smooth where a weight turns negative, but the function is NaN.
    """
    for _ in range(_MOST_SHRINKS):
        in_doubt = ~(weights.at_center >= weights.spread() + weights.remainder)
        fits = np.ones(len(centers), bool)
        for i, center in enumerate(centers):
            coefficients = weights.coefficients[:, i][:, in_doubt[i]].T.cpu().numpy()
            if not (coefficients[:, 0] >= 0).all():
                raise SingularityError
            margins = _ROUNDING * np.abs(coefficients).sum(axis=1)
            coefficients[:, 0] += margins - weights.remainder[i][in_doubt[i]].cpu().numpy()
            ends = np.clip((np.array([0, 1]) - center) / weights.radius[i], -1, 1)
            fits[i] = stay_positive(bernstein_form(np.unique(coefficients, axis=0), *ends))
        if fits.all():
            return weights
        weights = weights.within(weights.radius / np.where(fits, 1, 4))
    raise SingularityError
