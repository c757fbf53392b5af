"""The public names, which load on first use."""

import ast
import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

import betastar as bs

TABLE = [[30, 5, 1], [6, 25, 8], [1, 3, 40]]


def run_fresh(script, stdin=b""):
    done = subprocess.run([sys.executable, "-c", script], input=stdin, capture_output=True, check=False)
    assert (done.returncode, done.stderr.decode()) == (0, "")


def test_type_checkers_see_the_names_that_exist():
    (branch,) = (node for node in ast.parse(inspect.getsource(bs)).body if isinstance(node, ast.If))
    declared, starred = {"__package__": "betastar"}, {}
    exec(ast.unparse(branch.body), declared)
    exec("from betastar import *", starred)
    public = [{name: space[name] for name in space if not name.startswith("_")} for space in (declared, starred)]
    assert public[0] == public[1]
    assert [name for name in dir(bs) if not name.startswith("_")] == sorted(public[0])
    assert not hasattr(bs, "nothing")


def test_the_reference_lists_every_public_name():
    page = (Path(__file__).parent.parent / "docs/reference.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"\w+", " ".join(re.findall("`([^`]+)`", page))))
    constructors = [name for name in dir(bs.Joint) + dir(bs.Gaussian) if name.startswith("from_")]
    assert {*bs.__all__, *constructors} <= listed


def test_importing_loads_only_the_core():
    run_fresh("""
import sys, betastar
assert "numpy" not in sys.modules and any(name.startswith("betastar._core") for name in sys.modules)
""")


@pytest.mark.parametrize("call", [bs.frontier, bs.estimate_beta_star])
def test_a_pickle_opens_in_a_process_that_has_used_no_name(call):
    run_fresh("import pickle, sys; repr(pickle.load(sys.stdin.buffer))", pickle.dumps(call(TABLE)))


def test_threads_may_be_the_first_to_use_the_names():
    run_fresh("""
import betastar as bs
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(len(bs.__all__)) as pool:
    list(pool.map(bs.__getattr__, bs.__all__))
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
