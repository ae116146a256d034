"""A proof of how steep and how high a loss can be along a path."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.core import checks, logs
from iclbounds.core.bound import Bound
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.printing import log_rounded_up
from iclbounds.core.strict_json import strict
from iclbounds.paths.pieces import Piece

TOLERANCES = checks.Interval(1e-4, math.inf, "[)")
#: A slope below this share of the size of the loss counts as flat.
FLAT = 1e-9
#: No error is taken to be smaller, since float64 underflows near it.
SMALLEST_ERROR = 1e-300
# Results are raised by this share, so that rounding cannot put a tight one below the truth.
_MARGIN = 1e-6


class Certificate:
    """An enclosure of the loss along a path, by a polynomial and an error bound on each piece.

    `adapters.certify_path` and ``LanguageModel.path(certify=True)`` make one. It holds for exact
    arithmetic on the network's stored weights, along this path. Where the search was stopped
    before it enclosed some stretch, a bound that needs that stretch is infinite.

    Examples
    --------
    >>> import torch
    >>> from iclbounds.adapters import certify_path
    >>> found = certify_path(torch.sigmoid, torch.tensor(-20.0), torch.tensor(20.0)).certificate
    >>> print(f"{found.slope:.1f}, {found.maximum(0, 0.5):.2f}, {found.converged}")
    10.0, 0.50, True
    """

    def __init__(self, pieces: Sequence[Piece], rtol: float, attained_slope: float) -> None:
        self._pieces = tuple(sorted(pieces, key=lambda piece: piece.start))
        self._rtol = checks.real("rtol", rtol, TOLERANCES)
        #: How far outside the enclosure its samples may lie, as a share of 1 or of a larger loss.
        self._leeway = 0.0
        self._attained = checks.real("attained_slope", attained_slope, checks.NON_NEGATIVE)
        if any(a.end > b.start for a, b in itertools.pairwise(self._pieces)):
            raise InputError("a certificate's pieces must not overlap")

    @property
    def n_pieces(self) -> int:
        """The number of pieces."""
        return len(self._pieces)

    @property
    def enclosed(self) -> float:
        """The share of the path that the pieces cover. It is 1 unless the search was stopped."""
        share = math.fsum(piece.end - piece.start for piece in self._pieces)
        return 1.0 if self._covering(0, 1) else min(share, math.nextafter(1, 0))

    def _covering(self, low: float, high: float) -> list[Piece]:
        """Return the pieces that cover [low, high]; none if they leave a gap."""
        found, reached = [], low
        for piece in self._pieces:
            if piece.start <= reached <= piece.end:
                found.append(piece)
                reached = piece.end
                if reached >= high:
                    return found
        return []

    @property
    def slope(self) -> Bound:
        """A bound on the loss's Lipschitz constant, l in Eq. 42: no slope on [0, 1] is steeper."""
        steepest = max((piece.steepest.bound for piece in self._covering(0, 1)), default=math.inf)
        return Bound.from_log(logs.log(steepest * (1 + _MARGIN)), source="Certified slope")

    @property
    def attained_slope(self) -> float:
        """A slope that the loss is proven to reach. The Lipschitz constant is at least this."""
        return self._attained

    @property
    def converged(self) -> bool:
        """Whether `slope` is within `rtol` of `attained_slope`, or within 1e-9 of the loss's size.

        It is False where the loss is so small that its own rounding hides its slope.
        """
        size = max((abs(piece.coefficients[:, 0].max()) for piece in self._pieces), default=0)
        flat = FLAT * size + 10 * SMALLEST_ERROR
        return bool(self.slope <= self.attained_slope * (1 + self._rtol) + flat)

    def _highest(self, low: float, high: float, sign: int) -> float:
        first = checks.real("low", low, checks.UNIT)
        last = checks.real("high", high, checks.Interval(first, 1))
        each = (
            piece.highest(max(first, piece.start), min(last, piece.end), sign)
            for piece in self._covering(first, last)
        )
        return max(0.0, max(each, default=math.inf)) * (1 + _MARGIN)

    def maximum(self, low: float = 0.0, high: float = 1.0) -> Bound:
        """Bound the loss on [low, high]. On [0, coverage] that is s in Eq. 42."""
        return Bound.from_log(logs.log(self._highest(low, high, 1)), source="Certified maximum")

    def _largest_size(self, high: float) -> Bound:
        """Bound the absolute value on [0, high], which is what Remez's inequality reads."""
        largest = max(self._highest(0, high, sign) for sign in (1, -1))
        return Bound.from_log(logs.log(largest), source="Certified maximum")

    def enclosure(self, t: ArrayLike) -> tuple[Floats, Floats]:
        """Return a lower and an upper limit on the loss at each t; ±inf outside the pieces."""
        points = checks.reals("t", t, checks.UNIT)
        lower, upper = np.full(points.shape, -np.inf), np.full(points.shape, np.inf)
        for piece in self._pieces:
            inside = (piece.start <= points) & (points <= piece.end)
            values, errors = piece.values(points[inside]), piece.value_errors[:, None]
            lower[inside], upper[inside] = (values - errors).max(0), (values + errors).max(0)
        return lower, upper

    def _refuse_other_loss(self, t: Floats, loss: Floats, *, strictly: bool = False) -> None:
        """Refuse samples that lie outside the enclosure."""
        lower, upper = self.enclosure(t)
        leeway = 0 if strictly else self._leeway * max(1, np.abs(loss).max())
        # Samples that were rounded to seven digits are still the same samples.
        allowed = _MARGIN / 2 * np.abs(loss) + leeway
        is_outside = (loss < lower - allowed) | (loss > upper + allowed)
        checks.refuse_where("loss", loss, is_outside, "inside its certificate's enclosure")

    def to_dict(self) -> dict[str, Any]:
        """Return `rtol`, `attained_slope` and the pieces as strict JSON."""
        names = Piece.__dataclass_fields__
        pieces = [{name: getattr(piece, name) for name in names} for piece in self._pieces]
        return strict({"rtol": self._rtol, "attained_slope": self._attained, "pieces": pieces})

    def __repr__(self) -> str:
        share = math.floor(100 * self.enclosed)
        state = "converged" if self.converged else f"not converged, {share}% enclosed"
        slope = log_rounded_up(self.slope.log)
        return f"<Certificate: slope at most {slope}, from {self.n_pieces} pieces ({state})>"


def _piece_from_dict(members: Mapping[str, Any]) -> Piece:
    start = checks.real("start", members["start"], checks.UNIT)
    coefficients = checks.reals("coefficients", members["coefficients"])
    errors = [
        checks.reals(name, members[name], checks.NON_NEGATIVE)
        for name in ("value_errors", "slope_errors")
    ]
    shapes = {each.shape for each in errors}
    if coefficients.ndim != 2 or not coefficients.size or shapes != {coefficients.shape[:1]}:
        raise InputError("a piece needs coefficients and two errors for each of its branches")
    return Piece(
        start,
        checks.real("end", members["end"], checks.Interval(start, 1)),
        checks.real("center", members["center"], checks.UNIT),
        checks.real("radius", members["radius"], checks.POSITIVE),
        coefficients,
        *errors,
    )


def certificate_from_dict(members: Any) -> Certificate:
    """Return the certificate that gave these members in `Certificate.to_dict`."""
    try:
        found = Certificate(
            [*map(_piece_from_dict, members["pieces"])], members["rtol"], members["attained_slope"]
        )
    except (LookupError, TypeError, InputError) as error:
        raise InputError(f"the certificate is damaged ({type(error).__name__}: {error})") from None
    found._leeway = _MARGIN  # version 0.3.0 stored samples this far outside; `audit` refuses them
    return found
