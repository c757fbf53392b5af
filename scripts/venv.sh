#!/usr/bin/env bash
# Makes .venv with just enough to build a wheel. PYTHON names the interpreter, which is python3 by default.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3} remedy="set PYTHON to a newer interpreter"
if [ -x .venv/bin/pip ]; then python=.venv/bin/python remedy="delete .venv"; fi
needed=$(sed -n 's/^requires-python = ">=\(.*\)"/\1/p' pyproject.toml)
if ! "$python" -c "import sys; sys.exit(sys.version_info < (${needed/./, }))"; then
  echo "betastar needs Python $needed or newer, but $python is $("$python" --version 2>&1): $remedy" >&2
  exit 1
fi

[ -x .venv/bin/pip ] || "$python" -m venv .venv
.venv/bin/python -m pip install --quiet "pip>=26.3"
.venv/bin/python -m pip install --quiet --no-compile --group build
