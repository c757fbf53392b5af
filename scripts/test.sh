#!/usr/bin/env bash
# Builds the sdist and from it the wheel, installs that in .venv and tests it. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONPATH

bash scripts/setup.sh
rm -rf dist
.venv/bin/python -m build
.venv/bin/python -m pip install --quiet --no-deps --force-reinstall dist/*.whl
.venv/bin/python -m pytest -q "$@"
