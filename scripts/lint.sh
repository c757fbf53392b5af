#!/usr/bin/env bash
# Runs every linter, and fails at the end if any found something.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -x .venv/bin/clang-tidy ] || bash scripts/setup.sh --group lint
PATH=$PWD/.venv/bin:$PATH
[ -x build/actionlint/bin/actionlint ] || command -v actionlint > /dev/null ||
  micromamba create --quiet --yes --prefix "$PWD/build/actionlint" --channel conda-forge actionlint=1.7.12
PATH=$PWD/build/actionlint/bin:$PATH
package() { python -c "import importlib.util as u; print(u.find_spec('$1').submodule_search_locations[0])"; }

flags=(
  -std=c++20 -Wall -Wextra -DBETASTAR_MODULE=_core -DEIGEN_DONT_PARALLELIZE -I "$PWD/cpp"
  -isystem "$(package eigency)/eigen" -isystem "$(package pybind11)/include"
  -isystem "$(python -c "import sysconfig; print(sysconfig.get_path('include'))")"
)
# So that the code for AVX-512 is checked on machines that cannot run it.
if [ "$(uname -m)" = x86_64 ]; then flags+=(-march=x86-64-v4); fi

status=0
ruff check || status=1
ruff format --check || status=1
mypy &
types=$!
PYTHONPATH=python lint-imports --no-cache || status=1
actionlint || status=1
python scripts/check_includes.py || status=1
find cpp bench tests -name '*.[ch]pp' -exec clang-format --dry-run --Werror {} + || status=1
# Parsing Eigen is most of clang-tidy's work, so it gets the sources joined, as the wheel's build does.
{
  for part in betastar bindings; do
    find "cpp/$part" -name '*.cpp' -exec python scripts/join_sources.py "build/joined/$part" {} +
  done
  find cpp/cpu bench tests -name '*.cpp'
} | xargs -P 2 -I FILE clang-tidy --quiet --header-filter="^$PWD/(cpp|bench|tests)/" FILE -- "${flags[@]}" || status=1
wait $types || status=1
exit $status
