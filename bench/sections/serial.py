"""How much of a large call only one thread can do, from a `perf` profile."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import betastar as bs
from timing import print_table, times

from .inputs import table_of
from .sizes import CALLS, SCALED

PROFILED = ["beta_star", "solve at 0.5 β*, 64 clusters"]


def serial(options: Namespace) -> None:
    note = (
        "Two threads run under `perf`, and spin when idle. Every sample in which the second is idle counts as serial "
        "work, uneven shares included. The last column is Amdahl's law, and leaves out memory bandwidth."
    )
    header = ["Table", "Call", "Second thread idle", "Serial share of one thread's time", "Limit on 32 cores"]
    print_table("Serial share", note, header, _rows(options) if shutil.which("perf") else [("needs `perf`",)])


def _rows(options: Namespace) -> Iterator[tuple[object, ...]]:
    for index, spec in enumerate(SCALED):
        for call, (idle, _) in zip(PROFILED, profile(index, options.quick), strict=True):
            share = idle / (2 - idle)
            yield spec.sized(options), call, f"{idle:.1%}", f"{share:.1%}", times(1 / (share + (1 - share) / 32))


def profile(index: int, quick: bool) -> Iterator[tuple[float, Counter[str]]]:
    """For each call, the share of its time with the second thread idle, and what the first was doing meanwhile."""
    settings = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "active", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        record = ["perf", "record", "-q", "-e", "cpu-clock", "-k", "monotonic", "-F", "2000", "-o", f"{folder}/samples"]
        job = [sys.executable, "-m", __name__, str(index), str(int(quick))]
        spans = subprocess.check_output([*record, *job], env=os.environ | settings, cwd=Path(__file__).parents[1])
        script = ["perf", "script", "-i", f"{folder}/samples", "-F", "tid,time,ip,sym,dso"]
        samples = [line.split(None, 3) for line in subprocess.check_output(script, text=True).splitlines()]
    first = samples[0][0]
    for span in spans.splitlines():
        start, end = map(float, span.split())
        idle: Counter[str] = Counter()
        doing, total = "", 0
        for thread, moment, _, place in samples:
            if start <= float(moment.rstrip(":")) <= end:
                doing = place if thread == first else doing
                total += thread == first
                idle[doing] += thread != first and "omp" in place.rpartition("/")[2]
        yield idle.total() / max(total, 1), idle


def _run_calls(index: int, quick: bool) -> None:
    joint = bs.Joint(table_of(SCALED[index].sized(Namespace(quick=quick))))
    critical = bs.beta_star(joint).value
    for call in PROFILED:
        start = time.monotonic()
        CALLS[call](joint, critical)
        print(start, time.monotonic())


if __name__ == "__main__":
    _run_calls(int(sys.argv[1]), sys.argv[2] == "1")
