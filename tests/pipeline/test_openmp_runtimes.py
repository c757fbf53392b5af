"""Other copies of GCC's OpenMP runtime in the process, and threads that OpenMP binds to cores."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import betastar as bs
from betastar._base.limits import usable_cpus
from betastar._base.native import core

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or b"libgomp" not in Path(core.__file__).read_bytes(), reason="needs GCC's OpenMP runtime"
)

# `neighbour` stands for another library: it loads a runtime as PyTorch does, and runs a region on two of its threads.
HELPERS = """
import ctypes, signal, warnings
warnings.filterwarnings("ignore", ".*fork.*", DeprecationWarning)

def neighbour(mode=ctypes.RTLD_GLOBAL):
    runtime = ctypes.CDLL(os.environ["RUNTIME"], mode)
    return lambda: runtime.GOMP_parallel(ctypes.CDLL(None).getpid, None, 2, 0)

def in_child(call):
    if os.fork() == 0:
        signal.alarm(60)
        call()
        os._exit(0)
    assert os.wait()[1] == 0, "the child hung or failed"

def started_by(call):
    before = set(os.listdir("/proc/self/task"))
    call()
    return [int(thread) for thread in set(os.listdir("/proc/self/task")) - before]

def works_on_threads():
    expected = iterate(threads=1)
    assert len(started_by(lambda: iterate(threads=3))) == 2
    assert iterate(threads=3) == expected
"""


@pytest.fixture
def old_runtime(tmp_path):
    """Copies the core's runtime without what OpenMP 5 added, like one that an old library brings.

    The loader takes a shared copy in place of the core's own. It keeps a private one beside it, as in a repaired wheel.
    """
    needed = re.search(rb"libgomp[\w.-]+(?=\0)", Path(core.__file__).read_bytes())[0]
    mapped = set(re.findall(r" (/.*/libgomp.*)", Path("/proc/self/maps").read_text()))
    library = next(data for path in mapped if needed + b"\0" in (data := Path(path).read_bytes()))
    library = library.replace(b"OMP_5.", b"OMP_0.").replace(b"omp_pause_", b"omp_never_")

    def copy(kind):
        path = tmp_path / "libgomp-old.so.1"
        path.write_bytes(library if kind == "shared" else library.replace(needed + b"\0", needed[:-1] + b"X\0"))
        return str(path)

    return copy


@pytest.mark.parametrize("module", sorted(Path(core.__file__).parent.glob("_core_*.so")), ids=lambda path: path.name)
def test_no_module_needs_a_runtime_newer_than_openmp_4(module):
    versions = set(re.findall(rb"OMP_(\d\.\d)[.\d]*\0", module.read_bytes()))
    assert max(versions) <= b"4.0"


@pytest.mark.parametrize("kind", ["shared", "private"])
@pytest.mark.parametrize(
    "script",
    [
        # The child may use the other library, as it could have if the parent had not used betastar.
        "region = neighbour(); works_on_threads(); in_child(lambda: (region(), works_on_threads()))",
        "neighbour()(); works_on_threads(); in_child(lambda: (works_on_threads(), in_child(works_on_threads)))",
        "works_on_threads(); neighbour()(); in_child(works_on_threads)",
        "neighbour()(); in_child(works_on_threads)",
    ],
    ids=["neighbour in child", "neighbour first", "betastar first", "imported in child"],
)
def test_forks_work_beside_an_old_runtime(fresh_process, old_runtime, kind, script):
    fresh_process(HELPERS + script, RUNTIME=old_runtime(kind))


@pytest.mark.parametrize("kind", ["shared", "private"])
def test_threadpoolctl_limits_threads_beside_an_old_runtime(fresh_process, old_runtime, kind):
    script = """
neighbour()
import betastar, threadpoolctl
with threadpoolctl.threadpool_limits(2, "openmp"):
    print(len(started_by(iterate)))
"""
    assert fresh_process(HELPERS + script, RUNTIME=old_runtime(kind), OMP_NUM_THREADS="3") == "1\n"


ON_ALL_CORES = """
import betastar as bs
assert bs.config()["threads"] == threads, bs.config()
workers = started_by(lambda: iterate(threads=3))
assert [os.sched_getaffinity(worker) for worker in workers] == [cores, cores]
assert bs.map_tables(lambda _: os.sched_getaffinity(0), [table] * 2, threads=2) == [cores, cores]
"""


@pytest.mark.parametrize(
    ("variables", "kind", "start"),
    [
        ({"OMP_PROC_BIND": "true"}, "shared", "import betastar; assert os.sched_getaffinity(0) == cores"),
        ({"OMP_PLACES": "cores"}, "shared", ""),
        ({"OMP_PROC_BIND": "spread", "OMP_PLACES": "threads"}, "shared", "neighbour()"),
        ({"OMP_PROC_BIND": "close"}, "private", "neighbour()"),
        ({"OMP_PROC_BIND": "true"}, "private", "neighbour(ctypes.RTLD_LOCAL)"),
        ({"OMP_PROC_BIND": "true"}, "private", "import betastar; neighbour(ctypes.RTLD_LOCAL)"),
    ],
)
def test_bound_threads_use_all_the_allowed_cores(fresh_process, old_runtime, variables, kind, start):
    script = f"cores = os.sched_getaffinity(0); threads = {min(usable_cpus(), 256)}\n{start}{ON_ALL_CORES}"
    fresh_process(HELPERS + script, RUNTIME=old_runtime(kind), **variables)


@pytest.mark.parametrize("how", ["places", "affinity"])
def test_bound_threads_stay_off_the_other_cores(fresh_process, how):
    last = max(os.sched_getaffinity(0))
    start = "os.sched_setaffinity(0, cores)" if how == "affinity" else ""
    places = "threads" if how == "affinity" else f"{{{last}}}"
    fresh_process(f"{HELPERS}cores = {{{last}}}; threads = 1\n{start}{ON_ALL_CORES}", OMP_PLACES=places)


def test_the_thread_limit_holds_even_for_an_argument(fresh_process):
    script = "import betastar; print(len(started_by(lambda: iterate(threads=4))))"
    assert fresh_process(HELPERS + script, OMP_THREAD_LIMIT="2") == "1\n"


def test_a_python_thread_takes_its_workers_with_it(fresh_process):
    script = """
import threading, time
def on_a_thread():
    thread = threading.Thread(target=works_on_threads)
    thread.start()
    thread.join()
signal.alarm(60)
for thread in started_by(on_a_thread):
    while os.path.exists(f"/proc/self/task/{thread}"):
        time.sleep(0.01)
"""
    fresh_process(HELPERS + script)


def test_a_progress_function_may_use_threads_itself():
    table = np.random.default_rng(0).gamma(0.5, size=(4000, 100))
    start = np.random.default_rng(1).dirichlet(np.ones(16), len(table))

    def inner(_):
        raise LookupError(bs.blahut_arimoto(table, 0.01, start, 3, threads=2).relevance)

    with pytest.raises(LookupError) as raised:
        bs.blahut_arimoto(table, 0.01, start, 10**12, threads=2, progress=inner)
    assert raised.value.args[0] == bs.blahut_arimoto(table, 0.01, start, 3, threads=1).relevance
