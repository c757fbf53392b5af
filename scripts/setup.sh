#!/usr/bin/env bash
# Makes .venv with all that the tests need, and any further dependency groups: setup.sh [--group NAME]...
set -euo pipefail
cd "$(dirname "$0")/.."

bash scripts/venv.sh
install() { .venv/bin/python -m pip install --quiet --no-compile "$@"; }
install --group dev "$@"
install --only-deps ".[test]"
