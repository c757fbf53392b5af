"""Tracing the whole trade-off between rate and relevance."""

from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from .._base.options import checked_options
from .._base.runtime import Progress, Run
from .._data.gaussian import Gaussian
from .._data.joint import as_joint
from .._engine import solvers
from .._engine.search import DEFAULT_MAX_ITER, Search
from .._engine.trace import Trace
from .._results.frontier import Frontier, TableFrontier
from .._results.gaussian import GaussianFrontier
from .._results.solution import TableSolution, warn_if_unfinished
from .._results.threshold import TableThreshold
from . import gaussian
from .solve import warn_if_tishby

# The default resolution as a share of I(X;Y), for tables up to and beyond _SMALL_TABLE stored cells.
_FINE, _COARSE = 1e-4, 1e-3
_SMALL_TABLE = 20_000


@overload
def frontier(joint: Gaussian, *arguments: Any, **options: Any) -> GaussianFrontier: ...
@overload
def frontier(
    joint: Any, betas: ArrayLike | None = None, *, alpha: float = 1.0, clusters: int | None = None,
    resolution: float | None = None, tol: float | None = None, max_iter: int = DEFAULT_MAX_ITER, seed: int | None = 0,
    threads: int | None = None, progress: Progress = None, time_limit: float | None = None, trace: Trace = None,
) -> TableFrontier: ...  # fmt: skip
@checked_options()
def frontier(
    joint: Any,
    betas: ArrayLike | None = None,
    *,
    alpha: float = 1.0,
    clusters: int | None = None,
    resolution: float | None = None,
    tol: float | None = None,
    max_iter: int = DEFAULT_MAX_ITER,
    seed: int | None = 0,
    threads: int | None = None,
    progress: Progress = None,
    time_limit: float | None = None,
    trace: Trace = None,
) -> Frontier:
    """Trace F(r) = max { I(Z;Y) : I(Z;X) ≤ r } from the origin to (H(S), I(X;Y)).

    With `betas` there is one point for each. Without, points are added where the curve bends until straight lines
    between them are within `resolution` bits of it: by default 1e-4 of I(X;Y), or 1e-3 for tables of over 20,000 cells.
    The other options are those of `solve`, for each point; `time_limit` is for the whole call. With `alpha` below 1 the
    points are the corners of the concave hull of relevance against H(Z) − α·H(Z|X).

    >>> curve = frontier([[9, 1], [1, 9]])
    >>> round(curve.relevance_at(0.5), 3), round(curve.knee().rate, 3)
    (0.303, 0.606)
    """
    if betas is not None and resolution is not None:
        raise ValueError("resolution is for the adaptive grid, so it cannot be used with betas")
    grid = np.empty(0) if betas is None else np.asarray(betas)
    warn_if_tishby(grid.max(initial=0))
    if isinstance(joint, Gaussian):
        gaussian.refuse_options(clusters=clusters is not None, alpha=alpha < 1)
        return gaussian.frontier(joint, grid, resolution)
    joint = as_joint(joint, threads)
    search = Search.of(clusters=clusters, tol=tol, max_iter=max_iter, seed=seed)
    if betas is None and resolution is None:
        resolution = joint.mutual_information * (_FINE if len(joint._table.values) <= _SMALL_TABLE else _COARSE)
    with Run("frontier", threads, progress, time_limit) as run:
        threshold, points = solvers.frontier(
            joint, grid, alpha=alpha, resolution=resolution, search=search, run=run, trace=trace
        )
    solutions = tuple(map(TableSolution._of, points))
    warn_if_unfinished(solutions)
    return TableFrontier(solutions, TableThreshold(**threshold), resolution, search)
