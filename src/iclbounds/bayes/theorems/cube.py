"""Theorem 4.7 on a measured loss, over the cube whose corners are prompts of format 6."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from iclbounds.approx.bernstein import Bernstein
from iclbounds.approx.error import bernstein_error
from iclbounds.approx.factors import chebyshev_factor
from iclbounds.bayes.theorems import _cube_survey
from iclbounds.bayes.theorems._cube_survey import CubeFunction, Survey
from iclbounds.core import checks
from iclbounds.core.audit_rows import Rows
from iclbounds.core.bound import Bound
from iclbounds.core.checks import Floats
from iclbounds.core.estimate import Estimate
from iclbounds.core.strict_json import strict
from iclbounds.core.table import format_table
from iclbounds.paths.audit import loss_row, step_cells
from iclbounds.paths.proof import ProofStep, resolved, unbounded
from iclbounds.paths.theorem import lipschitz_bound
from iclbounds.paths.wording import bound_cell

_FRESH_POINTS = 64
_MOST_AXES, _MOST_POINTS = 1024, 2**20


@dataclass(frozen=True, eq=False, repr=False)
class CubeAudit:
    """The result of `audit_cube`. Print it for a summary.

    Attributes
    ----------
    measured : float or Estimate
        The largest loss at a corner, that is, on a real prompt. It is an Estimate if it comes from
        a local search, and not from trying every corner.
    worst : ndarray
        That corner, with 1 where the instruction is the other wording.
    bounds : dict of Bound
        Bounds on the loss anywhere in the cube: "paper" and "sharp" at `degree`, "paper_best" (the
        paper's at its best degree, which is 1) and "lipschitz" (the best).
    lipschitz, inner_loss : Estimate
        l, and s, the largest loss seen on the inner region.
    surrogate : Bernstein or None
        None if its grid has too many points.
    error, growth : ProofStep or None
        `error` is the surrogate's largest error on 64 fresh points, beside Lemma 2.2. `growth` is
        the ratio of its maximum on the cube to its maximum on the inner region, beside Eq. 165.
    degree : int
    inner : float
    """

    measured: float | Estimate
    worst: Floats
    bounds: Mapping[str, Bound]
    lipschitz: Estimate
    inner_loss: Estimate
    surrogate: Bernstein | None
    error: ProofStep | None
    growth: ProofStep | None
    degree: int
    inner: float

    @property
    def rows(self) -> Rows:
        """As in `Audit`: one row, with the number of axes as "dim", and "inner"."""
        own = {"dim": self.worst.size, "inner": self.inner}
        return [loss_row("worst loss", self.measured, self.bounds, **own)]

    def _paper_table(self) -> tuple[Rows, str]:
        return self.rows, (
            "The paper's bound is Theorem 4.7 at its best degree, n = 1, and ours is the "
            "Lipschitz bound."
        )

    def _labels(self) -> dict[str, str]:
        return {
            "paper": f"as printed, n = {self.degree}",
            "paper_best": "n = 1 (paper's best)",
            "sharp": f"sharp, n = {self.degree}",
            "lipschitz": "Lipschitz, our best",
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the members as strict JSON, with the surrogate replaced by its values."""
        values = None if self.surrogate is None else self.surrogate.values
        is_searched = isinstance(self.measured, Estimate)
        return strict({**vars(self), "surrogate": values, "worst_is_estimated": is_searched})

    def __repr__(self) -> str:
        found = "found by search, an estimate" if isinstance(self.measured, Estimate) else "of all"
        cells = [bound_cell(key, self.bounds[key]) for key in self._labels()]
        lines = [
            f"The worst real prompt ({found}) has the loss {self.measured:.4g}, at the corner "
            f"{''.join(str(int(u)) for u in self.worst)}.",
            f"Largest loss on [0, {self.inner:g}]^{self.worst.size}: {self.inner_loss:.4g}. "
            f"Slope: {self.lipschitz:.4g}.",
            "Bounds on the loss anywhere in the cube, where n is the degree on each axis:",
            format_table([list(self._labels().values()), cells]),
        ]
        if self.error is None or self.growth is None:
            lines.append("The surrogate is not built: its grid has too many points.")
        else:
            rows = [
                ["the surrogate's", "real", "bound", "orders lost"],
                ["error (Lemma 2.2)", *step_cells(self.error)],
                ["growth (Eq. 165)", *step_cells(self.growth)],
            ]
            lines.append(format_table(rows))
        lines.append(
            "Every bound is ESTIMATED: a sampled slope or maximum can be below the true one."
        )
        return "\n".join(lines)


def _growth(inner: float, total_degree: int, *, sharp: bool = False) -> Bound:
    """Return the factor of Eq. 165 from [0, inner]^k to the cube."""
    if inner == 0:
        return unbounded("Eq. 165")
    return chebyshev_factor(ratio=2 / inner - 1, degree=total_degree, sharp=sharp)


def cube_bounds(
    *,
    lipschitz: Estimate,
    inner_loss: Estimate,
    dim: int,
    degree: int,
    inner: float,
    ceiling: float,
) -> dict[str, Bound]:
    """Return the bounds of `audit_cube`."""

    def by_surrogate(n: int, source: str, *, sharp: bool = False) -> Bound:
        if inner == 0:
            return unbounded(source, ceiling)
        error = bernstein_error(lipschitz=lipschitz, degree=n, dim=dim)
        growth = _growth(inner, n * dim, sharp=sharp)
        latex = rf"\varepsilon + {growth.latex}\,(s + \varepsilon),\ m = nk"
        bound = error + growth * (error + inner_loss)
        return replace(bound, ceiling=ceiling, source=source, latex=latex)

    along_diagonal = math.sqrt(dim) * lipschitz
    direct = lipschitz_bound(
        lipschitz=along_diagonal, coverage=inner, pretrain_loss=inner_loss, ceiling=ceiling
    )
    return {
        "paper": by_surrogate(degree, "Theorem 4.7, on a cube"),
        "paper_best": by_surrogate(1, "Theorem 4.7, on a cube at degree 1"),
        "sharp": by_surrogate(degree, "Theorem 4.7, sharp", sharp=True),
        "lipschitz": replace(direct, latex=r"s + l\sqrt{k}\,(1 - r)"),
    }


def _proof_steps(
    f: CubeFunction, values: Floats, inner: float, slope: Estimate
) -> tuple[Bernstein, ProofStep, ProofStep]:
    surrogate, dim, degree = Bernstein(values), values.ndim, len(values) - 1

    def at(points: Floats) -> Floats:
        return np.asarray(surrogate(points if dim > 1 else points[:, 0]))

    fresh = np.random.default_rng(0).random((_FRESH_POINTS, dim))
    error = float(np.abs(at(fresh) - _cube_survey.evaluate(f, fresh)).max())
    axis = np.linspace(0, 1, degree + 1)
    inside = max(surrogate.on_grid(*[inner * axis] * dim).max(), at(inner * fresh).max())
    peak = max(surrogate.on_grid(*[axis] * dim).max(), at(fresh).max(), inside)
    real_error, growth = resolved(surrogate, error, peak, inside)
    allowed = bernstein_error(lipschitz=slope, degree=degree, dim=dim)
    return (
        surrogate,
        ProofStep(real_error, allowed),
        ProofStep(growth, _growth(inner, degree * dim)),
    )


def _audit(survey: Survey, degree: int, inner: float, ceiling: float) -> CubeAudit:
    """Return an audit with no surrogate."""
    slope, inner_loss = Estimate(survey.slope), Estimate(survey.inner_maximum)
    bounds = cube_bounds(
        lipschitz=slope,
        inner_loss=inner_loss,
        dim=survey.worst_corner.size,
        degree=degree,
        inner=inner,
        ceiling=ceiling,
    )
    worst = checks.frozen(survey.worst_corner)
    return CubeAudit(
        survey.worst_value, worst, bounds, slope, inner_loss, None, None, None, degree, inner
    )


def audit_grids(values: Floats, inside: Floats, inner: float, ceiling: float) -> CubeAudit:
    """Return an audit with no surrogate, from the loss on a grid and on `inner` times that grid."""
    return _audit(_cube_survey.of_grids(values, inside, inner), len(values) - 1, inner, ceiling)


def _under(ceiling: float, f: CubeFunction) -> CubeFunction:
    """Return `f` with a check that none of its losses is above the ceiling."""

    def checked(points: Floats) -> Floats:
        values = _cube_survey.evaluate(f, points)
        checks.refuse_where("the result of f", values, values > ceiling, f"at most {ceiling=}")
        return values

    return checked


def audit_cube(
    f: CubeFunction,
    *,
    dim: int,
    degree: int,
    inner: float,
    max_points: int = 2**16,
    ceiling: float | None = None,
) -> CubeAudit:
    """Carry out the proof of Theorem 4.7 on a loss over the cube [0, 1]^k, beside its worst corner.

    With s the largest loss on [0, r]^k, ε = l·√(k/(4n)) and x = 2/r − 1, the proof gives
    ε + F·(s + ε). F is (2x)^(nk) as printed (Eq. 165), and T_nk(x) in the sharp form. The direct
    bound is s + l·√k·(1 − r). l is the Euclidean norm of the axes' largest sampled slopes, or the
    largest slope from r·u to u if that is more.

    Parameters
    ----------
    f : callable
        Takes points of shape (m, dim), and returns their m losses. `LanguageModel.instruction_cube`
        gives one.
    dim, degree : int
        k, and the surrogate's degree n along each axis.
    inner : float
        r in [0, 1]. The inner region stands for instructions that are nearly correct. At 0 only
        the direct bound is finite.
    max_points : int, default 65536
        The most points in a grid; `f` is measured on two grids. If a grid would need more points,
        no surrogate is built. If there are more than `max_points` corners too, a local search
        estimates the worst one. It measures at most `max_points` points in all, or the 2k + 3 that
        the slopes need if that is more.
    ceiling : float, optional
        The largest value that the loss can take. It is 1 for the loss of `instruction_cube`, and
        other functions have none unless you give it.

    Returns
    -------
    CubeAudit

    Examples
    --------
    >>> import iclbounds as ib
    >>> result = ib.audit_cube(lambda u: u[:, 0] * (1 - u[:, 1]) / 2, dim=2, degree=2, inner=0.5)
    >>> result.measured, result.worst.tolist(), round(result.bounds["lipschitz"].value, 2)
    (0.5, [1.0, 0.0], 0.75)
    """
    checks.function("f", f)
    k, n = checks.count("dim", dim, 1, _MOST_AXES), checks.count("degree", degree, 1, _MOST_POINTS)
    r = checks.real("inner", inner, checks.UNIT)
    most = checks.count("max_points", max_points, 1, _MOST_POINTS)
    stated = getattr(f, "ceiling", math.inf) if ceiling is None else ceiling
    top = checks.real("ceiling", stated, checks.CEILING)
    f = _under(top, f)
    if (n + 1) ** k <= most:
        values, inside = _cube_survey.on_grids(f, k, n, r)
        result = audit_grids(values, inside, r, top)
        surrogate, error, growth = _proof_steps(f, values, r, result.lipschitz)
        return replace(result, surrogate=surrogate, error=error, growth=growth)
    if 2**k <= most:
        survey = _cube_survey.of_grids(*_cube_survey.on_grids(f, k, 1, r), r)
        return _audit(survey, n, r, top)
    survey = _cube_survey.by_search(f, k, r, most)
    return replace(_audit(survey, n, r, top), measured=Estimate(survey.worst_value))
