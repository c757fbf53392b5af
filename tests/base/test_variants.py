"""Every instruction set that this machine runs gives right answers, and no bit depends on the number of threads."""

import functools
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import betastar as bs
from comparison import assert_same

# Rows, columns and density. Each is large enough for its sweeps to be shared among threads.
SHAPES = {
    "tall dense": (6001, 13, 1),
    "wide dense": (101, 2503, 1),
    "tall sparse": (6001, 101, 0.05),
    "wide sparse": (301, 3001, 0.02),
    "short columns": (2001, 1201, 0.015),
    "transposed for many threads": (1001, 1001, 0.11),
}
OTHER_SETS = sorted(set(bs.config()["available_instruction_sets"]) - {bs.config()["instruction_set"]})


@functools.cache
def large_table(name):
    rows, columns, density = SHAPES[name]
    rng = np.random.default_rng(0)
    same_block = np.arange(rows)[:, None] % 3 == np.arange(columns) % 3
    table = rng.gamma(4, size=(rows, columns)) * (1 + 9 * same_block) * (rng.random((rows, columns)) < density)
    return table if density == 1 else sp.csr_array(table)


def iterate(table, threads):
    start = np.random.default_rng(0).dirichlet(np.ones(37), table.shape[0])
    return bs.blahut_arimoto(table, 0.3, start, 3, threads=threads)


CALLS = {
    "Joint": lambda table, threads: bs.Joint(table),
    "blahut_arimoto": iterate,
    "encoder": lambda table, threads: iterate(table, threads).encoder,
    "beta_star": lambda table, threads: bs.beta_star(table, starts=16, threads=threads),
    "solve": lambda table, threads: bs.solve(table, 0.3, clusters=3, tol=1e-3, threads=threads),
}


def assert_same_at_any_thread_count(call):
    results = []
    for threads in (1, 2, 3, 7):
        with threadpool_limits(threads, "openmp"):
            results.append(call(threads))
    for other in results[1:]:
        assert_same(results[0], other)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("shape", SHAPES)
def test_bits_do_not_depend_on_threads(shape, call, monkeypatch):
    # With this set, the default count is not capped at the number of cores.
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert_same_at_any_thread_count(functools.partial(CALLS[call], large_table(shape)))


def test_threads_that_come_late_or_fall_asleep_leave_no_work_undone():
    joint = bs.Joint(large_table("tall dense"))
    expected = iterate(joint, 1)
    for turn, threads in enumerate([2, 40, 3, 17, 5, 64, 2, 9] * 2):
        time.sleep(0.005 * (turn % 3))
        assert_same(iterate(joint, threads), expected)


@pytest.mark.parametrize("betas", [None, np.linspace(0.02, 0.4, 50)], ids=["adaptive", "given"])
def test_bits_of_a_frontier_do_not_depend_on_threads(betas):
    table = np.random.default_rng(0).gamma(0.5, size=(24, 10))
    assert_same_at_any_thread_count(lambda threads: bs.frontier(table, betas, threads=threads))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_use_threads_after_its_parent():
    table = large_table("tall dense")
    expected = bs.beta_star(table, threads=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same(pool.apply_async(bs.beta_star, [table], {"threads": 2}).get(120), expected)


def python_with(instruction_set, *arguments):
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | {"BETASTAR_ISA": instruction_set},
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize("instruction_set", OTHER_SETS)
def test_each_other_instruction_set_passes_the_numerical_tests(instruction_set):
    chosen = python_with(instruction_set, "-c", "import betastar; print(betastar.config()['instruction_set'])")
    assert chosen.stdout.strip() == instruction_set
    files = [f"api/test_{name}.py" for name in ("iteration", "threshold", "solve", "frontier")] + [__file__]
    tests = "test_iteration or closed_form or very_light or methods_agree or (bits and not solve and not beta_star)"
    done = python_with(instruction_set, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", tests, *files)
    assert done.returncode == 0, done.stdout


def test_an_unknown_instruction_set_is_refused_with_the_choices():
    done = python_with("abacus", "-c", "import betastar")
    assert "ImportError: BETASTAR_ISA is 'abacus'" in done.stderr
    assert bs.config()["instruction_set"] in done.stderr.splitlines()[-1]
