"""Figures of the exact predictor under the six prompt formats."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from iclbounds.bayes.demos.guarantees import finite_sample_bound
from iclbounds.bayes.latent import LatentTaskModel, family_of
from iclbounds.bayes.predictor.formats import SIX_FORMATS, PromptFormat, mixture_for
from iclbounds.bayes.theorems.asymptotic import eq117
from iclbounds.core import checks
from iclbounds.core.errors import InputError, NoConvergenceError
from iclbounds.core.printing import confidence, in_full
from iclbounds.plot.figures import BLUE, GREEN, ORANGE, Panels, UsersAxes, literal

_FLOOR = 1e-12


def plot_formats(
    model: LatentTaskModel,
    *,
    true_task: Any,
    n_demos: int = 40,
    n_prompts: int = 2000,
    delta: float = 0.05,
    instruction_probs: Mapping[int, Any] | None = None,
    count_repeats: bool = False,
    sharp: bool = False,
    rng: Any = None,
    ax: UsersAxes = None,
) -> Figure:
    """Draw the simulated error of Eq. 27 against N for each format, with its bounds.

    Parameters
    ----------
    model, true_task, n_demos, n_prompts, count_repeats, rng
        As in `TaskModel.simulate`.
    delta : float, default 0.05
        The finite-sample bound's failure probability; the matching quantile is drawn.
    instruction_probs : dict, optional
        The distribution of the instructions, by format.
    sharp : bool, default False
        Draw the tighter bound of ``finite_sample_bound(sharp=True)``, which takes longer. At
        large N the default one can lie above Eq. 117, which is only asymptotic.
    ax : sequence of Axes, optional
        Six Axes, in the order of the formats 1, 3, 5, 2, 4, 6, as a grid of two rows has them.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds.plot import plot_formats
    >>> model = ib.TaskModel.arithmetic(noise=0.6)
    >>> len(plot_formats(model, true_task="add", n_demos=4, rng=0).axes)
    6
    """
    checks.flag("count_repeats", count_repeats)
    checks.flag("sharp", sharp)
    family, truth = family_of(model, true_task)
    risk = checks.real("delta", delta, checks.OPEN_UNIT)
    given = {} if instruction_probs is None else instruction_probs
    if not isinstance(given, Mapping) or not set(given) <= set(SIX_FORMATS):
        raise InputError(f"instruction_probs must be a dict by format, 1 to 6; got {given!r}")
    generator = checks.generator(rng)
    panels = Panels(ax, 2, 3, (11, 6), sharex=True, sharey=True)
    grid = panels.grid
    for format, axes in zip(SIX_FORMATS, grid.T.flat, strict=True):
        mixture = mixture_for(family, truth, format, given.get(format))
        probs = dict(zip(mixture.instructions, mixture.probs, strict=True))
        error = model.simulate(
            format,
            true_task=true_task,
            n_demos=n_demos,
            n_prompts=n_prompts,
            instruction_probs=probs,
            count_repeats=count_repeats,
            rng=generator,
        ).error
        quantile = np.quantile(error, 1 - risk, axis=0)
        axes.plot(_shown(quantile), color=BLUE, label=f"error, {confidence(risk)} quantile")
        distinct = mixture.distinct_instructions
        if format.varying:
            cases = [{"instruction_probs": probs}]
        elif format.repeated and count_repeats:
            cases = [{"instruction_probs": {each: 1.0}} for each in distinct]
        else:
            cases = [{"instruction": each} for each in distinct]
        n = np.unique(np.linspace(0, n_demos, 17).round())
        _draw_guarantee(axes, model, true_task, n, delta, cases, sharp)
        is_covered = format < 6 and not (format == 4 and count_repeats)
        if is_covered and (paper := eq117(model, true_task, n, distinct)) is not None:
            axes.plot(n, _shown(paper.value), "--", color=ORANGE, label="Eq. 117 (asymptotic)")
        axes.set_title(f"{format:d}: {format.name.lower().replace('_', ', ')}", fontsize=10)
        axes.set(yscale="log", ylim=(_FLOOR, 30))
    for axes in grid[-1]:
        axes.set_xlabel("demonstrations")
    for axes in grid[:, 0]:
        axes.set_ylabel("error of the exact predictor")
    return panels.with_legend()


def _shown(values: Any) -> Any:
    """Send zeros just under the axis, so that a line runs off it and does not vanish."""
    return np.clip(values, _FLOOR / 100, 1e3)


def _draw_guarantee(
    axes: Axes,
    model: LatentTaskModel,
    true_task: Any,
    n: Any,
    delta: float,
    cases: list[Any],
    sharp: bool,
) -> None:
    try:
        bounds = [
            finite_sample_bound(
                model, true_task=true_task, n_demos=n, delta=delta, of="error", sharp=sharp, **case
            )
            for case in cases
        ]
    except NoConvergenceError:
        axes.text(0.5, 0.45, "no N suffices", transform=axes.transAxes, ha="center", color=GREEN)
        return
    worst = np.array([bound.value for bound in bounds]).max(axis=0)
    label = f"{'sharp ' * sharp}finite-sample bound, δ = {in_full(delta)}"
    axes.plot(n, _shown(worst), color=GREEN, label=label)


def plot_drift(
    make_model: Callable[[float], LatentTaskModel],
    values: ArrayLike,
    *,
    true_task: Any,
    instruction: Any,
    label: str = "parameter",
    n_demos: int = 2000,
    rng: Any = None,
    ax: UsersAxes = None,
) -> Figure:
    """Draw where format 6 converges and fails, by the sign of the drift and by simulation.

    Each instruction is the misleading one with some probability, and otherwise a correct one.

    Parameters
    ----------
    make_model : callable
        Maps a parameter, such as the label noise, to a `TaskModel`.
    values : array_like
        Two or more rising values of that parameter.
    true_task
    instruction
        The misleading instruction.
    label : str
        The parameter's name.
    n_demos : int, default 2000
        The length of the simulated prompts.
    rng : int or numpy.random.Generator, optional
    ax : Axes, optional
        Draw here, and not on a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds.plot import plot_drift
    >>> figure = plot_drift(lambda noise: ib.TaskModel.arithmetic(noise=noise), [0.2, 0.5, 0.8],
    ...                     true_task="add", instruction="minus", label="label noise", rng=0)
    >>> figure.axes[0].get_ylabel()
    'label noise'
    """
    checks.function("make_model", make_model)
    heights = checks.reals("values", values)
    if heights.ndim != 1 or heights.size < 2 or (np.diff(heights) <= 0).any():
        raise InputError(f"values must be two or more rising numbers, got {values!r}")
    generator, shares = checks.generator(rng), np.linspace(0, 1, 41)
    drift = np.empty((heights.size, shares.size))
    dots: dict[bool, list[tuple[float, float]]] = {True: [], False: []}
    for i, height in enumerate(heights):
        model = make_model(float(height))
        if not isinstance(model, LatentTaskModel):
            raise InputError(f"the result of make_model must be a TaskModel, got {model!r}")
        family, truth = family_of(model, true_task)
        correct = mixture_for(family, truth, PromptFormat.VARYING_CORRECT, None)
        for j, share in enumerate(shares):
            probs = dict(zip(correct.instructions, (1 - share) * correct.probs, strict=True))
            probs[instruction] = probs.get(instruction, 0) + share
            drift[i, j] = np.delete(
                model.drift(true_task=true_task, instruction_probs=probs), truth
            ).min()
            if j % 4 == 2 and i % (heights.size // 10 + 1) == 0:
                run = model.simulate(
                    6,
                    true_task=true_task,
                    n_demos=n_demos,
                    n_prompts=25,
                    instruction_probs=probs,
                    rng=generator,
                )
                dots[bool(np.median(run.log_wrong_mass[:, -1]) < np.log(0.5))].append(
                    (share, height)
                )
    panels = Panels(ax, 1, 1, (7, 5))
    grid = panels.grid
    axes = grid[0, 0]
    finite = drift[np.isfinite(drift)]
    low, high = finite.min(initial=-0.1), finite.max(initial=0.1)
    drift = np.clip(drift, low, high)
    mesh = axes.pcolormesh(
        shares,
        heights,
        drift,
        cmap="RdBu",
        norm=TwoSlopeNorm(0, 1.5 * low, 1.5 * high),
        shading="gouraud",
    )
    meaning = "least drift of a rival: format 6 converges above 0"
    axes.figure.colorbar(mesh, ax=axes, label=meaning).ax.set_yscale("linear")
    if drift.min() < 0 < drift.max():
        axes.contour(shares, heights, drift, [0], colors="black")
    for converged, points in dots.items():
        name = f"simulated: {'true task' if converged else 'a rival'} leads at N = {n_demos}"
        axes.plot(
            *np.reshape(points, (-1, 2)).T,
            "o" if converged else "x",
            color="black",
            fillstyle="none",
            label=name,
            clip_on=False,
        )
    axes.set(
        xlabel=f"share of instructions that are {literal(repr(instruction))}", ylabel=literal(label)
    )
    return panels.with_legend(1)
