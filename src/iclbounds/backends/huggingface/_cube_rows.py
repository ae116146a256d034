"""Lays out points of an instruction cube as trees, in which points share what they can."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from iclbounds.backends.huggingface._alignment import paired_slots
from iclbounds.backends.huggingface._rows import Row, Slots, spare_slots
from iclbounds.core.checks import Floats, Ints
from iclbounds.text.tokens import Encoded


class CubeRows:
    """The slots of a prompt, in one segment for each instruction and what follows it.

    A token that only one wording has fades. It takes as much of a position as it has weight, so
    every corner has the positions of its plain prompt.
    """

    def __init__(self, ends: tuple[Encoded, Encoded], dim: int) -> None:
        self.answer = ends[0].answer
        index = paired_slots(ends)
        present = index >= 0
        tokens = np.array([np.take(end.context, i) for end, i in zip(ends, index, strict=True)])
        blocks = [
            ends[0].fields[first][0] if first >= 0 else ends[1].fields[second][0]
            for first, second in index.T
        ]
        fed = np.array([self.answer[:-1]] * 2, dtype=np.int64)
        self._tokens = np.hstack([np.where(present, tokens, tokens[::-1]), fed])
        self._present = np.hstack([present, np.ones(fed.shape, dtype=bool)])
        self._axes = np.clip([*blocks, *[dim] * fed.shape[1]], 0, dim - 1).astype(np.int64)
        #: Where each segment starts, and last where the prompt ends.
        self._starts = np.searchsorted(self._axes, np.arange(dim + 1))
        lengths = [np.bincount(self._axes, weights=each) for each in self._present]
        self.least_span, self.span = (int(f(lengths, axis=0).sum()) for f in (np.min, np.max))
        self.fades = not self._present.all()

    def tokens_at(self, corner: Ints) -> tuple[int, ...]:
        """Return what the model is fed at a corner."""
        sides = corner[self._axes], np.arange(self._axes.size)
        return tuple(self._tokens[sides][self._present[sides]].tolist())

    def _first_new_slots(self, points: Floats) -> Ints:
        """Return where each of the sorted, distinct points parts from the one before."""
        return np.append(0, self._starts[(points[1:] != points[:-1]).argmax(axis=1)])

    def row(self, points: Floats) -> Row:
        """Return one tree of sorted, distinct points.

        A tree leaves out the slots of weight 0. A single point keeps them, so that the self-check
        tries the mask on it.
        """
        size, t = self._axes.size, points[:, self._axes]
        weights = (1 - t) * self._present[0] + t * self._present[1]
        weights[:, self._present.all(axis=0)] = 1
        positions = np.cumsum(weights, axis=1) - weights
        # A hidden token may stand anywhere, but not past the last position.
        positions = np.minimum(positions, self.span - 1)
        firsts = self._first_new_slots(points)
        is_kept = (weights > 0) | (len(points) == 1)
        is_new = (np.arange(size) >= firsts[:, None]) & is_kept
        # Each point's own place for each slot: a shared slot keeps that of the point before.
        places = np.maximum.accumulate(np.cumsum(is_new).reshape(is_new.shape) * is_new, axis=0) - 1
        reach = np.zeros(is_new.sum(), dtype=np.int64)
        np.maximum.at(reach, places, (places[:, -1:] + 1) * is_kept)
        slot, between = np.nonzero(is_new)[1], positions[is_new]
        whole = np.array([np.floor(between), np.ceil(between)], dtype=np.int64)
        return Row(
            Slots(self._tokens[:, slot], whole, self._present[:, slot]),
            t[is_new],
            reach,
            places[:, -len(self.answer) :].ravel(),
            np.tile(self.answer, len(points)),
            position_t=between - whole[0],
        )

    def trees(self, points: Floats, batch_tokens: int) -> Iterator[Floats]:
        """Split sorted, distinct points into those of each row.

        A row ends at the earliest fork in its second half, where the next has the least to repeat.
        """
        size = self._axes.size
        room = spare_slots(2 * size, batch_tokens)  # a row is then from half full to full
        firsts = self._first_new_slots(points)
        used = np.cumsum(size - firsts)
        edges = [0]
        while (end := np.searchsorted(used, used[edges[-1]] + room, "right")) < len(points):
            choices = np.arange(end, (edges[-1] + end - 1) // 2, -1)
            edges.append(int(choices[firsts[choices].argmin()]))
        return (points[start:end] for start, end in itertools.pairwise([*edges, len(points)]))

    def chains(self, points: Sequence[Floats] | Floats) -> list[Row]:
        """Return a row for each point."""
        return [self.row(point[None]) for point in points]
