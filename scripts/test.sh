#!/usr/bin/env bash
# Builds the sdist and from it the wheel, installs that in .venv and tests it. Arguments go to pytest.
# With --built first, it takes the wheel and the .venv that are there.
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONPATH

if [ "${1:-}" = --built ]; then
  shift
else
  bash scripts/venv.sh
  bash scripts/setup.sh &
  bash scripts/wheel.sh || { wait; exit 1; }
  wait $!
fi
.venv/bin/python -m pip install --quiet --no-deps --force-reinstall dist/*.whl
.venv/bin/python -m pytest -q "$@"
