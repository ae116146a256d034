"""How often is `fit_decay` wrong, and how often does it tell? Simulated at δ = 0.05.

python -m benchmarks.decay [TRIALS]
"""

import itertools
import sys

import numpy as np

from benchmarks._timing import header, row
from iclbounds.studies import fit_decay

GRIDS = (np.array([1, 2, 4, 8, 16]), np.arange(1, 17))
#: (scale, rate, floor)
EXPONENTIALS = ((0.5, 0.3, 0.1), (0.8, 0.7, 0.02), (0.3, 0.1, 0.3))
POWER_LAWS = ((0.5, 0.7, 0.1), (0.8, 1.5, 0.02), (0.3, 0.3, 0.3))


def lognormal(rng, spread, shape):
    return rng.lognormal(-(spread**2) / 2, spread, shape)


#: Each draws samples of a given shape whose mean is the curve.
NOISES = {
    "Even, ±20%": lambda rng, mean, shape: mean * rng.uniform(0.8, 1.2, shape),
    "Hard and easy prompts": lambda rng, mean, shape: (
        mean * lognormal(rng, 0.5, (shape[0], 1)) * lognormal(rng, 0.1, shape)
    ),
    "Skewed: log-normal, σ = 1": lambda rng, mean, shape: mean * lognormal(rng, 1, shape),
    "Beta, near 0 or 1": lambda rng, mean, shape: rng.beta(mean, 1 - mean, shape),
    "Right or wrong": lambda rng, mean, shape: rng.random(shape) < mean,
}


def trials(noise, n_prompts, n, law, parameters, count, rng):
    """Return the shares of wrong verdicts, of right ones, and of intervals that hold."""
    scale, rate, floor = parameters
    mean = scale * np.exp(-rate * (n if law == "exponential" else np.log(n))) + floor
    fits = [fit_decay(n, noise(rng, mean, (n_prompts, len(n)))) for _ in range(count)]
    held = [
        np.mean([fit.intervals[name][0] <= truth <= fit.intervals[name][1] for fit in fits])
        for name, truth in zip(("scale", "rate", "floor"), parameters, strict=True)
    ]
    wrong = np.mean([fit.verdict not in (law, "cannot tell") for fit in fits])
    return wrong, np.mean([fit.verdict == law for fit in fits]), min(held)


def run(count=100):
    rng = np.random.default_rng(0)
    curves = [("exponential", p) for p in EXPONENTIALS] + [("power law", p) for p in POWER_LAWS]
    cases = list(itertools.product(GRIDS, curves))
    is_exponential = np.array([law == "exponential" for _, (law, _) in cases])
    columns = ("Wrong verdicts, worst case", "Right verdicts, mean", "Intervals hold, worst case")
    header(f"fit_decay, {count} trials of each of {len(cases)} cases", "Noise", "Prompts", *columns)
    for (name, noise), n_prompts in itertools.product(NOISES.items(), (3, 10, 200)):
        found = [trials(noise, n_prompts, n, *curve, int(count), rng) for n, curve in cases]
        wrong, right, held = np.transpose(found)
        shares = wrong.max(), right.mean(), held[is_exponential].min()
        row(name, n_prompts, *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    run(*sys.argv[1:])
