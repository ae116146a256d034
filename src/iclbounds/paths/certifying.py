"""Covers a path with pieces, each as wide as one Taylor model of the loss allows."""

import contextlib
import time
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from iclbounds.approx.taylor.functions import SingularityError
from iclbounds.core.checks import Floats
from iclbounds.core.memory import is_out_of_memory
from iclbounds.core.progress import progress_bar
from iclbounds.paths.certificate import Certificate
from iclbounds.paths.cover import Branches, Cover, Enclosed

_OVERLAP, _GROWTH = 0.8, 1.5
_NARROWEST = 1e-13
_RETRIES = 4


class _Gap(NamedTuple):
    """A stretch that is not yet enclosed, and the radius that a smooth piece had beside it."""

    start: float
    end: float
    radius: float
    #: Whether to try its start next, because the last piece did not reach left of its centre.
    from_start: bool = False

    def disc(self, is_batched: bool) -> tuple[float, float, float]:
        """Return a centre, a radius, and how many times as wide a piece could be there.

        Halving the gaps soon gives a batch enough of them.
        """
        middle, half = (self.start + self.end) / 2, (self.end - self.start) / 2
        center = middle if is_batched else min(self.start + _OVERLAP * self.radius, middle)
        center = self.start if self.from_start else center
        needed = max(1.1 * (self.end - center), 1.1 * half, 10 * _NARROWEST)
        return center, min(_GROWTH * self.radius, needed), max(1, self.radius / needed)


class _SingularAtError(ArithmeticError):
    """Its argument is the t near which no disc gave a model."""


def _enclosed(branches: Branches, discs: Floats, deadline: float) -> list[Enclosed]:
    """Return finite models. A product may overflow on a disc that is far too large."""
    centers, radii, spare = discs.T.copy()
    for attempt in range(_RETRIES if len(discs) == 1 else 1):
        with contextlib.suppress(SingularityError), np.errstate(all="ignore"):
            found = branches.enclose(centers, radii / 64**attempt, spare.min(), deadline)
            if all(
                np.isfinite(e.model.size()).all() and e.model.radius >= _NARROWEST for e in found
            ):
                return found
    if len(discs) == 1:
        raise _SingularAtError(centers[0])
    return [
        each for half in np.array_split(discs, 2) for each in _enclosed(branches, half, deadline)
    ]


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


def warn_of_time(share: float, seconds: float) -> None:
    """Say that the time limit stopped a search, which enclosed this share in so many seconds."""
    outlook = "No piece was finished, so there is no estimate of the time that it needs"
    if share:
        whole = seconds / share
        amount = f"{whole:.2g} seconds" if whole < 100 else f"{whole / 60:,.0f} minutes"
        outlook = (
            f"It enclosed {share:.2%} of the path, so the whole path would take about {amount}"
        )
    warnings.warn(
        f"the certified slope is infinite, because the time limit passed. {outlook}. Raise "
        "timeout= (--timeout), or use shorter prompts or a smaller model",
        stacklevel=6,
    )


def _rest(gap: _Gap, found: Enclosed, cover: Cover, *, is_checked: bool) -> list[_Gap]:
    """Add the model's piece, and return what is left of the gap, with the left part last."""
    if (piece := cover.add(found, (gap.start, gap.end), is_checked=is_checked)) is None:
        return [gap._replace(radius=found.model.radius / 4)]
    # A disc that was cut to its gap, or a piece to its kinks, says nothing of the smooth radius.
    start, end = max(gap.start, found.start), min(gap.end, found.end)
    is_cut = piece.radius > max(found.center - start, end - found.center)
    radius = max(gap.radius, piece.radius) if is_cut else piece.radius
    is_stuck = found.center - piece.start < 20 * _NARROWEST < piece.start - gap.start
    parts = _Gap(piece.end, gap.end, radius), _Gap(gap.start, piece.start, radius, is_stuck)
    return [each for each in parts if each.start < each.end]


def certify(
    branches: Branches, t: Floats, loss: Floats, *, rtol: float, deadline: float, progress: bool
) -> Certificate:
    """Enclose the loss piece by piece. Its samples say what slope and size to expect."""
    cover, gaps, began = Cover(branches, t, loss, rtol), [_Gap(0.0, 1.0, 0.5)], time.monotonic()
    size = branches.batch_size
    with progress_bar(100, "%", progress) as bar, stopped_by_memory():
        try:
            while gaps:
                gaps, batch = gaps[:-size], gaps[-size:]
                discs = np.array([gap.disc(size > 1) for gap in batch])
                for i, found in enumerate(_enclosed(branches, discs, deadline)):
                    gaps += _rest(batch[i], found, cover, is_checked=i == 0)
                bar.update(int(100 * cover.share) - bar.n)
        except TimeoutError:
            warn_of_time(cover.share, time.monotonic() - began)
        except _SingularAtError as error:
            cause = f"the function is singular, or overflows float64, near t = {error.args[0]:.6g}"
            warnings.warn(f"the certified slope is infinite: {cause}", stacklevel=5)
    return Certificate(cover.joined(), rtol, cover.attained)
