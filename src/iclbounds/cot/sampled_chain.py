"""Theorem 3.1 for a chain that is sampled from a model, where no constant needs guessing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from iclbounds.core import checks, logs
from iclbounds.core.audit_rows import Rows
from iclbounds.core.bound import Bound
from iclbounds.core.errors import InputError
from iclbounds.core.formula import Formula, Upper
from iclbounds.core.strict_json import strict
from iclbounds.core.table import format_table
from iclbounds.cot.recursion import cot_drift
from iclbounds.paths.audit import (
    BOUND_LABELS,
    TABLE_NOTE,
    Audit,
    audit,
    bound_cells,
    estimate_mark,
    loss_row,
    slope_cell,
    standing_note,
)
from iclbounds.paths.samples import PathSamples, named_paths

_RELATIVE_ROUNDING = 1e-6
_MOSTLY_WRONG = 0.5


def chain_bound(step_losses: Upper) -> Bound:
    """Bound the probability that a sampled chain is wrong somewhere, by 1 − Π(1 − ℓ_k).

    With ℓ_k the probability of a wrong step k after the correct earlier ones, this is exact. It
    is at most Σ ℓ_k, which is Eq. 80 over all K steps with α = β = 1, in total variation. There the
    paper's model states stand for the correct chain, on which each ℓ_k is measured, and its oracle
    states for the sampled one. It says nothing of greedy decoding.

    Parameters
    ----------
    step_losses : sequence or array_like
        Numbers along an array's last axis, or a list with a number, Estimate or Bound for each
        step. A loss above 1 counts as 1.

    Returns
    -------
    Bound

    Notes
    -----
    This is not in the paper [1]_. The sum of the losses, which is its Eq. 80 with all constants 1,
    is never smaller.

    References
    ----------
    .. [1] "Demonstrations, CoT, and Prompting: A Theoretical Analysis of ICL", arXiv:2603.19611.

    Examples
    --------
    >>> import iclbounds as ib
    >>> print(ib.chain_bound([0.1, 0.5]))
    0.55
    """
    formula = Formula()
    losses = formula.upper("step_losses", step_losses, axes=1)
    if not losses.shape or not losses.shape[-1]:
        raise InputError("step_losses must be a sequence with a loss for each of one or more steps")
    # As a sum over the first wrong step, nothing cancels and no small loss underflows.
    log_right = np.cumsum(logs.log(1 - np.minimum(losses.value, 1)), axis=-1)
    log_reached = np.concatenate([np.zeros_like(log_right[..., :1]), log_right[..., :-1]], axis=-1)
    log = np.minimum(0, logs.log_total(np.minimum(losses.log, 0) + log_reached))
    return formula.bound(
        {"chain": np.where(np.isneginf(log_right[..., -1]), 0.0, log)},
        source="Product bound on a sampled chain",
        latex=r"1 - \prod_k (1 - \min(1, \ell_k))",
        derived_ceiling=1.0,
    )


def _is_poorly_learnt(step: Audit) -> bool:
    return bool(step.samples.loss[[0, -1]].max() > _MOSTLY_WRONG)


@dataclass(frozen=True, repr=False)
class ChainAudit:
    """The result of `audit_chain`. Print it for a table.

    Attributes
    ----------
    audits : tuple of Audit
        One for each step.
    measured : float
        The probability that the sampled chain is wrong somewhere, at the test prompt.
    bounds : dict of Bound
        The keys are those of `Audit.bounds`. Each value is `chain_bound` of the steps' bounds.
    sums : dict of Bound
        The same steps in the paper's form, Eq. 80 with α = β = 1.
    direct : Audit or None
        The audit of the direct answer, if its path was given.
    """

    audits: tuple[Audit, ...]
    measured: float
    bounds: Mapping[str, Bound]
    sums: Mapping[str, Bound]
    direct: Audit | None

    @property
    def poorly_learnt(self) -> tuple[int, ...]:
        """The steps that the model mostly gets wrong, at the test prompt or at the anchor."""
        return tuple(k for k, each in enumerate(self.audits) if _is_poorly_learnt(each))

    def _on_flatness(self, direct: Audit) -> Iterator[str]:
        """Compare the slopes. A loss that stays near 1 is flat too, which the reader must know."""
        flatter = sum(float(each.lipschitz) < float(direct.lipschitz) for each in self.audits)
        yield f"The direct answer is wrong with probability {direct.measured:.4g}."
        yield f"Steps that are flatter than the direct answer: {flatter} of {len(self.audits)}."
        if steps := self.poorly_learnt:
            names = f"step{'s' * (len(steps) > 1)} {', '.join(map(str, steps))}"
            yield (
                f"Flatness is no merit here: the model mostly gets {names} wrong, at the test\n"
                "prompt or at the anchor, and a loss that stays near 1 is flat too."
            )
        elif self.measured > _MOSTLY_WRONG:
            yield "Flatness is no merit here: the steps' errors add up, and the chain mostly fails."
        if _is_poorly_learnt(direct):
            yield "The direct answer is poorly learnt, so a small slope there is no merit."

    @property
    def rows(self) -> Rows:
        """As in `Audit`: a row for each "step", for the whole chain, and for any direct answer."""
        own = {"step": None, "coverage": self.audits[0].coverage}
        whole = {"paper_best": self.sums["paper_best"], "lipschitz": self.bounds["lipschitz"]}
        rows = [
            loss_row("step's loss", each.measured, each.bounds, **own | {"step": k})
            for k, each in enumerate(self.audits)
        ]
        rows.append(loss_row("chain's error", self.measured, whole, **own))
        if direct := self.direct:
            rows.append(loss_row("direct answer's loss", direct.measured, direct.bounds, **own))
        return rows

    def _paper_table(self) -> tuple[Rows, str]:
        joined = "The paper adds the steps' bounds (Eq. 80), and we take 1 − Π(1 − bound)."
        return self.rows, f"{TABLE_NOTE} {joined}"

    def to_dict(self) -> dict[str, Any]:
        """Return the members as strict JSON."""
        return strict({**vars(self), "poorly_learnt": self.poorly_learnt})

    def __repr__(self) -> str:
        audits = [*self.audits, *filter(None, [self.direct])]

        def row(name: str, each: Audit) -> list[str]:
            name += estimate_mark(each, audits)
            own = "" if each.model_slope is None else f"{each.model_slope:.4g}"
            return [name, f"{each.measured:.4g}", slope_cell(each), own, *bound_cells(each.bounds)]

        rows = [["", "loss", "slope", "model's slope", *BOUND_LABELS.values()]]
        rows += [row(f"step {k}", each) for k, each in enumerate(self.audits)]
        rows.append(["sum, Eq. 80", f"{self.measured:.4g}", "", "", *bound_cells(self.sums)])
        rows.append(["product", f"{self.measured:.4g}", "", "", *bound_cells(self.bounds)])
        lines: list[str] = []
        if self.direct is not None:
            rows.append(row("direct answer", self.direct))
            lines += self._on_flatness(self.direct)
        heading = (
            f"The sampled chain is wrong somewhere with probability {self.measured:.4g}.\n"
            f"Bounds at the assumed coverage {self.audits[0].coverage:.15g}:"
        )
        return "\n".join([heading, format_table(rows), *lines, "", standing_note(audits)])


def _is_complement(loss: float, q: float) -> bool:
    """Return whether a loss is 1 − q, up to the rounding of the narrowest type that holds q."""
    epsilon = np.finfo(np.float32 if float(np.float32(q)) == q else np.float64).eps
    return bool(abs(loss - (1 - q)) <= _RELATIVE_ROUNDING * loss + 2 * epsilon)


def _refuse_other_loss(name: str, path: PathSamples) -> None:
    loss = path.metadata.get("loss", "total_variation")
    # A loss of the user's own is a probability of error if they say that it cannot pass 1.
    is_known = loss == "total_variation" or path.q1 is not None or path.ceiling <= 1
    ends_well = path.q1 is None or _is_complement(path.loss[-1], path.q1[-1])
    if not (is_known and ends_well and path.loss.max() <= 1):
        raise InputError(
            f"the path of {name} must stay in [0, 1] and end in 1 − q; its loss is {loss!r}. If a "
            "loss of your own is the probability of a wrong step, give it ceiling=1"
        )


def _refuse_other_steps(paths: Sequence[PathSamples]) -> None:
    """Refuse paths whose own records show that they are not the steps of one chain."""
    records = [path.metadata for path in paths]
    if not all(isinstance(record.get("test"), dict) and "step" in record for record in records):
        return
    if any(record["test"] != records[0]["test"] for record in records):
        raise InputError("the paths of a chain must all end at one test prompt")
    answer, steps = records[0]["test"].get("answer"), [record["step"] for record in records]
    expected = list(range(len(answer) if isinstance(answer, list) else 1))
    if steps not in (expected, [None]):
        raise InputError(f"the paths must be those of the steps {expected}, in order; got {steps}")


def audit_chain(
    paths: Iterable[PathSamples], *, coverage: float, direct: PathSamples | None = None
) -> ChainAudit:
    """Evaluate Theorem 3.1 on a path for each step of a chain.

    Each step's loss gets the bounds of Theorem 2.3, and `chain_bound` joins them.

    Parameters
    ----------
    paths : sequence of PathSamples
        One path per step, whose loss at t = 1 is 1 − q, as from ``lm.path(anchor, test, step=k)``
        or from ``certify_path(..., ceiling=1)``.
    coverage : float
        As in `audit`.
    direct : PathSamples, optional
        The path of the same problem answered in one step. The paper expects it to be steeper than
        the steps. That is a merit of the chain only if its steps are well learnt, and the audit
        says when they are not.

    Returns
    -------
    ChainAudit

    Examples
    --------
    >>> import iclbounds as ib
    >>> steps = [ib.PathSamples([0, 1], [0, 0.1]), ib.PathSamples([0, 0.5, 1], [0, 0.1, 0.5])]
    >>> round(ib.audit_chain(steps, coverage=0.5).measured, 3)
    0.55
    """
    names, samples = named_paths(paths, "step")
    for name, path in zip(names, samples, strict=True):
        _refuse_other_loss(name, path)
    _refuse_other_steps(samples)
    if direct is not None:
        checks.instance("direct", direct, PathSamples)
        _refuse_other_loss("the direct answer", direct)
    audits = tuple(audit(path, coverage=coverage, ceiling=1.0) for path in samples)
    by_key = {key: [each.bounds[key] for each in audits] for key in BOUND_LABELS}
    return ChainAudit(
        audits,
        float(chain_bound([each.measured for each in audits])),
        {key: chain_bound(steps) for key, steps in by_key.items()},
        {
            key: replace(cot_drift(steps, carry=1, injection=1), ceiling=1.0)
            for key, steps in by_key.items()
        },
        None if direct is None else audit(direct, coverage=coverage, ceiling=1.0),
    )
