# shellcheck shell=bash
# Source this from the repository's root: it makes and enters the development environment.
VENV=${VENV:-.venv}
[ -x "$VENV/bin/python" ] || python3 -m venv "$VENV"
source "$VENV/bin/activate"
# The install compiles nothing, so let Python keep the bytecode of what it imports.
unset PYTHONDONTWRITEBYTECODE
if ! cmp -s pyproject.toml "$VENV/installed-pyproject.toml"; then
  # torch goes first and pinned, so that the range in pyproject.toml keeps this build.
  python -m pip install --quiet --no-compile torch==2.13.0
  python -m pip install --quiet --no-compile --editable ".[dev,models,server,rigorous,tables,cluster]"
  cp pyproject.toml "$VENV/installed-pyproject.toml"
fi
