"""The measured loss beside every bound of Theorem 2.3."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from iclbounds.core import checks
from iclbounds.core.audit_rows import Rows, audit_row
from iclbounds.core.bound import Bound
from iclbounds.core.errors import InputError
from iclbounds.core.estimate import Estimate
from iclbounds.core.formula import Formula
from iclbounds.core.printing import log_rounded_up, rounded_down
from iclbounds.core.strict_json import strict
from iclbounds.core.table import format_table
from iclbounds.paths.proof import Proof, ProofStep, run_proof, unbounded
from iclbounds.paths.samples import PathSamples
from iclbounds.paths.target import target_sets_slope
from iclbounds.paths.theorem import generalization_bound, lipschitz_bound, paper_degree
from iclbounds.paths.wording import bound_cell

MAX_SURROGATE_DEGREE = 10**6

BOUND_LABELS = {
    "paper": "Eq. 43, n = ⌈l²⌉",
    "paper_best": "Eq. 42, n = 1 (paper's best)",
    "sharp": "sharp, n = 1",
    "lipschitz": "Lipschitz, our best",
}

ESTIMATE_NOTE = (
    "Every bound is ESTIMATED: a sampled slope or maximum can be below the true one.\n"
    "The slope is measured on the path that ends at the test prompt, so the Lipschitz\n"
    "bound holds by construction. It says nothing about other prompts."
)

TABLE_NOTE = (
    "The paper's bound is Eq. 42 at its best degree, n = 1, and ours is the Lipschitz bound. "
    "The coverage is assumed."
)

CERTIFIED_NOTE = (
    "The slope and the pretraining loss are CERTIFIED, for exact arithmetic on the stored\n"
    "weights, along this path. The coverage is your assumption."
)

_INCOMPLETE_NOTE = (
    "A certificate does not cover its whole path, so its slope is infinite and proves nothing.\n"
    "Any finite bound from a certificate holds in exact arithmetic, at your assumed coverage."
)
_MIXED_NOTE = "Some paths have no certificate. Bounds that use such a path are ESTIMATED."

_TARGET_NOTE = (
    "The moving target sets the loss's slope: half or more of it would remain if the model's\n"
    "probabilities were constant. The model's own slope shows how fast they change."
)


@dataclass(frozen=True, repr=False)
class Audit:
    """The result of `audit`. Print it for a table.

    Attributes
    ----------
    measured : float
        The loss at the test prompt, t = 1.
    lipschitz : Bound or Estimate
        The certified slope of the loss, or else its steepest sampled one. Every bound uses it.
    pretrain_loss : Bound or Estimate
        The largest loss on [0, coverage]: certified, or with the samples joined by straight lines.
    bounds : dict of Bound
        "paper" (Eq. 43), "paper_best" (Eq. 42 at its best degree, which is 1), "sharp" (the paper's
        argument with the best constants, at degree 1) and "lipschitz" (the best).
    proofs : tuple of Proof
        The proof at degree 1 and, if that is higher, at the degree of Eq. 43, up to 10⁶.
    coverage : float
    samples : PathSamples
    """

    measured: float
    lipschitz: Bound | Estimate
    pretrain_loss: Bound | Estimate
    bounds: Mapping[str, Bound]
    proofs: tuple[Proof, ...]
    coverage: float
    samples: PathSamples

    @property
    def converged(self) -> bool:
        """Whether the slope converged; see `Certificate.converged` and `PathSamples.converged`."""
        certificate = self.samples.certificate
        return self.samples.converged if certificate is None else certificate.converged

    @property
    def certified(self) -> bool:
        """Whether the bounds rest on a certificate, and so are not estimates."""
        return self.samples.certificate is not None

    @property
    def model_slope(self) -> Estimate | None:
        """The steepest sampled slope of the model's probabilities; None if they are unrecorded."""
        return self.samples.model_slope

    @property
    def target_sets_slope(self) -> bool:
        """Whether `lipschitz` mostly reflects the loss's moving target, and not the model.

        It is True if half or more of the slope remains with q₀ and q₁ held constant on the steepest
        interval. It can be True only for the losses "total_variation" and "nll", and only if q₀ and
        q₁ were recorded.
        """
        return target_sets_slope(self.samples)

    @property
    def rows(self) -> Rows:
        """One row: the measured loss, the paper's best bound, ours, and the ratio ours/loss.

        Every audit has these rows, with the keys "quantity", "measured", "paper", "best" and
        "ratio", beside its own parameters: here "coverage". `iclbounds.to_latex` typesets them.
        """
        return [loss_row("loss", self.measured, self.bounds, coverage=self.coverage)]

    def _paper_table(self) -> tuple[Rows, str]:
        return self.rows, TABLE_NOTE

    def to_dict(self) -> dict[str, Any]:
        """Return the members as strict JSON, with the samples replaced by their metadata."""
        slopes = ("lipschitz", "model_slope", "target_sets_slope")
        names = ("measured", *slopes, "pretrain_loss", "coverage", "converged", "certified")
        members = {name: getattr(self, name) for name in (*names, "bounds")}
        members |= {name: float(members[name]) for name in ("lipschitz", "pretrain_loss")}
        return strict({**members, "proofs": self.proofs, "metadata": self.samples.metadata})

    def __str__(self) -> str:
        return f"{describe_audits([self])}\n\n{standing_note([self])}"

    __repr__ = __str__


def audit(samples: PathSamples, *, coverage: float, ceiling: float | None = None) -> Audit:
    """Evaluate every form of Theorem 2.3 (Eqs. 42 and 43) on a measured path, and its proof.

    Parameters
    ----------
    samples : PathSamples
        With a certificate, the slope and the pretraining loss come from the certificate. Without
        one, they are sampled, and every bound is `Caveat.ESTIMATED`.
    coverage : float
        c in [0, 1]. Your assumption that the path lies in the pretraining set for t ≤ c.
        Nothing can measure it, so it has no default. At 0 only the Lipschitz bound is finite.
    ceiling : float, optional
        The largest value that the loss can take; by default `samples.ceiling`. It is never guessed
        from the samples, so a loss of your own has none unless you give one.

    Returns
    -------
    Audit

    Examples
    --------
    >>> import iclbounds as ib
    >>> result = ib.audit(ib.sample_path(lambda t: 0.1 + 0.4 * t**2), coverage=0.5, ceiling=1)
    >>> result.measured, result.bounds["paper"].vacuous, result.bounds["lipschitz"].vacuous
    (0.5, True, False)
    """
    checks.instance("samples", samples, PathSamples)
    c = checks.real("coverage", Formula().exact("coverage", coverage, checks.UNIT))
    top = samples.ceiling if ceiling is None else checks.real("ceiling", ceiling, checks.CEILING)
    checks.reals("loss, given its ceiling,", samples.loss, checks.Interval(0, top))
    slope, pretrain_loss = _slope_and_pretrain_loss(samples, c)
    bounds = theorem_bounds(lipschitz=slope, coverage=c, pretrain_loss=pretrain_loss, ceiling=top)
    degree = int(min(paper_degree(np.float64(samples.slope.value)), MAX_SURROGATE_DEGREE))
    proofs = tuple(run_proof(samples, c, n) for n in sorted({1, degree}))
    return Audit(float(samples.loss[-1]), slope, pretrain_loss, bounds, proofs, c, samples)


def _slope_and_pretrain_loss(
    samples: PathSamples, coverage: float
) -> tuple[Bound | Estimate, Bound | Estimate]:
    if (certificate := samples.certificate) is not None:
        try:
            certificate._refuse_other_loss(samples.t, samples.loss, strictly=True)
        except InputError as error:
            raise InputError(
                f"the certificate is false, so certify the path again: {error}"
            ) from None
        return certificate.slope, certificate._largest_size(coverage)
    # The loss at c itself counts: without it the Lipschitz bound could fall below the truth.
    at_edge = np.interp(coverage, samples.t, samples.loss)
    return samples.slope, Estimate(max(samples.loss[samples.t <= coverage].max(), at_edge))


def loss_row(
    quantity: str, measured: float | Estimate, bounds: Mapping[str, Bound], **own: Any
) -> dict[str, Any]:
    """Return the row of a loss whose bounds are keyed as in `Audit`."""
    return audit_row(quantity, measured, bounds["paper_best"], bounds["lipschitz"], **own)


def estimate_mark(own: Audit, audits: Iterable[Audit]) -> str:
    """Return what marks the row of a sampled path in a table that also has certified ones."""
    return " (estimated)" * (not own.certified and any(each.certified for each in audits))


def standing_note(audits: Iterable[Audit]) -> str:
    """Return what the bounds of these audits rest on."""
    certificates = [each.samples.certificate for each in audits]
    certified = [each is not None for each in certificates]
    if any(each is not None and each.slope.log == np.inf for each in certificates):
        return _INCOMPLETE_NOTE + ("" if all(certified) else f"\n{_MIXED_NOTE}")
    if all(certified):
        return CERTIFIED_NOTE
    if any(certified):
        return _MIXED_NOTE
    return ESTIMATE_NOTE


def theorem_bounds(**given: Any) -> dict[str, Bound]:
    """Return each form of Theorem 2.3, from the arguments of `lipschitz_bound`."""
    direct = lipschitz_bound(**given)
    if given["coverage"] == 0:
        endless = unbounded("Theorem C.5", direct.ceiling)
        return dict.fromkeys(BOUND_LABELS, endless) | {"lipschitz": direct}
    return {
        "paper": generalization_bound(**given),
        "paper_best": generalization_bound(**given, degree=1),
        "sharp": generalization_bound(**given, sharp=True),
        "lipschitz": direct,
    }


def bound_cells(bounds: Mapping[str, Bound]) -> list[str]:
    """Return the forms of Theorem 2.3, in the order of `BOUND_LABELS`."""
    return [bound_cell(key, bounds[key]) for key in BOUND_LABELS]


def number_cell(value: Bound | Estimate) -> str:
    """Return a slope or a loss. A certified one is rounded up."""
    return log_rounded_up(value.log) if isinstance(value, Bound) else f"{value:.4g}"


def slope_cell(result: Audit) -> str:
    """Return the loss's slope, marked if it has not converged."""
    return number_cell(result.lipschitz) + ("" if result.converged else " (not converged)")


def step_cells(step: ProofStep) -> list[str]:
    """Return a step's real value, its bound, and the orders of magnitude between them."""
    return [
        "unresolved" if step.real is None else f"{step.real:.4g}",
        log_rounded_up(step.bound.log),
        "-" if step.orders_lost is None else f"{step.orders_lost:.1f}",
    ]


def _slope_lines(result: Audit) -> list[str]:
    samples, certificate = result.samples, result.samples.certificate
    state = "converged" if samples.converged else "NOT converged: a jump, noise or too few points"
    lines = [f"Steepest slope over {len(samples)} points: {samples.slope:.4g} ({state})"]
    if certificate is not None:
        reached = f"{rounded_down(certificate.attained_slope, 4)} is attained"
        if not certificate.converged:
            reached += f"; NOT converged, with {int(100 * certificate.enclosed)}% enclosed"
        lines.append(f"Certified slope: at most {number_cell(certificate.slope)} ({reached})")
    if result.model_slope is not None:
        lines.append(
            f"The model's own slope, in either answer's probability: {result.model_slope:.4g} "
            "(estimated from the same points)"
        )
    if result.target_sets_slope:
        lines.append(_TARGET_NOTE)
    return lines


def describe_audits(audits: Sequence[Audit]) -> str:
    """Return the tables for audits of one path, at one or several coverages."""
    first = audits[0]
    bounds = [["coverage", "pretrain loss", *BOUND_LABELS.values()]]
    proofs = [["coverage", "degree", "error", "Lemma 2.2", "lost", "growth", "Remez", "lost"]]
    for each in audits:
        coverage = f"{each.coverage:.15g}"
        bounds.append([coverage, number_cell(each.pretrain_loss), *bound_cells(each.bounds)])
        proofs += [
            [coverage, str(proof.degree), *step_cells(proof.error), *step_cells(proof.growth)]
            for proof in each.proofs
        ]
    lines = [
        f"Measured loss at the test prompt: {first.measured:.4g}",
        *_slope_lines(first),
        "Bounds on that loss, at the assumed coverage:",
        format_table(bounds),
        "The proof's two steps: the Bernstein surrogate's error, and its growth beyond the covered",
        "part. Each is followed by its bound, and by the orders of magnitude that the bound loses:",
        format_table(proofs),
    ]
    if first.samples.slope.value > MAX_SURROGATE_DEGREE**0.5:
        lines.append("The degree of Eq. 43 is above 10^6, the largest degree of the surrogate.")
    return "\n".join(lines)
