"""Continuous functions that choose between smooth branches by the sign of a *switch*.

Each rule takes the branch that holds at the disc's centre, and goes on with its analytic
continuation. That is the function itself only until some switch changes its sign, so the rules
also narrow a `Stretch` of real t.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from iclbounds.approx.first_root import reach_of
from iclbounds.approx.taylor import functions
from iclbounds.approx.taylor.functions import SingularityError
from iclbounds.approx.taylor.model import TaylorModel, aligned
from iclbounds.core.checks import Floats, Ints
from iclbounds.tracing.graph import Step

#: Rounding moves a switch's root. So a stretch goes past it by this share of its tensor's size
#: over its slope, and by no less and no more in t than these limits.
_ROUNDING, _LEAST_OVERLAP, _MOST_OVERLAP = 4e-15, 2e-15, 1e-12


class Flips(NamedTuple):
    """The switches of one step that may change their sign on some disc of the batch."""

    step: Step
    discs: Ints
    #: The entry of the step's result that each decides.
    entries: Ints
    #: How far in t its sign is proven, to the left and to the right, along the first axis.
    reach: Floats
    #: How far it moves within the overlap.
    doubt: Floats


class Stretch:
    """For each disc of a batch, how far the chosen branches hold on both sides of its centre."""

    def __init__(self, n_discs: int) -> None:
        self.reach = np.full((2, n_discs), np.inf)
        self.flips: list[Flips] = []

    def flipping_at(self, side: int, disc: int) -> dict[Step, list[tuple[int, float]]]:
        """Return the entries whose switches are undecided at one end, each with its doubt."""
        found: dict[Step, list[tuple[int, float]]] = {}
        for each in self.flips:
            for i in np.flatnonzero(
                (each.discs == disc) & (each.reach[side] <= self.reach[side, disc])
            ):
                found.setdefault(each.step, []).append((each.entries[i], each.doubt[i]))
        return found

    def n_flipping(self) -> Ints:
        """Count those entries, at each end of each disc."""
        counts = np.zeros(self.reach.shape, int)
        for each in self.flips:
            sides, places = np.nonzero(each.reach <= self.reach[:, each.discs])
            np.add.at(counts, (sides, each.discs[places]), 1)
        return counts


class Chooser:
    """Chooses the branches of one step."""

    def __init__(self, stretch: Stretch, step: Step) -> None:
        self._stretch, self._step = stretch, step

    def signs(self, switch: TaylorModel, per_entry: int = 1) -> torch.Tensor:
        """Return each switch's sign just after the centre, and narrow the stretch to keep it.

        It is 0 where the whole polynomial is. Both branches then have one polynomial too.
        """
        center = switch.at_center.nan_to_num(0.0, torch.inf, -torch.inf)  # NaN is ∞ − ∞, a tie
        signs, motion = center.sign(), switch.spread()
        in_doubt = ~(center.abs() > motion + switch.remainder) & ((motion != 0) | (center != 0))
        if not in_doubt.any():
            return signs
        discs, places = in_doubt.reshape(len(center), -1).nonzero().T
        flat = switch.coefficients.reshape(switch.order + 1, len(center), -1)[:, discs, places]
        table = torch.cat([flat, switch.remainder.reshape(len(center), -1)[discs, places][None]])
        if not table.isfinite().all():
            raise SingularityError
        size = center.nan_to_num(0.0, 0.0, 0.0).abs().mean().item()
        rows, discs, places = table.T.cpu().numpy(), discs.cpu().numpy(), places.cpu().numpy()
        own = np.sign(np.take_along_axis(rows, (rows != 0).argmax(axis=1)[:, None], 1))
        signs[in_doubt] = torch.as_tensor(own[:, 0], device=signs.device)
        self._narrow(own * rows, np.asarray(switch.radius)[discs], size, discs, places // per_entry)
        return signs

    def _narrow(self, rows: Floats, radii: Floats, size: float, discs: Ints, entries: Ints) -> None:
        """Each row is a switch that starts at 0 or above, and then its remainder."""
        both = np.stack([rows * (-1.0) ** np.arange(rows.shape[1]), rows])
        both[..., -1] = -np.abs(rows[:, -1])  # by Schwarz's lemma, it acts as one more degree
        shares = reach_of(both.reshape(-1, rows.shape[1])).reshape(2, -1)
        reach = np.where(shares < 1, shares * radii, np.inf)
        slopes = np.abs(rows[:, :-1]) @ np.arange(rows.shape[1] - 1) / radii
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            overlap = np.fmin(_MOST_OVERLAP, np.maximum(_LEAST_OVERLAP, _ROUNDING * size / slopes))
        for side in range(2):
            np.minimum.at(self._stretch.reach[side], discs, reach[side] + overlap)
        reach[np.isinf(reach)] = np.nan  # which no comparison counts
        self._stretch.flips.append(Flips(self._step, discs, entries, reach, slopes * overlap))

    def larger(self, a: Any, b: Any) -> TaylorModel:
        """Return the larger of two models, or of a model and a constant."""
        a, b = _as_models(a, b)
        return _selected(self.signs(a - b), a, b)

    def smaller(self, a: Any, b: Any) -> TaylorModel:
        """Return the smaller."""
        a, b = _as_models(a, b)
        return _selected(self.signs(b - a), a, b)

    def two_slopes(self, x: TaylorModel, below: Any) -> TaylorModel:
        """Return x where it is positive, and x times a constant elsewhere."""
        signs = self.signs(x)
        factors = torch.where(signs > 0, 1.0, signs.new_tensor(below))
        either = torch.where(signs == 0, max(1.0, abs(below)), factors.abs())
        return TaylorModel(x.coefficients * factors, x.remainder * either, x.radius)

    def elu(self, x: TaylorModel, alpha: float = 1, scale: float = 1, rate: float = 1) -> Any:
        """Return ELU. Positive entries are masked first, since their exponential may overflow."""
        signs = self.signs(x)
        negative = x.mapped(lambda array: torch.where(signs > 0, 0.0, array))
        return _selected(signs, *aligned(x, functions.expm1(negative * rate) * alpha)) * scale

    def clamp(self, x: Any, min: Any = None, max: Any = None) -> Any:
        """Return x within its limits, either of which may be missing or may move."""
        if min is not None:
            moves = isinstance(x, TaylorModel) or isinstance(min, TaylorModel)
            x = self.larger(x, min) if moves else x.clamp(min=min)
        return x if max is None else self.smaller(x, max)

    def largest(self, x: TaylorModel) -> TaylorModel:
        """Return the largest entry along the last axis, and keep that axis."""
        is_leading = torch.ones_like(x.remainder, dtype=torch.bool)
        for term in x.coefficients:  # of those that tie, the one that leads just after the centre
            is_leading &= term >= term.masked_fill(~is_leading, -torch.inf).amax(-1, keepdim=True)
            if is_leading.sum(-1).max() < 2:
                break
        places = is_leading.byte().argmax(-1, keepdim=True)
        leader = x.mapped(lambda a: a.gather(-1, places.expand(*a.shape[:-1], 1)))
        is_tied = self.signs(leader - x, per_entry=x.remainder.shape[-1]) == 0
        remainder = x.remainder.masked_fill(~is_tied, 0).amax(-1, keepdim=True)
        return TaylorModel(leader.coefficients, remainder, x.radius)


def _as_models(a: Any, b: Any) -> tuple[TaylorModel, TaylorModel]:
    model = a if isinstance(a, TaylorModel) else b
    return aligned(*(x if isinstance(x, TaylorModel) else model.constant(x) for x in (a, b)))


def _selected(signs: torch.Tensor, a: TaylorModel, b: TaylorModel) -> TaylorModel:
    """Return a where the sign is positive, and else b. At a tie the result encloses both."""
    remainder = torch.where(signs > 0, a.remainder, b.remainder)
    remainder = torch.where(signs == 0, torch.maximum(a.remainder, b.remainder), remainder)
    return TaylorModel(torch.where(signs > 0, a.coefficients, b.coefficients), remainder, a.radius)


def _hard_sigmoid(choose: Chooser, x: TaylorModel) -> TaylorModel:
    return choose.clamp(x + 3, 0, 6) * (1 / 6)


#: The rules that work entry by entry. Each takes a `Chooser`, and then the operation's arguments.
BY_ENTRY: dict[str, Callable[..., TaylorModel]] = {
    "relu": lambda choose, x: choose.two_slopes(x, 0.0),
    "abs": lambda choose, x: choose.two_slopes(x, -1.0),
    "leaky_relu": lambda choose, x, slope=0.01: choose.two_slopes(x, float(slope)),
    "elu": Chooser.elu,
    "celu": lambda choose, x, alpha=1.0: choose.elu(x, alpha, 1, 1 / alpha),
    "clamp": Chooser.clamp,
    "clamp_min": Chooser.larger,
    "clamp_max": Chooser.smaller,
    "hardtanh": lambda choose, x, low=-1, high=1: choose.clamp(x, low, high),
    "hardsigmoid": _hard_sigmoid,
    "hardswish": lambda choose, x: x * _hard_sigmoid(choose, x),
    "maximum": Chooser.larger,
    "minimum": Chooser.smaller,
}
#: The rules that work along the last axis.
ALONG: dict[str, Callable[[Chooser, TaylorModel], TaylorModel]] = {
    **dict.fromkeys(("max", "amax"), Chooser.largest),
    **dict.fromkeys(("min", "amin"), lambda choose, x: -choose.largest(-x)),
}
