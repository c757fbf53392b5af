#!/usr/bin/env bash
# Checks the sdist that test.sh built, repairs its wheel into dist/repaired, and runs that in a bare environment (Linux).
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONPATH

[ -x .venv/bin/auditwheel ] || bash scripts/setup.sh --group release
echo "Comparing the sdist with the tracked files"
diff <(git ls-files | grep -v '^\.' | sort) <(tar -tzf dist/*.tar.gz | cut -d/ -f2- | grep -vx PKG-INFO | sort)

rm -rf dist/repaired build/bare build/repaired
PATH=$PWD/.venv/bin:$PATH auditwheel repair --wheel-dir dist/repaired dist/*.whl
.venv/bin/python -m venv --without-pip build/bare
.venv/bin/python -m pip --python build/bare install --quiet --no-compile --only-binary :all: dist/repaired/*.whl

# With no PATH there is no compiler to find.
bare() { env -i PATH=/nowhere BETASTAR_ISA="${BETASTAR_ISA:-}" RELEASE="${BETASTAR_RELEASE:-}" "build/bare/bin/$1" "${@:2}"; }
bare betastar --version
bare betastar threshold --example
for variant in $(bare python -c "import betastar; print(*betastar.config()['available_instruction_sets'])"); do
  BETASTAR_ISA=$variant bare python - <<'PYTHON'
import os
from importlib.metadata import files
from pathlib import Path

import numpy as np

import betastar as bs

assert bs.config()["instruction_set"] == os.environ["BETASTAR_ISA"]
assert abs(bs.beta_star([[9, 1], [1, 9]]).value - 0.64) < 1e-9

threads_before = len(os.listdir("/proc/self/task"))
table = np.kron([[9, 1], [1, 9]], np.random.default_rng(0).random((500, 250)))
assert abs(bs.beta_star(table, threads=2).value - 0.64) < 1e-9
assert len(os.listdir("/proc/self/task")) > threads_before, "OpenMP started no thread"
runtimes = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "libgomp" in line}
assert [Path(runtime).parent.name for runtime in runtimes] == ["betastar.libs"], runtimes

installed = {file.name for file in files("betastar")}
cores = {name.partition(".")[0] for name in installed if name.startswith("_core_")}
if os.environ["RELEASE"] and os.uname().machine == "x86_64":
    assert cores == {"_core_baseline", "_core_avx2", "_core_avx512"}, cores
missing = {"LICENSE", *os.listdir("licenses")} - installed
assert not missing, missing
bundled = {file.name.partition("-")[0] for file in files("betastar") if file.parts[0] == "betastar.libs"}
assert bundled == {"libgomp"}, f"the notices cover libgomp alone, not {bundled}"
PYTHON
done
.venv/bin/python -m pip install --quiet --no-deps --no-compile --target build/repaired dist/repaired/*.whl
PYTHONPATH=$PWD/build/repaired .venv/bin/python -m pytest -q tests/pipeline/test_openmp_runtimes.py
echo "The repaired wheel runs: $(ls dist/repaired)"
