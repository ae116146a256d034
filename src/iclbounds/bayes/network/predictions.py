"""Calls a user's network, and refuses predictions that no audit could trust."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from iclbounds.bayes.law import PretrainingLaw
from iclbounds.bayes.markov import MarkovModel
from iclbounds.bayes.predictor.batch import PromptBatch, copy_of
from iclbounds.core import checks
from iclbounds.core.checks import Floats, Ints
from iclbounds.core.errors import InputError

_ROUNDING = 1e-5  # of float32, through a deep network
#: A small probability may move by this share of itself, down to where float32 underflows.
_RARE_ROUNDING, _UNDERFLOW = 1e-2, 1e-30
_SUM_ROUNDING, _HALF_PRECISION_SUM_ROUNDING = 1e-4, 2e-2
_HALF_PRECISION_BITS = 11  # of float16; bfloat16 has 8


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


class Network:
    """A function from a batch to predictions, shaped as those of `model.predict_batch`."""

    def __init__(self, predict: Callable[[PromptBatch], Any], model: PretrainingLaw) -> None:
        checks.function("predict", predict)
        self._predict, self._model = predict, model

    def _unchecked(self, batch: PromptBatch, found: Any) -> Floats:
        """Return the network's result as an array of our own, of the right shape."""
        array = checks.as_floats("what predict returns", found).copy()
        wanted = (*batch.outputs.shape, *self._model._prediction_axes)
        if array.shape != wanted:
            what = "each output's probability" if wanted[2:] else "the output's mean"
            raise InputError(
                f"predict must return the shape {wanted}: {what}, for each prompt and each of the "
                f"positions 0 to {batch.n_demos}; got {array.shape}"
            )
        return array

    def __call__(self, batch: PromptBatch) -> Floats:
        """Return the checked predictions. The network gets a copy, which it may change."""
        found = self._predict(copy_of(batch))
        array = checks.reals("the network's predictions", self._unchecked(batch, found))
        if array.ndim == 2:
            return array
        name = "the network's predictions"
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

    def _changed_from(self, batch: PromptBatch, cuts: Ints, rng: Any) -> PromptBatch:
        """Return the batch with other outputs from each prompt's cut on, and inputs after it."""

        def changed(kind: str, array: Any, is_changed: Any) -> Any:
            if kind in batch.labels:
                size = len(batch.labels[kind])
                other = (array + rng.integers(1, max(2, size), array.shape)) % size
            else:
                other = array + (1 + array.std()) * rng.standard_normal(array.shape)
            return np.where(is_changed.T, other.T, array.T).T.copy()

        beyond = np.arange(batch.n_demos + 1) - cuts[:, None]
        outputs = changed("output", batch.outputs, beyond >= 0)
        inputs = changed("input", batch.inputs, beyond > 0)
        if isinstance(self._model, MarkovModel):
            inputs[:, 1:] = np.where(beyond[:, 1:] > 0, outputs[:, :-1], inputs[:, 1:])
        return replace(copy_of(batch), inputs=inputs, outputs=outputs)

    def refuse_look_ahead(self, batch: PromptBatch, predictions: Floats, rng: Any) -> None:
        """Refuse a network whose prediction at n depends on the output at n, or on anything later.

        Each prompt is changed from a position of its own, so one call tries them all.
        """
        cuts = np.linspace(0, batch.n_demos, len(batch)).round().astype(np.int64)
        try:
            found = self._predict(self._changed_from(batch, cuts, rng))
        except InputError:  # an exact predictor refuses impossible prompts; it never reads the last
            cuts[:] = batch.n_demos
            found = self._predict(self._changed_from(batch, cuts, rng))
        moves = self._moves(predictions, self._unchecked(batch, found))
        moves[np.arange(batch.n_demos + 1) > cuts[:, None]] = 0
        if not moves.any():
            return
        if self._moves(predictions, self(batch)).any():
            raise InputError(
                "predict gives different results on the same batch; switch off dropout and "
                "sampling, as module.eval() does"
            )
        row, position = np.unravel_index(moves.argmax(), moves.shape)
        raise InputError(
            f"the network reads the answer that it is to predict, or what comes after it: with the "
            f"outputs changed from position {cuts[row]} on, its prediction at position {position} "
            f"moves by {moves.max():.3g}. Position n may see the inputs up to n and the outputs "
            "before n, of its own prompt; check the causal mask, and shift the outputs by one"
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
