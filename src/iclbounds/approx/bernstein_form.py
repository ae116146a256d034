"""A polynomial by its Bernstein coefficients, between which it lies on their interval."""

import numpy as np

from iclbounds.core.checks import Floats

_MOST_HALVINGS, _MOST_CELLS = 40, 4096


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
    left, right = [forms[..., 0]], [forms[..., -1]]
    while forms.shape[-1] > 1:
        forms = (forms[..., :-1] + forms[..., 1:]) / 2
        left.append(forms[..., 0])
        right.append(forms[..., -1])
    return np.concatenate([np.stack(left, axis=-1), np.stack(right[::-1], axis=-1)])


def stay_positive(forms: Floats) -> bool:
    """Return whether halving proves that no polynomial falls below 0. Each row is one."""
    for _ in range(_MOST_HALVINGS):
        forms = forms[~(forms.min(axis=1) >= 0)]
        if not 0 < len(forms) <= _MOST_CELLS or (forms[:, [0, -1]] < 0).any():
            break
        forms = halves(forms)
    return not len(forms)
