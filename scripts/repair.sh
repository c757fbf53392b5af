#!/usr/bin/env bash
# Checks the sdist that test.sh built, repairs its wheel into dist/repaired, and runs that in a bare environment (Linux).
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONPATH

[ -x .venv/bin/auditwheel ] || bash scripts/setup.sh --group release
echo "Comparing the sdist with the tracked files"
diff <(git ls-files | grep -v '^\.' | sort) <(tar -tzf dist/*.tar.gz | cut -d/ -f2- | grep -vx PKG-INFO | sort)

rm -rf dist/repaired build/bare
PATH=$PWD/.venv/bin:$PATH auditwheel repair --wheel-dir dist/repaired dist/*.whl
.venv/bin/python -m venv --without-pip build/bare
.venv/bin/python -m pip --python build/bare install --quiet --no-compile --only-binary :all: dist/repaired/*.whl

# With no PATH there is no compiler to find.
bare() { env -i PATH=/nowhere PYTHONUTF8=1 "build/bare/bin/$1" "${@:2}"; }
bare betastar --version
bare betastar threshold --example
bare python - <<'PYTHON'
from importlib.metadata import files
from pathlib import Path

import betastar as bs

assert abs(bs.beta_star([[9, 1], [1, 9]]).value - 0.64) < 1e-9
runtimes = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "libgomp" in line}
assert [Path(runtime).parent.name for runtime in runtimes] == ["betastar.libs"], runtimes
missing = {notice.name for notice in Path("licenses").iterdir()} - {file.name for file in files("betastar")}
assert not missing, missing
PYTHON
