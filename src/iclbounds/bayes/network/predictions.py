"""Calls a network or a law's predictor, and refuses predictions that no audit could trust."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from iclbounds.bayes.predictor.batch import PromptBatch, copy_of
from iclbounds.core import checks
from iclbounds.core.checks import Floats, Ints
from iclbounds.core.errors import InputError

_ROUNDING = 1e-5  # of float32, through a deep network
#: A small probability may move by this share of itself, down to where float32 underflows.
_RARE_ROUNDING, _UNDERFLOW = 1e-2, 1e-30
_SUM_ROUNDING, _HALF_PRECISION_SUM_ROUNDING = 1e-4, 2e-2
_HALF_PRECISION_BITS = 11  # of float16; bfloat16 has 8
#: What NumPy and torch raise when they are given None for an array.
_MISSING_ARRAY = (TypeError, ValueError, AttributeError, LookupError, RuntimeError)


def _fits_half_precision(values: Floats, slack: float) -> bool:
    mantissas, exponents = np.frexp(values)
    rounded = np.round(np.ldexp(mantissas, _HALF_PRECISION_BITS))
    return bool(
        (np.abs(np.ldexp(rounded, exponents - _HALF_PRECISION_BITS) - values) <= slack).all()
    )


def _came_from_half_precision(probs: Floats) -> bool:
    """Return whether probabilities, or their logs, were once rounded to 16 bits."""
    return _fits_half_precision(probs, 0) or _fits_half_precision(
        np.log(probs[probs > _UNDERFLOW]), 1e-6
    )


def _changed_from(batch: PromptBatch, cuts: Ints, axes: tuple[int, ...], rng: Any) -> PromptBatch:
    """Return the batch with other outputs from each prompt's cut on, and other inputs after it."""

    def changed(array: Any, n_symbols: int, is_changed: Any) -> Any:
        if n_symbols:
            other = (array + rng.integers(1, max(2, n_symbols), array.shape)) % n_symbols
        else:  # another prompt's values are the only ones that the law is known to allow
            other = np.roll(array, 1, axis=0)
        return np.where(is_changed.T, other.T, array.T).T.astype(array.dtype, order="C")

    beyond = np.arange(batch.n_demos + 1) - cuts[:, None]
    outputs = changed(batch.outputs, axes[0] if axes else 0, beyond >= 0)
    inputs = changed(batch.inputs, len(batch.labels.get("input", ())), beyond > 0)
    before = batch.outputs[:, :-1]
    if before.size and before.min() < before.max() and np.array_equal(batch.inputs[:, 1:], before):
        inputs[:, 1:] = outputs[:, :-1]  # in a chain, each output is the next input
    return replace(batch, inputs=inputs, outputs=outputs)


class Predictor:
    """A function from a batch to predictions. Messages call it `name`.

    `axes` is the shape of one prediction, () for a mean. If it is None, the first result sets it.
    """

    def __init__(
        self,
        predict: Callable[[PromptBatch], Any],
        name: str,
        axes: tuple[int, ...] | None = None,
        *,
        sees_tasks: bool = False,
    ) -> None:
        checks.function(name, predict)
        self._predict, self._name, self.axes, self._sees_tasks = predict, name, axes, sees_tasks

    def _unchecked(self, batch: PromptBatch, sees_tasks: bool = False) -> Floats:
        """Return the result as a new array. The function gets a copy, which it may change."""
        found = self._predict(copy_of(batch if sees_tasks else replace(batch, tasks=None)))
        array = checks.as_floats(f"what {self._name} returns", found).copy()
        if self.axes is None and array.shape[:2] == batch.outputs.shape and array.ndim < 4:
            self.axes = array.shape[2:]
        wanted = (*batch.outputs.shape, *(self.axes or ()))
        if array.shape != wanted:
            what = f"{wanted}: " + (
                "each output's probability" if self.axes else "the output's mean"
            )
            if self.axes is None:
                what = f"{wanted} for means, or that with a last axis of probabilities"
            raise InputError(
                f"{self._name} must return the shape {what}, for each prompt and each of the "
                f"positions 0 to {batch.n_demos}; got {array.shape}"
            )
        return array

    def _refuse_reading_tasks(self, batch: PromptBatch) -> None:
        """After a failure, refuse by name a function that fails only for want of the tasks."""
        if batch.tasks is None or self._sees_tasks:
            return
        try:
            self._unchecked(batch, sees_tasks=True)
        except _MISSING_ARRAY:
            return
        raise InputError(
            f"{self._name} reads batch.tasks, which the audit hides: a prediction may use only "
            "the instructions, the inputs and the earlier outputs"
        )

    def __call__(self, batch: PromptBatch) -> Floats:
        """Return the checked predictions."""
        try:
            array = self._unchecked(batch, self._sees_tasks)
        except _MISSING_ARRAY:
            self._refuse_reading_tasks(batch)
            raise
        name = f"the predictions of {self._name}"
        checks.reals(name, array)
        if array.ndim == 2:
            return array
        allowed = "probabilities, so apply softmax to logits and exp to log-probabilities"
        checks.refuse_where(name, array, array < 0, allowed)
        totals = array.sum(axis=2)
        is_off = np.abs(totals - 1) > _SUM_ROUNDING
        if is_off.any() and _came_from_half_precision(array):
            is_off = np.abs(totals - 1) > _HALF_PRECISION_SUM_ROUNDING
        allowed = "1, as probabilities over the last axis"
        checks.refuse_where(f"the sum of {name} over the outputs", totals, is_off, allowed)
        array /= totals[..., None]
        return array

    def refuse_look_ahead(self, batch: PromptBatch, predictions: Floats, rng: Any) -> None:
        """Refuse a prediction at n that depends on the output at n, or on anything later.

        Each prompt is changed from a position of its own, so one call tries them all.
        """
        cuts = np.linspace(0, batch.n_demos, len(batch)).round().astype(np.int64)
        axes = predictions.shape[2:]
        with np.errstate(all="ignore"):  # past its cut, a prompt may be impossible
            try:
                found = self._unchecked(_changed_from(batch, cuts, axes, rng))
            except (ValueError, ArithmeticError):  # but no predictor needs the last output
                cuts[:] = batch.n_demos
                found = self._unchecked(_changed_from(batch, cuts, axes, rng))
        moves = self._moves(predictions, found)
        moves[np.arange(batch.n_demos + 1) > cuts[:, None]] = 0
        if not moves.any():
            return
        if self._moves(predictions, self(batch)).any():
            raise InputError(
                f"{self._name} gives different results on the same batch. Switch off dropout, as "
                "module.eval() does, and give any sampling a fixed seed"
            )
        row, position = np.unravel_index(moves.argmax(), moves.shape)
        raise InputError(
            f"{self._name} reads the answer that it is to predict, or what comes after it: with "
            f"the outputs changed from position {cuts[row]} on, its prediction at position "
            f"{position} moves by {moves.max():.3g}. Position n may see the inputs up to n and the "
            "outputs before n, of its own prompt. Check the causal mask, and shift the outputs by "
            "one"
        )

    @staticmethod
    def _moves(before: Floats, after: Floats) -> Floats:
        """Return how far each position's prediction has moved, with 0 for mere rounding."""
        with np.errstate(all="ignore"):
            if before.ndim == 2:
                allowed = _ROUNDING * np.abs(before).max()
            else:
                after = after / after.sum(axis=2, keepdims=True)
                allowed = np.clip(_RARE_ROUNDING * before, _UNDERFLOW, _ROUNDING)
            moves = np.abs(after - before)
        moves = np.where(moves <= allowed, 0, np.nan_to_num(moves, nan=np.inf))
        return moves if before.ndim == 2 else moves.max(axis=2)
