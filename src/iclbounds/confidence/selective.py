"""A threshold on a score, above which few answers are wrong."""

import bisect
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.confidence.round_counts import ROUND_COUNTS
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
    #: Whether other prompts' scores set the thresholds.
    are_independent: bool


def cuts_of(scores: Floats, wrong: Floats, unlabelled: Floats | None) -> Cuts:
    """Return the thresholds that are tested."""
    order = np.argsort(-scores)
    falling = scores[order]
    if unlabelled is None:
        ranks = -(-np.arange(1, _OWN_CUTS + 1) * scores.size // _OWN_CUTS)
        # Just above the next score. Given that one, those above it are independent draws.
        below = np.append(falling, -np.inf)[ranks]
        thresholds = np.where(below == -np.inf, below, np.nextafter(below, np.inf))
    else:
        ranks = -(-np.arange(1, _CUTS + 1) * unlabelled.size // _CUTS)
        thresholds = np.sort(unlabelled)[::-1][ranks - 1]
    accepted = np.searchsorted(-falling, -thresholds, side="right")
    errors = np.append(0, np.cumsum(wrong[order])).astype(int)
    return Cuts(thresholds, accepted, errors[accepted], unlabelled is not None)


def loosest_passing(cuts: Cuts, n_labelled: int, risk: float, delta: float) -> int | None:
    """Return the place of the loosest cut that passes its test, or None."""
    from scipy.special import bdtr

    p_values = np.where(cuts.accepted > 0, bdtr(cuts.wrong, np.maximum(cuts.accepted, 1), risk), 1)
    if not cuts.are_independent:
        passing = np.flatnonzero(p_values <= delta / _OWN_CUTS)
        return int(passing[-1]) if passing.size else None
    fewest = math.log(delta / _STARTS) / math.log1p(-risk)
    first = min(_CUTS, math.ceil(_CUTS * fewest / n_labelled))
    starts = np.rint(np.geomspace(first, _CUTS, _STARTS)).astype(int)
    level, loosest = 0.0, None
    for place, share in enumerate(np.bincount(starts - 1, minlength=_CUTS) * delta / _STARTS):
        level += share
        if level and p_values[place] <= level:
            loosest = place
        else:
            level = 0.0
    return loosest


def labelled_needed(cuts: Cuts, n_labelled: int, risk: float, delta: float) -> int | None:
    """Estimate the labelled prompts with which a cut passes, if more are wrong as these were."""

    def passes(count: int) -> bool:
        accepted, wrong = (np.rint(each * count / n_labelled).astype(int) for each in cuts[1:3])
        scaled = cuts._replace(accepted=accepted, wrong=wrong)
        return count > n_labelled and loosest_passing(scaled, count, risk, delta) is not None

    place = bisect.bisect_left(ROUND_COUNTS, True, key=passes)
    return ROUND_COUNTS[place] if place < len(ROUND_COUNTS) else None


def _scores(name: str, values: ArrayLike) -> Floats:
    found = checks.reals(name, values, checks.FINITE)
    if found.ndim != 1 or not found.size:
        raise InputError(f"{name} must be a sequence of one or more, got shape {found.shape}")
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

    A cut that accepts k labelled answers, e of them wrong, has the p-value P(Bin(k, α) ≤ e). The
    result is the loosest cut that passes. With `unlabelled`, 50 cuts accept 2%, 4%, ... of those,
    and are tested in a fixed sequence from five starts that share δ. Without, 20 cuts at evenly
    spaced ranks of `scores` are each tested at δ/20.

    Parameters
    ----------
    scores : sequence of float
        Of independently drawn, distinct questions. A higher one is a surer answer.
    wrong : sequence of bool
    risk : float
        α, the largest share of accepted answers that may be wrong.
    delta : float
        The probability, over the labelled questions, that the true share is larger.
    unlabelled : sequence of float, optional
        The scores of other questions, drawn in the same way. They let more be accepted.

    Returns
    -------
    float
        Accept a score that is at least this. inf accepts none.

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
            f"scores and wrong must be pairs, and have {values.size} and {errors.size}"
        )
    limits = (
        checks.real("risk", risk, checks.OPEN_UNIT),
        checks.real("delta", delta, checks.OPEN_UNIT),
    )
    cuts = cuts_of(
        values, errors, None if unlabelled is None else _scores("unlabelled", unlabelled)
    )
    place = loosest_passing(cuts, values.size, *limits)
    return math.inf if place is None else float(cuts.thresholds[place])
