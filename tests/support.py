"""Independent expected values: the reference file, and plain high-precision versions."""

import json
import math
import subprocess
import sys
from pathlib import Path

import mpmath as mp
import pytest

mp.mp.dps = 50

GROUPS = json.loads((Path(__file__).parent / "reference.json").read_text())["groups"]


def reference(group):
    """Run a test on each (given, expected) of a group."""
    cases = [(case["in"], case["out"]) for case in GROUPS[group]["cases"]]
    return pytest.mark.parametrize(("given", "expected"), cases)


def assert_log(log, truth):
    """Hold a log to the promised 1e-12·max(1, abs(log))."""
    truth = float(truth)
    if math.isinf(truth):
        assert log == truth
    else:
        assert abs(log - truth) <= 1e-12 * max(1, abs(truth)), (log, truth)


def assert_bound(bound, expected, key="bound"):
    """Compare a Bound with a reference value, which may be given only by its log10."""
    if f"log10_{key}" in expected:
        assert_log(bound.log, mp.mpf(expected[f"log10_{key}"]) * mp.log(10))
    else:
        assert_log(bound.log, mp.log(mp.mpf(expected[key])))


def bernstein_sum(values, x):
    """Eq. 36 in 50 digits, over every term within 12 deviations and 60 places of the mode."""
    n, x = len(values) - 1, mp.mpf(float(x))
    if x in (0, 1):
        return mp.mpf(float(values[-int(x)]))
    reach = 12 * mp.sqrt(n * x * (1 - x)) + 60
    first, last = max(0, int(n * x - reach)), min(n, int(n * x + reach))
    weight, total = mp.binomial(n, first) * x**first * (1 - x) ** (n - first), 0
    odds = x / (1 - x)
    for k in range(first, last + 1):
        total += weight * float(values[k])
        weight *= odds * (n - k) / (k + 1)
    return total


def run_python(code, **options):
    """Run code in a new interpreter, and return what it printed."""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def without(*modules):
    """Return code that makes these modules look as if they were not installed."""
    return f"import sys; sys.modules.update(dict.fromkeys({modules!r}))\n"


def n_answers(checkpoint):
    """Return how many answers the whole lines of a checkpoint hold."""
    lines = checkpoint.read_text().split("\n")[:-1] if checkpoint.exists() else []
    return sum(len(json.loads(line).get("answers", ())) for line in lines)
