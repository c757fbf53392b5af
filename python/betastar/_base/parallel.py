"""Independent tasks on threads or on any executor, with the results in order."""

import contextlib
import threading
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from functools import partial
from typing import NoReturn

from .affinity import unbind_thread
from .options import check_executor
from .runtime import Progress, Run, run_as_task


def _raise(error: Exception) -> NoReturn:
    raise error


def run_tasks[Outcome](
    tasks: Sequence[Callable[[], Outcome]],
    label: str,
    *,
    threads: int | None = None,
    progress: Progress = None,
    executor: Executor | None = None,
    on_error: Callable[[Exception], Outcome] = _raise,
) -> list[Outcome]:
    """Call each task, on `executor` if there is one and otherwise on `threads` threads.

    A task must pickle and carry its own seed, so that where it runs does not change its result. Tasks that run side by
    side get one thread each by default. `on_error` gives the outcome of a task that failed, or raises. Raising, or an
    interrupt, cancels the tasks that have not started and stops the native calls of those in this process. The
    caller's executor is left open.
    """
    with Run(label, threads, progress, None) as (workers, report, _), contextlib.ExitStack() as cleanup:
        if executor is None and min(workers, len(tasks)) > 1:
            executor = cleanup.enter_context(ThreadPoolExecutor(workers, initializer=unbind_thread))
        finishes: list[Callable[[], Outcome]]
        if executor is None:
            finishes = [partial(run_as_task, task, workers) for task in tasks]
        else:
            finishes = list(cleanup.enter_context(_submitted(tasks, executor)).values())
        outcomes = []
        for finish in finishes:
            try:
                outcomes.append(finish())
            except Exception as error:
                outcomes.append(on_error(error))
            if report is not None:
                report(len(outcomes) / len(tasks))
    return outcomes


def run_each[Input, Outcome](
    function: Callable[[Input], Outcome], inputs: Sequence[Input], executor: Executor | None
) -> Generator[tuple[Input, Outcome]]:
    """Yield each input with its result as it finishes. A failure is raised after the other results are delivered."""
    if executor is None:
        yield from ((one, function(one)) for one in inputs)
        return
    with _submitted([partial(function, one) for one in inputs], executor) as finishes:
        input_of = dict(zip(finishes, inputs, strict=True))
        failures = {}
        for done in as_completed(finishes):
            try:
                outcome = finishes[done]()
            except Exception as error:
                failures[done] = error
            else:
                yield input_of[done], outcome
        if failures:
            raise next(failures[future] for future in finishes if future in failures)


@contextlib.contextmanager
def _submitted[Outcome](
    tasks: Sequence[Callable[[], Outcome]], executor: Executor
) -> Iterator[dict[Future[Outcome], Callable[[], Outcome]]]:
    """Each task's future, in order, with a function that waits for its result.

    Leaving cancels the tasks that wait, and stops those that run in this process.
    """
    check_executor(executor)
    abandoned = threading.Event() if isinstance(executor, ThreadPoolExecutor) else None
    futures: list[Future[Outcome]] = []

    def submit(task: Callable[[], Outcome]) -> Future[Outcome]:
        try:
            futures.append(executor.submit(run_as_task, task, 1, abandoned))
        except Exception as error:
            futures.append(Future())
            futures[-1].set_exception(error)
        return futures[-1]

    def finish(task: Callable[[], Outcome], future: Future[Outcome]) -> Outcome:
        return (submit(task) if _is_lost_result(future.exception()) else future).result()

    try:
        yield {(future := submit(task)): partial(finish, task, future) for task in tasks}
    finally:
        for future in futures:
            future.cancel()
        if abandoned is not None:
            abandoned.set()


def _is_lost_result(error: BaseException | None) -> bool:
    """If a worker dies just as its result arrives, Dask's executor fails to unpack that result as an exception."""
    if not isinstance(error, ValueError | TypeError | AttributeError):
        return False
    modules = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return modules[-1:] == ["distributed.cfexecutor"]
