"""Figures that set a theorem's bounds beside what was measured on a model."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from iclbounds.bayes.theorems.cube import CubeAudit
from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.cot.sampled_chain import ChainAudit
from iclbounds.paths.anchors import AnchorAudit
from iclbounds.paths.audit import BOUND_LABELS, Audit
from iclbounds.plot.audits import draw_bounds, slope_label
from iclbounds.plot.figures import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PALE,
    PALETTE,
    PURPLE,
    RED,
    Panels,
    UsersAxes,
    literal,
)
from iclbounds.plot.study_figures import log_demos_axis

_SIZE = (10, 3.8)
_MOST_NAMED = 6


def _draw_paths(axes: Axes, audits: Mapping[str, Audit], coverage: float) -> None:
    axes.axvspan(0, coverage, color=PALE, label="assumed pretraining set")
    colours = itertools.cycle(PALETTE)
    for index, (name, each) in enumerate(audits.items()):
        label = f"{literal(name, 24)}, {slope_label(each)}"
        is_named = index < _MOST_NAMED
        axes.plot(
            each.samples.t,
            each.samples.loss,
            zorder=3 - index / len(audits),
            color=next(colours) if is_named else "0.8",
            label=label if is_named else None,
        )
    axes.set(xlim=(0, 1), ylim=(0, None), xlabel="t, from anchor to test prompt", ylabel="loss")


def plot_anchors(result: AnchorAudit, *, ax: UsersAxes = None) -> Figure:
    """Draw each anchor's path, the best first, and the least of their bounds by Theorem 2.3.

    Parameters
    ----------
    result : AnchorAudit
    ax : sequence of Axes, optional
        Two: the paths, then the bounds.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds.plot import plot_anchors
    >>> len(plot_anchors(ib.audit_anchors([ib.PathSamples([0, 1], [0, 0.5])], coverage=0.5)).axes)
    2
    """
    checks.instance("result", result, AnchorAudit)
    panels = Panels(ax, 1, 2, _SIZE)
    left, right = panels.grid[0]
    named = zip(result.names, result.audits, strict=True)
    ranked = sorted(named, key=lambda item: item[1].bounds["lipschitz"].log)
    _draw_paths(left, dict(ranked), result.audits[0].coverage)
    bounds = {label: result.bounds[key] for key, label in BOUND_LABELS.items()}
    draw_bounds(right, bounds, result.measured, "the test prompt's loss")
    return panels.with_legend(3)


def plot_chain(result: ChainAudit, *, ax: UsersAxes = None) -> Figure:
    """Draw each step's path beside the direct answer's, and the bounds of Theorem 3.1.

    Parameters
    ----------
    result : ChainAudit
    ax : sequence of Axes, optional
        Two: the paths, then the bounds.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds.plot import plot_chain
    >>> len(plot_chain(ib.audit_chain([ib.PathSamples([0, 1], [0, 0.5])], coverage=0.5)).axes)
    2
    """
    checks.instance("result", result, ChainAudit)
    panels = Panels(ax, 1, 2, _SIZE)
    left, right = panels.grid[0]
    if (direct := result.direct) is not None:
        label = f"direct answer, {slope_label(direct)}"
        left.plot(direct.samples.t, direct.samples.loss, "--", color=GREY, label=label)
    steps = {f"step {k}": each for k, each in enumerate(result.audits)}
    _draw_paths(left, steps, result.audits[0].coverage)
    labels = BOUND_LABELS | {"lipschitz": "Lipschitz"}
    bounds = {f"sum of {label}": result.sums[key] for key, label in labels.items()}
    bounds["product of Lipschitz, our best"] = result.bounds["lipschitz"]
    draw_bounds(right, bounds, result.measured, "the chain's error")
    return panels.with_legend(3)


def plot_cube(result: CubeAudit, *, ax: UsersAxes = None) -> Figure:
    """Draw the loss of each real prompt by its number of other wordings, and Theorem 4.7's bounds.

    Parameters
    ----------
    result : CubeAudit
        With no surrogate, only the worst prompt is drawn.
    ax : sequence of Axes, optional
        Two: the losses, then the bounds.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds.plot import plot_cube
    >>> len(plot_cube(ib.audit_cube(lambda u: u.mean(axis=1), dim=3, degree=1, inner=0.5)).axes)
    2
    """
    checks.instance("result", result, CubeAudit)
    panels = Panels(ax, 1, 2, _SIZE)
    left, right = panels.grid[0]
    dim = result.worst.size
    if result.surrogate is not None:
        corners = result.surrogate.values[(slice(None, None, result.degree),) * dim]
        counts = np.indices(corners.shape).sum(axis=0)
        left.plot(
            counts.ravel(), corners.ravel(), "o", color=BLUE, alpha=0.5, label="a real prompt"
        )
    worst = float(result.measured)
    left.plot(result.worst.sum(), worst, "X", color=RED, markersize=9, label="the worst")
    left.axhline(
        float(result.inner_loss), color=GREY, linestyle=":", label="inner region's largest loss"
    )
    left.locator_params(axis="x", integer=True)
    left.set(xlim=(-0.3, dim + 0.3), xlabel="instructions in the other wording", ylabel="loss")
    bounds = {label: result.bounds[key] for key, label in result._labels().items()}
    draw_bounds(right, bounds, worst, "the loss in the cube")
    return panels.with_legend(3)


def plot_predictor(result: Any, *, ax: UsersAxes = None) -> Figure:
    """Draw a model's distance from the exact predictor, and its sensitivity beside Eq. 31.

    Parameters
    ----------
    result : PredictorComparison
        From `studies.compare_to_predictor`.
    ax : sequence of Axes, optional
        Three Axes for each pair of formats, and for format 0. If no pair has both of its formats,
        one Axes for each.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds import plot, studies
    >>> from iclbounds.adapters import FunctionModel
    >>> model = FunctionModel(lambda pairs: [-2.0] * len(pairs), name="guesser")
    >>> tasks = ib.TaskModel.arithmetic(max_operand=1, noise=0.2)
    >>> result = studies.compare_to_predictor(model, tasks, true_task=0, n_demos=[4], n_prompts=5)
    >>> len(plot.plot_predictor(result).axes)
    9
    """
    if not hasattr(result, "order_gap"):
        raise InputError(f"result must be a PredictorComparison, got {type(result).__name__}")
    pairs = sorted({(format + 1) // 2 for format in result.model_error})
    n, n_rows = result.n_demos, len(pairs)
    n_columns = 3 if result.sensitivity else 1
    size = (max(6, 3.6 * n_columns), 1 + 2.3 * n_rows)
    panels = Panels(ax, n_rows, n_columns, size, sharex=True)
    grid = panels.grid
    for row, pair in zip(grid, pairs, strict=True):
        formats = 2 * pair - 1, 2 * pair
        shown = [format for format in formats if format in result.model_error]
        for axes in row[3 if formats in result.sensitivity else 1 :]:
            axes.set_axis_off()
        for axes, format in zip(row, shown, strict=False):
            curve = result.model_error[format]
            axes.plot(n, curve.mean, "o-", color=BLUE, label="distance from the predictor")
            axes.fill_between(n, curve.mean, curve.bounds.value, color=BLUE, alpha=0.13)
            axes.plot(
                n, result.order_gap[format], "^:", color=BLUE, label="order gap (exchangeable only)"
            )
            error = result.predictor_error[format].mean
            axes.plot(n, error, "s-", color=ORANGE, label="the predictor's own error")
            axes.set(ylim=(0, 1), title=f"format {format}")
        if formats in result.sensitivity:
            bounds = result.sensitivity_bounds[formats]
            row[2].plot(n, result.sensitivity[formats].mean, "o-", color=GREEN, label="sensitivity")
            row[2].plot(
                n,
                bounds["direct"].value,
                "v:",
                color=GREEN,
                label="confidence limit, not a theorem",
            )
            if "tight" in bounds:
                row[2].plot(n, bounds["tight"].value, "v--", color=PURPLE, label="Eq. 31, tight")
            row[2].plot(n, bounds["paper"].value, "v--", color=RED, label="Eq. 31")
            row[2].set(ylim=(0, None), title=f"formats {formats[0]} and {formats[1]}")
    compared = [axes for axes in grid[:, 2:].flat if axes.lines]
    top = max((axes.get_ylim()[1] for axes in compared), default=1)
    for axes in compared:
        axes.set_ylim(0, top)
    for axes in grid[-1] if panels.is_ours else grid.flat:
        log_demos_axis(axes, n)
    return panels.with_legend(3)
