"""How a native call runs: its threads, its progress bar and its time limit."""

import importlib.util
import math
import os
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

lazy from tqdm import tqdm

from .checks import optional_import, whole_number
from .limits import startable_threads, usable_cpus
from .native import VARIANT, available_variants, core
from .version import VERSION

type Progress = bool | Callable[[float], None] | None
type RunSettings = tuple[int, Callable[[float], None] | None, float]

_MOST_THREADS = 256
_BAR_DELAY = 1.0  # seconds


_default_threads: ContextVar[int | None] = ContextVar("default_threads", default=None)
# Set inside one of many tasks. Only the main thread hears Ctrl-C, and it tells the others through this event.
_task_abandoned: ContextVar[threading.Event | None] = ContextVar("task_abandoned", default=None)


def thread_count(threads: int | None = None) -> int:
    """The argument, else OMP_NUM_THREADS or threadpoolctl's limit, else what affinity and the container allow."""
    count = _default_threads.get() if threads is None else whole_number(threads, "threads", 1)
    return startable_threads(min(count or _threads_of_process(), _MOST_THREADS))


def _threads_of_process() -> int:
    count = core.openmp_threads()
    if count == 1:
        return 1
    # OpenMP reads the variable only when it is loaded.
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(min(count, (asked.isdecimal() and int(asked)) or usable_cpus()))


def default_run(threads: int | None = None) -> RunSettings:
    """The settings for a call that has no progress bar or time limit."""
    return thread_count(threads), stop_if_abandoned if _task_abandoned.get() else None, math.inf


def call_with_threads[Result](function: Callable[[], Result], threads: int | None) -> Result:
    """Call `function` with this default for the native calls that it makes."""
    token = _default_threads.set(_default_threads.get() if threads is None else thread_count(threads))
    try:
        return function()
    finally:
        _default_threads.reset(token)


def run_as_task[Result](task: Callable[[], Result], threads: int, abandoned: threading.Event | None = None) -> Result:
    """Call one of many tasks. Its native calls default to `threads` and no bar, and stop once it is `abandoned`."""
    token = _task_abandoned.set(abandoned or _task_abandoned.get() or threading.Event())
    try:
        return call_with_threads(task, threads)
    finally:
        _task_abandoned.reset(token)


def stop_if_abandoned(_: float) -> None:
    abandoned = _task_abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise KeyboardInterrupt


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
        self._settings = thread_count(threads), math.inf if time_limit is None else time_limit

    def __enter__(self) -> RunSettings:
        threads, limit = self._settings
        return threads, self.report, limit

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def report(self, done: float) -> None:
        stop_if_abandoned(done)
        if callable(self._progress):
            self._progress(done)
            return
        if self._progress is None and _task_abandoned.get() is None:
            watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
            self._progress = watched and importlib.util.find_spec("tqdm") is not None
        if not self._progress:
            return
        if self._bar is None:
            # The subclass leaves no monitor thread behind, and does not change tqdm for anyone else.
            bar = type("Bar", (tqdm,), {"monitor_interval": 0})
            self._bar = bar(desc=self._label, total=1.0, leave=False, delay=_BAR_DELAY, miniters=0)
        self._bar.bar_format = "{desc}: {elapsed}" if done < 0 else "{l_bar}{bar}| {elapsed}"
        self._bar.update(max(min(done, 1.0) - self._bar.n, 0.0))


def config() -> dict[str, Any]:
    """The version, instruction set and threads that this process uses."""
    return {
        "version": VERSION,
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
