"""A threshold on a score, above which few answers are wrong."""

from __future__ import annotations

import bisect
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.confidence.repeats import LARGEST_DELTA, Flags
from iclbounds.confidence.round_counts import ROUND_COUNTS
from iclbounds.confidence.threshold_grids import Grid, IntegerGrid, grid_of
from iclbounds.core import checks
from iclbounds.core.checks import Floats, Ints
from iclbounds.core.errors import InputError
from iclbounds.core.labels import by_label, labels_of

_CUTS, _STARTS, _OWN_CUTS = 50, 5, 20


class Cuts(NamedTuple):
    """Falling thresholds, with the labelled answers that each accepts, and the wrong among them."""

    thresholds: Floats
    accepted: Ints
    wrong: Ints
    #: The same two counts without the repeats.
    distinct: Ints
    distinct_wrong: Ints
    #: The number of distinct labelled questions.
    size: int
    #: Whether other prompts' scores set the thresholds.
    are_independent: bool


def cuts_of(
    scores: Floats, wrong: Floats, is_repeat: Flags, unlabelled: Floats | None, grid: Grid
) -> Cuts:
    """Return the thresholds that are tested, all of which are numbers of the grid."""
    size = int(np.count_nonzero(~is_repeat))
    if unlabelled is None:
        # Among the distinct questions, so that the choice of which to copy cannot move a cut.
        ranks = -(-np.arange(1, _OWN_CUTS + 1) * size // _OWN_CUTS)
        # Just above the next score. Given that one, those above it are independent draws.
        below = np.sort(scores[~is_repeat])[::-1][ranks[ranks < size]]
        thresholds = np.append(grid.above(below), np.full(_OWN_CUTS - below.size, -np.inf))
    else:
        ranks = -(-np.arange(1, _CUTS + 1) * unlabelled.size // _CUTS)
        thresholds = grid.near(np.sort(unlabelled)[::-1][ranks - 1])
    order = np.argsort(-scores)
    accepted = np.searchsorted(-scores[order], -thresholds, side="right")

    def among_accepted(flags: Floats | Flags) -> Ints:
        return np.append(0, np.cumsum(flags[order])).astype(int)[accepted]

    return Cuts(
        thresholds=thresholds,
        accepted=accepted,
        wrong=among_accepted(wrong),
        distinct=among_accepted(~is_repeat),
        distinct_wrong=among_accepted(wrong * ~is_repeat),
        size=size,
        are_independent=unlabelled is not None,
    )


def _p_values(cuts: Cuts, risk: float) -> Floats:
    """Return P(Beta(p·m + 1, (1 − p)·m) > risk), with p and m as in `repeats.error_bound`."""
    from scipy.special import betaincc

    weighted = cuts.wrong * (cuts.distinct / np.maximum(cuts.accepted, 1))
    wrong = np.maximum(weighted, cuts.distinct_wrong)
    right = cuts.distinct - wrong
    tails = np.where(right > 0, betaincc(wrong + 1, np.where(right > 0, right, 1), risk), 1)
    return np.where((cuts.distinct < cuts.accepted) & (tails > LARGEST_DELTA), 1, tails)


def loosest_passing(cuts: Cuts, risk: float, delta: float) -> int | None:
    """Return the place of the loosest cut that passes its test, or None."""
    p_values = _p_values(cuts, risk)
    if not cuts.are_independent:
        passing = np.flatnonzero(p_values <= delta / _OWN_CUTS)
        return int(passing[-1]) if passing.size else None
    fewest = math.log(delta / _STARTS) / math.log1p(-risk)
    first = min(_CUTS, math.ceil(_CUTS * fewest / cuts.size))
    starts = np.rint(np.geomspace(first, _CUTS, _STARTS)).astype(int)
    level, loosest = 0.0, None
    for place, share in enumerate(np.bincount(starts - 1, minlength=_CUTS) * delta / _STARTS):
        level += share
        if level and p_values[place] <= level:
            loosest = place
        else:
            level = 0.0
    return loosest


def labelled_needed(cuts: Cuts, risk: float, delta: float) -> int | None:
    """Estimate the distinct questions with which a cut passes, if more are wrong as these were."""

    def passes(count: int) -> bool:
        counts = {
            name: np.rint(getattr(cuts, name) * count / cuts.size).astype(int)
            for name in ("accepted", "wrong", "distinct", "distinct_wrong")
        }
        scaled = cuts._replace(size=count, **counts)
        return count > cuts.size and loosest_passing(scaled, risk, delta) is not None

    place = bisect.bisect_left(ROUND_COUNTS, True, key=passes)
    return ROUND_COUNTS[place] if place < len(ROUND_COUNTS) else None


def _scores(name: str, values: ArrayLike) -> Floats:
    found = checks.reals(name, values, checks.FINITE)
    if found.ndim != 1 or not found.size:
        raise InputError(
            f"{name} must be a sequence of one or more values, got shape {found.shape}"
        )
    return found


def selective_threshold(
    scores: ArrayLike,
    wrong: ArrayLike,
    *,
    risk: float,
    delta: float,
    unlabelled: ArrayLike | None = None,
) -> float:
    """Return a threshold t such that P(wrong | score ≥ t) ≤ α, with probability 1 − δ.

    A candidate threshold that accepts k labelled answers, m of them wrong, has the p-value P(Bin(k,
    α) ≤ m). The result is the lowest candidate that passes its test. With `unlabelled`, there are
    50 candidates, which accept 2%, 4%, ... of the unlabelled scores. They are tested by
    fixed-sequence testing from five starting points that share δ. Without `unlabelled`, 20
    candidates at evenly spaced ranks of `scores` are each tested at δ/20.

    Parameters
    ----------
    scores : sequence of float
        The scores of independently drawn, distinct questions. A higher score means a more confident
        answer.
    wrong : sequence of bool
    risk : float
        α, the largest share of accepted answers that may be wrong.
    delta : float
        The probability, over the labelled questions, that the true share is larger.
    unlabelled : sequence of float, optional
        The scores of other questions, drawn in the same way. They let the threshold accept more
        answers.

    Returns
    -------
    float
        Accept an answer whose score is at least this threshold; inf accepts none. The threshold is
        a number that the type of `scores` holds exactly, such as float32 or bfloat16, and an int
        for integer scores.

    Notes
    -----
    This is not in the paper. It controls the selective risk of [1]_ by the tests of [2]_.

    References
    ----------
    .. [1] Geifman and El-Yaniv, "Selective classification for deep neural networks",
       arXiv:1705.08500.
    .. [2] Angelopoulos, Bates, Candès, Jordan and Lei, "Learn then test", arXiv:2110.01052.

    Examples
    --------
    >>> import numpy as np, iclbounds as ib
    >>> i = np.arange(200)
    >>> scores, wrong = 1 - i / 200, (i >= 120) | (i % 40 == 39)
    >>> int(sum(scores >= ib.selective_threshold(scores, wrong, risk=0.1, delta=0.05)))
    120
    """
    values, errors = (
        _scores("scores", scores),
        _scores("wrong", by_label("wrong", wrong, labels_of(scores))),
    )
    checks.refuse_where("wrong", errors, (errors != 0) & (errors != 1), "True or False")
    if errors.size != values.size:
        raise InputError(
            f"scores and wrong must be pairs of equal length, but they have {values.size} and "
            f"{errors.size} entries"
        )
    limits = (
        checks.real("risk", risk, checks.OPEN_UNIT),
        checks.real("delta", delta, checks.OPEN_UNIT),
    )
    others = None if unlabelled is None else _scores("unlabelled", unlabelled)
    grid = grid_of(scores, values)
    cuts = cuts_of(values, errors, np.zeros(values.size, dtype=bool), others, grid)
    place = loosest_passing(cuts, *limits)
    threshold = math.inf if place is None else float(cuts.thresholds[place])
    # Torch compares an integer tensor with a float in float32, and with an int exactly.
    is_integer = isinstance(grid, IntegerGrid) and math.isfinite(threshold)
    return int(threshold) if is_integer else threshold
