"""Many tables on threads, processes and a cluster."""

import multiprocessing
import os
import pickle
import warnings
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import betastar as bs
from comparison import assert_same

TABLES = [np.random.default_rng(seed).integers(1, 50, size=(6, 4)) for seed in range(12)]
BAD = [[1, -1], [1, 1]]
UNPROVED = partial(bs.beta_star, certify=False)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("function", [UNPROVED, bs.frontier, partial(bs.solve, beta=0.05)])
def test_results_are_those_of_a_loop(function, threads):
    assert_same(bs.map_tables(function, iter(TABLES), threads=threads), [function(table) for table in TABLES])


def outcome(function, table):
    try:
        return function(table)
    except ValueError as error:
        return str(error)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::betastar.ConvergenceWarning")
@pytest.mark.parametrize(
    "function",
    [
        UNPROVED,
        partial(bs.beta_star, certify=True, method="brent", seed=3),
        partial(UNPROVED, alpha=0),
        partial(UNPROVED, starts=9),
        partial(bs.solve, tishby_beta=20, clusters=2, tol=1e-5),
        partial(bs.solve, rate=0.5, alpha=0),
        partial(bs.solve, relevance=0.15),
        partial(bs.solve, beta=0.05, max_iter=2),
        partial(bs.solve, beta=0.05, rate=1),
        partial(bs.solve, beta=-1),
    ],
)
def test_a_batch_gives_what_single_calls_do(function):
    odd = [BAD, [[1, 0], [0, 1]], [[5]], bs.Joint(TABLES[0], "abcdef"), bs.Gaussian(1, 1, 0.5), np.ones((2, 600)), None]
    tables = [*TABLES, *odd, *TABLES[:3]]
    found = [str(one) if isinstance(one, Exception) else one for one in bs.map_tables(function, tables, threads=1)]
    assert_same(found, [outcome(function, table) for table in tables])


def test_small_tables_go_to_the_core_together_and_without_the_default_proof(monkeypatch):
    expected = [[call(table) for table in TABLES] * 2 for call in (UNPROVED, partial(bs.solve, beta=0.05))]
    for single in "threshold", "solve":
        monkeypatch.delattr(f"betastar._engine.solvers.{single}")
    stack = np.stack(TABLES * 2)
    assert_same(
        [bs.map_tables(call, stack, threads=2) for call in (bs.beta_star, partial(bs.solve, beta=0.05))], expected
    )


FORMS = [
    *(TABLES[0].astype(kind) for kind in (np.float32, np.uint8, ">f8", np.longdouble, object, complex, bool)),
    *(TABLES[1].T, TABLES[1][::2, ::-1], np.ma.masked_less(TABLES[1], 9), TABLES[1][:0], TABLES[1][0]),
    *(TABLES[2].tolist(), (TABLES[2] / 7).tolist(), [[True, 2.5], [np.float64(3), np.int8(1)]], [[2**70, 1], [1, 2]]),
    *([[1, 2], [3]], [[1, 2], (3, 4)], [[1, "2"], [3, 4]], [[]], [[0, 0]], [[1, np.nan]], [[[1, 2]]]),
    [[1, 0, 2], [0, 0, 0], [3, 0, 6], [5, 0, 1], [2, 0, 2]],
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("function", [UNPROVED, partial(UNPROVED, alpha=0.5), partial(bs.solve, beta=0.02)])
def test_a_batch_reads_each_form_of_table_as_the_single_call_does(function):
    found = bs.map_tables(function, FORMS * 2, threads=1)
    assert_same(
        [str(one) if isinstance(one, Exception) else one for one in found],
        [outcome(function, table) for table in FORMS] * 2,
    )


@pytest.mark.parametrize("function", [UNPROVED, partial(UNPROVED, alpha=0), partial(bs.solve, beta=0.05)])
def test_results_of_a_batch_are_whole_and_their_own(function, round_trip):
    stack = np.stack(TABLES * 2).astype(float)
    first, second, third, *_ = bs.map_tables(function, stack, threads=1)
    stack[:] = 1
    assert_same(pickle.loads(pickle.dumps(first)), function(TABLES[0]))
    round_trip(second)
    assert_same(third, function(TABLES[2]))
    with pytest.raises(ValueError, match="read-only"):
        (third.encoder if hasattr(third, "encoder") else third.witness)[0] = 0


def test_a_batch_reports_progress_and_can_be_stopped():
    shares = []

    def stop_half_way(done):
        shares.append(done)
        if done >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bs.map_tables(bs.beta_star, TABLES * 20, threads=2, progress=stop_half_way)
    assert 0 < shares[0] < 0.5 <= shares[-1] < 1


def test_a_batch_warns_of_a_spent_budget():
    with pytest.warns(bs.ConvergenceWarning, match="max_iter"):
        assert not bs.map_tables(partial(bs.solve, beta=0.05, max_iter=1), TABLES, threads=1)[0].converged


def test_names_are_kept_and_a_stack_is_many_tables():
    assert_same(bs.map_tables(bs.beta_star, {"only": TABLES[0]}), {"only": UNPROVED(TABLES[0])})
    assert_same(bs.map_tables(bs.beta_star, np.stack(TABLES)), bs.map_tables(bs.beta_star, TABLES))
    assert bs.map_tables(bs.beta_star, []) == []


@pytest.mark.parametrize("threads", [1, 3])
def test_a_bad_table_loses_no_other(threads):
    with pytest.warns(RuntimeWarning, match=r"1 of 3 tables failed.*tables\['bad'\]: ValueError.*negative"):
        found = bs.map_tables(bs.beta_star, {"a": TABLES[0], "bad": BAD, "b": TABLES[1]}, threads=threads)
    assert isinstance(found.pop("bad"), ValueError)
    assert_same(found, {"a": UNPROVED(TABLES[0]), "b": UNPROVED(TABLES[1])})


@pytest.mark.skipif(not bs.config()["openmp"], reason="this build has no threads")
def test_tables_that_run_side_by_side_get_one_thread_each():
    def threads(_):
        return bs.config()["threads"]

    before = threads(None)
    with ThreadPoolExecutor(1) as executor:
        assert bs.map_tables(threads, ["a", "b"], executor=executor) == [1, 1]
    assert bs.map_tables(threads, ["a", "b"], threads=5) == [1, 1]
    assert bs.map_tables(threads, ["a"], threads=5) == [5]
    assert threads(None) == before


@pytest.mark.parametrize(("function", "tables"), [(TABLES, bs.beta_star), (bs.beta_star, TABLES[0]), (len, "a.csv")])
def test_one_table_or_swapped_arguments_are_refused(function, tables):
    with pytest.raises(TypeError, match="must be"):
        bs.map_tables(function, tables)


class EndsItsWorker:
    def __reduce__(self):
        return os._exit, (1,)


def test_a_process_pool_that_breaks_keeps_what_it_had_finished():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        with pytest.warns(RuntimeWarning, match="1 of 2"):
            unsendable, sent = bs.map_tables(bs.beta_star, [lambda: 0, TABLES[0]], executor=executor)
        with pytest.warns(RuntimeWarning, match="1 of 2"):
            finished, lost = bs.map_tables(bs.beta_star, [TABLES[0], EndsItsWorker()], executor=executor)
    assert isinstance(unsendable, Exception)
    assert isinstance(lost, BrokenExecutor)
    assert_same([sent, finished], [UNPROVED(TABLES[0])] * 2)


def test_a_dask_cluster_that_loses_a_worker_gives_the_serial_results(tmp_path):
    distributed = pytest.importorskip("distributed")
    tombstone = tmp_path / "killed"

    def frontier_or_die(table):
        import signal

        # The first task dies, before its worker holds a result.
        try:
            with tombstone.open("x") as file:
                file.write(str(os.getpid()))
        except FileExistsError:
            return bs.frontier(table)
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="distributed|dask|tornado")
        with (
            distributed.LocalCluster(n_workers=2, threads_per_worker=1, local_directory=tmp_path, **local) as cluster,
            distributed.Client(cluster, set_as_default=False) as client,
        ):
            workers = client.run(os.getpid).values()
            executor = client.get_executor()
            with pytest.warns(RuntimeWarning, match="1 of 13 tables failed"):
                *curves, error = bs.map_tables(frontier_or_die, [*TABLES, BAD], executor=executor)
            estimate = bs.estimate_beta_star(TABLES[0], executor=executor)
            parts = bs.map_tables(bs.Joint, TABLES, executor=executor)
    assert int(tombstone.read_text()) in workers
    assert isinstance(error, ValueError)
    assert_same(curves, [bs.frontier(table) for table in TABLES])
    assert_same(estimate, bs.estimate_beta_star(TABLES[0]))
    assert sum(parts[1:], parts[0]).mutual_information == pytest.approx(bs.Joint(sum(TABLES)).mutual_information)
