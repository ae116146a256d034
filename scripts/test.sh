#!/usr/bin/env bash
# Sets up a virtual environment (.venv, or $VENV) and runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh
export LLAMA_PREFIX=${LLAMA_PREFIX:-$VENV/llama}
# Two processes of one thread each: more threads would only compete with one another.
OMP_NUM_THREADS=1 python -m pytest --numprocesses 2 --dist worksteal "$@"
