"""Fits an exponential decay to a measured curve, and tries it against a power law."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.estimate import Estimate
from iclbounds.core.labels import columns_by_count
from iclbounds.core.scaling import power_of_two_scale
from iclbounds.core.strict_json import strict
from iclbounds.studies._decay_region import Intervals, Means, log_rate_range

FEWEST_POINTS = 4
_PARAMETERS = ("scale", "rate", "floor")
_UNKNOWN = dict.fromkeys(_PARAMETERS, (0.0, math.inf))
#: Each test gets this share of δ, which leaves room for samples that are far from normal.
_SHARE_OF_DELTA = 1 / 8


@dataclass(frozen=True, repr=False)
class DecayFit:
    """The result of `fit_decay`: estimates, none of which is a bound.

    Attributes
    ----------
    scale, rate, floor : Estimate
        β, α and ε. The rate is 0 if the curve does not fall, and at most 8 divided by the first gap
        in N, since the data cannot distinguish faster rates.
    intervals : dict of (float, float)
        For each of those names, an interval that aims at confidence 1 − δ. An endpoint that the
        data do not determine is 0 or inf. If no exponential fits, every interval is (0, inf).
    held_out_error : dict
        For "exponential" and "power law", the root mean square error at an N left out of the fit.
    verdict : {"exponential", "power law", "cannot tell"}
        The law that fits the means within their noise, and clearly better than the other.
    """

    scale: Estimate
    rate: Estimate
    floor: Estimate
    intervals: dict[str, tuple[float, float]]
    held_out_error: dict[str, float]
    verdict: str

    def __call__(self, n_demos: ArrayLike) -> Estimate:
        """Return β·exp(−αN) + ε."""
        sizes = checks.reals("n_demos", n_demos, checks.NON_NEGATIVE)
        return Estimate(self.scale.value * np.exp(-self.rate.value * sizes) + self.floor.value)

    def to_dict(self) -> dict[str, Any]:
        """Return the members as strict JSON."""
        return strict({**vars(self), "caveats": ["ESTIMATED"]})

    def __repr__(self) -> str:
        law = f"{self.scale:.3g}·exp(−{self.rate:.3g}·N) + {self.floor:.3g}"
        return f"<DecayFit, an estimate: {law}; which law fits: {self.verdict}>"


def _least_squares(u: Floats, y: Floats) -> Floats:
    """Return (β, α, ε) ≥ 0 of β·exp(−αu) + ε for each row of `y`.

    β and ε are linear, so only α is searched, on a grid that closes in on it.
    """
    rows, y = np.arange(len(y)), y[:, None, :]
    lowest, highest = log_rate_range(u)
    grid = np.tile(np.linspace(lowest, highest, 33), (len(y), 1))
    for _ in range(7):
        basis = np.exp(-np.exp(grid)[..., None] * (u - u[0]))
        centred = basis - basis.mean(axis=-1, keepdims=True)
        scale = np.maximum(0, np.vecdot(centred, y) / np.vecdot(centred, centred))
        floor = y.mean(axis=-1) - scale * basis.mean(axis=-1)
        scale = np.where(floor < 0, np.vecdot(basis, y) / np.vecdot(basis, basis), scale)
        floor = np.maximum(0, floor)
        best = np.square(scale[..., None] * basis + floor[..., None] - y).sum(-1).argmin(axis=1)
        log_rate, step = grid[rows, best], (grid[:, -1:] - grid[:, :1]) / (grid.shape[1] - 1)
        ends = np.clip([log_rate - step[:, 0], log_rate + step[:, 0]], lowest, highest)
        grid = np.linspace(ends[0], ends[1], 9, axis=1)
    falls = scale[rows, best] > 1e-12 * y.max(axis=(1, 2))
    rate = np.exp(log_rate) * falls
    return np.array([scale[rows, best] * np.exp(rate * u[0]) * falls, rate, floor[rows, best]])


def _held_out_error(u: Floats, y: Floats) -> Floats:
    """Return the root mean square error at each point, when it is left out of the fit."""
    errors = []
    for i in range(len(u)):
        scale, rate, floor = _least_squares(np.delete(u, i), np.delete(y, i, axis=1))
        errors.append(scale * np.exp(-rate * u[i]) + floor - y[:, i])
    return np.sqrt(np.mean(np.square(errors), axis=0))


def _judge(n: Floats, samples: Floats, delta: float) -> tuple[str, Intervals]:
    """Return the verdict, and the intervals of the exponential's parameters."""
    from scipy import stats

    if not samples.any():
        return "cannot tell", _UNKNOWN
    level, freedom, spare = delta * _SHARE_OF_DELTA, len(samples) - 1, len(n) - 2
    margin = stats.f.isf(level, 1, freedom)
    worst_fit = spare * stats.f.isf(level, spare, freedom)
    means = Means(samples)
    exponential, power = means.region(n, margin), means.region(np.log(n), margin)
    intervals = exponential.intervals if exponential.misfit <= worst_fit else _UNKNOWN
    gap = power.misfit - exponential.misfit
    if abs(gap) <= margin or min(exponential.misfit, power.misfit) > worst_fit:
        return "cannot tell", intervals
    return ("exponential", intervals) if gap > 0 else ("power law", _UNKNOWN)


def fit_decay(n_demos: ArrayLike, samples: ArrayLike, *, delta: float = 0.05) -> DecayFit:
    """Fit β·exp(−αN) + ε, the form of Eq. 31, to the mean of `samples` by least squares.

    The fit is compared with β·N^(−α) + ε by F-tests on each law's distance from the means, in units
    of their covariance over prompts. The intervals contain the parameters of every exponential that
    such a test does not reject. N = 0 is in neither fit: the power law has no value there, and a
    model that cannot yet answer is insensitive too.

    Parameters
    ----------
    n_demos : array_like of int
        Distinct, with at least four above 0.
    samples : array_like
        Non-negative values, with a row for each of two or more independent prompts and a column for
        each N.
    delta : float, default 0.05
        The target for the probability that a verdict is wrong, or that an interval misses. The
        tests assume roughly normal means, so this rate is checked by simulation and is not
        guaranteed.

    Returns
    -------
    DecayFit

    Notes
    -----
    The law is that of Eq. 31, and the fit is not the paper's. Its intervals and verdicts come from
    F-tests on least squares [1]_, which assume roughly normal means.

    References
    ----------
    .. [1] Bates and Watts, "Nonlinear Regression Analysis and Its Applications", 1988.

    Examples
    --------
    >>> import numpy as np
    >>> from iclbounds.studies import fit_decay
    >>> n = np.array([1, 2, 4, 8, 16])
    >>> samples = np.outer(np.linspace(0.5, 1.5, 50), np.exp(-0.3 * n)) + 0.1
    >>> fit = fit_decay(n, samples)
    >>> f"{fit.rate:.3f}", fit.verdict, fit_decay(n, samples[::20]).verdict
    ('0.300', 'exponential', 'cannot tell')
    """
    sizes = checks.counts("n_demos", n_demos)
    risk = checks.real("delta", delta, checks.OPEN_UNIT)
    if sizes.ndim != 1 or len(set(sizes)) < sizes.size or (sizes > 0).sum() < FEWEST_POINTS:
        raise InputError(
            f"n_demos must be distinct, with four or more values above 0; got {n_demos!r}"
        )
    columns = columns_by_count("samples", samples, sizes)
    values = checks.reals("samples", columns, checks.NON_NEGATIVE)
    if values.ndim != 2 or len(values) < 2 or values.shape[1] != sizes.size:
        raise InputError(
            f"samples must have two or more rows, and {sizes.size} columns (one for each value of "
            f"n_demos); got shape {values.shape}"
        )
    used = [i for i in np.argsort(sizes) if sizes[i] > 0]
    n, values = sizes[used], values[:, used]
    # The squares of tiny or huge means would leave float64.
    unit = power_of_two_scale(values)
    means = (values / unit).mean(axis=0, keepdims=True)
    scale, rate, floor = _least_squares(n, means)[:, 0].tolist()
    found = dict(zip(_PARAMETERS, (unit * scale, rate, unit * floor), strict=True))
    verdict, ranges = _judge(n, values, risk)
    return DecayFit(
        **{name: Estimate(value) for name, value in found.items()},
        # The estimates weigh every N alike and the ranges do not, so they may need widening.
        intervals={k: (min(a, found[k]), max(b, found[k])) for k, (a, b) in ranges.items()},
        held_out_error={
            "exponential": unit * _held_out_error(n, means).item(),
            "power law": unit * _held_out_error(np.log(n), means).item(),
        },
        verdict=verdict,
    )
