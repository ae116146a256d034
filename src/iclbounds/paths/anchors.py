"""Theorem 2.3 for one test prompt against many known ones."""

import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from iclbounds.core.audit_rows import Rows
from iclbounds.core.bound import Bound, tightest
from iclbounds.core.errors import InputError
from iclbounds.core.estimate import Estimate
from iclbounds.core.strict_json import strict
from iclbounds.core.table import format_table
from iclbounds.paths.audit import (
    BOUND_LABELS,
    TABLE_NOTE,
    Audit,
    audit,
    bound_cells,
    estimate_mark,
    loss_row,
    number_cell,
    slope_cell,
    standing_note,
    theorem_bounds,
)
from iclbounds.paths.samples import PathSamples, named_paths

# Two measurements of one loss may differ by this share of it, and by this many times its noise.
_RELATIVE_ROUNDING, _NOISE_MARGIN = 1e-3, 5
_FLOAT32_ROUNDING, _FLOAT64_ROUNDING = 2e-6, 1e-15


@dataclass(frozen=True, repr=False)
class AnchorAudit:
    """The result of `audit_anchors`. Print it for a table.

    Attributes
    ----------
    audits : tuple of Audit
        One for each anchor.
    names : tuple of str
    measured : float
        The loss at the test prompt.
    bounds : dict of Bound
        The keys are those of `Audit.bounds`. Each value is the least such bound over the anchors.
    pooled : dict of Bound
        The theorem as it is worded: the least slope of any anchor, with the largest pretraining
        loss of all. It is never below `bounds`.
    best : int
        The index of the anchor with the least Lipschitz bound.
    """

    audits: tuple[Audit, ...]
    names: tuple[str, ...]
    measured: float
    bounds: Mapping[str, Bound]
    pooled: Mapping[str, Bound]
    best: int

    @property
    def rows(self) -> Rows:
        """As in `Audit`: one row per "anchor", then the least bounds, with None as the anchor."""
        named: list[Any] = [*zip(self.names, self.audits, strict=True), (None, self)]
        coverage = self.audits[0].coverage
        return [
            loss_row("loss", each.measured, each.bounds, anchor=name, coverage=coverage)
            for name, each in named
        ]

    def _paper_table(self) -> tuple[Rows, str]:
        return self.rows, f"{TABLE_NOTE} The last row has the least bounds of any anchor."

    def to_dict(self) -> dict[str, Any]:
        """Return the members as strict JSON."""
        return strict(vars(self))

    def __repr__(self) -> str:
        rows = [["anchor", "slope", "pretrain loss", *BOUND_LABELS.values()]]
        for name, each in zip(self.names, self.audits, strict=True):
            name += estimate_mark(each, self.audits)
            rows.append(
                [name, slope_cell(each), number_cell(each.pretrain_loss), *bound_cells(each.bounds)]
            )
        rows.append(["the least", "", "", *bound_cells(self.bounds)])
        rows.append(["as worded", "", "", *bound_cells(self.pooled)])
        return (
            f"Measured loss at the test prompt: {self.measured:.4g}\n"
            "Bounds on that loss from each anchor, at the assumed coverage "
            f"{self.audits[0].coverage:.15g}:\n{format_table(rows)}\n"
            f"The best anchor is {self.names[self.best]!r}. As worded, the theorem takes the least "
            f"slope with the largest\npretraining loss.\n\n{standing_note(self.audits)}"
        )


def _rounding_at_end(path: PathSamples) -> float:
    """Return how far another measurement of the loss at t = 1 may be from this path's."""
    allowed = _RELATIVE_ROUNDING * abs(path.loss[-1]) + _FLOAT64_ROUNDING * np.abs(path.loss).max()
    if path.q1 is not None:  # a loss that is worked out from q has its rounding, however small
        is_wide = path.certificate is not None or path.metadata.get("dtype") == "float64"
        allowed += _RELATIVE_ROUNDING * path.q1[-1] * (1 - path.q1[-1])
        allowed += _FLOAT64_ROUNDING if is_wide else _FLOAT32_ROUNDING
    return float(allowed + _NOISE_MARGIN * (path.metadata.get("noise") or 0))


def _refuse_other_ends(names: Sequence[str], paths: Sequence[PathSamples]) -> None:
    """Refuse paths that do not all bound one quantity."""
    records = [path.metadata for path in paths]
    for key in ("test", "step", "loss", "model"):
        found = [
            (n, record[key]) for n, record in zip(names, records, strict=True) if key in record
        ]
        for name, value in found[1:]:
            if value != found[0][1]:
                raise InputError(
                    f"the paths must have the same {key}, and {found[0][0]!r} has "
                    f"{reprlib.repr(found[0][1])} where {name!r} has {reprlib.repr(value)}"
                )
    ends = np.array([path.loss[-1] for path in paths])
    if np.ptp(ends) > max(map(_rounding_at_end, paths)):
        low, high = int(ends.argmin()), int(ends.argmax())
        raise InputError(
            f"the paths must end at one test prompt, and {names[low]!r} ends with the loss "
            f"{ends[low]:.4g} where {names[high]!r} ends with {ends[high]:.4g}. If measurement "
            'noise explains that, give its size as "noise" in the metadata'
        )


def _chosen(pick: Callable[..., Any], values: Sequence[Bound | Estimate]) -> Bound | Estimate:
    """Return the least or the largest value, which is an estimate if any of them is."""
    found = pick(values, key=float)
    if all(isinstance(each, Bound) for each in values):
        return found
    return found if isinstance(found, Estimate) else found * Estimate(1.0)


def audit_anchors(
    paths: Iterable[PathSamples] | Mapping[Any, PathSamples],
    *,
    coverage: float,
    ceiling: float | None = None,
) -> AnchorAudit:
    """Evaluate Theorem 2.3 (Eqs. 42 and 43) for one test prompt, from each of several anchors.

    Each anchor's own bound holds, so the least of these bounds holds too.

    Parameters
    ----------
    paths : sequence of PathSamples, or a dict of them by name
        Each from its own anchor to the same test prompt.
    coverage, ceiling
        As in `audit`.

    Returns
    -------
    AnchorAudit

    Examples
    --------
    >>> import iclbounds as ib
    >>> far, near = ib.PathSamples([0, 1], [0.0, 0.5]), ib.PathSamples([0, 0.5, 1], [0.4, 0.5, 0.5])
    >>> result = ib.audit_anchors([far, near], coverage=0.5)
    >>> result.best, round(result.bounds["lipschitz"].value, 3)
    (0, 0.5)
    """
    names, samples = named_paths(paths, "anchor")
    _refuse_other_ends(names, samples)
    top = max(path.ceiling for path in samples) if ceiling is None else ceiling
    audits = tuple(audit(path, coverage=coverage, ceiling=top) for path in samples)
    best = int(np.argmin([each.bounds["lipschitz"].log for each in audits]))
    pooled = theorem_bounds(
        lipschitz=_chosen(min, [each.lipschitz for each in audits]),
        coverage=coverage,
        pretrain_loss=_chosen(max, [each.pretrain_loss for each in audits]),
        ceiling=top,
    )
    least = {key: tightest(*(each.bounds[key] for each in audits)) for key in BOUND_LABELS}
    return AnchorAudit(audits, names, audits[best].measured, least, pooled, best)
