"""The figure of an audit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from iclbounds.core import checks, logs
from iclbounds.core.bound import Bound, Caveat
from iclbounds.core.errors import InputError
from iclbounds.core.printing import log_rounded_up, rounded_up
from iclbounds.paths.audit import BOUND_LABELS, Audit
from iclbounds.paths.certificate import Certificate
from iclbounds.paths.samples import PathSamples
from iclbounds.paths.wording import nothing_below
from iclbounds.plot.figures import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PALE,
    PURPLE,
    RED,
    SKY,
    Panels,
    UsersAxes,
    literal,
)

_HEADROOM = 1.06


def plot_audit(audits: Audit | Mapping[str, Audit], *, ax: UsersAxes = None) -> Figure:
    """Draw the measured path with the proof's surrogate, and under it each bound of Theorem 2.3.

    Where the samples hold the two answers' probabilities, those are drawn too, on the right axis.

    Parameters
    ----------
    audits : Audit, or dict of them by title
        Each gets a column.
    ax : sequence of Axes, optional
        Two for each audit: the paths, then the bounds.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds.plot import plot_audit
    >>> figure = plot_audit(ib.audit(ib.sample_path(lambda t: t**3), coverage=0.5))
    >>> len(figure.axes)
    2
    """
    titled = audits if isinstance(audits, Mapping) else {"": audits}
    if not titled:
        raise InputError("audits must hold at least one Audit, got none")
    size = (max(6, 4.2 * len(titled)), 5.6)
    panels = Panels(ax, 2, len(titled), size, height_ratios=[3, 2])
    grid = panels.grid
    for (title, audit), (above, below) in zip(titled.items(), grid.T, strict=True):
        checks.instance("each of audits", audit, Audit)
        _draw_path(above, audit, str(title))
        bounds = {label: audit.bounds[key] for key, label in BOUND_LABELS.items()}
        draw_bounds(below, bounds, audit.measured, "the loss at t = 1")
    grid[0, 0].set_ylabel("loss")
    for below in grid[1, 1:] if panels.is_ours else ():
        below.set_yticks([])  # the first column names the bars
    return panels.with_legend(4 if len(titled) > 1 else 2)


def slope_label(audit: Audit) -> str:
    """Return a path's slope, with whether it is certified."""
    if audit.certified:
        return f"certified slope {rounded_up(float(audit.lipschitz))}"
    return f"sampled slope {audit.lipschitz:.3g}"


def _draw_path(axes: Axes, audit: Audit, title: str) -> None:
    samples, proof = audit.samples, audit.proofs[-1]
    t = np.linspace(0, 1, 257)
    axes.axvspan(0, audit.coverage, color=PALE, label="assumed pretraining set")
    highest = samples.loss.max()
    marker = "." if len(samples) <= 129 else ""
    axes.plot(samples.t, samples.loss, marker=marker, color=BLUE, label="measured loss")
    if samples.certificate is not None:
        highest = max(highest, _draw_enclosure(axes, samples.certificate))
    axes.plot(t, proof.surrogate(t), "--", color=ORANGE, label="Bernstein surrogate")
    edge = [float(audit.pretrain_loss), float(audit.bounds["lipschitz"])]
    axes.plot([audit.coverage, 1], edge, ":", color=GREEN, linewidth=2, label="Lipschitz bound")
    top = min(max(edge[1], highest), 3 * highest, audit.bounds["lipschitz"].ceiling) or 1.0
    if 0.5 < top < 1 and audit.model_slope is not None:
        top = 1.0  # the probabilities' axis then has the same scale
    axes.set(xlim=(0, 1), ylim=(0, _HEADROOM * top), xlabel="t, from anchor to test prompt")
    state = "" if audit.converged else " (not converged)"
    detail = f"{slope_label(audit)}{state}, surrogate degree {proof.degree}"
    if audit.model_slope is not None:
        _draw_probabilities(axes, samples)
        detail += f"\nmodel's own slope {audit.model_slope:.3g}"
    if audit.target_sets_slope:
        detail += "\nthe moving target sets the loss's slope"
    axes.set_title(f"{literal(title, 46)}\n{detail}".strip(), fontsize=10)


def _draw_enclosure(axes: Axes, certificate: Certificate) -> float:
    """Draw the band that the loss is proven to stay in, and return its top."""
    t = np.unique([np.linspace(piece.start, piece.end, 33) for piece in certificate._pieces])
    between = np.sort(np.append(t, (t[1:] + t[:-1]) / 2))  # so that a gap shows as one
    lower, upper = (np.where(np.isinf(x), np.nan, x) for x in certificate.enclosure(between))
    style: dict[str, Any] = {"color": SKY, "linewidth": 4, "alpha": 0.6, "zorder": 1.8}
    axes.fill_between(between, lower, upper, **style, label="certified enclosure")
    return float(np.nanmax(upper, initial=0))


def _draw_probabilities(axes: Axes, samples: PathSamples) -> None:
    """Draw q₀ and q₁ on a scale of their own, since a loss may be far below 1 or far above."""
    unit = axes.get_ylim()[1] / _HEADROOM
    curves = [(samples.q0, PURPLE, "q₀, anchor's answer"), (samples.q1, GREY, "q₁, test's answer")]
    if np.array_equal(np.asarray(samples.q0), np.asarray(samples.q1)):
        curves = [(samples.q1, "black", "q₀ = q₁, the same answer")]
    for q, colour, label in curves:
        scaled = unit * np.asarray(q)
        axes.plot(samples.t, scaled, color=colour, linewidth=1, zorder=1.5, label=label)
    right = axes.secondary_yaxis(
        "right", functions=(lambda y: np.asarray(y) / unit, lambda q: np.asarray(q) * unit)
    )
    right.set_ylabel("probability")


def draw_bounds(axes: Axes, labelled: Mapping[str, Bound], measured: float, of: str) -> None:
    """Draw bars on a scale that is linear in log10 near 1 and compresses 10^1000.

    The last bound is the best, so its bar ends at the ceiling or before.
    """
    *others, best = bounds = list(labelled.values())
    log_best = min(best.log, np.log(best.ceiling))
    log_values = np.array([*(bound.log for bound in others), log_best, logs.log(measured)])
    is_endless = log_values == np.inf
    log_values[is_endless] = log_values[~is_endless].max(initial=0) + 10
    colours = [*(RED if bound.vacuous else GREEN for bound in bounds), BLUE]
    ends = np.arcsinh(np.clip(log_values / logs.LOG_10, -20, 1e300))
    left = min(ends.min(), 0) - 0.5
    names = [*labelled, "measured"]
    bars = axes.barh(names, ends - left, left=left, color=colours, height=0.65)
    texts = [log_rounded_up(bound.log) + (" vacuous" if bound.vacuous else "") for bound in bounds]
    if best.vacuous:
        texts[-1] = nothing_below(best)
    texts.append(f"{measured:.4g}")
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
    axes.bar_label(bars, texts, padding=3, fontsize=9, bbox=backing)
    is_estimate = any(Caveat.ESTIMATED in bound.caveats for bound in bounds)
    ceiling = bounds[0].ceiling
    caption = f"{'estimated' if is_estimate else 'certified'} bounds on {of}\ncompressed log scale"
    if ceiling < np.inf:
        axes.axvline(np.arcsinh(np.log10(ceiling)), color=GREY, linestyle="--", linewidth=1)
        caption += f"; dashed: the trivial bound, {ceiling:g}"
    right = max(ends.max(), 0)
    powers = [p for p in (-10, -1, 0, 1, 10, 100, 10**4, 10**8) if left <= np.arcsinh(p) <= right]
    if right > 8:
        powers = [p for p in powers if p in (0, 100, 10**4, 10**8)]
    axes.set_xticks(np.arcsinh(powers), [f"$10^{{{p}}}$" if p else "1" for p in powers])
    axes.set(xlim=(left, right + 0.8 * (right - left)), ylim=(len(names) - 0.5, -0.5))
    axes.set_xlabel(caption, fontsize=9)
