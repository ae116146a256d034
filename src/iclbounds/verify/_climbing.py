"""Climbs towards the largest ratio of left side to right, by changing an example's choices.

A lemma whose constant is a little too small fails only near its extreme case. The best random
examples each climb, and every round drops the worse half of them.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass, field
from random import Random
from typing import Any

from iclbounds.verify._choices import Choice, Choices
from iclbounds.verify._spread import any_integer, any_real, log_uniform, usual_part

_RANDOM_SHARE, _CLIMBERS, _ROUNDS = 1 / 7, 16, 5
#: Scores are logs of ratios, and all from this one on count alike. Many false claims are equalities
#: in some trivial case, which would otherwise draw every climber in for good.
_TIGHT = -1e-7
_STEPS_WHILE_TIGHT = 30
_REMEMBERED = 8

#: It yields the plan of an example, and is sent the choices that were made, with their score.
Plans = Generator[Choices, tuple[Choices, float], None]


@dataclass
class _Climber:
    choices: Choices
    score: float
    #: Its usual step, as a share of a range. It grows after a gain, and shrinks after a loss.
    reach: float = 0.1
    trail: list[Choices] = field(default_factory=list)
    n_tight: int = 0

    def step(self, rng: Random) -> Plans:
        choices, score = yield _changed(self, rng)
        self.n_tight += self.score >= _TIGHT
        if score > self.score:
            self.trail = [*self.trail[-_REMEMBERED:], self.choices]
        self.reach = min(0.3, max(1e-4, self.reach * (1.3 if score > self.score else 0.96)))
        if score >= min(self.score, _TIGHT):
            self.choices, self.score = choices, min(score, _TIGHT)


def plans(budget: int, rng: Random) -> Plans:
    """Yield about `budget` plans, and then go on with the last climber."""
    starts: dict[float, Choices] = {}
    n_random = max(1, int(_RANDOM_SHARE * budget))
    while n_random > 0 or not starts:
        choices, score = yield {}
        n_random -= 1
        if score > -math.inf:
            starts.setdefault(min(score, _TIGHT), choices)
    waiting = [_Climber(starts[score], score) for score in sorted(starts)]
    climbers = [waiting.pop() for _ in range(min(_CLIMBERS, len(waiting)))]
    while True:
        for turn in range(max(1, int((1 - _RANDOM_SHARE) * budget / _ROUNDS))):
            place = turn % len(climbers)
            if climbers[place].n_tight > _STEPS_WHILE_TIGHT and waiting:
                climbers[place] = waiting.pop()
            yield from climbers[place].step(rng)
        climbers.sort(key=lambda climber: climber.score, reverse=True)
        del climbers[max(1, len(climbers) // 2) :]


def _clipped(choice: Choice, value: Any) -> Choice:
    return (
        choice._replace(value=min(choice.high, max(choice.low, value)))
        if value == value
        else choice
    )


def _changed(climber: _Climber, rng: Random) -> Choices:
    """Return a plan that differs in one to three choices, or in all the floats together."""
    plan = dict(climber.choices)
    free = [place for place, choice in plan.items() if choice.low != choice.high]
    reals = [place for place in free if isinstance(plan[place].value, float)]
    way = rng.random()
    if way < 0.12 and climber.trail and reals:
        # Going on in the direction of its last gains follows a ridge that no one axis runs along.
        earlier, stride = rng.choice(climber.trail), log_uniform(rng, 0.2, 4)
        for place in (each for each in reals if each in earlier):
            value, before = plan[place].value, earlier[place].value
            if isinstance(before, float):
                plan[place] = _clipped(plan[place], value + stride * (value - before))
    elif way < 0.17 and reals:
        # Equality often needs equal variables, or opposite ones, or all of them small.
        leader = plan[rng.choice(reals)]
        goal, pull = rng.choice([leader.value, leader.value, 0.0]), rng.choice([1.0, rng.random()])
        for place in (each for each in reals if plan[each][1:] == leader[1:]):
            value = plan[place].value
            plan[place] = _clipped(plan[place], (1 - pull) * value + pull * goal)
    elif way < 0.32 and len(reals) > 1:
        # A slope is largest between points that are close, and those must move together.
        first = plan[rng.choice(reals)]
        nearest = sorted(reals, key=lambda place: abs(plan[place].value - first.value))
        shift = _clipped(first, _other_value(first, [], climber, rng)).value - first.value
        for place in (nearest[0], rng.choice(nearest[1:2] + nearest[1:4])):
            plan[place] = _clipped(plan[place], plan[place].value + shift)
    elif free:
        for _ in range(rng.choice([1, 1, 1, 2, 2, 3])):
            place = rng.choice(reals if reals and rng.random() < 0.5 else free)
            others = [plan[each].value for each in reals if each != place]
            plan[place] = _clipped(plan[place], _other_value(plan[place], others, climber, rng))
    return plan


def _other_value(choice: Choice, others: list[float], climber: _Climber, rng: Random) -> Any:
    (value, low, high), way = choice, rng.random()
    if isinstance(value, bool):
        return not value
    if way < 0.12:
        return rng.choice([low, high, type(value)(0)])
    if isinstance(value, int):
        if way < 0.4 or high - low < 8:
            return any_integer(rng, low, high)
        n_bits = min(high - low, 4 * abs(value) + 16).bit_length()
        return value + rng.choice([-1, 1]) * (1 + rng.getrandbits(rng.randint(0, n_bits - 1)))
    start, end = usual_part(low, high)
    step = max(end - start, abs(value)) * rng.gauss()
    if way < 0.2:
        return any_real(rng, low, high)
    if way < 0.32 and others:
        near = rng.choice([0, step * log_uniform(rng, 1e-4, 0.1)])
        return rng.choice([1, 1, -1]) * rng.choice(others) + near
    if way < 0.5:  # by a factor, in its distance from 0 or from an end
        origin = rng.choice([0.0, 0.0, start, end])
        return origin + (value - origin) * math.exp(rng.gauss() * log_uniform(rng, 0.01, 20))
    if way < 0.65:
        return value + step * log_uniform(rng, 1e-4, 0.5)
    return value + step * climber.reach * log_uniform(rng, 0.3, 3)
