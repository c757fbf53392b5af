"""Hard clusterings of the rows that keep as much information about the columns as they can."""

import time
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from .._base.arrays import Floats
from .._base.checks import whole_number
from .._base.options import checked_options
from .._base.runtime import Progress, Run, RunSettings, call_with_threads
from .._data.joint import Joint, as_joint
from .._engine import solvers
from .._engine.blobs import count_blobs
from .._engine.cluster_count import best_count
from .._engine.grouping import Monotone, Rules, best_runs
from .._engine.search import DEFAULT_MAX_ITER, DEFAULT_TOL, Search
from .._results.solution import TableSolution, warn_if_unfinished

type Prior = Literal["table", "uniform"]

_MOST_AGGLOMERATED_ROWS = 50_000


def _clusters(value: Any, name: str) -> int | str:
    if isinstance(value, str) and value == "auto":
        return value
    return whole_number(value, f"{name}, unless it is 'auto'," if isinstance(value, str) else name, 1)


@checked_options(clusters=_clusters)
def cluster(
    joint: Any,
    clusters: int | Literal["auto"],
    *,
    ordered: bool = False,
    symmetric: bool = False,
    min_share: float = 0.0,
    monotone: Monotone = False,
    prior: Prior = "table",
    starts: int | None = None,
    tol: float = DEFAULT_TOL,
    max_iter: int = DEFAULT_MAX_ITER,
    seed: int | None = 0,
    threads: int | None = None,
    progress: Progress = None,
    time_limit: float | None = None,
) -> TableSolution:
    """Part the rows into at most `clusters` clusters with the largest I(Z;Y), by the sequential bottleneck.

    `prior="uniform"` gives each row that is not empty the same p(x), as is usual for documents; the result's `source`
    is then the reweighted joint. `starts` is the number of random starts, by default two or more by the size of the
    table, and `max_iter` limits the passes over the rows. The result has `labels`, and `predict` for new rows. It is
    `certified` where it is exact: for up to 16 distinct rows, and for two columns.

    `clusters="auto"` needs counts, and takes the number that best predicts held-out samples. Unless they are ordered,
    the clusters are then those of `joint.smoothed()`, which is the result's `source`. For a joint of points it takes
    the number of blobs, and the result is the optimum at α = 0 and a β that keeps each blob whole.

    With `ordered`, the clusters are runs of rows, found exactly and numbered in order, and the result has `cuts`. Then
    `symmetric` makes them mirror each other, `min_share` is the least p(z), and `monotone` makes the share of the
    second of two columns `"increasing"`, `"decreasing"` or, with True, either. A row of missing values stays apart.

    >>> cluster([[9, 1], [1, 9], [2, 8], [8, 2]], 3, ordered=True).cuts.tolist()
    [1, 3]
    >>> found = cluster([[9, 1], [8, 2], [2, 8], [1, 9]], 2)
    >>> found.labels.tolist(), found.predict([[1, 5]]).tolist(), found.certified
    ([0, 0, 1, 1], [1], True)
    """
    joint, rules = as_joint(joint, threads), Rules(min_share, monotone, symmetric)
    _check_rules(joint, ordered, rules)
    with Run("cluster", threads, progress, time_limit) as settings:
        deadline = time.monotonic() + settings[2]

        def run() -> RunSettings:
            return *settings[:2], max(deadline - time.monotonic(), 1e-9)

        beta, auto, search = 0.0, clusters == "auto", Search.of(tol=tol, max_iter=max_iter, seed=seed)
        if clusters == "auto" and joint._kernel is not None and not ordered:
            clusters, beta = count_blobs(joint, search.seed, run())
        elif clusters == "auto":
            clusters = best_count(joint, ordered, rules, search, run)
            joint = joint if ordered else joint.smoothed()
        undecided = auto and time.monotonic() > deadline
        joint = with_prior(joint, prior, threads)
        if ordered:
            point = best_runs(joint, clusters, rules, run())
        else:
            search = replace(search, clusters=clusters)
            point = solvers.solve(joint, beta, alpha=0.0, starts=starts, search=search, run=run())
    if undecided:
        point.update({"status": "time_limit", "certified": False})
    elif point["status"] == "cluster_limit":  # which is what was asked for
        point["status"] = "optimal"
    solution = TableSolution(**point)
    warn_if_unfinished([solution])
    return solution


@checked_options()
def agglomerate(joint: Any, *, prior: Prior = "table", threads: int | None = None, progress: Progress = None) -> Floats:
    """Merge the two clusters that lose least I(Z;Y), again and again, and return the tree as a SciPy linkage matrix.

    A merge's height is the information lost so far, in bits, so the last is I(X;Y). Equal and empty rows join at
    height 0. The time grows as the square of the number of distinct rows, of which there may be 50,000.

    >>> agglomerate([[9, 1], [8, 2], [1, 9]]).round(3).tolist()
    [[0.0, 1.0, 0.01, 2.0], [2.0, 3.0, 0.418, 3.0]]
    """
    joint = with_prior(joint, prior, threads)
    if joint.shape[0] < 2:
        raise ValueError("a linkage needs at least two rows, but the table has one")
    if len(joint._table.p_x) > _MOST_AGGLOMERATED_ROWS:
        raise ValueError(
            f"the table has {len(joint._table.p_x):,} distinct rows, and the limit for agglomerate is "
            f"{_MOST_AGGLOMERATED_ROWS:,}; reduce it first, as in agglomerate(cluster(table, 200).joint)"
        )
    if joint._prior_share is not None:
        joint = Joint(joint.table, totals="keep")
    if not joint._plain:
        raise ValueError("agglomerate does not take side information; use cluster, or a frontier with alpha=0")
    with Run("agglomerate", threads, progress, None) as run:
        return solvers.agglomerate(joint, run=run)


def _check_rules(joint: Joint, ordered: bool, rules: Rules) -> None:
    for name, value in rules._asdict().items():
        if value and not ordered:
            raise ValueError(f"{name} is a rule for runs of rows, so it needs ordered=True")
    if ordered and joint._given is not None:
        raise ValueError("ordered clusters cannot take side information; count the joint without given=")
    if rules.monotone and joint.shape[1] != 2:
        raise ValueError(f"monotone needs a table of two columns, but this has {joint.shape[1]:,}")
    if rules.monotone and rules.symmetric:
        raise ValueError("monotone and symmetric cannot be combined")


def with_prior(joint: Any, prior: Prior, threads: int | None = None) -> Joint:
    given = as_joint(joint, threads)
    if prior == "table":
        return given
    state = given.__getstate__()
    channel, row_class, _ = state["_table"]
    uniform = Joint.__new__(Joint)
    state["_table"] = channel, row_class, (row_class >= 0) / np.sum(row_class >= 0)
    call_with_threads(lambda: uniform.__setstate__(state), threads)
    if given.targets:
        uniform._targets = {name: with_prior(target, prior, threads) for name, target in given.targets.items()}
    return uniform
