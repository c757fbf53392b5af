"""One call for many tables."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, overload
lazy from concurrent.futures import Executor

from .._base.checks import warn
from .._base.options import checked_options
from .._base.parallel import run_tasks
from .._base.runtime import Progress, thread_count
from .batches import Batch, batch_of, is_small, without_default_proof

_LARGEST_BATCH = 256  # tables
_BATCHES_PER_THREAD = 8  # so that the threads finish together


@overload
def map_tables[Result, Name](  # type: ignore[overload-overlap]
    function: Callable[[Any], Result],
    tables: Mapping[Name, Any],
    *,
    executor: Executor | None = None,
    threads: int | None = None,
    progress: Progress = None,
) -> dict[Name, Result | Exception]: ...


@overload
def map_tables[Result](
    function: Callable[[Any], Result],
    tables: Iterable[Any],
    *,
    executor: Executor | None = None,
    threads: int | None = None,
    progress: Progress = None,
) -> list[Result | Exception]: ...


@checked_options()
def map_tables(
    function: Callable[[Any], Any],
    tables: Iterable[Any],
    *,
    executor: Executor | None = None,
    threads: int | None = None,
    progress: Progress = None,
) -> Any:
    """Call `function` on each table, on `executor` if there is one and otherwise on `threads` threads.

    The results equal those of a plain loop: a list in the order of `tables`, or a dict if that is a mapping. A table
    that fails has its exception in place of a result, and one warning counts them. Give `function` its options with
    `functools.partial`. It may take anything, such as the name of a file that it reads on the worker.

    `beta_star` and `solve` take small tables in batches, and `beta_star` has `certify=False` unless you say otherwise.

    >>> from betastar import beta_star
    >>> found = map_tables(beta_star, {"clear": [[9, 1], [1, 9]], "noisy": [[6, 4], [4, 6]]})
    >>> {name: round(threshold.value, 6) for name, threshold in found.items()}
    {'clear': 0.64, 'noisy': 0.04}
    """
    if not callable(function):
        raise TypeError(f"function must be callable, such as betastar.beta_star, not {type(function).__name__}")
    if isinstance(tables, str | bytes) or getattr(tables, "ndim", None) == 2 or not isinstance(tables, Iterable):
        raise TypeError(f"tables must be a list or dict of tables, not one {type(tables).__name__}")
    named = dict(tables if isinstance(tables, Mapping) else enumerate(tables))
    function = without_default_proof(function)
    batch = None if executor else batch_of(function)
    run = partial(run_tasks, label="tables", threads=threads, progress=progress, executor=executor, on_error=_itself)
    if batch is None:
        outcomes = run([partial(function, table) for table in named.values()])
    else:
        parts = _parts(list(named.values()), thread_count(threads))
        outcomes = list(itertools.chain(*run([partial(_together, function, batch, part) for part in parts])))
    results = dict(zip(named, outcomes, strict=True))
    failed = [name for name, result in results.items() if isinstance(result, Exception)]
    if failed:
        error = results[failed[0]]
        warn(
            f"{len(failed):,} of {len(results):,} tables failed, and each has its exception in place of a result. "
            f"The first is tables[{failed[0]!r}]: {type(error).__name__}: {error}",
            RuntimeWarning,
        )
    return results if isinstance(tables, Mapping) else outcomes


def _itself(error: Exception) -> Any:
    return error


def _parts(tables: list[Any], threads: int) -> Iterator[list[Any]]:
    """Runs of small tables, and each other table alone."""
    longest = min(1 + len(tables) // (_BATCHES_PER_THREAD * threads), _LARGEST_BATCH)
    for small, run in itertools.groupby(tables, is_small):
        while part := list(itertools.islice(run, longest if small else 1)):
            yield part


def _together(function: Callable[[Any], Any], batch: Batch, tables: list[Any]) -> list[Any]:
    """Each table's result or exception. The single call takes what the batch leaves, and warns or raises as usual."""
    outcomes: list[Any] = [None] * len(tables)
    if len(tables) > 1:
        with contextlib.suppress(Exception):
            outcomes = batch(tables)
    for place, table in enumerate(tables):
        if outcomes[place] is None:
            try:
                outcomes[place] = function(table)
            except Exception as error:
                outcomes[place] = error
    return outcomes
