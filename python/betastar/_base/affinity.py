"""The cores that this process may use when OpenMP is asked to bind its threads.

As it loads, each copy of GCC's OpenMP runtime then binds the loading thread to the first of its places. That thread's
affinity no longer tells what the process may use, and threads and runtimes that start from it see one place only.
"""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
lazy import ctypes

_BINDS = sys.platform == "linux" and any(map(os.environ.get, ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")))


def allowed_cores() -> set[int]:
    """This thread's affinity, as it would be without OpenMP's binding. It is empty where the system does not tell."""
    own = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
    if not _places():
        return own
    return worker_cores() if own == _places()[0] else (own & worker_cores() or own)


def worker_cores() -> set[int]:
    """The cores of all OpenMP's places, or none if it binds nothing."""
    return set().union(*_places())


def unbind_thread() -> None:
    """Let this thread run on all the allowed cores."""
    if _places():
        os.sched_setaffinity(0, allowed_cores())


@contextlib.contextmanager
def loading_openmp() -> Iterator[None]:
    """A runtime that loads in here sees all the allowed cores, and leaves this thread's affinity as it was."""
    with contextlib.ExitStack() as afterwards:
        if _BINDS:
            afterwards.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
            afterwards.callback(_places.cache_clear)
            unbind_thread()
        yield


@functools.cache
def _places() -> list[set[int]]:
    """The places of the loaded runtime that saw the most cores."""
    if not _BINDS:
        return []
    found: list[list[set[int]]] = [[]]
    with contextlib.suppress(OSError):
        mapped = os.fsdecode(Path("/proc/self/maps").read_bytes())
        found += map(_places_of, set(re.findall(r" (/.*/libgomp[^/\n]*)$", mapped, re.MULTILINE)))
    return max(found, key=lambda places: len(set().union(*places)))


def _places_of(path: str) -> list[set[int]]:
    places = []
    with contextlib.suppress(OSError, AttributeError):  # it has been deleted, or is older than GCC 6
        runtime = ctypes.CDLL(path, os.RTLD_NOLOAD)
        for place in range(runtime.omp_get_num_places()):
            cores = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
            runtime.omp_get_place_proc_ids(place, cores)
            places.append(set(cores))
    return places
