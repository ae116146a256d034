"""Runs the benchmarks: python -m benchmarks [SUITE ...]."""

import importlib
import sys

for name in sys.argv[1:] or ["bernstein"]:
    importlib.import_module(f"benchmarks.{name}").run()
