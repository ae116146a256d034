"""Figures of two decisions: which model is better, and which answers to accept."""

import itertools
import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from iclbounds.core.errors import InputError
from iclbounds.plot.figures import BLUE, GREEN, GREY, PALETTE, Panels, UsersAxes, literal
from iclbounds.plot.study_figures import log_demos_axis


def plot_comparison(comparison: Any, *, ax: UsersAxes = None) -> Figure:
    """Draw each study's loss, and each pair's difference with its interval.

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
        share = np.mean(scores >= trust.threshold)
        axes.axvline(share, color=GREEN, label=f"threshold, accepts {share:.0%}")
    else:
        axes.set_title("accepts nothing")
    axes.set(xlim=(0, 1.02), xlabel="share accepted", ylabel="wrong among the accepted")
    axes.set_ylim(bottom=-0.005)
    return panels.with_legend(3)
