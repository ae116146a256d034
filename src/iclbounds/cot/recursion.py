"""Theorem 3.1 (formally E.5): how the errors of a chain's steps add up."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.core import logs
from iclbounds.core.bound import Bound
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.formula import Formula, Upper
from iclbounds.core.labels import like

_SHORT_CHAIN = 16
_DRIFT_LATEX = r"\sum_m \left(\prod_{j>m} \alpha_j\right)\,\beta_m\,\ell_m"


class _StepTerms(Mapping[str, Any]):
    """The terms "step 0", "step 1", ..., named on demand so that a long chain stays one array."""

    def __init__(self, log_shares: Floats, others: dict[str, Any]) -> None:
        self._log_shares, self._others = log_shares, others

    def __getitem__(self, name: str) -> Any:
        if name in self._others:
            return self._others[name]
        return self._log_shares[..., int(name.removeprefix("step "))]

    def __iter__(self) -> Iterator[str]:
        yield from self._others
        yield from (f"step {m}" for m in range(self._log_shares.shape[-1]))

    def __len__(self) -> int:
        return len(self._others) + self._log_shares.shape[-1]


def _sums_after(values: Floats) -> Floats:
    """Return Σ_{j>m} values[j] for each m along the last axis."""
    sums = np.zeros(values.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        np.cumsum(values[..., :0:-1], axis=-1, out=sums[..., -2::-1])
    return sums


def _log_amplification(log_carry: Floats) -> Floats:
    """Return ln Π_{j>m} α_j for each m."""
    if log_carry.shape[-1] <= _SHORT_CHAIN:
        return _sums_after(log_carry)
    # A running sum rounds at each step. Multiples of 2⁻²⁰ add exactly, and the rest is tiny.
    coarse = np.round(np.clip(log_carry, -1e9, 1e9) * 2**20) / 2**20
    return _sums_after(coarse) + _sums_after(log_carry - coarse)


def _log_shares(formula: Formula, step_losses: Upper, carry: Upper, injection: Upper) -> Floats:
    """Return ln((Π_{j>m} α_j)·β_m·ℓ_m), with the steps along the last axis."""
    losses = formula.upper("step_losses", step_losses, axes=1)
    if not losses.shape:
        raise InputError("step_losses must be a sequence with one loss per step, got one number")
    steps = losses.shape[-1]

    def per_step(name: str, value: Upper) -> Floats:
        log = formula.upper(name, like(step_losses, value), axes=1).log
        shape = np.shape(log)
        if shape and shape[-1] != steps and not (len(shape) > 1 and shape[-1] == 1):
            raise InputError(
                f"{name} must be one number or one for each step: step_losses has {steps} "
                f"entries and {name} has {shape[-1]}"
            )
        return np.broadcast_to(log, (*shape[:-1], steps))

    amplification = _log_amplification(per_step("carry", carry))
    return logs.log_product(amplification, per_step("injection", injection), losses.log)


def cot_drift(step_losses: Upper, *, carry: Upper, injection: Upper) -> Bound:
    """Bound the distance between the model's rollout and the oracle's (Eq. 80).

    The bound is Σ_m (Π_{j>m} α_j)·β_m·ℓ_m, which linear rollouts attain.

    Parameters
    ----------
    step_losses : sequence or array_like
        ℓ_0, ..., ℓ_(K−2), the losses of all steps but the last: numbers along an array's last
        axis, or a list with a number, Estimate or Bound for each step.
    carry, injection : float, or one for each step
        α and β of Eq. 72: α is the factor by which a step amplifies the distance between the two
        rollouts, and β is how far the next state moves per unit of prediction error. The first α
        has no effect.

    Returns
    -------
    Bound
        With the terms "step 0", "step 1", and so on.

    Examples
    --------
    >>> import iclbounds as ib
    >>> print(ib.cot_drift([0.1, 0.02, 0.3], carry=2, injection=1).explain())
    Theorem E.5, Eq. 80: 0.74
      step 0: 0.4
      step 1: 0.04
      step 2: 0.3
    """
    formula = Formula()
    shares = _log_shares(formula, step_losses, carry, injection)
    return formula.bound(
        _StepTerms(shares, {}),
        log=logs.log_total(shares),
        source="Theorem E.5, Eq. 80",
        latex=_DRIFT_LATEX,
    )


def cot_bound(
    step_losses: Upper,
    *,
    carry: Upper,
    injection: Upper,
    oracle_lipschitz: Upper,
    final_loss: Upper,
    ceiling: ArrayLike = 1.0,
) -> Bound:
    """Bound a chain's end-to-end error by the losses of its steps (Eq. 77).

    The bound is `final_loss` + L*·Δ, with Δ from `cot_drift`. It works both ways: given the last
    step's loss it bounds the end-to-end error R, and given R it bounds that loss, as printed.
    With steps from `informal_bound` it is Eq. 78, which is false and says so in its caveats.

    Parameters
    ----------
    step_losses, carry, injection
        As in `cot_drift`.
    oracle_lipschitz : float, array_like, Bound or Estimate
        L*, the oracle's Lipschitz constant at the last step (Eq. 73).
    final_loss : float, array_like, Bound or Estimate
        ℓ_(K−1), or R.
    ceiling : float, default 1.0
        The largest value that the loss can take.

    Returns
    -------
    Bound
        With the terms "final", "step 0", "step 1", and so on.

    Examples
    --------
    >>> import iclbounds as ib
    >>> step = ib.lipschitz_bound(lipschitz=ib.Estimate(0.1), coverage=0.5, pretrain_loss=0.01)
    >>> ib.cot_bound([step, 0.02], carry=1.5, injection=1, oracle_lipschitz=2, final_loss=0.05)
    <Bound Theorem E.5, Eq. 77: 0.27 (estimated)>
    """
    formula = Formula()
    shares = _log_shares(formula, step_losses, carry, injection)
    slope = formula.upper("oracle_lipschitz", oracle_lipschitz)
    final = formula.upper("final_loss", final_loss)
    shares = logs.log_product(shares, np.expand_dims(slope.log, -1))
    return formula.bound(
        _StepTerms(shares, {"final": final.log}),
        log=logs.log_sum(final.log, logs.log_total(shares)),
        source="Theorem E.5, Eq. 77",
        latex=r"R + L^* " + _DRIFT_LATEX,
        ceiling=ceiling,
    )
