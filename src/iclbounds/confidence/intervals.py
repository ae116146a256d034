"""Two-sided intervals for a mean and for a difference, and the verdicts that follow from them."""

from __future__ import annotations

from numpy.typing import ArrayLike

from iclbounds.confidence.upper_bounds import mean_bound
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.formula import Formula
from iclbounds.core.labels import by_label, labels_of


def _samples(name: str, samples: ArrayLike) -> Floats:
    values = Formula().exact(name, samples, checks.UNIT)
    if values.ndim != 1 or not values.size:
        raise InputError(
            f"{name} must be a sequence of one or more numbers, got shape {values.shape}"
        )
    return values


def mean_interval(samples: ArrayLike, *, delta: float, sharp: bool = False) -> tuple[float, float]:
    """Return an interval for the mean of independent, identically distributed samples in [0, 1].

    Its ends are `mean_bound` of x, and 1 minus that of 1 − x, each at δ/2.

    Parameters
    ----------
    samples : sequence of float
        Unless `sharp` is set, you may choose when to stop sampling from the values seen so far.
    delta : float
        The probability that the interval misses the mean.
    sharp : bool, default False
        As in `mean_bound`.

    Returns
    -------
    low, high : float

    Notes
    -----
    This is not in the paper. Each end is a betting bound [1]_ or, if `sharp`, Gaffke's bound.

    References
    ----------
    .. [1] Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting",
       arXiv:2010.09686.

    Examples
    --------
    >>> import iclbounds as ib
    >>> [round(end, 1) for end in ib.mean_interval([0, 1] * 150, delta=0.05)]
    [0.4, 0.6]
    """
    checks.flag("sharp", sharp)
    values, risk = _samples("samples", samples), checks.real("delta", delta, checks.OPEN_UNIT)
    above, below = map(float, mean_bound([values, 1 - values], delta=risk / 2, sharp=sharp))
    return 1 - below, above


def difference_interval(
    first: ArrayLike, second: ArrayLike, *, delta: float, sharp: bool = False
) -> tuple[float, float]:
    """Return an interval for the mean of `first` − `second`, from independent pairs in [0, 1].

    It is `mean_interval` of (first − second + 1)/2, scaled back. So it is narrow when the two
    are positively correlated, as two losses on the same prompts are.

    Parameters
    ----------
    first, second : sequence of float
        They must have the same length. Two pandas Series are paired by their labels.
    delta, sharp
        As in `mean_interval`.

    Returns
    -------
    low, high : float

    Notes
    -----
    This is not in the paper. Each end is a betting bound [1]_ or, if `sharp`, Gaffke's bound. The
    pairs must be independent of each other; the two halves of a pair need not be.

    References
    ----------
    .. [1] Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting",
       arXiv:2010.09686.

    Examples
    --------
    >>> import iclbounds as ib
    >>> low, high = ib.difference_interval([0.3, 0.9] * 100, [0.1, 0.8] * 100, delta=0.05)
    >>> 0 < low < 0.15 < high
    True
    """
    checks.flag("sharp", sharp)
    a, b = (
        _samples("first", first),
        _samples("second", by_label("second", second, labels_of(first))),
    )
    if a.size != b.size:
        raise InputError(
            f"first and second must be pairs of equal length, but they have {a.size} and {b.size} "
            "samples"
        )
    low, high = mean_interval((a - b + 1) / 2, delta=delta, sharp=sharp)
    return 2 * low - 1, 2 * high - 1


def paired_verdict(low: float, high: float) -> str:
    """Return what an interval for a difference in loss says of the first of the two."""
    if high < 0:
        return "better"
    return "worse" if low > 0 else "cannot tell"
