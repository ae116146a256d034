"""Covers a path with pieces, each as wide as one Taylor model of the loss allows."""

import contextlib
import time
import warnings
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from iclbounds.approx.taylor.functions import SingularityError
from iclbounds.approx.taylor.model import TaylorModel
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.progress import progress_bar
from iclbounds.paths.certificate import FLAT, Certificate
from iclbounds.paths.pieces import Piece
from iclbounds.paths.slope import interval_slopes

_SHARES = 0.97 ** np.arange(1, 400)  # of a model's radius, for its piece
_OVERLAP, _GROWTH = 0.8, 1.5
_NARROWEST = 1e-13
_RETRIES = 4
#: What float64's rounding is taken to add to each piece's errors, as a share of the loss's size.
_ROUNDING = 1e-13
#: How far the network's own float64 results may lie outside a piece, in the same unit.
ALLOWANCE = 1e-8


class Branches(NamedTuple):
    """A loss as the largest of some smooth functions of t, along one axis.

    `enclose(center, radius, deadline)` gives their model, on that disc or a smaller one, or raises
    TimeoutError. `at(t)` gives their values and the largest's derivative, by a plain pass.
    `leaders` says which is known to be the largest at some t.
    """

    enclose: Callable[[float, float, float], TaylorModel]
    at: Callable[[float], tuple[Floats, float]]
    leaders: Mapping[float, int]


class _Wanted(NamedTuple):
    """The errors that a piece may have."""

    value: float
    slope: float


def _piece(model: TaylorModel, center: float, gap: tuple[float, float], wanted: _Wanted) -> Piece:
    """Return the widest piece of the gap on which the model's errors are as wanted."""
    order, largest = model.order, model.remainder.max()
    # The remainder is z^(K+1) times a function that the Schwarz-Pick lemma bounds the slope of.
    of_value = _SHARES ** (order + 1)
    of_slope = ((order + 1) * _SHARES**order + of_value / (1 - _SHARES**2)) / model.radius
    fits = (largest * of_value <= wanted.value) & (largest * of_slope <= wanted.slope)
    place = int(fits.argmax()) if fits.any() else -1
    radius = model.radius * _SHARES[place]
    coefficients = model.within(radius).coefficients.T
    value_errors, slope_errors = np.outer([of_value[place], of_slope[place]], model.remainder)

    # High degrees that add little beside the wanted errors go into the errors.
    sizes = np.abs(coefficients)
    value_tails = np.cumsum(sizes[:, ::-1], axis=1)[:, ::-1]
    slope_tails = np.cumsum((sizes * np.arange(order + 1) / radius)[:, ::-1], axis=1)[:, ::-1]
    is_needed = (value_tails > wanted.value / 100) | (slope_tails > wanted.slope / 100)
    kept = max(1, int(is_needed.any(axis=0).sum()))
    if kept <= order:
        value_errors, slope_errors = (
            value_errors + value_tails[:, kept],
            slope_errors + slope_tails[:, kept],
        )
    rounding = _ROUNDING * np.maximum(1, value_tails[:, 0])
    return Piece(
        max(gap[0], center - radius),
        min(gap[1], center + radius),
        center,
        radius,
        coefficients[:, :kept],
        value_errors + rounding,
        slope_errors + rounding + _ROUNDING * slope_tails[:, 0],
    )


def _attained(piece: Piece, leaders: Mapping[float, int]) -> float:
    """Return a slope that the loss is proven to reach on the piece."""
    known = (
        (np.abs(piece.slopes(np.array(t))) - piece.slope_errors)[branch]
        for t, branch in leaders.items()
        if piece.start <= t <= piece.end
    )
    return max([piece.steepest.attained, *known])


def _check(piece: Piece, branches: Branches) -> None:
    """Refuse a piece that a plain pass near either of its ends falls outside of."""
    size = max(1, np.abs(piece.coefficients).sum(axis=1).max())
    for t in piece.start + (piece.end - piece.start) * np.array([0.01, 0.99]):
        values, slope = branches.at(t)
        value_gap = np.abs(values - piece.values(t)) - piece.value_errors
        slope_gap = (np.abs(slope - piece.slopes(t)) - piece.slope_errors)[values.argmax()]
        gap = np.maximum(value_gap.max(), slope_gap * piece.radius)
        if not gap <= ALLOWANCE * size:
            raise InputError(
                f"no certificate: at t = {t:.6g} a plain pass in float64 is {gap:.2g} outside the "
                f"enclosure, and {ALLOWANCE * size:.2g} is allowed for rounding. The function "
                "loses too many digits there, or is not defined"
            )


def _enclosed(branches: Branches, center: float, radius: float, deadline: float) -> TaylorModel:
    """Return a finite model. A product may overflow on a disc that is far too large."""
    for attempt in range(_RETRIES):
        with contextlib.suppress(SingularityError), np.errstate(all="ignore"):
            model = branches.enclose(center, radius / 64**attempt, deadline)
            if np.isfinite(model.size()).all():
                return model
    raise SingularityError


def certify(
    branches: Branches, t: Floats, loss: Floats, *, rtol: float, deadline: float, progress: bool
) -> Certificate:
    """Enclose the loss from left to right. Its samples say what slope and size to expect."""
    pieces: list[Piece] = []
    gaps, radius = [(0.0, 1.0)], 0.5
    size, attained = float(np.abs(loss).max()), float(interval_slopes(t, loss).max())
    floor = FLAT * max(1, size) / 4
    with progress_bar(100, "%", progress) as bar:
        while gaps:
            start, end = gap = gaps.pop()
            center = min(start + _OVERLAP * radius, (start + end) / 2)
            try:
                if time.monotonic() > deadline:
                    raise TimeoutError
                model = _enclosed(branches, center, _GROWTH * radius, deadline)
                if model.radius < _NARROWEST:
                    raise SingularityError
            except TimeoutError:
                break
            except SingularityError:
                cause = f"the function is singular, or past float64, near t = {center:.6g}"
                warnings.warn(f"the certified slope is infinite: {cause}", stacklevel=5)
                break
            wanted = _Wanted(max(floor, rtol * size / 1000), max(floor, rtol * attained / 8))
            for finer in 10.0 ** -np.arange(0, 8, 2):  # near a kink, finer values tell who leads
                piece = _piece(model, center, gap, _Wanted(*(finer * each for each in wanted)))
                attained = max(attained, _attained(piece, branches.leaders))
                if piece.steepest.bound <= attained * (1 + rtol / 2) + 3 * floor:
                    break
            _check(piece, branches)
            pieces.append(piece)
            radius = piece.radius
            gaps += [(a, b) for a, b in [(piece.end, end), (start, piece.start)] if a < b]
            bar.update(int(100 * (1 - sum(b - a for a, b in gaps))) - bar.n)
    return Certificate(
        pieces, rtol, max((_attained(each, branches.leaders) for each in pieces), default=0.0)
    )
