#!/usr/bin/env bash
# Builds and tests on another Python: versions.sh oldest|newest PYTHON [pytest arguments]
# "oldest" holds every requirement at its declared minimum. PyTorch is left out.
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONPATH

case ${1:-} in oldest | newest) ;; *) echo "usage: $0 oldest|newest PYTHON [pytest arguments]" >&2 && exit 2 ;; esac
folder=build/$1
"$2" -m venv --clear "$folder"
if [ "$1" = oldest ]; then
  grep -oE '[a-z][a-z0-9-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/'
  echo "pyparsing<3.3"  # later ones warn about the oldest matplotlib, and the tests treat warnings as errors
fi > "$folder/pins.txt"
"$folder/bin/python" -m pip install --quiet --upgrade pip
"$folder/bin/python" -m pip install --no-compile --quiet ".[test]" \
  --constraint "$folder/pins.txt" --build-constraint "$folder/pins.txt"
"$folder/bin/python" -m pip list
"$folder/bin/betastar" --version
"$folder/bin/python" -m pytest -q "${@:3}"
