"""Draws from many finite distributions at once, in constant time each."""

import bisect
from typing import Any

import numpy as np

from iclbounds.core.blocks import blocks
from iclbounds.core.checks import Floats, Ints

_CACHED_CELLS = 2**13
_FEWEST_WALKED_TOGETHER = 32


class RowSampler:
    """Inverts the distribution function of any row of a table, from a table of first guesses."""

    def __init__(self, probs: Floats) -> None:
        n_rows, size = probs.shape
        self.cumulative = np.cumsum(probs, axis=1)
        # Rounding must not carry a draw past the last entry that is possible.
        lasts = size - 1 - (probs[:, ::-1] > 0).argmax(axis=1)
        self.cumulative[np.arange(size) >= lasts[:, None]] = np.inf
        cells = 2 ** (max(size, _CACHED_CELLS // n_rows) - 1).bit_length()
        edges = np.arange(cells) / cells
        self.guide = np.empty((n_rows, cells), np.uint32)
        for guesses, row in zip(self.guide, self.cumulative, strict=True):
            guesses[:] = np.searchsorted(row, edges, side="right")

    def draw(self, rows: Ints, length: int, rng: Any) -> Ints:
        """Draw `length` independent indices from each of these rows."""
        out = np.empty((len(rows), length), np.int64)
        for part in blocks(out.shape):
            out[part] = self._invert(rows[part[0]], rng.random(out[part].shape))
        return out

    def walk(self, firsts: Ints, states: Ints, length: int, rng: Any) -> Ints:
        """Draw the states that follow `states`. Chain p leaves state a by row `firsts[p] + a`."""
        out = np.empty((len(firsts), length), np.int64)
        if len(firsts) >= _FEWEST_WALKED_TOGETHER:
            for n in range(length):
                states = out[:, n] = self.draw(firsts + states, 1, rng)[:, 0]
            return out
        # For a few chains, a call of NumPy at each step would cost more than the search.
        flat, size = self.cumulative.ravel().data, self.cumulative.shape[1]
        for own, first, state in zip(out, firsts.tolist(), states.tolist(), strict=True):
            for n, uniform in enumerate(rng.random(length).data):
                start = (first + state) * size
                own[n] = state = bisect.bisect(flat, uniform, start, start + size) - start
        return out

    def _invert(self, rows: Ints, uniforms: Floats) -> Ints:
        """Return an index for each uniform number, those in line p from the row `rows[p]`."""
        cells, size = self.guide.shape[1], self.cumulative.shape[1]
        starts = rows[:, None] * size
        places = starts + self.guide.take(
            rows[:, None] * cells + (uniforms * cells).astype(np.intp)
        )
        flat, wanted = places.ravel(), uniforms.ravel()
        short = np.flatnonzero(self.cumulative.take(flat) <= wanted)
        while short.size:
            flat[short] += 1
            short = short[self.cumulative.take(flat[short]) <= wanted[short]]
        return places - starts
