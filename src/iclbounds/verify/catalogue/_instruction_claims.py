"""Claims about instructions as vectors: Lemma F.2, Corollaries 4.4 and 4.8, and Theorem G.1."""

import itertools
from typing import Any, NamedTuple

from hypothesis import strategies as st
from mpmath import mp

from iclbounds.bayes.theorems.convergence import gradient_bound, odds_bound
from iclbounds.bayes.theorems.mixed import (
    instruction_ball_bound,
    mixed_instruction_bound,
    mixed_instruction_gradient_bound,
    mixed_instruction_lipschitz_bound,
    mixed_instruction_odds_bound,
)
from iclbounds.core.bound import Bound
from iclbounds.verify._objects import as_bound, softmax_mean
from iclbounds.verify._ranges import sequences, whole_numbers
from iclbounds.verify.claim import REFUTED, Claim
from iclbounds.verify.strategies import numbers


class _Task(NamedTuple):
    """A task with ln p(i | t) = score·i + constant, so that G = 1. The first is the true one."""

    log_weight: Any  # at instructions of 0
    score: Any
    chance: Any  # of the answer


def _log_weights(tasks: list[_Task], total: Any) -> list[Any]:
    """Return the log of each task's weight, under instructions that add up to `total`."""
    return [task.log_weight + task.score * total for task in tasks]


def _wrong_mass(tasks: list[_Task]) -> Bound:
    return as_bound(softmax_mean(_log_weights(tasks, 0), [0] + [1] * (len(tasks) - 1)))


def _gradient(tasks: list[_Task], n: int = 1, at: Any = 0, **_: Any) -> Any:
    """Return the gradient's norm in n instructions, which enter alike and all equal `at`.

    Each partial derivative is the posterior's covariance of score and chance. Summing over pairs
    of tasks keeps it from cancelling where one task has nearly all the weight.
    """
    weights = [mp.exp(each) for each in _log_weights(tasks, n * at)]
    covariance = mp.fsum(
        u * v * (s.score - t.score) * (s.chance - t.chance)
        for (u, s), (v, t) in itertools.combinations(zip(weights, tasks, strict=True), 2)
    )
    return mp.sqrt(n) * abs(covariance) / mp.fsum(weights) ** 2


def _ball_error(tasks: list[_Task], n: int, radius: Any) -> Any:
    """Return the largest error on a ball: with two tasks, at an end of its diagonal."""
    gaps = [task.chance - tasks[0].chance for task in tasks]
    ends = (sign * radius * mp.sqrt(n) for sign in (1, -1))
    return max(abs(softmax_mean(_log_weights(tasks, end), gaps)) for end in ends)


def _outer_error(tasks: list[_Task], n: int, r: Any, shell: Any, **_: Any) -> Any:
    return _ball_error(tasks, n, r + shell)


def _on_balls(bound: Any, tasks: list[_Task], n: int, r: Any, shell: Any, **more: Any) -> Bound:
    radii = {"inner_radius": r, "outer_radius": r + shell}
    return bound(as_bound(_ball_error(tasks, n, r)), n_demos=n, score_norm=1, **radii, **more)


def _ball_mass(tasks: list[_Task], n: int, radius: Any) -> Any:
    """Return the largest wrong mass on a ball. Its odds are convex along the diagonal."""
    wrong = [task._replace(chance=min(place, 1)) for place, task in enumerate(tasks)]
    return _ball_error(wrong, n, radius)


def _eq154(tasks: list[_Task], n: int, r: Any, rate: Any) -> Bound:
    odds = mp.exp(tasks[1].log_weight - tasks[0].log_weight + rate * n)  # so Eq. 148 is an equality
    return instruction_ball_bound(
        n_demos=n, n_tasks=2, center_odds=as_bound(odds), rate=rate, score_norm=1, radius=r
    )


def _largest_odds(tasks: list[tuple[Any, ...]], radius: Any) -> Any:
    """Return the largest A_t(i) for |i| ≤ radius; a task is (prior, query, instruction, score)."""

    def weight(task: tuple[Any, ...], i: Any) -> Any:
        *factors, score = task
        return mp.fprod(factors) * mp.exp(score * i)

    truth, *rivals = tasks
    return max(weight(rival, i) / weight(truth, i) for rival in rivals for i in (-radius, radius))


def _odds(name: str, source: str, form: str, *, sharp: bool) -> Claim:
    def right(tasks: list[tuple[Any, ...]], radius: Any) -> Bound:
        prior, query, instruction, _ = zip(*tasks, strict=True)
        return odds_bound(
            prior=prior,
            query_likelihood=query,
            instruction_likelihood=instruction,
            true_task=0,
            score_norm=1,
            radius=radius,
            sharp=sharp,
        )

    task = st.tuples(*[numbers(1e-100, 1)] * 3, numbers(-1, 1))
    return Claim(
        name,
        source=source,
        statement=f"A_t(i) ≤ exp(2GD) times {form}",
        premises={"tasks": sequences(task, 2, 4), "radius": numbers(0, 100)},
        left=_largest_odds,
        right=right,
    )


_TASK = st.builds(_Task, numbers(-3, 3) | numbers(-300, 300), numbers(-1, 1), numbers(0, 1))
_TWO = st.lists(_TASK, min_size=2, max_size=2)
# Two tasks that pull opposite ways are the tight case, and are too rare among all.
_OPPOSED = _TASK.map(lambda t: [t._replace(log_weight=0.0), _Task(t[0], -t.score, 1 - t.chance)])
_TASKS = _OPPOSED | st.lists(_TASK, min_size=2, max_size=3)
_DEEP = [_Task(0.0, 1.0, 1.0), _Task(-300.0, -1.0, 0.0)]  # w = 5e-131
_RADIUS = numbers(1e-9, 1) | numbers(1e-9, 10)
_VARYING = {"tasks": _TASKS, "n": whole_numbers(1, 1000)}
_INNER = {"tasks": _OPPOSED | _TWO, "n": whole_numbers(1, 1000), "r": _RADIUS}
_BALLS = {**_INNER, "shell": _RADIUS}
_SURROGATE = {**_BALLS, "degree": whole_numbers(1, 100)}

CLAIMS = [
    _odds("odds", "Lemma F.2, Eq. 109", "the product of the largest ratios", sharp=False),
    _odds("odds-sharp", "Lemma F.2, sharp", "the largest product of the ratios", sharp=True),
    Claim(
        "odds-split-domain",
        source="Lemma F.2, off a convex domain",
        statement="Eq. 109 on [0, 1] and [2, 3], where the scores are within G = 1; the log of the "
        "odds is i on the first part, and i + jump on the second",
        premises={"jump": numbers(0, 8)},
        left=lambda jump: mp.exp(3 + jump),
        right=lambda jump: odds_bound(
            prior=[0.5, 0.5],
            query_likelihood=[1, 1],
            instruction_likelihood=[1, 1],
            true_task=0,
            score_norm=1,
            radius=3,
        ),
        expected=REFUTED,
        witnesses=[{"jump": 8.0}],
    ),
    Claim(
        "gradient",
        source="Corollary 4.4, Eq. 127",
        statement="‖∇p‖ ≤ 4G·w",
        premises={"tasks": _TASKS},
        left=_gradient,
        right=lambda tasks: gradient_bound(_wrong_mass(tasks), score_norm=1),
    ),
    Claim(
        "gradient-sharp",
        source="Corollary 4.4, sharp",
        statement="‖∇p‖ ≤ 2G·m(1 − m) with m = min(w, ½)",
        premises={"tasks": _TASKS},
        left=_gradient,
        right=lambda tasks: gradient_bound(_wrong_mass(tasks), score_norm=1, sharp=True),
        witnesses=[{"tasks": _DEEP}],
    ),
    Claim(
        "gradient-varying",
        source="Eq. 129 in format 5, with one instruction's G",
        statement="‖∇p‖ ≤ 4G·w over n instructions, if G bounds the score of each",
        premises=_VARYING,
        left=_gradient,
        right=lambda tasks, n: gradient_bound(_wrong_mass(tasks), score_norm=1),
        expected=REFUTED,
        witnesses=[{"tasks": [_Task(0.0, 1.0, 0.8), _Task(-8.3, -1.0, 0.2)], "n": 21}],
    ),
    Claim(
        "gradient-varying-repaired",
        source="Eq. 129 in format 5, repaired",
        statement="‖∇p‖ ≤ 2G√n·m(1 − m), and so G√n/2, over n instructions (a sharp Eq. 161)",
        premises=_VARYING,
        left=_gradient,
        right=lambda tasks, n: gradient_bound(
            _wrong_mass(tasks), score_norm=mp.sqrt(n), sharp=True
        ),
    ),
    Claim(
        "inner-ball",
        source="Theorem G.1, Eq. 154",
        statement="error ≤ (|T| − 1)·A₀·exp(2G√N·r − αN) on the inner ball, if Eq. 148 holds",
        premises={**_INNER, "rate": numbers(0, 10)},
        left=lambda tasks, n, r, rate: _ball_error(tasks, n, r),
        right=_eq154,
        witnesses=[{"tasks": _DEEP, "n": 4, "r": 1.0, "rate": 1.0}],
    ),
    Claim(
        "outer-ball",
        source="Theorem 4.7 (Theorem G.1), Eq. 142",
        statement="error ≤ (2R/r)^(nk)·(inner + ε_n) + ε_n on the ball of radius R = r + shell",
        premises=_SURROGATE,
        left=_outer_error,
        right=lambda **case: _on_balls(mixed_instruction_bound, **case, dim=1),
    ),
    Claim(
        "outer-ball-sharp",
        source="Theorem G.1, sharp",
        statement="Eq. 142 with T_nk(R/r) as its factor",
        premises=_SURROGATE,
        left=_outer_error,
        right=lambda **case: _on_balls(mixed_instruction_bound, **case, dim=1, sharp=True),
    ),
    Claim(
        "outer-ball-lipschitz",
        source="Lipschitz bound for format 6",
        statement="error ≤ inner + G√N·(R − r)/2",
        premises=_BALLS,
        left=_outer_error,
        right=lambda **case: _on_balls(mixed_instruction_lipschitz_bound, **case),
    ),
    Claim(
        "outer-ball-odds",
        source="Odds bound for format 6",
        statement="w ≤ σ(logit w₀ + 2G√N·(R − r)) on the outer ball, if w ≤ w₀ on the inner",
        premises={**_BALLS, "tasks": _TASKS},
        left=lambda tasks, n, r, shell: _ball_mass(tasks, n, r + shell),
        right=lambda tasks, n, r, shell: mixed_instruction_odds_bound(
            as_bound(_ball_mass(tasks, n, r)),
            n_demos=n,
            score_norm=1,
            inner_radius=r,
            outer_radius=r + shell,
        ),
        witnesses=[{"tasks": _DEEP, "n": 4, "r": 0.5, "shell": 1.0}],
    ),
    Claim(
        "outer-gradient",
        source="Corollary 4.8, Eq. 175",
        statement="‖∇p‖ ≤ (2n²k²/R)·(2R/r)^(nk)·(inner + ε_n) + δ_n; tried with δ_n = 0",
        premises={**_SURROGATE, "place": numbers(-1, 1)},
        left=lambda tasks, n, r, shell, degree, place: _gradient(
            tasks, n, place * (r + shell) / mp.sqrt(n)
        ),
        right=lambda place, **case: _on_balls(
            mixed_instruction_gradient_bound, **case, dim=1, gradient_error=0
        ),
    ),
]
