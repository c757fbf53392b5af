"""The public names, which load on first use."""

import ast
import inspect
import pickle
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import betastar as bs

TABLE = [[30, 5, 1], [6, 25, 8], [1, 3, 40]]


def run_fresh(script, stdin=b""):
    done = subprocess.run([sys.executable, "-c", script], input=stdin, capture_output=True, check=False)
    assert (done.returncode, done.stderr.decode()) == (0, "")


def test_all_lists_the_names_that_are_imported():
    imports = (node for node in ast.parse(inspect.getsource(bs)).body if isinstance(node, ast.ImportFrom))
    assert sorted(name.name for node in imports if node.is_lazy for name in node.names) == bs.__all__
    assert set(bs.__all__) <= set(dir(bs))
    assert not hasattr(bs, "nothing")


@pytest.mark.parametrize(
    ("packages", "missing"),
    [
        (["betastar", "betastar.neural"], ["matplotlib", "pandas", "sklearn", "torch"]),
        pytest.param(
            ["betastar.neural", "betastar.sklearn"],
            ["matplotlib"],
            marks=pytest.mark.skipif(not find_spec("torch"), reason="needs torch"),
        ),
    ],
)
def test_help_and_signatures_need_no_optional_package(packages, missing):
    run_fresh(f"""
import importlib, inspect, pydoc, sys
sys.modules.update(dict.fromkeys({missing}))
for package in map(importlib.import_module, {packages}):
    pydoc.render_doc(package)
    for public in (getattr(package, name) for name in dir(package) if not name.startswith("_")):
        members = inspect.getmembers_static(public) if inspect.isclass(public) else []
        for one in [public, *(member for name, member in members if not name.startswith("_"))]:
            one = getattr(one, "fget", None) or getattr(one, "func", None) or getattr(one, "__func__", one)
            one = one.__init__ if inspect.isclass(one) else one
            if inspect.isfunction(one) and (one.__module__ or "").startswith("betastar"):
                inspect.signature(one)
""")


def test_the_reference_lists_every_public_name():
    page = (Path(__file__).parent.parent / "docs/reference.md").read_text()
    listed = set(re.findall(r"\w+", " ".join(re.findall("`([^`]+)`", page))))
    constructors = [name for name in dir(bs.Joint) + dir(bs.Gaussian) if name.startswith("from_")]
    assert {*bs.__all__, *constructors} <= listed


def test_importing_loads_only_the_core():
    run_fresh("""
import sys, betastar
assert "numpy" not in sys.modules and any(name.startswith("betastar._core") for name in sys.modules)
""")


def test_the_public_names_and_a_dense_solve_load_no_package_but_numpy():
    run_fresh(f"""
import sys
from betastar import *
import betastar.cli.run, betastar.neural
frontier({TABLE}), beta_star({TABLE}), solve({TABLE}, 0.1)
assert not {{"duckdb", "matplotlib", "pandas", "polars", "scipy", "sklearn", "torch", "tqdm"}} & sys.modules.keys()
""")


@pytest.mark.parametrize("call", [bs.frontier, bs.estimate_beta_star])
def test_a_pickle_opens_in_a_process_that_has_used_no_name(call):
    run_fresh("import pickle, sys; repr(pickle.load(sys.stdin.buffer))", pickle.dumps(call(TABLE)))


def test_threads_may_be_the_first_to_use_the_names():
    run_fresh("""
import betastar as bs
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(len(bs.__all__)) as pool:
    list(pool.map(lambda name: getattr(bs, name), bs.__all__))
""")


@pytest.mark.parametrize("call", [bs.beta_star, bs.frontier, bs.estimate_beta_star, bs.held_out_frontier])
def test_no_seed_means_a_fresh_one(call, round_trip):
    first, second = round_trip(call(TABLE, seed=None)), call(TABLE, seed=None)
    if call is bs.beta_star:
        assert first.value == pytest.approx(second.value)
    elif call is bs.frontier:
        assert first.search.seed != second.search.seed
    else:
        assert pickle.dumps(first) != pickle.dumps(second)
