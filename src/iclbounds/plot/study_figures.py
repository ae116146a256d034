"""Curves against the number of demonstrations, and the figures of a study's report."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from matplotlib.figure import Figure

from iclbounds.core.bound import Bound
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.printing import counted
from iclbounds.plot.figures import (
    BLUE,
    GREEN,
    GREY,
    PALETTE,
    RED,
    Panels,
    UsersAxes,
    literal,
    show_small_values,
)

Rows = Sequence[dict[str, Any]]

_NORMS = {"prob_norm": "‖∇p‖", "log_prob_norm": "‖∇ ln p‖", "token_norm": "‖∇ ln p‖ per token"}
_MOST_TOKENS = 6
_MOST_TICKS = 9
#: The width of one panel's legend, and of an entry's key in it, in characters.
_LEGEND_CHARACTERS, _KEY_CHARACTERS = 72, 9
_LINE_INCHES = 0.22


def _series(rows: Rows, by: str) -> dict[Any, dict[str, Any]]:
    """Return the columns of each group of rows."""
    groups: dict[Any, dict[str, Any]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(rows, key=lambda row: (row[by], row["n_demos"])):
        for column, value in row.items():
            groups[row[by]][column].append(value)
    return groups


def log_demos_axis(axes: Any, sizes: Sequence[int]) -> None:
    """Put N on an axis that is logarithmic from N = 1 on."""
    ticks = sizes if len(sizes) <= _MOST_TICKS else [0, *(2 ** np.arange(sizes[-1].bit_length()))]
    axes.set_xscale("symlog", base=2, linthresh=1, linscale=0.5)
    axes.set_xticks(ticks, map(str, ticks))
    axes.set_xlabel("demonstrations N")


def _panels(count: int, rows: Rows, ax: UsersAxes = None) -> tuple[Panels, Any]:
    panels = Panels(ax, 1, count, (max(5.5, 3.3 * count), 3.3))
    for axes in panels.grid.flat:
        log_demos_axis(axes, sorted({row["n_demos"] for row in rows}))
    return panels, panels.grid[0]


def _curve(axes: Any, columns: dict[str, Any], colour: str, label: str, marker: str = "o") -> None:
    axes.plot(columns["n_demos"], columns["mean"], f"{marker}-", color=colour, label=label)
    axes.plot(columns["n_demos"], columns["bound"], "v:", color=colour, markersize=4, linewidth=1)
    if "low" in columns:
        axes.fill_between(
            columns["n_demos"],
            columns["low"],
            columns["bound"],
            color=colour,
            alpha=0.12,
            linewidth=0,
        )


def _prompts(*series: dict[str, Any]) -> str:
    *fewer, most = sorted({columns["n_prompts"][0] for columns in series})
    return "".join(f"{count:,} or " for count in fewer) + counted(most, "prompt")


def _with_bound_key(panels: Panels, columns: int | None = None) -> Figure:
    panels.grid[0, -1].plot(
        [], [], "v:", color="black", markersize=4, linewidth=1, label="upper bound"
    )
    return panels.with_legend(columns or max(3, int(panels.figure.get_figwidth() / 1.9)))


def _format_line(axes: Any, format: int, n_demos: Any, values: Any) -> None:
    """Draw one format: a colour for each pair, and dashes unless its instruction is correct."""
    axes.plot(
        n_demos,
        np.array(values, dtype=float),
        "o-" if format % 2 else "s--",
        color=PALETTE[(format - 1) // 2] if format else GREY,
        label=f"format {format}" if format else "no instruction",
    )


class _Curve(Protocol):
    @property
    def n_demos(self) -> tuple[int, ...]: ...
    @property
    def samples(self) -> Floats: ...
    @property
    def mean(self) -> Floats: ...
    @property
    def bounds(self) -> Bound: ...
    @property
    def lower_bounds(self) -> Floats: ...


def plot_curves(curves: _Curve | Mapping[Any, _Curve], *, ax: UsersAxes = None) -> Figure:
    """Draw curves against the number of demonstrations, each with its bound.

    Parameters
    ----------
    curves : Curve, or a dict of them by name
    ax : Axes, optional
        Draw here, and not on a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from iclbounds.plot import plot_curves
    >>> from iclbounds.studies import Curve
    >>> len(plot_curves(Curve([0, 4], [[1, 0], [1, 0.5]] * 50, delta=0.05)).axes)
    1
    """
    named = curves if isinstance(curves, Mapping) else {"measured": curves}
    if not named or not all(hasattr(each, "under_from") for each in named.values()):
        raise InputError("curves must be a Curve, or a dict of them")
    series = {
        str(name): {
            "n_demos": curve.n_demos,
            "n_prompts": [len(curve.samples)],
            "mean": curve.mean,
            "low": curve.lower_bounds,
            "bound": curve.bounds.value,
        }
        for name, curve in named.items()
    }
    return _on_one_panel(series, ax)


def plot_templates(rows: Rows) -> Figure:
    """Draw the loss under each template, with its bound."""
    return _on_one_panel({repr(name): each for name, each in _series(rows, "template").items()})


def _on_one_panel(series: Mapping[str, dict[str, Any]], ax: UsersAxes = None) -> Figure:
    sizes = [{"n_demos": n} for columns in series.values() for n in columns["n_demos"]]
    panels, (axes,) = _panels(1, sizes, ax)
    looks = itertools.cycle(itertools.product("osDP", PALETTE))
    for (name, columns), (marker, colour) in zip(series.items(), looks, strict=False):
        _curve(axes, columns, colour, literal(name), marker)
    counts = dict.fromkeys(str(columns["n_prompts"][0]) for columns in series.values())
    axes.set(ylabel="mean", title=f"{' and '.join(counts)} prompts")
    means, bounds = (
        np.concatenate([each[k] for each in series.values()]) for k in ("mean", "bound")
    )
    show_small_values(axes, means, bounds.max())
    fitting = _LEGEND_CHARACTERS // (max(map(len, series)) + _KEY_CHARACTERS)
    n_columns = min(3, max(1, fitting))
    if panels.is_ours:
        further_lines = max(0, len(series) // n_columns - 1)
        panels.figure.set_figheight(panels.figure.get_figheight() + _LINE_INCHES * further_lines)
    return _with_bound_key(panels, n_columns)


def plot_loss(rows: Rows, name: str = "loss", baseline: float | None = None) -> Figure:
    """Draw a loss or an error under each pair of formats, with its bound."""
    series = _series(rows, "format")
    pairs = sorted({max(1, (format + 1) // 2) for format in series})
    panels, row_of_axes = _panels(len(pairs), rows)
    for format, columns in series.items():
        pair = max(1, (format + 1) // 2)
        axes = row_of_axes[pairs.index(pair)]
        look = (BLUE, "correct instruction") if format % 2 else (RED, "incorrect instruction")
        _curve(axes, columns, *(look if format else (GREY, "no instruction")))
        formats = f"formats {2 * pair - 1} and {2 * pair}, " if format else ""
        own = [series[each] for each in series if max(1, (each + 1) // 2) == pair]
        axes.set(ylim=(0, 1.02), title=f"{formats}{_prompts(*own)}")
    for axes in row_of_axes if baseline is not None else ():
        axes.axhline(baseline, color=GREEN, linestyle="--", linewidth=1, label="commonest label")
    row_of_axes[0].set_ylabel(name)
    return _with_bound_key(panels)


def plot_sensitivity(rows: Rows, tolerance: float) -> Figure:
    """Draw the sensitivity of each pair of formats on one scale, with its bound."""
    series = _series(rows, "formats")
    panels, row_of_axes = _panels(len(series), rows)
    top = max(tolerance, *(row["bound"] for row in rows))
    for axes, (name, columns) in zip(row_of_axes, series.items(), strict=True):
        _curve(axes, columns, GREEN, "measured")
        axes.axhline(tolerance, color=GREY, linestyle="--", label="tolerance")
        axes.set_title(f"formats {name}, {_prompts(columns)}")
        show_small_values(axes, [row["mean"] for row in rows], top)
    row_of_axes[0].set_ylabel("change in probability")
    return _with_bound_key(panels)


def plot_gradients(rows: Rows) -> Figure:
    """Draw the three gradient norms under each format."""
    panels, row_of_axes = _panels(len(_NORMS), rows)
    for axes, (norm, title) in zip(row_of_axes, _NORMS.items(), strict=True):
        for format, columns in _series(rows, "format").items():
            _format_line(axes, format, columns["n_demos"], columns[norm])
        axes.set(
            title=title, yscale="log" if all(float(row[norm]) > 0 for row in rows) else "linear"
        )
    return panels.with_legend()


def plot_tokens(rows: Rows) -> Figure:
    """Draw the log-probability of the first tokens of one answer under each format."""
    series = _series([row for row in rows if row["position"] < _MOST_TOKENS], "position")
    panels, row_of_axes = _panels(len(series), rows)
    for axes, (position, columns) in zip(row_of_axes, series.items(), strict=True):
        own = [row for row in rows if row["position"] == position]
        for format, line in _series(own, "format").items():
            _format_line(axes, format, line["n_demos"], line["log_prob"])
        axes.set_title(literal(f"token {position}: {columns['token'][0]!r}", 30))
    for axes in row_of_axes[1:]:
        axes.sharey(row_of_axes[0])
    row_of_axes[0].autoscale(axis="y")
    row_of_axes[0].set_ylabel("log-probability")
    return panels.with_legend()
