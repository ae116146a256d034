#!/usr/bin/env bash
# Runs the GPU tests and the model benchmark on CUDA, and downloads nothing. Run it in an
# environment with a CUDA build of torch, pytest and the `models` extra's packages.
set -euo pipefail
cd "$(dirname "$0")/.."
export PYTHONPATH=src${PYTHONPATH:+:$PYTHONPATH}
python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch finds no CUDA device here")'
python -m pytest -m gpu tests/adapters/test_gpu.py
python -m benchmarks.gpu "$@"
