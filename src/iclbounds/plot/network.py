"""The figure of a network's audit."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from iclbounds.bayes.network.result import BOUND_NAMES, NetworkAudit
from iclbounds.core import checks
from iclbounds.core.bound import Caveat
from iclbounds.plot.figures import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    SKY,
    Panels,
    UsersAxes,
    drawable,
)

_COLOURS = {
    "direct": SKY,
    "entropy": ORANGE,
    "tight": GREEN,
    "paper": RED,
    "theorem": GREY,
    "triangle": ORANGE,
}


def _draw_means(axes: Axes, audit: NetworkAudit, name: str, colour: str, label: str) -> None:
    shown, band = drawable(audit.measured[name]), 2 * drawable(audit.standard_errors[name])
    sizes = np.arange(shown.size)
    axes.plot(sizes, shown, ".-", color=colour, label=label, zorder=3)
    axes.fill_between(sizes, shown - band, shown + band, color=colour, alpha=0.15, linewidth=0)


def plot_network(audit: NetworkAudit, *, ax: UsersAxes = None) -> Figure:
    """Draw a network's excess loss, model error, regret and sensitivity (Eq. 30) against N.

    An audit in a `prompt_format` has one more panel, with the network's error and the predictor's.
    Each curve has a band of two standard errors, and its bounds. Estimated bounds are dashed.

    Parameters
    ----------
    audit : NetworkAudit
        From `iclbounds.audit_network`.
    ax : sequence of Axes, optional
        One for each panel. A regret or a sensitivity that is None has no panel.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds.plot import plot_network
    >>> hasty, model = ib.RidgeModel(2, noise=0.1), ib.RidgeModel(2, noise=1)
    >>> len(plot_network(ib.audit_network(hasty.predict_batch, model, n_demos=6)).axes)
    3
    """
    checks.instance("audit", audit, NetworkAudit)
    hidden = {"predictor_error"} | ({"error"} if audit.prompt_format is None else set())
    measured = {name: each for name, each in audit.measured.items() if name not in hidden}
    n_panels, sizes = len(measured), np.arange(audit.n_demos + 1)
    panels = Panels(ax, 1, n_panels, (3.1 * n_panels, 3.5))
    unit = "squared error" if audit.is_regression else "nats"
    for axes, (name, means) in zip(panels.grid.flat, measured.items(), strict=True):
        _draw_means(axes, audit, name, BLUE, "measured")
        bounds = dict(audit.bounds.get(name, {}))
        if name == "error" and audit.predictor_error is not None:
            _draw_means(axes, audit, "predictor_error", "black", "the Bayesian predictor")
            bounds |= {
                k: b for k, b in audit.bounds.get("predictor_error", {}).items() if k != "direct"
            }
        for key, bound in bounds.items():
            style = "--" if Caveat.ESTIMATED in bound.caveats else "-"
            label = BOUND_NAMES[key] + ", not a theorem" * (key == "direct")
            colour = _COLOURS.get(key, PURPLE)
            axes.plot(sizes, drawable(bound.value), style, color=colour, label=label)
        title = name.replace("_", " ") + (f" ({unit})" if name in ("excess_loss", "regret") else "")
        axes.set(title=title, xlabel="demonstrations")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=5))
        if np.isinf(means).any():
            note = f"infinite at {np.isinf(means).sum()} of {means.size} values of N"
            axes.text(0.5, 0.9, note, transform=axes.transAxes, ha="center", color=GREY)
        if name == "sensitivity" and (means > 0).all():
            axes.set_yscale("log")
        elif (means >= 0).all():
            axes.set_ylim(bottom=0)
        else:
            axes.axhline(0, color=GREY, linewidth=0.6)
    return panels.with_legend()
