"""Independent tasks on threads or on any executor, with the results in order."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TypeVar

from ._runtime import Progress, Run

_Outcome = TypeVar("_Outcome")


def run_tasks(
    tasks: Sequence[Callable[[], _Outcome]],
    label: str,
    *,
    threads: int | None = None,
    progress: Progress = None,
    executor: Executor | None = None,
) -> list[_Outcome]:
    """Call each task, on `executor` if there is one and otherwise on `threads` threads.

    A task must pickle and carry its own seed, so that where it runs does not change its result. An error or an
    interrupt cancels the tasks that have not started. The caller's executor is left open.
    """
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise TypeError(f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}")
    with Run(label, threads, progress, None) as (workers, report, _), contextlib.ExitStack() as cleanup:
        if executor is None and min(workers, len(tasks)) > 1:
            executor = cleanup.enter_context(ThreadPoolExecutor(workers))
        if executor is not None:
            futures = []
            for task in tasks:
                futures.append(executor.submit(task))
                cleanup.callback(futures[-1].cancel)
            tasks = [future.result for future in futures]
        outcomes = []
        for task in tasks:
            outcomes.append(task())
            if report is not None:
                report(len(outcomes) / len(tasks))
    return outcomes
