"""One part of a report."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from iclbounds.studies.engine.jobs import Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Section(NamedTuple):
    """A heading, how to read what follows, a table, and perhaps a figure of that table."""

    heading: str
    note: str
    rows: list[Row]
    draw: "Callable[[list[Row]], Figure] | None" = None
