"""Random draws that nest, and that a checkpoint keeps.

Each draw has a name and a random stream of its own, so it depends on no other, and a longer one
starts with the shorter. What a checkpoint holds is never drawn again, so this file may change.
"""

import zlib
from collections.abc import Callable, Iterator

import numpy as np

from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError


def root_seed(generator: np.random.Generator) -> int:
    """Return the number from which all of a run's random streams start."""
    return int(generator.integers(2**53))


class Sampler:
    """Draws places among some options, and keeps them in `kept` under "name/index/..."."""

    def __init__(self, seed: int, kept: dict[str, list[int]]) -> None:
        self._seed, self._kept = seed, kept

    def _uniforms(self, key: tuple[str | int, ...], size: int) -> Floats:
        name, *indices = key
        stream = np.random.default_rng(
            [self._seed, zlib.crc32(str(name).encode()), *map(int, indices)]
        )
        return stream.random(size)

    def _so_far(self, key: tuple[str | int, ...], n_options: int) -> list[int]:
        name = "/".join(map(str, key))
        drawn = self._kept.setdefault(name, [])
        if drawn and max(drawn) >= n_options:
            raise InputError(
                f"the checkpoint's draw {name} is damaged; delete the checkpoint to start again"
            )
        return drawn

    def independent(
        self, *key: str | int, size: int, n_options: int, cumulative: Floats | None = None
    ) -> list[int]:
        """Return places drawn with replacement: uniformly, or by cumulative probabilities."""
        if n_options == 1:
            return [0] * size
        drawn = self._so_far(key, n_options)
        if len(drawn) < size:
            uniforms = self._uniforms(key, size)[len(drawn) :]
            if cumulative is None:
                drawn += (uniforms * n_options).astype(int).tolist()
            else:
                drawn += np.searchsorted(cumulative, uniforms, side="right").tolist()
        return drawn[:size]

    def distinct(
        self,
        *key: str | int,
        size: int,
        n_options: int,
        n_allowed: int | None = None,
        allowed: Callable[[int], int] = int,
    ) -> list[int]:
        """Return places drawn without replacement. `allowed` gives each that may be drawn."""
        drawn = self._so_far(key, n_options)
        if len(drawn) < size:
            count, taken = n_options if n_allowed is None else n_allowed, set(drawn)
            order = map(
                allowed, _shuffled(count, self._uniforms(key, min(count, size + len(drawn))))
            )
            drawn += [place for place in order if place not in taken][: size - len(drawn)]
        return drawn[:size]

    def order(self, *key: str | int, size: int) -> list[int]:
        """Return a random order of so many things."""
        return self.distinct(*key, size, size=size, n_options=size)


def _shuffled(count: int, uniforms: Floats) -> Iterator[int]:
    """Yield the start of a Fisher-Yates shuffle, without listing what it leaves unmoved."""
    moved: dict[int, int] = {}
    for step, uniform in enumerate(uniforms.tolist()):
        pick = step + int(uniform * (count - step))
        yield moved.get(pick, pick)
        moved[pick] = moved.get(step, step)
