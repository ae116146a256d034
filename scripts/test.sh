#!/usr/bin/env bash
# Sets up a virtual environment (.venv, or $VENV) and runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh
python -m pytest "$@"
