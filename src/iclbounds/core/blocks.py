"""Splits a table of positions into blocks that stay in the processor's cache."""

from collections.abc import Iterator


def blocks(shape: tuple[int, ...], size: int = 2**14) -> Iterator[tuple[slice, slice]]:
    """Yield the rows and columns of blocks with about `size` entries, in reading order."""
    width = max(1, min(shape[1], size))
    height = max(1, size // width)
    for row in range(0, shape[0], height):
        for column in range(0, shape[1], width):
            yield slice(row, row + height), slice(column, column + width)
