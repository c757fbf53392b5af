#!/usr/bin/env bash
# Makes .venv with all that the tests need, and any further dependency groups: setup.sh [--group NAME]...
set -euo pipefail
cd "$(dirname "$0")/.."

[ -x .venv/bin/pip ] || "${PYTHON:-python3}" -m venv .venv
install() { .venv/bin/python -m pip install --quiet --no-compile "$@"; }
install "pip>=26.3"
install --group dev "$@"
install --only-deps ".[test]"
