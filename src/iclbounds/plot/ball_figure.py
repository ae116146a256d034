"""The figure of format 6's bounds over a ball of instructions."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from iclbounds.bayes.latent import LatentTaskModel, family_of
from iclbounds.bayes.theorems import mixed
from iclbounds.core import checks, logs
from iclbounds.core.bound import Bound
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.plot.figures import BLUE, GREEN, GREY, ORANGE, RED, Panels, UsersAxes

_MOST_POINTS = 25
_LOOKS = {
    "Eq. 142": {"color": RED},
    "Eq. 154 at the outer radius (asymptotic)": {"color": ORANGE, "linestyle": "--"},
    "odds bound": {"color": GREEN},
    "largest error found (estimate)": {"color": BLUE, "marker": ".", "linestyle": ""},
}


def _logs_at(
    model: LatentTaskModel, prompt: Prompt, true_task: Any, r: float, outer: float, vary_query: bool
) -> list[float]:
    """Return the logs of the curves in `_LOOKS`, for one prompt."""
    found = model.ball_supremum(prompt, true_task=true_task, radius=outer, vary_query=vary_query)
    density: Any = model.instructions
    constants = model.constants(prompt, true_task=true_task)
    shared = {"n_demos": len(prompt.demos), "score_norm": density.score_norm}
    shared["vary_query"] = vary_query
    inner, direct = mixed.instruction_ball_bound(
        n_tasks=constants.n_tasks,
        center_odds=constants.max_odds,
        rate=constants.rate,
        radius=[r, outer],
        **shared,
    )
    paper = mixed.mixed_instruction_bound(
        inner, dim=density.centers.shape[1], degree=1, inner_radius=r, outer_radius=outer, **shared
    )
    at_center = Bound.from_log(model.posterior(prompt).log_wrong_mass(true_task))
    odds = mixed.mixed_instruction_odds_bound(
        at_center, inner_radius=0, outer_radius=outer, **shared
    )
    return [paper.log, direct.log, odds.log, logs.log(found.value)]


def plot_ball(
    model: LatentTaskModel,
    prompt: Prompt,
    *,
    true_task: Any,
    inner_radius: float,
    outer_radius: float,
    vary_query: bool = False,
    ax: UsersAxes = None,
) -> Figure:
    """Draw the bounds of Theorem 4.7 against N, beside the largest error found on the ball.

    Eq. 142 starts from Eq. 154 on the inner ball. The odds bound starts from the exact mass on
    wrong tasks at the centre.

    Parameters
    ----------
    model : TaskModel or RegressionModel
        With an `InstructionDensity`.
    prompt : Prompt
        With an answer. Its `instructions` are the centre, and each N takes its first N pairs.
    true_task
    inner_radius, outer_radius, vary_query
        As in `iclbounds.mixed_instruction_bound`.
    ax : Axes, optional
        Draw here, and not on a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds.plot import plot_ball
    >>> model = ib.RegressionModel([1, -1], noise=1, instructions=ib.InstructionDensity([3, -3]))
    >>> prompt = model.sample(5, true_task=0, n_demos=4, rng=0)
    >>> len(plot_ball(model, prompt, true_task=0, inner_radius=0.5, outer_radius=2).axes)
    1
    """
    checks.flag("vary_query", vary_query)
    family_of(model, true_task)
    checks.instance("prompt", prompt, Prompt)
    if not prompt.demos:
        raise InputError("prompt must have one demonstration or more, got none")
    radii = checks.real("inner_radius", inner_radius), checks.real("outer_radius", outer_radius)
    sizes = np.unique(np.linspace(1, len(prompt.demos), _MOST_POINTS).round().astype(int))
    table = [_logs_at(model, prompt.first(n), true_task, *radii, vary_query) for n in sizes]
    panels = Panels(ax, 1, 1, (7, 4.5))
    axes = panels.grid[0, 0]
    axes.axhline(0, color=GREY, linewidth=1, linestyle=":", label="the trivial bound, 1")
    for (label, look), values in zip(_LOOKS.items(), np.transpose(table), strict=True):
        axes.plot(sizes, values / logs.LOG_10, label=label, **look)
    axes.yaxis.set_major_formatter(lambda power, _: f"$10^{{{power:g}}}$" if power else "1")
    axes.set(xlabel="demonstrations N", ylabel="error on the outer ball")
    return panels.with_legend(2)
