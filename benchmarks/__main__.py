"""Runs the benchmarks: python -m benchmarks [SUITE ...]."""

import argparse
import importlib

from threadpoolctl import threadpool_limits

SPEED = ["bernstein", "formulas", "batches", "models", "scaling", "startup"]
ACCURACY = ["sampling", "chain", "two_sided"]

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument(
    "suites", nargs="*", help=f"default: {' '.join(SPEED)}; also {' '.join(ACCURACY)}"
)
suites = parser.parse_args().suites or SPEED
if unknown := set(suites) - {*SPEED, *ACCURACY}:
    parser.error(f"there is no suite {min(unknown)!r}")
for name in suites:
    suite = importlib.import_module(f"benchmarks.{name}")
    with threadpool_limits(1 if name in SPEED else None):
        suite.run()
