"""Sums a tensor of coefficients against one basis for each axis, by a blocked matrix product."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from iclbounds.core.checks import Floats

_BLOCK_VALUES = 2**17  # entries of one block's basis: about the second-level cache
_LARGEST_BLOCK_VALUES = 2**22

#: From a degree and some coordinates to the basis there, with a column for each coordinate.
Basis = Callable[[int, Floats], Floats]


class Contraction:
    """The coefficients as one matrix, with about half of the axes on each side."""

    def __init__(self, coefficients: Floats) -> None:
        shape = self._shape = coefficients.shape
        self._split = min(
            range(1, len(shape)), key=lambda i: math.prod(shape[:i]) + math.prod(shape[i:])
        )
        self._matrix = coefficients.reshape(math.prod(shape[: self._split]), -1)
        self.widest = max(self._matrix.shape)
        #: How many points share one product.
        self.block = max(
            _BLOCK_VALUES // self.widest, min(64, max(1, _LARGEST_BLOCK_VALUES // self.widest))
        )

    def _kronecker(self, basis: Basis, points: Floats, axes: range) -> Floats:
        """Return the Kronecker product of the bases on some axes, with a column for each point."""
        bases = [basis(self._shape[i] - 1, points[:, i]) for i in axes]
        product = bases[0] if bases else np.ones((1, len(points)))
        for each in bases[1:]:
            product = (product[:, None] * each).reshape(-1, len(points))
        return product

    def evaluate(self, basis: Basis, contract: Callable[..., None], points: Floats) -> Floats:
        """Return the sum at each row of `points`."""
        # The wide side is summed in two parts, so that its whole basis is never formed.
        split, dim, block = self._split, len(self._shape), self.block
        middle, out = (split + dim) // 2, np.empty(len(points))
        products = np.empty((min(block, len(points)), self._matrix.shape[1]))
        for start in range(0, len(points), block):
            part = points[start : start + block]
            left, outer, inner = (
                self._kronecker(basis, part, range(*ends))
                for ends in pairwise((0, split, middle, dim))
            )
            product = np.matmul(left.T, self._matrix, out=products[: len(part)])
            contract(
                product.reshape(len(part), len(outer), len(inner)),
                outer,
                inner,
                out[start : start + block],
            )
        return out
