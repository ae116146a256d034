"""Plain-text tables."""

from collections.abc import Sequence

from iclbounds.core.printing import printable


def format_table(rows: Sequence[Sequence[str]], indent: str = "  ") -> str:
    """Return the rows, of which the first is the header, in left-aligned columns."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)) for row in rows)
    return "\n".join(indent + line.rstrip() for line in lines)
