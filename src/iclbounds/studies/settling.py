"""Draws more prompts, in rounds, until the main loss curve's verdicts are settled."""

import math

import numpy as np

from iclbounds.backends.requests import Request
from iclbounds.core.printing import counted, rounded_down, rounded_up
from iclbounds.runs.runner import Runner
from iclbounds.studies.curves import Curve
from iclbounds.studies.draws import Draws

_GROWTH, _LEAST_ROUND = 0.1, 10


def settle(runner: Runner, draws: Draws, *, most: int, delta: float, tolerance: float) -> int:
    """Return the number of prompts at which every N has a verdict, or else `most`."""
    count, losses = len(draws.prompts()), np.empty((0, len(draws.n_demos)))
    while True:
        new = draws.prompts(count=count)[len(losses) :]
        requests = [Request("log_prob", each.first(n)) for each in new for n in draws.n_demos]
        losses = np.vstack([losses, 0 - np.expm1(runner.answers(requests)).reshape(len(new), -1)])
        curve = Curve(draws.n_demos, losses, delta)
        open_n = [i for i, each in enumerate(curve.verdicts(tolerance)) if each == "cannot tell"]
        ranges = [
            f"the loss at N = {curve.n_demos[i]} is between {rounded_down(curve.lower_bounds[i])} "
            f"and {rounded_up(float(curve.bounds[i]))}"
            for i in open_n
        ]
        runner.show(f"{counted(count, 'prompt')}: {'; '.join(ranges) or 'every N is settled'}")
        if not open_n or count >= most:
            return count
        count = min(most, count + max(_LEAST_ROUND, math.ceil(_GROWTH * count)))
