"""How a native call runs: its threads, its progress bar and its time limit."""

from __future__ import annotations

import functools
import importlib.util
import math
import os
import sys
from collections.abc import Callable
from typing import Any

from ._checks import optional_import, positive_number, whole_number
from ._native import VARIANT, available_variants, core

Progress = bool | Callable[[float], None] | None
RunSettings = tuple[int, Callable[[float], None] | None, float]

_MOST_THREADS = 256
_BAR_DELAY = 1.0  # seconds


@functools.cache
def _container_cpus() -> int:
    """The CPU quota of a Linux container, rounded up; OpenMP does not read it."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            fields = []
            for name in files:
                with open(f"/sys/fs/cgroup/{name}", encoding="ascii") as file:
                    fields += file.read().split()
            quota, period = map(int, fields)
        except (OSError, ValueError):
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return _MOST_THREADS


def thread_count(threads: int | None = None) -> int:
    """The argument, else OMP_NUM_THREADS or threadpoolctl's limit, else what affinity and the container allow."""
    if threads is not None:
        return min(whole_number(threads, "threads", 1), _MOST_THREADS)
    count = min(core.openmp_threads(), _MOST_THREADS)
    if count == 1 or "OMP_NUM_THREADS" in os.environ:
        return count
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else count
    return min(count, allowed, _container_cpus())


def default_run() -> RunSettings:
    """The settings for a short call that has no options of its own."""
    return thread_count(), None, math.inf


class Run:
    """A context manager that gives the settings for a native call, and closes its progress bar.

    `progress` is True for a bar, False for none, None for a bar on long runs in a terminal or notebook, or a function
    that gets the share of the job that is done (negative when that is unknown).
    """

    def __init__(self, label: str, threads: int | None, progress: Progress, time_limit: float | None) -> None:
        self._label = label
        self._bar: Any = None
        self._progress = progress
        if progress is True:
            optional_import("tqdm", "progress", "a progress bar")
        limit = math.inf if time_limit is None else positive_number(time_limit, "time_limit", allow_infinity=True)
        self._settings = thread_count(threads), limit

    def __enter__(self) -> RunSettings:
        threads, limit = self._settings
        return threads, self._progress if callable(self._progress) else self.report, limit

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def report(self, done: float) -> None:
        if self._progress is None:
            watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
            self._progress = watched and importlib.util.find_spec("tqdm") is not None
        if not self._progress:
            return
        if self._bar is None:
            from tqdm import tqdm

            # The subclass leaves no monitor thread behind, and does not change tqdm for anyone else.
            bar = type("Bar", (tqdm,), {"monitor_interval": 0})
            self._bar = bar(desc=self._label, total=1.0, leave=False, delay=_BAR_DELAY, miniters=0)
        self._bar.bar_format = "{desc}: {elapsed}" if done < 0 else "{l_bar}{bar}| {elapsed}"
        self._bar.update(max(min(done, 1.0) - self._bar.n, 0.0))


def config() -> dict[str, Any]:
    """The version, instruction set and threads that this process uses."""
    from . import __version__

    return {
        "version": __version__,
        "instruction_set": VARIANT,
        "available_instruction_sets": available_variants(),
        "openmp": core.openmp,
        "threads": thread_count() if core.openmp else 1,
        "eigen": core.eigen_version,
    }


def show_config() -> None:
    """Print `config()`."""
    for name, value in config().items():
        print(f"{name.replace('_', ' ')}: {', '.join(value) if isinstance(value, list) else value}")
