#!/usr/bin/env bash
# Builds the sdist, and from it the wheel, into dist.
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONPATH

[ -x .venv/bin/pyproject-build ] || bash scripts/venv.sh
rm -rf dist
.venv/bin/python -m build
