"""Running a user's trainings, one after another or on an executor."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from typing import Any, TypeVar

Result = TypeVar("Result")


def run_each(
    train: Callable[[float], Result], betas: Sequence[float], executor: Executor | None
) -> Iterator[tuple[float, Result]]:
    """Yield each β with its result as it finishes. A failure is raised after the other results are delivered."""
    if executor is None:
        yield from ((beta, train(beta)) for beta in betas)
        return
    futures = {executor.submit(train, beta): beta for beta in betas}
    try:
        yield from ((futures[done], done.result()) for done in as_completed(futures) if done.exception() is None)
        for future in futures:
            future.result()
    finally:
        for future in futures:
            future.cancel()


def rate_and_relevance(result: Any) -> tuple[float, float]:
    try:
        if hasattr(result, "rate"):
            result = result.rate, result.relevance
        elif isinstance(result, Mapping):
            result = result["rate"], result["relevance"]
        rate, relevance = (float(value.item() if hasattr(value, "item") else value) for value in result)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        message = f"train must return (rate, relevance) in bits, or something with those two names, not {result!r}"
        raise TypeError(message) from error
    return rate, relevance
