"""Runs a model and an oracle side by side (Eq. 69), and sets their drift beside its bound."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from iclbounds.core import checks, logs
from iclbounds.core.bound import Bound, Caveat
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.estimate import Estimate
from iclbounds.cot.recursion import cot_bound

_ROUNDING = 1e-5  # relative; a user's metric may work in float32


@dataclass(frozen=True, repr=False)
class Rollout:
    """The result of `rollout`.

    The constants are ratios along this one rollout, so the bounds hold on it by construction:
    they show where its error came from, and predict nothing about another.

    Attributes
    ----------
    states, oracle_states : tuple
        The K prompts of each rollout.
    drift : ndarray
        Δ_0, ..., Δ_(K−1) (Eq. 71).
    step_losses : ndarray
        ℓ_0, ..., ℓ_(K−1), at the model's own states (Eq. 70).
    error : float
        R, the distance between the model's last answer and the oracle's.
    carry, injection : Estimate
        α and β for each of the first K − 1 steps; 0 where the rollout gives no estimate.
    oracle_lipschitz : Estimate
        L* at the last step.
    drift_bound : Bound
        Eq. 80 for each entry of `drift`.
    bound : Bound
        Eq. 77, as a bound on `error`.
    """

    states: tuple[Any, ...]
    oracle_states: tuple[Any, ...]
    drift: Floats
    step_losses: Floats
    error: float
    carry: Estimate
    injection: Estimate
    oracle_lipschitz: Estimate
    drift_bound: Bound
    bound: Bound

    def __repr__(self) -> str:
        steps = len(self.step_losses)
        return (
            f"<Rollout of {steps} steps: the error is {self.error:.4g}, and its bound {self.bound}>"
        )


def _euclidean(a: Any, b: Any) -> float:
    name = "a state or an answer, unless distance= and loss= are given,"
    first, second = checks.reals(name, a), checks.reals(name, b)
    if first.shape != second.shape:
        raise InputError(f"the two rollouts differ in shape: {first.shape} and {second.shape}")
    return float(np.hypot.reduce((first - second).ravel(), initial=0.0))


def _copied(state: Any) -> Any:
    """Return a deep copy. A tensor leaves its graph behind, which torch refuses to copy."""
    if hasattr(state, "requires_grad"):
        return state.detach().clone()
    if type(state) in (list, tuple):
        return type(state)(map(_copied, state))
    if type(state) is dict:
        return {key: _copied(value) for key, value in state.items()}
    return copy.deepcopy(state)


def _ratio(effect: float, cause: float) -> float:
    if effect and not cause:
        raise InputError(
            "two states or answers at distance 0 led to different states or answers, so Eqs. 72 "
            "and 73 have no constants; the callables must be deterministic, and the distances must "
            "be metrics"
        )
    return effect / cause if cause else 0.0


def _covering(bound: Bound, measured: Any, name: str, metric: str) -> Bound:
    """Return a bound that is not below what was measured, which only rounding may excuse."""
    log = logs.log(measured)
    if np.any(broken := bound.log < log - _ROUNDING):
        first = np.argmax(broken)
        raise InputError(
            f"{metric} is not a metric: it breaks the triangle inequality, which Eqs. 77 and 80 "
            f"need, so {name} of {np.ravel(measured)[first]:.4g} exceeds its bound of "
            f"{np.ravel(bound.value)[first]:.4g}. If it is a square, pass its square root"
        )
    with np.errstate(invalid="ignore"):  # at a measured 0, which no bound is below
        raised = log + 4 * np.spacing(np.maximum(1, np.abs(log)))
    return replace(bound, log=np.where(bound.value < measured, raised, bound.log))


def rollout(
    model: Callable[[Any], Any],
    oracle: Callable[[Any], Any],
    update: Callable[[Any, Any], Any],
    start: Any,
    *,
    n_steps: int,
    distance: Callable[[Any, Any], float] | None = None,
    loss: Callable[[Any, Any], float] | None = None,
    ceiling: float = np.inf,
) -> Rollout:
    """Roll out z ← f(z, M(z)) for a model and an oracle (Eq. 69), and estimate α, β and L*.

    At each step the oracle's answer is also applied to the model's state. The distance from the
    resulting state to the model's next state gives β, and its distance to the oracle's next state
    gives α.

    Parameters
    ----------
    model, oracle : callable
        M and M*, from a state to an answer.
    update : callable
        f, from a state and an answer to the next state. It gets a copy, which it may change.
    start
        The first state.
    n_steps : int
        K ≥ 1, the number of answers.
    distance, loss : callable, optional
        The distances between two states and between two answers; Euclidean by default. Both
        must be metrics. A squared error is not a metric, and is refused where it breaks a bound.
    ceiling : float, default inf
        The largest value that the loss can take.

    Returns
    -------
    Rollout

    Examples
    --------
    >>> import iclbounds as ib
    >>> run = ib.rollout(lambda z: z + 0.125, lambda z: z, lambda z, a: z + a, 1.0, n_steps=3)
    >>> run.drift, run.error, run.bound
    (array([0.   , 0.125, 0.375]), 0.5, <Bound Theorem E.5, Eq. 77: 0.5 (estimated)>)
    """
    metrics = {"distance": distance or _euclidean, "loss": loss or _euclidean}
    for name, function in {"model": model, "oracle": oracle, "update": update, **metrics}.items():
        checks.function(name, function)
    steps = checks.count("n_steps", n_steps, 1)

    def gap(name: str, a: Any, b: Any) -> float:
        return checks.real(f"the {name}", metrics[name](a, b), checks.NON_NEGATIVE)

    def advance(state: Any, answer: Any) -> Any:
        return update(_copied(state), answer)

    states, ideal = [_copied(start)], [_copied(start)]
    drift, losses, carry, injection = [0.0], [], [], []
    for step in range(steps):
        answer, right, ideal_answer = model(states[-1]), oracle(states[-1]), oracle(ideal[-1])
        losses.append(gap("loss", answer, right))
        if step < steps - 1:
            corrected = advance(states[-1], right)
            states.append(advance(states[-1], answer))
            ideal.append(advance(ideal[-1], ideal_answer))
            injection.append(_ratio(gap("distance", states[-1], corrected), losses[-1]))
            carry.append(_ratio(gap("distance", corrected, ideal[-1]), drift[-1]))
            drift.append(gap("distance", states[-1], ideal[-1]))
    constants: dict[str, Any] = {
        "carry": Estimate(carry),
        "injection": Estimate(injection),
        "oracle_lipschitz": Estimate(_ratio(gap("loss", right, ideal_answer), drift[-1])),
    }
    log_drift = [-np.inf]
    for alpha, beta, step_loss in logs.log(np.array([carry, injection, losses[:-1]])).T:
        log_drift.append(logs.log_sum(alpha + log_drift[-1], beta + step_loss))
    error = gap("loss", answer, ideal_answer)
    drift_bound = Bound.from_log(
        log_drift, caveats=[Caveat.ESTIMATED], source="Theorem E.5, Eq. 80"
    )
    bound = cot_bound(losses[:-1], **constants, final_loss=losses[-1], ceiling=ceiling)
    return Rollout(
        tuple(states),
        tuple(ideal),
        checks.frozen(drift),
        checks.frozen(losses),
        error,
        drift_bound=_covering(drift_bound, np.array(drift), "a drift", "the distance"),
        bound=_covering(bound, np.array(error), "the error", "the loss"),
        **constants,
    )
