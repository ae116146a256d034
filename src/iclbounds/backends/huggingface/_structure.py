"""Trials on a few tokens that show what a model does with masks, positions and embeddings.

Most compare passes of one shape, which round alike. So they tell a fault from noise in any dtype.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch

from iclbounds.backends.huggingface import _noise
from iclbounds.backends.huggingface._network import FailedPassError, Network
from iclbounds.backends.huggingface._rows import Row, Slots, plain_row
from iclbounds.core.checks import Floats, Ints

_PART = 3
_MIDDLE = slice(_PART, 2 * _PART)
_IN_ORDER = np.arange(3 * _PART)
# The middle part is a dead end, and the last part follows the first.
_SKIPPING = np.concatenate([np.arange(2 * _PART), np.arange(_PART, 2 * _PART)])
_STILL = 1e-5


class Structure:
    """What a model can do, each trial run when first needed and within `Network.measuring`.

    A fault is the cause in words, or None.
    """

    def __init__(self, network: Network) -> None:
        self._network = network
        # Ordinary tokens: special ones lie at either end of a vocabulary.
        low, high = network.n_tokens // 8, max(network.n_tokens // 2, 2)
        self._tokens = np.random.default_rng(0).integers(low, high, 3 * _PART)
        self._others = low + (self._tokens - low + 1) % (high - low)
        self._changed = self._tokens.copy()
        self._changed[_MIDDLE] = self._others[_MIDDLE]
        self._plain = self._read_last(self._tokens)

    @staticmethod
    def _read_last(tokens: Ints) -> Row:
        return plain_row(tokens, tokens[-_PART:])

    def _run(self, *rows: Row) -> torch.Tensor:
        return _noise.distributions(self._network, list(rows))

    def _is_noise(self, row: Row, gaps: Floats, *, in_company: bool = True) -> bool:
        margin = _noise.VOCABULARY_MARGIN
        return _noise.explains(self._network, row, gaps, margin=margin, in_company=in_company)

    @cached_property
    def noise(self) -> float:
        """The typical rounding of a log-probability, in nats."""
        return float(_noise.measure(self._network, self._plain).max())

    @cached_property
    def is_causal(self) -> bool:
        """Whether a prediction stays put when later tokens change."""
        first, second = (
            Row(row.slots, row.t, row.reach, np.arange(_PART), row.targets)
            for row in (self._plain, self._read_last(self._changed))
        )
        return self._is_noise(first, _noise.distance(self._run(first), self._run(second)))

    @cached_property
    def takes_batches(self) -> bool:
        """Whether a row is as it is alone when it is padded, beside a longer one."""
        short = self._read_last(self._tokens[: 2 * _PART])
        try:
            beside = self._run(short, self._read_last(self._others))
        except FailedPassError:
            return False
        return self._is_noise(short, _noise.distance(beside, self._run(short)), in_company=False)

    def _fault(self, trial: Callable[[], str | None], of: str) -> str | None:
        try:
            return trial()
        except FailedPassError as error:
            return f"it does not accept {of} ({error})"

    def _faded(self, tokens: Ints, t: float = 0.0) -> Row:
        """Return a row whose middle part has the weight t in attention."""
        slots = Slots.fixed(tokens, _SKIPPING)
        slots.present[0, _MIDDLE] = False
        return Row.chain(slots, tokens[-_PART:], t)

    @cached_property
    def blend_fault(self) -> str | None:
        """Why blended embeddings do not stand for blended tokens."""

        def trial() -> str | None:
            slots = Slots.fixed(self._others, _IN_ORDER)
            slots.tokens[1] = self._tokens
            at_end = self._run(Row.chain(slots, self._plain.targets, 1))
            if self._is_noise(self._plain, _noise.distance(at_end, self._run(self._plain))):
                return None
            return "it reads its tokens in some way other than through their embeddings"

        if self._network.architecture.adapts_by_token:
            return (
                "its adapter is switched on by specific token ids, but a path interpolates "
                "between token embeddings"
            )
        return self._fault(trial, "blended embeddings")

    @cached_property
    def mask_fault(self) -> str | None:
        """Why tokens cannot be hidden by a mask."""
        architecture = self._network.architecture
        if architecture.mask_obstacle:
            return architecture.mask_obstacle
        fault = self._fault(self._hide, "a 4D attention mask with position_ids")
        if fault and architecture.is_recurrent:
            return (
                "its recurrent or convolutional layers read every token, regardless of the "
                "attention mask"
            )
        return fault

    @cached_property
    def _with_middle_hidden(self) -> torch.Tensor:
        return self._run(self._faded(self._tokens))

    def _hide(self) -> str | None:
        row, changed = self._faded(self._tokens), self._faded(self._changed)
        hidden = self._with_middle_hidden
        leak = _noise.distance(hidden, self._run(changed)).max()
        # Experts and quantised layers round by all the tokens of a pass, even another row's.
        if leak > _STILL:
            control = _noise.distance(self._run(row, row), self._run(row, changed)).max()
            if leak > 4 * control:
                return (
                    f"tokens that the attention mask hides still change its output, by {leak:.2g} "
                    "nats"
                )
        without = self._read_last(np.delete(self._tokens, _MIDDLE))
        gaps = _noise.distance(hidden, self._run(without))
        if self._is_noise(without, gaps):
            return None
        cause = "reads positions in its own way" if self.reads_positions else "ignores position_ids"
        return (
            f"it {cause}, so a forward pass with masked tokens differs by {gaps.max():.2g} nats "
            "from what plain forward passes give"
        )

    def _moved(self, t: float) -> torch.Tensor:
        """Return the output when the last part has gone the share t of one position further."""
        slots = self._faded(self._tokens).slots
        slots.present[1] = slots.present[0]
        slots.positions[1, -_PART:] += 1
        return self._run(Row.chain(slots, self._plain.targets, t))

    @cached_property
    def reads_positions(self) -> bool:
        """Whether `position_ids` make any difference."""
        apart = self._faded(self._tokens)
        apart.slots.positions[:] = _IN_ORDER
        return not torch.equal(self._run(apart), self._with_middle_hidden)

    @cached_property
    def fade_fault(self) -> str | None:
        """Why a token cannot be partly hidden."""
        hidden, half, whole = (self._run(self._faded(self._tokens, t)) for t in (0, 0.5, 1))
        if not torch.equal(hidden, whole) and any(map(half.equal, (hidden, whole))):
            return (
                "it treats the attention mask as all or nothing, so a token cannot be partly masked"
            )
        return None

    @cached_property
    def move_fault(self) -> str | None:
        """Why a token cannot lie between two positions."""

        def trial() -> str | None:
            start, half, end = map(self._moved, (0, 0.5, 1))
            if not torch.equal(start, end) and any(map(half.equal, (start, end))):
                return "it rounds positions to whole numbers"
            return None

        return self._fault(trial, "fractional positions")

    @property
    def shares_rows(self) -> bool:
        """Whether the branches of a tree are as they would be alone."""
        return self.takes_batches and not self.mask_fault and self.reads_positions
