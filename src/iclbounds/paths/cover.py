"""Turns Taylor models into the pieces of a certificate, and checks each against plain passes."""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from iclbounds.approx.taylor.model import TaylorModel
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.paths.certificate import FLAT, SMALLEST_ERROR
from iclbounds.paths.pieces import Piece
from iclbounds.paths.slope import interval_slopes

_SHARES = 0.99 ** np.arange(1, 1200)  # of a model's radius, for its piece
#: What rounding is taken to add to each piece's errors: this share of its polynomials' size, and
#: this many times the largest noise that was measured.
_ROUNDING, _NOISE_MARGIN = 1e-13, 16
#: A point of the path is rounded too, which moves a steep loss as a step of this size in t would.
_ROUNDING_OF_T = 4e-15
#: A plain pass may lie this many times that rounding outside a piece, whose errors then grow.
_LEEWAY = 1e5
#: Rounding may have chosen the branches at a point this near a kink, so it shows no slope.
_NEAR_A_KINK = 1e-11
#: A plain pass is trusted to take the true branches this far from a kink.
_CLEAR_OF_A_KINK = 1e-8
#: The share of the loss's size by which two pieces may disagree where they meet.
_SEAM_SHARE = 1e-10


class Noise(NamedTuple):
    """How far float64's rounding moves the loss, and its slope."""

    value: float
    slope: float


class Enclosed(NamedTuple):
    """A model round a centre. It is the loss from `start` to `end`, where its kinks lie."""

    center: float
    model: TaylorModel
    start: float
    end: float
    #: How far the loss may be from any piece at those ends, where several switches flip at once.
    seam_doubt: float


class Branches(Protocol):
    """A loss as the largest of some functions of t, along one axis, each smooth between kinks."""

    #: Which is known to be the largest at some t.
    leaders: Mapping[float, int]
    #: How many discs to enclose at once.
    batch_size: int

    def enclose(
        self, centers: Floats, radii: Floats, spare: float, deadline: float
    ) -> list[Enclosed]:
        """Return their model on each disc or a smaller one, or raise TimeoutError.

        The usual effort is expected to reach `spare` times these radii, so less may do.
        """

    def at(self, t: Floats) -> tuple[Floats, Floats]:
        """Return their values and the largest's derivative at each t, by plain passes."""

    def noise(self, t: float, values: Floats, slope: float) -> Noise:
        """Measure the rounding of those."""


class _Wanted(NamedTuple):
    """The errors that a piece may have."""

    value: float
    slope: float


@functools.cache
def _remainder_shares(order: int) -> tuple[Floats, Floats]:
    """Return the shares of a remainder that bound its value, and its slope in z, at `_SHARES`."""
    # The remainder is z^(K+1) times a function that the Schwarz-Pick lemma bounds the slope of.
    of_value = np.maximum(_SHARES ** (order + 1), SMALLEST_ERROR)
    return of_value, (order + 1) * of_value / _SHARES + of_value / (1 - _SHARES**2)


def _piece(
    model: TaylorModel, center: float, gap: tuple[float, float], wanted: _Wanted
) -> Piece | None:
    """Return the widest piece of the gap on which the model's errors are as wanted, if any."""
    order, largest = model.order, model.remainder.max()
    of_value, of_slope = _remainder_shares(order)
    of_slope = of_slope / model.radius
    fits = (largest * of_value <= wanted.value) & (largest * of_slope <= wanted.slope)
    if not fits.any():
        return None
    # A disc that only just holds a short gap has the smaller errors.
    n_wider = np.count_nonzero(model.radius * _SHARES > max(center - gap[0], gap[1] - center))
    place = max(int(fits.argmax()), int(n_wider) - 1)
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
    return Piece(
        max(gap[0], center - radius),
        min(gap[1], center + radius),
        center,
        radius,
        coefficients[:, :kept],
        value_errors,
        slope_errors,
    )


def _attained(piece: Piece, leaders: Mapping[float, int]) -> float:
    """Return a slope that the loss is proven to reach on the piece."""
    if piece.end - piece.start < min(_NEAR_A_KINK, piece.radius):
        return 0.0
    known = (
        (np.abs(piece.slopes(np.array(t))) - piece.slope_errors)[branch]
        for t, branch in leaders.items()
        if piece.start <= t <= piece.end
    )
    return max([piece.steepest.attained, *known])


def _with_rounding(piece: Piece, noise: Noise) -> tuple[Piece, Noise]:
    """Return the piece with room for float64's rounding in its errors, and that room."""
    sizes = np.abs(piece.coefficients)
    size, slope_size = sizes.sum(axis=1).max(), (sizes @ np.arange(sizes.shape[1])).max()
    steepness = slope_size / piece.radius
    value = _ROUNDING * size + _ROUNDING_OF_T * steepness + SMALLEST_ERROR
    value += _NOISE_MARGIN * noise.value
    room = Noise(value, value + _ROUNDING * steepness + _NOISE_MARGIN * noise.slope)
    return _widened(piece, room), room


def _widened(piece: Piece, more: Noise) -> Piece:
    return replace(
        piece,
        value_errors=piece.value_errors + more.value,
        slope_errors=piece.slope_errors + more.slope,
    )


def _checked(
    piece: Piece, room: Noise, branches: Branches | None, t: Floats, loss: Floats
) -> Piece:
    """Return a piece that holds the samples and, with `branches`, a plain pass near each end.

    Where one lies outside by more than rounding can explain, there is no certificate.
    """
    inside = (piece.start <= t) & (t <= piece.end)
    if branches is None and not inside.any():
        return piece
    sampled = np.abs(loss[inside] - piece.values(t[inside]).max(axis=0)) - piece.value_errors.max()
    gaps = [(point, gap, 0.0) for point, gap in zip(t[inside], sampled, strict=True)]
    near_ends = piece.start + (piece.end - piece.start) * np.array([0.01, 0.99])
    passes = [] if branches is None else zip(near_ends, *branches.at(near_ends), strict=True)
    for point, values, slope in passes:
        of_values = np.abs(values - piece.values(point)) - piece.value_errors
        of_slope = (np.abs(slope - piece.slopes(point)) - piece.slope_errors)[values.argmax()]
        gaps.append((point, of_values.max(), of_slope))
    for point, of_value, of_slope in gaps:
        gap = np.maximum(of_value, of_slope * piece.radius)
        allowed = _LEEWAY * max(room.value, room.slope * piece.radius)
        if not gap <= allowed:
            raise InputError(
                f"no certificate: at t = {point:.6g} an ordinary forward pass in float64 is "
                f"{gap:.2g} outside the enclosure, and {allowed:.2g} is allowed for rounding. The "
                "function loses too many digits there, or is not defined"
            )
    return _widened(piece, Noise(*_NOISE_MARGIN * np.max(gaps, axis=0, initial=0)[1:]))


def _jump_error(t: float, size: float) -> InputError:
    return InputError(
        f"no certificate: near t = {t:.6g} the loss may change by {size:.2g} between kinks that "
        "are too close for float64 to tell apart. sample_path estimates the slope of such a "
        "function"
    )


class Cover:
    """The pieces so far, and what they have shown of the loss's size, slope and noise."""

    def __init__(self, branches: Branches, t: Floats, loss: Floats, rtol: float) -> None:
        self._branches, self._samples, self._rtol = branches, (t, loss), rtol
        self._size, self._slope = float(np.abs(loss).max()), float(interval_slopes(t, loss).max())
        self._noise = Noise(0.0, 0.0)
        self.pieces: list[Piece] = []
        #: The share of the path that they cover, and a slope that the loss is proven to reach.
        self.share = self.attained = 0.0
        self._seam_doubts: list[tuple[float, float]] = []

    def _measure(self, t: float, is_near_a_kink: bool) -> None:
        (values,), (slope,) = self._branches.at(np.array([t]))
        noise = np.array(self._branches.noise(t, values, slope))
        if is_near_a_kink:  # where rounding picks the branch, and so the slope
            slope = noise[1] = 0
        self._noise = Noise(*np.maximum(self._noise, np.where(np.isfinite(noise), noise, 0)))
        self._size = max(self._size, abs(values.max()))
        self._slope = max(self._slope, abs(slope))

    def add(self, found: Enclosed, gap: tuple[float, float], *, is_checked: bool) -> Piece | None:
        """Add the widest piece that the model gives within the tolerance, if any, and return it.

        With `is_checked`, plain passes measure the noise there, and must agree with the piece.
        """
        gap = max(gap[0], found.start), min(gap[1], found.end)
        if is_checked:
            # A centre may lie on a kink, so the noise is measured between the piece's kinks.
            is_cut = max(found.start - found.center, found.center - found.end) > -_CLEAR_OF_A_KINK
            reach = min(found.model.radius, _CLEAR_OF_A_KINK * 1e3)
            point = sum(np.clip(gap, found.center - reach, found.center + reach)) / 2
            self._measure(point if is_cut else found.center, gap[1] - gap[0] < _CLEAR_OF_A_KINK)
        rtol, leaders = self._rtol, self._branches.leaders
        floor = max(FLAT * self._size / 4, _NOISE_MARGIN * self._noise.value, SMALLEST_ERROR)
        wanted = _Wanted(max(floor, rtol * self._size / 1000), max(floor, rtol * self._slope / 8))
        piece = None
        for finer in 10.0 ** -np.arange(0, 8, 2):  # near a kink, finer values tell who leads
            exact = _piece(found.model, found.center, gap, _Wanted(*(finer * x for x in wanted)))
            if exact is None:
                break
            piece, room = _with_rounding(exact, self._noise)
            self._slope = max(self._slope, _attained(piece, leaders))
            if piece.steepest.bound <= self._slope * (1 + rtol / 2) + 3 * floor + room.slope:
                break
        if piece is None:
            return None
        # Within rounding of a kink, a plain pass may take the other branch.
        is_clear = 0.01 * (piece.end - piece.start) > min(_CLEAR_OF_A_KINK, 0.015 * piece.radius)
        passes = self._branches if is_checked and is_clear else None
        self.pieces.append(piece := _checked(piece, room, passes, *self._samples))
        self.share += piece.end - piece.start
        self.attained = max(self.attained, _attained(piece, leaders))
        self._seam_doubts.append((found.seam_doubt, found.center))
        return piece

    def joined(self) -> list[Piece]:
        """Return the pieces, each with room for the other branch where it ends just past a kink.

        A loss that moves where no piece can follow it, between kinks that coincide, is refused.
        """
        # Neighbours overlap by a kink's rounding, over which the loss moves by no more than this.
        allowed = _SEAM_SHARE * self._size + _LEEWAY * _NOISE_MARGIN * self._noise.value
        allowed += _NEAR_A_KINK * self.attained + SMALLEST_ERROR
        doubt, near = max(self._seam_doubts, default=(0.0, 0.0))
        if doubt > allowed:
            raise _jump_error(near, doubt)
        pieces = sorted(self.pieces, key=lambda piece: piece.start)
        rooms = np.zeros(len(pieces))
        for i, (a, b) in enumerate(itertools.pairwise(pieces)):
            if a.end == b.start:
                seam = np.array(a.end)
                step = np.abs(a.values(seam) - b.values(seam))
                if (step - a.value_errors - b.value_errors).max() > allowed:
                    raise _jump_error(a.end, step.max())
                turn = np.abs(a.slopes(seam) - b.slopes(seam))
                rooms[i : i + 2] += np.minimum(step, _NEAR_A_KINK * turn).max()
        return [_widened(each, Noise(room, 0.0)) for each, room in zip(pieces, rooms, strict=True)]
