"""Fits an exponential decay to a measured curve, and tries it against a power law."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.estimate import Estimate
from iclbounds.core.strict_json import strict

FEWEST_POINTS = 4
_PARAMETERS = ("scale", "rate", "floor")
_RESAMPLES = 499


@dataclass(frozen=True)
class DecayFit:
    """The result of `fit_decay`: estimates, none of which is a bound.

    Attributes
    ----------
    scale, rate, floor : Estimate
        β, α and ε. The rate is 0 if the curve does not fall, and at most 8 over the first gap
        in N, since the data cannot tell faster ones apart.
    intervals : dict of (float, float)
        For each of those names, a bootstrap interval over the prompts.
    held_out_error : dict
        For "exponential" and "power law", the root mean square error at an N left out of the fit.
    verdict : {"exponential", "power law", "cannot tell"}
        The one whose error is lower throughout the bootstrap interval of the difference.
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


def _least_squares(u: Floats, y: Floats) -> Floats:
    """Return (β, α, ε) ≥ 0 of β·exp(−αu) + ε for each row of `y`.

    β and ε are linear, so only α is searched, on a grid that closes in on it. That runs on all
    resamples at once, which a call of SciPy's optimiser for each does not.
    """
    rows, y = np.arange(len(y)), y[:, None, :]
    lowest, highest = np.log(1e-2 / np.ptp(u)), np.log(8 / max(np.diff(u)[0], u[0] / 50))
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


def fit_decay(
    n_demos: ArrayLike, samples: ArrayLike, *, delta: float = 0.05, rng: Any = None
) -> DecayFit:
    """Fit β·exp(−αN) + ε, the form of Eq. 31, to the mean of `samples` by least squares.

    It is judged against β·N^(−α) + ε by leaving out each N in turn. N = 0 is in neither fit:
    the power law has no value there, and a model that cannot yet answer is insensitive too.

    Parameters
    ----------
    n_demos : array_like of int
        Distinct, with at least four above 0.
    samples : array_like
        0 or more, with a row for each of two or more prompts and a column for each N.
    delta : float, default 0.05
        The intervals aim at confidence 1 − δ; a bootstrap does not guarantee it.
    rng : int or Generator, optional

    Returns
    -------
    DecayFit

    Examples
    --------
    >>> from iclbounds.studies import fit_decay
    >>> n = np.array([1, 2, 4, 8, 16])
    >>> fit = fit_decay(n, np.outer([0.9, 1, 1.1], np.exp(-0.3 * n)) + 0.1, rng=0)
    >>> f"{fit.rate:.3f}", fit.verdict
    ('0.300', 'exponential')
    """
    from scipy import stats

    sizes = checks.counts("n_demos", n_demos)
    values = checks.reals("samples", samples, checks.NON_NEGATIVE)
    confidence = 1 - checks.real("delta", delta, checks.OPEN_UNIT)
    if sizes.ndim != 1 or len(set(sizes)) < sizes.size or (sizes > 0).sum() < FEWEST_POINTS:
        raise InputError(f"n_demos must be distinct, with four or more above 0; got {n_demos!r}")
    if values.ndim != 2 or len(values) < 2 or values.shape[1] != sizes.size:
        raise InputError(
            f"samples must have two or more rows, and {sizes.size} columns as n_demos has; "
            f"got shape {values.shape}"
        )
    used = [i for i in np.argsort(sizes) if sizes[i] > 0]
    n, values = sizes[used], values[:, used]

    def statistics(prompts: Any, axis: int = -1) -> Floats:
        means = values[np.atleast_2d(prompts).astype(int)].mean(axis=1)
        errors = _held_out_error(n, means), _held_out_error(np.log(n), means)
        found = np.array([*_least_squares(n, means), *errors, errors[0] - errors[1]])
        return found if np.ndim(prompts) > 1 else found[:, 0]

    everyone = np.arange(len(values))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a constant curve
        low, high = stats.bootstrap(
            (everyone,),
            statistics,
            n_resamples=_RESAMPLES,
            batch=max(1, 2**22 // values.size),
            confidence_level=confidence,
            method="percentile",
            rng=checks.generator(rng),
        ).confidence_interval
    found, rounding = statistics(everyone), 1e-9 * values.max()
    return DecayFit(
        Estimate(found[0]),
        Estimate(found[1]),
        Estimate(found[2]),
        {name: (float(low[i]), float(high[i])) for i, name in enumerate(_PARAMETERS)},
        {"exponential": float(found[3]), "power law": float(found[4])},
        "exponential"
        if high[5] < -rounding
        else "power law"
        if low[5] > rounding
        else "cannot tell",
    )
