"""A polynomial by its Bernstein coefficients, between which it lies on their interval."""

import numpy as np

from iclbounds.core.checks import Floats

_MOST_HALVINGS, _MOST_CELLS = 40, 4096
_CLOSE_ENOUGH = 1e-14


def bernstein_form(coefficients: Floats, low: float, high: float) -> Floats:
    """Return the Bernstein coefficients on [low, high] of Σ c_k·z^k, along the last axis."""
    form = coefficients[..., -1:]
    for degree in range(1, coefficients.shape[-1]):  # Horner's rule, with z in Bernstein form
        shares, zero = np.arange(degree + 1) / degree, np.zeros_like(form[..., :1])
        form = (
            np.concatenate([form, zero], axis=-1) * (low * (1 - shares))
            + np.concatenate([zero, form], axis=-1) * (high * shares)
            + coefficients[..., -1 - degree, None]
        )
    return form


def halves(forms: Floats) -> Floats:
    """Return the forms on each half of their intervals, along the first axis (de Casteljau)."""
    left, right = np.empty((2, *forms.shape))
    for k in range(forms.shape[-1]):
        left[..., k], right[..., -1 - k] = forms[..., 0], forms[..., -1]
        forms = (forms[..., :-1] + forms[..., 1:]) / 2
    return np.concatenate([left, right])


def largest_value(form: Floats) -> float:
    """Return the polynomial's maximum, for coefficients of about 1 or less in size.

    It is a value at the end of some piece, and no piece has a coefficient much above it.
    """
    forms, best = form[None], -np.inf
    while len(forms):
        best = max(best, forms[:, [0, -1]].max())
        forms = halves(forms[forms.max(axis=1) > best + _CLOSE_ENOUGH])
    return float(best)


def stay_positive(forms: Floats) -> bool:
    """Return whether halving proves that no polynomial falls below 0. Each row is one."""
    for _ in range(_MOST_HALVINGS):
        forms = forms[~(forms.min(axis=1) >= 0)]
        if not 0 < len(forms) <= _MOST_CELLS or (forms[:, [0, -1]] < 0).any():
            break
        forms = halves(forms)
    return not len(forms)
