import asyncio
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import pytest

from betastar._base.parallel import run_each, run_tasks


@pytest.mark.parametrize("threads", [1, 3])
def test_results_keep_the_order_of_the_tasks_and_progress_reaches_one(threads):
    def late(number):
        time.sleep(0.002 * (4 - number))
        return number

    shares = []
    tasks = [partial(late, number) for number in range(4)]
    assert run_tasks(tasks, "test", threads=threads, progress=shares.append) == [0, 1, 2, 3]
    assert shares == [0.25, 0.5, 0.75, 1]


def test_an_error_cancels_the_waiting_tasks_and_leaves_the_executor_open():
    started = []
    tasks = [partial(int, "x"), partial(time.sleep, 0.3), partial(started.append, 1)]
    with ThreadPoolExecutor(1) as executor:
        with pytest.raises(ValueError, match="invalid literal"):
            run_tasks(tasks, "test", executor=executor)
        assert executor.submit(int, "3").result() == 3
    assert not started


def test_what_is_not_an_executor_is_refused():
    with pytest.raises(TypeError, match="executor must be"):
        run_tasks([int], "test", executor=4)


class LosingExecutor(Executor):
    """Delivers outcomes with Dask's own code. The worker of the first task dies just as its result arrives."""

    def __init__(self):
        self.cascade = pytest.importorskip("distributed.cfexecutor")._cascade_future
        self.submitted = 0

    def submit(self, function, *arguments):
        self.submitted += 1
        try:
            status, outcome = "lost" if self.submitted == 1 else "finished", function(*arguments)
        except ValueError as error:
            status, outcome = "error", (type(error), error, error.__traceback__)
        remote = SimpleNamespace(status=status, _result=lambda raiseit: asyncio.sleep(0, outcome))

        async def deliver():
            await self.cascade(remote, future)

        future = Future()
        asyncio.run(deliver())
        return future


@pytest.mark.parametrize("result", [7, [1, 2], [1, 2, 3]])
def test_a_result_that_dask_loses_is_computed_again_and_a_failed_task_is_not(result):
    executor = LosingExecutor()
    found, error = run_tasks([lambda: result, partial(int, "x")], "test", executor=executor, on_error=str)
    assert (found, executor.submitted) == (result, 3)
    assert "invalid literal" in error
    assert dict(run_each(lambda _: result, "ab", LosingExecutor())) == {"a": result, "b": result}
