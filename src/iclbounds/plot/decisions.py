"""Figures of two decisions: which model is better, and which answers to accept."""

import itertools
import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from iclbounds.core.errors import InputError
from iclbounds.core.printing import in_full
from iclbounds.plot.figures import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PALE,
    PALETTE,
    Panels,
    UsersAxes,
    literal,
)
from iclbounds.plot.study_figures import log_demos_axis

#: Four studies have six pairs, and the palette has six colours.
_MOST_STUDIES_AS_LINES = 4
_INCHES_PER_STUDY = 0.19
_VERDICT_COLOURS = {"better": BLUE, "cannot tell": PALE, "worse": ORANGE}


def plot_comparison(comparison: Any, *, ax: UsersAxes = None) -> Figure:
    """Draw each study's loss, and each pair's difference with its interval.

    With five or more studies there are too many pairs to draw. The studies are then listed by their
    loss at the largest N, beside a matrix of each pair's verdict at that N.

    Parameters
    ----------
    comparison : StudyComparison
    ax : two Axes, optional

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from iclbounds import plot, studies
    >>> from iclbounds.adapters import FunctionModel
    >>> model = FunctionModel(lambda pairs: [-0.1] * len(pairs), name="mine")
    >>> study = studies.run_study(model, [("go", "went"), ("eat", "ate")])
    >>> len(plot.plot_comparison(studies.compare_studies({"a": study, "b": study})).axes)
    2
    """
    if not hasattr(comparison, "losses"):
        raise InputError("comparison must be the result of compare_studies")
    if len(comparison.losses) > _MOST_STUDIES_AS_LINES:
        return _plot_ranking(comparison, ax)
    panels, sizes, colours = (
        Panels(ax, 1, 2, (9, 3.8)),
        comparison.n_demos,
        itertools.cycle(PALETTE),
    )
    left, right = panels.grid[0]
    for name, losses in comparison.losses.items():
        left.plot(sizes, losses.mean(axis=0), "o-", color=next(colours), label=literal(name, 30))
    for a, b in itertools.combinations(comparison.losses, 2):
        colour, ends = next(colours), comparison.intervals[a, b]
        means = (comparison.losses[a] - comparison.losses[b]).mean(axis=0)
        right.plot(sizes, means, "s-", color=colour, label=f"{literal(a, 20)} − {literal(b, 20)}")
        right.vlines(sizes, *ends.T, color=colour, linewidth=4, alpha=0.4)
    right.axhline(0, color=GREY, linewidth=1)
    left.set(ylim=(0, 1.02), ylabel=f"mean {comparison.settings['loss']}")
    right.set_ylabel("difference, with its interval")
    for axes in (left, right):
        log_demos_axis(axes, sizes)
    return panels.with_legend(3)


def _plot_ranking(comparison: Any, ax: UsersAxes) -> Figure:
    """Draw a row for each study: its losses, and its verdict against each other study."""
    means = {name: losses.mean(axis=0) for name, losses in comparison.losses.items()}
    names, sizes = sorted(means, key=lambda name: means[name][-1]), comparison.n_demos
    side = max(2.6, _INCHES_PER_STUDY * len(names))
    panels = Panels(ax, 1, 2, (side + 6.5, side + 1.4), width_ratios=(4, side))
    (left, right), ranks = panels.grid[0], np.arange(1, len(names) + 1)
    shades = colormaps["viridis"](np.linspace(0, 0.9, len(sizes)))[::-1]
    for n, losses, shade in zip(sizes, np.array([means[k] for k in names]).T, shades, strict=True):
        left.plot(losses, ranks, "o", color=shade, markersize=5, label=f"N = {n}", clip_on=False)
    left.set_yticks(ranks, [f"{literal(name, 36)} ({i})" for i, name in enumerate(names, 1)])
    left.set(xlim=(0, None), xlabel=f"mean {comparison.settings['loss']}")
    left.grid(axis="y", color=PALE)
    colours = [
        [
            to_rgb("white" if a == b else _VERDICT_COLOURS[comparison.verdicts[a, b][-1]])
            for b in names
        ]
        for a in names
    ]
    edges = np.arange(len(names) + 1) + 0.5
    right.pcolormesh(edges, edges, np.array(colours), edgecolors="white", linewidth=0.5)
    for verdict, colour in _VERDICT_COLOURS.items():
        right.plot([], [], "s", color=colour, markersize=9, label=verdict)
    right.set(xticks=ranks, yticks=ranks, xlabel=f"row against column, at N = {sizes[-1]}")
    right.tick_params(axis="x", labelrotation=90 if len(names) >= 100 else 0)
    for axes in (left, right):
        axes.set_ylim(edges[-1], edges[0])
        axes.tick_params(labelsize=8)
    return panels.with_legend(int(panels.figure.get_figwidth() / 1.4))


def plot_trust(trust: Any, *, ax: UsersAxes = None) -> Figure:
    """Draw the share of wrong answers among the accepted, against the share that is accepted.

    Parameters
    ----------
    trust : Trust
    ax : Axes, optional

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds import plot, studies
    >>> class Copier:
    ...     metadata = {"model": "copier"}
    ...     def generate(self, prompts, max_tokens):
    ...         return [str(prompt.query) for prompt in prompts]
    ...     def log_prob(self, prompts):
    ...         return [-prompt.query / 100 for prompt in prompts]
    >>> trust = studies.when_to_trust(Copier(), [ib.Prompt([], i, i) for i in range(99)])
    >>> len(plot.plot_trust(trust).axes)
    1
    """
    if not hasattr(trust, "accepts"):
        raise InputError("trust must be the result of when_to_trust")
    panels, rows = Panels(ax, 1, 1, (6.5, 3.8)), trust.tables["labelled"]
    axes = panels.grid[0, 0]
    scores, wrong = (
        np.array([row[name] for row in rows], dtype=float) for name in ("score", "wrong")
    )
    order = np.argsort(-scores)
    is_cut = np.append(np.diff(scores[order]) < 0, True)  # no threshold parts equal scores
    counts, errors = np.arange(1, len(rows) + 1)[is_cut], np.cumsum(wrong[order])[is_cut]
    axes.plot(
        counts / len(rows),
        errors / counts,
        ".-",
        color=BLUE,
        markersize=3,
        label="labelled prompts",
    )
    axes.axhline(trust.settings["risk"], color=GREY, linestyle="--", label="allowed risk")
    if trust.threshold < math.inf:
        count = np.count_nonzero(scores >= trust.threshold)
        axes.axvline(count / len(rows), color=GREEN, label="threshold")
        rule = f"a probability of at least {in_full(trust.threshold)}"
        axes.set_title(f"{rule} accepts {count:,} of {len(rows):,}", fontsize=10)
    else:
        axes.set_title("accepts nothing")
    axes.set(xlim=(0, 1.02), xlabel="share accepted", ylabel="error rate of accepted answers")
    axes.set_ylim(bottom=-0.005)
    return panels.with_legend(3)
