"""What all figures share: colours, axes and saving."""

import io
import reprlib
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from iclbounds.core.errors import InputError
from iclbounds.core.printing import printable
from iclbounds.files.atomic import FileName, as_path, check_writable, write_atomically

# The Okabe-Ito colours, which stay apart under colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
GREY, PALE = "#555555", "#EEEEEE"
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY)

_LARGEST_DRAWN = 1e150  # an axis needs room above its values for the margin and the ticks
#: A linear axis hides what is this many times below its top. A log axis shows so many decades.
_HIDDEN_BELOW, _MOST_DECADES = 20, 12

UsersAxes: TypeAlias = Axes | Sequence[Any] | NDArray[Any] | None


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Show in a notebook, which otherwise needs pyplot for that."""
        return render(self, "png", dpi=90)


class Panels:
    """The axes of one plot: a new figure's, or the user's own in reading order."""

    def __init__(
        self, ax: UsersAxes, rows: int, columns: int, size: tuple[float, float], **options: Any
    ) -> None:
        self.is_ours = ax is None
        self.grid: Any
        if self.is_ours:
            figure = _Figure(figsize=size, layout="constrained")
            self.grid = figure.subplots(rows, columns, squeeze=False, **options)
            for axes in self.grid.flat:
                axes.spines[["top", "right"]].set_visible(False)
        else:
            self.grid = _checked_axes(ax, rows * columns).reshape(rows, columns)
        self.figure: Figure = self.grid[0, 0].get_figure(root=True)

    def with_legend(self, columns: int | None = None) -> Figure:
        """Add the legend, and return the figure. On the user's axes, nothing goes outside them."""
        entries: dict[str, Any] = {}
        for axes in self.grid.flat:
            handles, labels = axes.get_legend_handles_labels()
            new = {k: v for k, v in zip(labels, handles, strict=True) if k not in entries}
            if new and not self.is_ours:
                axes.legend(new.values(), new, fontsize="small")
            entries |= new
        if self.is_ours:
            columns = columns or int(self.figure.get_figwidth() / 1.6)
            self.figure.legend(
                entries.values(), entries, loc="outside upper center", ncols=columns, frameon=False
            )
        return self.figure


def _checked_axes(ax: UsersAxes, count: int) -> NDArray[np.object_]:
    given = np.array(ax, dtype=object).ravel()
    if not all(isinstance(each, Axes) for each in given):
        raise InputError(f"ax must be a matplotlib Axes, or several; got {reprlib.repr(ax)}")
    if (distinct := len(set(given))) != count or given.size != count:
        raise InputError(f"ax must hold {count} Axes, one for each panel; got {distinct}")
    return given


def drawable(values: ArrayLike) -> NDArray[np.float64]:
    """Return the values, with a gap for each that is too large for an axis."""
    return np.where(np.abs(values) <= _LARGEST_DRAWN, values, np.nan)


def show_small_values(axes: Axes, values: ArrayLike, top: float = 0.0) -> None:
    """Start the y axis at 0, and make it logarithmic above the least value if that is hidden."""
    array = np.asarray(values, dtype=float)
    positive = array[array > 0]
    top = float(positive.max(initial=top))
    if positive.size and positive.min() < top / _HIDDEN_BELOW:
        least = max(positive.min(), top * 10.0**-_MOST_DECADES, 1 / _LARGEST_DRAWN)
        axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(least)), linscale=0.3)
        axes.set_ylim(0, 1.5 * top)
    else:
        axes.set_ylim(0, 1.05 * top or None)


def literal(text: str, most: int = 60) -> str:
    """Return a user's text so that matplotlib neither reads it as a formula nor hides it."""
    text = printable(" ".join(text.split()))
    short = text if len(text) <= most else text[: most - 1] + "…"
    return (" " if short.startswith("_") else "") + short.replace("$", r"\$")


def render(figure: Figure, kind: str, dpi: int = 110) -> bytes:
    """Return the figure as the bytes of a file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=dpi)
    return buffer.getvalue()


def check_figure_name(file: FileName) -> str:
    """Return the format that the name asks for, if the figure can be saved there."""
    check_writable(file)
    kind = as_path(file).suffix.lower().removeprefix(".")
    if kind == "pgf" or kind not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"a figure's name must end in .png, .svg, .pdf or the like; got {file}")
    return kind


def save(figure: Figure, file: FileName) -> None:
    """Save the figure, whole or not at all."""
    write_atomically(file, render(figure, check_figure_name(file)))
