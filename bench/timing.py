"""Timing, peak memory and Markdown tables for the benchmarks."""

import ctypes
import multiprocessing
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

PAUSE = 0.3  # seconds for the threads of the last job to stop spinning


class Timed(NamedTuple):
    seconds: float
    result: Any


def best_time(job: Callable[[], Any], budget: float = 1.0, pause: float = PAUSE) -> Timed:
    """The shortest of as many runs as start within `budget` seconds, and the result."""
    time.sleep(pause)
    best, end = float("inf"), time.perf_counter() + budget
    while True:
        result = None  # two results at once would double the peak memory
        start = time.perf_counter()
        result = job()
        now = time.perf_counter()
        best = min(best, now - start)
        if now >= end:
            return Timed(best, result)


def race(*jobs: Callable[[], Any], budget: float = 1.0, rounds: int = 4, pause: float = PAUSE) -> list[Timed]:
    """The best time of each job, taking turns, so that a slow spell of a shared machine does not fall on one alone."""
    turns = [[best_time(job, budget / rounds, pause) for job in jobs] for _ in range(rounds)]
    return [min(runs, key=lambda run: run.seconds) for runs in zip(*turns, strict=True)]


def in_child(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function in a forked process, which inherits the inputs made so far and has a peak memory of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def watch_memory() -> Callable[[], int]:
    """Returns a function that gives the most bytes held since, beyond those held now. It needs Linux and glibc."""

    def peak() -> int:
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])

    ctypes.CDLL(None).malloc_trim(0)  # or freed pages would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak()
    return lambda: peak() - before


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{_three_figures(seconds * scale)} {unit}"


def times(ratio: float) -> str:
    return f"{_three_figures(ratio)}×"


def print_table(title: str, note: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints each row as soon as it is measured."""
    print(f"## {title}\n\n{note}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def _three_figures(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
