#!/usr/bin/env bash
# Tests the native core under the address and undefined-behaviour sanitizers (Linux, GCC). Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -x .venv/bin/pytest ] || bash scripts/setup.sh
# The second-best instruction set, since the wheel's tests cover the best.
variant=baseline
if grep -qw avx512vl /proc/cpuinfo; then variant=avx2; fi
# Line numbers and the check of scopes add half again to the compile, so they are for a release.
flags=-fno-sanitize-address-use-after-scope
if [ -n "${BETASTAR_RELEASE:-}" ]; then flags=-g1; fi
rm -rf build/sanitized
.venv/bin/python -m pip install --quiet --no-deps --target build/sanitized . -C cmake.define.CMAKE_CXX_FLAGS=$flags \
  -C cmake.define.BETASTAR_SANITIZE=ON -C cmake.define.BETASTAR_VARIANTS=$variant -C install.strip=false

# The interpreter keeps memory until it exits, so leaks have a test of their own. The sanitizer must find the C++
# runtime at start-up to follow exceptions, and its reports must get past pytest's capture.
PYTHONPATH=$PWD/build/sanitized ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
  LD_PRELOAD="$(c++ -print-file-name=libasan.so) $(c++ -print-file-name=libstdc++.so)" \
  .venv/bin/python -m pytest -q --capture=sys -p no:cacheprovider "$@"
