"""Covers a path with pieces, each as wide as one Taylor model of the loss allows."""

import contextlib
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from iclbounds.approx.taylor.functions import SingularityError
from iclbounds.approx.taylor.model import TaylorModel
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.memory import is_out_of_memory
from iclbounds.core.progress import progress_bar
from iclbounds.paths.certificate import FLAT, SMALLEST_ERROR, Certificate
from iclbounds.paths.pieces import Piece
from iclbounds.paths.slope import interval_slopes

_SHARES = 0.97 ** np.arange(1, 400)  # of a model's radius, for its piece
_OVERLAP, _GROWTH = 0.8, 1.5
_NARROWEST = 1e-13
_RETRIES = 4
#: What rounding is taken to add to each piece's errors: this share of its polynomials' size, and
#: this many times the largest noise that was measured.
_ROUNDING, _NOISE_MARGIN = 1e-13, 16
#: A plain pass may lie this many times that rounding outside a piece, whose errors then grow.
_LEEWAY = 1e5


class Noise(NamedTuple):
    """How far float64's rounding moves the loss, and its slope."""

    value: float
    slope: float


class Branches(NamedTuple):
    """A loss as the largest of some smooth functions of t, along one axis.

    `enclose(center, radius, deadline)` gives their model, on that disc or a smaller one, or raises
    TimeoutError. `at(t)` gives their values and the largest's derivative, by a plain pass, and
    `noise(t, values, slope)` measures the rounding of those. `leaders` says which is known to be
    the largest at some t.
    """

    enclose: Callable[[float, float, float], TaylorModel]
    at: Callable[[float], tuple[Floats, float]]
    noise: Callable[[float, Floats, float], Noise]
    leaders: Mapping[float, int]


class _Wanted(NamedTuple):
    """The errors that a piece may have."""

    value: float
    slope: float


def _piece(
    model: TaylorModel, center: float, gap: tuple[float, float], wanted: _Wanted
) -> Piece | None:
    """Return the widest piece of the gap on which the model's errors are as wanted, if any."""
    order, largest = model.order, model.remainder.max()
    # The remainder is z^(K+1) times a function that the Schwarz-Pick lemma bounds the slope of.
    of_value = _SHARES ** (order + 1)
    of_slope = ((order + 1) * _SHARES**order + of_value / (1 - _SHARES**2)) / model.radius
    fits = (largest * of_value <= wanted.value) & (largest * of_slope <= wanted.slope)
    if not fits.any():
        return None
    place = int(fits.argmax())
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
    value = _ROUNDING * size + _NOISE_MARGIN * noise.value + SMALLEST_ERROR
    room = Noise(value, value + _ROUNDING * slope_size / piece.radius + _NOISE_MARGIN * noise.slope)
    return _widened(piece, room), room


def _widened(piece: Piece, more: Noise) -> Piece:
    return replace(
        piece,
        value_errors=piece.value_errors + more.value,
        slope_errors=piece.slope_errors + more.slope,
    )


def _checked(piece: Piece, room: Noise, branches: Branches, t: Floats, loss: Floats) -> Piece:
    """Return a piece that holds the samples, and a plain pass near each of its ends.

    Where one lies outside by more than rounding can explain, there is no certificate.
    """
    inside = (piece.start <= t) & (t <= piece.end)
    sampled = np.abs(loss[inside] - piece.values(t[inside]).max(axis=0)) - piece.value_errors.max()
    gaps = [(point, gap, 0.0) for point, gap in zip(t[inside], sampled, strict=True)]
    for point in piece.start + (piece.end - piece.start) * np.array([0.01, 0.99]):
        values, slope = branches.at(point)
        of_values = np.abs(values - piece.values(point)) - piece.value_errors
        of_slope = (np.abs(slope - piece.slopes(point)) - piece.slope_errors)[values.argmax()]
        gaps.append((point, of_values.max(), of_slope))
    for point, of_value, of_slope in gaps:
        gap = np.maximum(of_value, of_slope * piece.radius)
        allowed = _LEEWAY * max(room.value, room.slope * piece.radius)
        if not gap <= allowed:
            raise InputError(
                f"no certificate: at t = {point:.6g} a plain pass in float64 is {gap:.2g} outside "
                f"the enclosure, and {allowed:.2g} is allowed for rounding. The function loses too "
                "many digits there, or is not defined"
            )
    return _widened(piece, Noise(*_NOISE_MARGIN * np.max(gaps, axis=0, initial=0)[1:]))


def _enclosed(branches: Branches, center: float, radius: float, deadline: float) -> TaylorModel:
    """Return a finite model. A product may overflow on a disc that is far too large."""
    for attempt in range(_RETRIES):
        with contextlib.suppress(SingularityError), np.errstate(all="ignore"):
            model = branches.enclose(center, radius / 64**attempt, deadline)
            if np.isfinite(model.size()).all():
                return model
    raise SingularityError


@contextlib.contextmanager
def stopped_by_memory() -> Iterator[None]:
    """Leave the block with a warning if memory runs out, so that the caller keeps its work."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        warnings.warn(
            "the certified slope is infinite, because memory ran out. The samples and any finished "
            "pieces are kept. A certificate needs 16 more bytes for each weight, and more for "
            "longer prompts: use shorter prompts, a smaller model, or a device with more memory",
            stacklevel=6,
        )


class _Cover:
    """The pieces so far, and what they have shown of the loss's size, slope and noise."""

    def __init__(self, branches: Branches, t: Floats, loss: Floats, rtol: float) -> None:
        self._branches, self._samples, self._rtol = branches, (t, loss), rtol
        self._size, self._slope = float(np.abs(loss).max()), float(interval_slopes(t, loss).max())
        self._noise = Noise(0.0, 0.0)
        self.pieces: list[Piece] = []

    def _measure(self, t: float) -> None:
        values, slope = self._branches.at(t)
        noise = np.array(self._branches.noise(t, values, slope))
        self._noise = Noise(*np.maximum(self._noise, np.where(np.isfinite(noise), noise, 0)))
        self._size = max(self._size, abs(values.max()))
        self._slope = max(self._slope, abs(slope))

    def add(self, model: TaylorModel, center: float, gap: tuple[float, float]) -> Piece | None:
        """Add the widest piece that the model gives within the tolerance, if any, and return it."""
        self._measure(center)
        rtol, leaders = self._rtol, self._branches.leaders
        floor = max(FLAT * self._size / 4, _NOISE_MARGIN * self._noise.value, SMALLEST_ERROR)
        wanted = _Wanted(max(floor, rtol * self._size / 1000), max(floor, rtol * self._slope / 8))
        piece = None
        for finer in 10.0 ** -np.arange(0, 8, 2):  # near a kink, finer values tell who leads
            exact = _piece(model, center, gap, _Wanted(*(finer * each for each in wanted)))
            if exact is None:
                break
            piece, room = _with_rounding(exact, self._noise)
            self._slope = max(self._slope, _attained(piece, leaders))
            if piece.steepest.bound <= self._slope * (1 + rtol / 2) + 3 * floor + room.slope:
                break
        if piece is None:
            return None
        self.pieces.append(_checked(piece, room, self._branches, *self._samples))
        return self.pieces[-1]


def certify(
    branches: Branches, t: Floats, loss: Floats, *, rtol: float, deadline: float, progress: bool
) -> Certificate:
    """Enclose the loss from left to right. Its samples say what slope and size to expect."""
    cover, gaps, radius = _Cover(branches, t, loss, rtol), [(0.0, 1.0)], 0.5
    with progress_bar(100, "%", progress) as bar, stopped_by_memory():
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
            if (piece := cover.add(model, center, gap)) is None:
                radius = model.radius / 4
                gaps.append(gap)
                continue
            radius = piece.radius
            gaps += [(a, b) for a, b in [(piece.end, end), (start, piece.start)] if a < b]
            bar.update(int(100 * (1 - sum(b - a for a, b in gaps))) - bar.n)
    attained = max((_attained(each, branches.leaders) for each in cover.pieces), default=0.0)
    return Certificate(cover.pieces, rtol, attained)
