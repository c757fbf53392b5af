"""Sharing a process with other threads, children and libraries."""

import importlib.util
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import joblib
import numpy as np
import pytest

import betastar as bs
from comparison import assert_same

JOINT = bs.Joint(np.random.default_rng(0).gamma(0.5, size=(1500, 30)))
SOLVE = partial(bs.solve, JOINT, clusters=4, tol=1e-3, threads=2)
BETAS = [0.02, 0.03, 0.04, 0.05]

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork or /proc")


def on_threads():
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(SOLVE, BETAS))


def on_spawned_process():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(SOLVE, BETAS))


def on_default_process_pool():
    with ProcessPoolExecutor(1) as pool:
        return list(pool.map(SOLVE, BETAS))


def on_joblib():
    return joblib.Parallel(2)(joblib.delayed(SOLVE)(beta) for beta in BETAS)


@pytest.mark.parametrize("elsewhere", [on_threads, on_spawned_process, on_default_process_pool, on_joblib])
def test_workers_that_share_a_joint_give_the_same_bits(elsewhere):
    assert_same(elsewhere(), [SOLVE(beta, threads=1) for beta in BETAS])


@linux_only
def test_forks_work_from_any_thread_and_generation(fresh_process):
    fresh_process("""
        import threading, warnings
        warnings.filterwarnings("ignore", ".*fork.*", DeprecationWarning)
        expected = iterate(threads=2)

        def fork(generations):
            assert iterate(threads=2) == expected
            if generations and os.fork() == 0:
                import signal
                signal.alarm(120)
                fork(generations - 1)
                os._exit(0)
            assert generations == 0 or os.wait()[1] == 0

        fork(2)
        thread = threading.Thread(target=fork, args=[1])
        thread.start()
        thread.join()
    """)


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
@pytest.mark.parametrize("first", ["betastar", "torch, sklearn.cluster"])
def test_torch_and_scikit_learn_work_beside_it_and_keep_their_denormals(fresh_process, first):
    script = f"""
        import {first}
        import betastar, torch, sklearn.cluster
        before = iterate(threads=2)
        torch.set_num_threads(2)
        assert (torch.full((1 << 20,), 1e-300, dtype=torch.float64) * 1e-10).count_nonzero() == 1 << 20
        assert len(set(sklearn.cluster.KMeans(3, n_init=1, max_iter=2).fit(table).labels_)) == 3
        assert iterate(threads=2) == before
    """
    fresh_process(script, OMP_NUM_THREADS="2")


def test_a_progress_function_runs_in_the_callers_floating_point_mode():
    def stop(_):
        raise LookupError(sys.float_info.min / len("four") > 0)

    with pytest.raises(LookupError, match="True"):
        bs.blahut_arimoto(JOINT, 0.01, np.full((1500, 16), 1 / 16), 10**12, threads=2, progress=stop)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    "call",
    [
        "forever(threads=1)",
        "forever(threads=2)",
        "bs.map_tables(forever, [table] * 3, threads=2)",
        "bs.frontier(table[:300], np.linspace(1e-3, 0.02, 1000), tol=1e-14, max_iter=10**9, threads=2)",
    ],
)
def test_ctrl_c_stops_an_endless_call_and_leaves_the_library_usable(fresh_process, call):
    output = fresh_process(f"""
        import functools, signal, threading
        import betastar as bs
        signal.signal(signal.SIGINT, signal.default_int_handler)
        forever = functools.partial(iterate, iterations=10**12)
        before = iterate(threads=2)
        try:
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            {call}
        except KeyboardInterrupt:
            print(iterate(threads=2) == before)
    """)
    assert output == "True\n"


@linux_only
def test_nothing_leaks_over_100_000_calls(fresh_process):
    grown = fresh_process("""
        import gc
        import betastar as bs
        small, halves = np.array([[9.0, 1], [2, 8]]), np.eye(2)
        joint = bs.Joint(small)

        def held_after(rounds):
            for count in range(rounds):
                bs.beta_star(joint, threads=1)
                bs.blahut_arimoto(joint, 0.3, halves, 1, threads=1)
                bs.solve(joint, 0.9, threads=1)
                try:
                    bs.Joint(small if count % 2 else -small)
                except ValueError:
                    pass
                if count % 20 == 0:
                    bs.frontier(joint, [0.2, 0.3]).score(halves)
                    bs.cluster(joint, 2).encoder
            gc.collect()
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        before = held_after(500)
        print(held_after(25_000) - before)
    """)
    # One of these calls losing the smallest block, 32 bytes, would cost 800,000.
    assert int(grown) < 400_000
