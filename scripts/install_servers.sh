#!/usr/bin/env bash
# Installs the two servers that tests/adapters/test_real_servers.py starts. Needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
micromamba create --yes --quiet --prefix "${LLAMA_PREFIX:-$PWD/.venv/llama}" --channel conda-forge \
  "llama-cpp-python=0.3.16" "llama.cpp=*=cpu*"
