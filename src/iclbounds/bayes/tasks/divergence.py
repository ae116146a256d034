"""The terms of a KL divergence, accurate also where the two laws nearly agree."""

import numpy as np

from iclbounds.core.checks import Floats

_SERIES_BELOW = 1e-3


def kl_terms(p: Floats, q: Floats) -> Floats:
    """Return p·ln(p/q) − p + q for each entry. None is negative, so their sum cannot cancel.

    The three parts of one term cancel where q is near p. There it is p·(d − ln(1 + d)), by its
    series in d = q/p − 1.
    """
    from scipy.special import kl_div

    p, q = np.broadcast_arrays(p, q)
    terms = kl_div(p, q)
    is_near = (np.abs(q - p) < _SERIES_BELOW * p) & (p != q)
    near = p[is_near]
    d = (q[is_near] - near) / near
    terms[is_near] = near * d**2 * (1 / 2 - d * (1 / 3 - d * (1 / 4 - d / 5)))
    return terms
