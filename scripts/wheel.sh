#!/usr/bin/env bash
# Builds the sdist, and from it the wheel, into dist. The wheel has only this machine's best instruction set, which
# takes a third of the time. With BETASTAR_RELEASE set it has all of them, as any other build of the sdist does.
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONPATH

[ -x .venv/bin/pyproject-build ] || bash scripts/venv.sh
rm -rf dist
options=(-C cmake.define.BETASTAR_VARIANTS=best)
if [ -n "${BETASTAR_RELEASE:-}" ]; then options=(); fi
.venv/bin/python -m build "${options[@]}"
