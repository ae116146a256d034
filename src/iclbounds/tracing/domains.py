"""Keeps a model to a disc on which the recorded function is defined, and has not overflowed."""

import numpy as np

from iclbounds.approx.bernstein_form import bernstein_form, stay_positive
from iclbounds.approx.taylor.functions import SingularityError
from iclbounds.approx.taylor.model import TaylorModel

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


def where_non_negative(weights: TaylorModel, center: float) -> TaylorModel:
    """Return the model on a disc in which no entry is negative for a real t in [0, 1].

    A softmax of ln(weight) stays smooth where a weight turns negative, but the function is NaN.
    """
    for _ in range(_MOST_SHRINKS):
        in_doubt = ~(weights.at_center >= weights.spread() + weights.remainder)
        coefficients = weights.coefficients[:, in_doubt].T.cpu().numpy()
        if not (coefficients[:, 0] >= 0).all():
            break
        margins = _ROUNDING * np.abs(coefficients).sum(axis=1)
        coefficients[:, 0] += margins - weights.remainder[in_doubt].cpu().numpy()
        ends = np.clip((np.array([0, 1]) - center) / weights.radius, -1, 1)
        if stay_positive(bernstein_form(np.unique(coefficients, axis=0), *ends)):
            return weights
        weights = weights.within(weights.radius / 4)
    raise SingularityError
