"""The figures of a chain's error by step."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.printing import confidence
from iclbounds.cot.rollout import Rollout
from iclbounds.plot.figures import (
    BLUE,
    GREEN,
    GREY,
    Panels,
    UsersAxes,
    drawable,
    literal,
    show_small_values,
)


def _label_steps(axes: Axes, quantity: str) -> None:
    axes.set(xlabel="step", ylabel=quantity)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _draw_drift(axes: Axes, rollout: Rollout) -> None:
    drift, bound = drawable(rollout.drift), drawable(rollout.drift_bound.value)
    axes.plot(drift, "o-", color=BLUE, markersize=4, label="measured")
    axes.plot(bound, "v--", color=GREEN, fillstyle="none", label="Eq. 80, estimated")
    _label_steps(axes, "drift from the oracle")
    show_small_values(axes, [*drift, *bound])


def plot_rollout(rollout: Rollout, *, ax: UsersAxes = None) -> Figure:
    """Draw the measured drift Δ_k at each step of a rollout (Eq. 71), beside its bound (Eq. 80).

    The title gives the last answer's error, and its bound (Eq. 77). Where the values span several
    orders of magnitude, the axis is logarithmic.

    Parameters
    ----------
    rollout : Rollout
        From `iclbounds.rollout`.
    ax : Axes, optional
        Draw here, and not on a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds.plot import plot_rollout
    >>> run = ib.rollout(lambda z: z + 0.125, lambda z: z, lambda z, a: z + a, 1.0, n_steps=3)
    >>> plot_rollout(run).axes[0].get_title()
    'final error 0.5; its bound is 0.5 (estimated)'
    """
    checks.instance("rollout", rollout, Rollout)
    panels = Panels(ax, 1, 1, (6, 3.8))
    axes = panels.grid[0, 0]
    _draw_drift(axes, rollout)
    axes.set_title(f"final error {rollout.error:.4g}; its bound is {rollout.bound}")
    return panels.with_legend()


def plot_steps(chains: Any, *, ax: UsersAxes = None) -> Figure:
    """Draw the error of each step beside its bound, or a rollout's drift beside Eq. 80.

    Parameters
    ----------
    chains : ChainGuarantee, Rollout, or a dict of them by title
        Each gets a panel.
    ax : sequence of Axes, optional
        One for each chain.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds.plot import plot_steps
    >>> run = ib.rollout(lambda z: z + 0.1, lambda z: z, lambda z, a: z + a, 1.0, n_steps=5)
    >>> len(plot_steps(run).axes)
    1
    """
    titled = chains if isinstance(chains, Mapping) else {"": chains}
    if not titled or not all(
        isinstance(each, Rollout) or hasattr(each, "step_bounds") for each in titled.values()
    ):
        raise InputError("chains must be a ChainGuarantee, a Rollout, or a dict of them")
    are_rates = not any(isinstance(each, Rollout) for each in titled.values())
    panels = Panels(ax, 1, len(titled), (max(6, 4 * len(titled)), 3.8), sharey=are_rates)
    grid = panels.grid
    for (title, chain), axes in zip(titled.items(), grid.flat, strict=True):
        axes.set_title(literal(str(title)))
        if isinstance(chain, Rollout):
            _draw_drift(axes, chain)
            continue
        axes.axhline(chain.bound.value, color=GREY, linestyle="--", label="whole chain's bound")
        steps, name = np.arange(len(chain.step_rates)), f"{confidence(chain.delta)} bounds"
        axes.bar(steps, chain.step_rates, color=BLUE, width=0.6, label="measured")
        axes.plot(steps, chain.step_bounds.value, "v", color=GREEN, label=name)
        _label_steps(axes, "error on the correct prefix")
    return panels.with_legend()
