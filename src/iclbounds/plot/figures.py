"""What all figures share: colours, axes and saving."""

import io
from typing import Any

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from iclbounds.core.errors import InputError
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


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Show in a notebook, which otherwise needs pyplot for that."""
        return render(self, "png", dpi=90)


def new_figure(
    rows: int, columns: int, size: tuple[float, float], **options: Any
) -> tuple[Figure, Any]:
    """Return a figure, and its axes as a 2D array."""
    figure = _Figure(figsize=size, layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **options)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def with_legend(figure: Figure, columns: int | None = None) -> Figure:
    """Put one legend for all panels above them, and return the figure."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    columns = columns or int(figure.get_figwidth() / 1.6)
    figure.legend(
        entries.values(), entries, loc="outside upper center", ncols=columns, frameon=False
    )
    return figure


def literal(text: str, most: int = 60) -> str:
    """Return a user's text so that matplotlib neither reads it as a formula nor hides it."""
    text = " ".join(text.split())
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
