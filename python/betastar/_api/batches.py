"""β* or the optimum of many small tables, in one call to the core."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._base.checks import seed_number
from .._base.options import OPTIONS
from .._data.joint import Joint
from .._engine import solvers
from .._engine.search import Search
from .._results.solution import TableSolution
from .._results.threshold import TableThreshold
from .solve import one_goal, solve
from .threshold import beta_star

type Function = Callable[[Any], Any]
# Gives each table's result, or None where only the single call can tell what went wrong.
type Batch = Callable[[list[Any]], list[Any]]

_MOST_CELLS = 1000  # beside a larger table's search, the cost of a call is under a tenth


def without_default_proof(function: Function) -> Function:
    """On a small table, the proof that `beta_star` tries by default can double the time."""
    call, options = _unwrapped(function)
    return partial(function, certify=False) if call is beta_star and options.get("certify") is None else function  # type: ignore[call-arg]


def batch_of(function: Function) -> Batch | None:
    """What `function` does, for a list of tables; or None unless it is `beta_star` or `solve` with plain options."""
    call, given = _unwrapped(function)
    if call is not beta_star and call is not solve:
        return None
    batch = _thresholds if call is beta_star else _solutions
    defaults = {name: parameter.default for name, parameter in inspect.signature(call).parameters.items()}
    options = {name: defaults[name] for name in list(inspect.signature(batch).parameters)[1:]}
    try:
        options |= {name: OPTIONS[name](value, name) for name, value in given.items() if value is not defaults[name]}
    except KeyError, ValueError:
        return None
    return partial(batch, **options) if len(options) < len(inspect.signature(batch).parameters) else None


def is_small(table: Any) -> bool:
    """Whether this is a small table in a form that the core can read, and that comes with no remark."""
    if type(table) is list:
        return bool(table) and type(table[0]) is list and len(table) * len(table[0]) <= _MOST_CELLS
    if type(table) is Joint:
        return table.shape[0] * table.shape[1] <= _MOST_CELLS
    return type(table) is np.ndarray and table.size <= _MOST_CELLS


def _unwrapped(function: Function) -> tuple[Function, dict[str, Any]]:
    return (function.func, function.keywords) if type(function) is partial and not function.args else (function, {})


def _thresholds(
    tables: list[Any], *, method: str, alpha: float, certify: bool, tol: float, max_iter: int, seed: int | None
) -> list[TableThreshold | None]:
    effort = solvers.Effort.FULL if certify else solvers.Effort.GENERAL
    each = solvers.threshold_of_each(
        tables, alpha=alpha, method=method, effort=effort, tol=tol, max_iter=max_iter, seed=seed_number(seed)
    )
    return [TableThreshold._of(found) if found and found["converged"] else None for found in each]


def _solutions(
    tables: list[Any], *, beta: float | None, rate: float | None, relevance: float | None, tishby_beta: float | None,
    alpha: float, clusters: int | None, tol: float, max_iter: int, seed: int | None,
) -> list[TableSolution | None]:  # fmt: skip
    goal, amount = one_goal(beta=beta, rate=rate, relevance=relevance, tishby_beta=tishby_beta)
    search = Search.of(clusters=clusters, tol=tol, max_iter=max_iter, seed=seed)
    each = solvers.solve_each(tables, goal, amount, alpha=alpha, search=search)
    found = [None if draft is None else TableSolution._of(draft) for draft in each]
    return [one if one and one.converged and one.relevance >= (relevance or 0) else None for one in found]
