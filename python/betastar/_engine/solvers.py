"""The core's solvers, with named options. Information goes in and comes out in bits."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any, TypedDict, cast

import numpy as np
lazy from scipy.sparse import csr_array

from .._base.arrays import Floats, Labels, Matrix, as_matrix, as_scipy, is_sparse
from .._base.checks import LN2, require_memory
from .._base.limits import memory_room
from .._base.native import core
from .._base.runtime import RunSettings, default_run
from .._data.joint import Joint
from .encodings import Encoding, Explicit, Partition, Softmax, Sparse, from_native, one_hot
from .search import Search, dense_capacity
from .trace import Trace

if TYPE_CHECKING:
    from .._results.solution import TableSolution

_PROVED_WITHIN = 1e-8
_PROVED_BY_BOXES_WITHIN = 1e-4
_LARGEST_DENSE_WITNESS = 1 << 24  # cells
_SMALLEST_PLAIN_BETA = 1e-12
_MOST_STARTS = 100_000  # each is held until its turn
_LEAST_POINTS = 20_000  # that an adaptive grid may try, however low max_iter is

# The encoding of a solution for the same table, or any q(z|x) over its rows.
type Start = Encoding | Matrix


# The fields of a result without those that take time to make. In their place is what `source_of`, `encoding_of` or
# `rows_of` makes them from.
type Draft = dict[str, Any]


class Effort(IntEnum):
    """How hard to work on the upper bound on β*, as the core's `ProofEffort`."""

    GENERAL = 0
    QUICK = 1
    PATIENT = 2
    FULL = 3


class Point(TypedDict):
    """The fields of a solution."""

    source: Joint
    encoding: Encoding
    beta: float
    alpha: float
    rate: float
    relevance: float
    entropy: float
    gap: float
    certified: bool
    status: str
    iterations: int
    tol: float


class Critical(TypedDict):
    """The fields of a threshold."""

    value: float
    upper: float
    certified: bool
    max_correlation_sq: float
    witness: Any
    converged: bool
    method: str
    x_labels: Labels
    p_x: Floats
    alpha: float
    starts: int
    local_starts: int
    peaks: int
    hits: int


def threshold(
    joint: Joint,
    *,
    alpha: float,
    method: str,
    effort: Effort,
    starts: int | None,
    tol: float,
    max_iter: int,
    seed: int,
    run: RunSettings,
) -> Critical:
    if alpha == 1 and (starts or 0) > _MOST_STARTS:
        raise ValueError(f"starts is {starts:,}, and the limit for β* is {_MOST_STARTS:,}; try other seeds instead")
    # At α = 1 the search holds no clusters, so it needs no check of memory.
    standard = core.Options(starts=starts or 0, seed=seed)
    options = standard if alpha == 1 else Search.of(seed=seed).native(joint, alpha, starts)
    found = core.threshold(joint._table, options, run, method=method, tolerance=tol, max_iter=max_iter, effort=effort)
    return _critical(found, joint, alpha, method, effort != Effort.GENERAL and alpha == 1)


def unproved_threshold(
    joint: Joint, *, tol: float = 1e-10, max_iter: int = 2000, starts: int = 0, threads: int | None = None
) -> tuple[float, Floats]:
    """β* without its upper bound, and r(x) / p(x) − 1 for its witness r, which is 0 at an empty row."""
    table = joint._table
    options, run = core.Options(starts=starts), default_run(threads)
    found = core.threshold(table, options, run, tolerance=tol, max_iter=max_iter, prove=False)
    return found["value"], (found["witness"] / table.p_x - 1)[table.row_class] * (table.row_class >= 0)


def solve(
    joint: Joint,
    beta: float,
    *,
    alpha: float,
    search: Search,
    run: RunSettings,
    start: Start | None = None,
    starts: int | None = None,
    trace: Trace = None,
) -> Point:
    """The optimum at `beta`. `starts` is the number of random partitions that a search with α below 1 tries."""
    options = search.native(joint, alpha, starts, trace)
    initial = None if start is None else _initial(start, joint, beta, alpha, search, run).native(joint)
    return _point(core.solve(joint._table, options, run, beta=beta, start=initial), joint, alpha)


def solve_near(joint: Joint, beta: float, neighbour: Encoding, *, alpha: float, search: Search) -> Point:
    """The optimum at `beta`, from the optimum at another β."""
    options = search.native(joint, alpha)
    return _point(
        core.solve(joint._table, options, default_run(), beta=beta, start=neighbour.native(joint)), joint, alpha
    )


def solve_for(
    joint: Joint, goal: str, amount: float, *, alpha: float, search: Search, run: RunSettings, trace: Trace = None
) -> Point:
    """The optimum whose `goal`, which is "rate" or "relevance", is `amount`."""
    options = search.native(joint, alpha, trace=trace)
    found = core.solve_for(joint._table, options, run, by_rate=goal == "rate", amount=amount * LN2)
    return _point(found, joint, alpha)


def frontier(
    joint: Joint,
    betas: Floats,
    *,
    alpha: float,
    search: Search,
    run: RunSettings,
    resolution: float | None = None,
    trace: Trace = None,
) -> tuple[Critical, list[Draft]]:
    """One point for each β, or if there are none an adaptive grid to `resolution`."""
    options = search.native(joint, alpha, trace=trace)
    # A point is a state, or a label for each row in the core and again in Python.
    state = core.dense_clusters(joint._table, options) * len(joint._columns) if alpha > 0 else 0
    point_bytes = 8 * max(state, joint.shape[0] if alpha < 1 else 0)
    require_memory(len(betas) * point_bytes, f"a frontier of {len(betas):,} points")
    most = int(min(max(search.max_iter, _LEAST_POINTS), math.inf if len(betas) else memory_room()[0] / point_bytes))
    nats = (resolution or 0) * LN2
    found, points = core.frontier(joint._table, options, run, betas=betas, resolution=nats, most_points=most)
    return _critical(found, joint, alpha), [_draft(point, joint, alpha) for point in points]


def transitions(
    points: Sequence[TableSolution], *, precision: float, search: Search, run: RunSettings
) -> list[tuple[float, int, int, bool]]:
    """Each β at which the number of clusters changes, and that number above and below, from a frontier's points."""
    joint, alpha = points[0].source, points[0].alpha
    known = [_native_point(point) for point in points]
    return core.transitions(joint._table, search.native(joint, alpha), run, points=known, precision=precision)


def fit(
    points: Sequence[TableSolution], places: Floats, *, critical: float, search: Search, run: RunSettings
) -> tuple[list[Draft], Floats]:
    """For each row of rate, relevance and entropy: the optimum at its fitted β on the frontier with these points, and
    a row with its efficiency loss, rate gap and relevance gap."""
    joint, alpha = points[0].source, points[0].alpha
    known, options = [_native_point(point) for point in points], search.native(joint, alpha)
    optima, gaps = core.fit(joint._table, options, run, points=known, critical=critical, encoders=places * LN2)
    return [_draft(found, joint, alpha) for found in optima], gaps / LN2


def threshold_of_each(
    tables: list[Any], *, alpha: float, method: str, effort: Effort, tol: float, max_iter: int, seed: int
) -> list[Draft | None]:
    """The same as `threshold`, for tables too small to need a check of memory. One that the core refuses gives None."""
    joints, native = _joints_among(tables)
    options = Search.of(seed=seed).unchecked(alpha)
    each = core.thresholds(
        native, options, default_run(), method=method, tolerance=tol, max_iter=max_iter, effort=effort
    )
    within = _PROVED_BY_BOXES_WITHIN if effort != Effort.GENERAL and alpha == 1 else _PROVED_WITHIN
    drafts = [found and _critical_draft(found, alpha, method, within) for found in each]
    for place, joint in joints.items():
        drafts[place] |= {"x_labels": joint.x_labels} if alpha == 1 else {"source": joint}
    return drafts


def solve_each(tables: list[Any], goal: str, amount: float, *, alpha: float, search: Search) -> list[Draft | None]:
    """The same as `solve` or `solve_for`, for such tables."""
    joints, native = _joints_among(tables)
    nats = amount * (1 if goal == "beta" else LN2)
    each = core.solve_each(native, search.unchecked(alpha), default_run(), goal=goal, amount=nats)
    return [found and _draft(found, joints.get(place), alpha) for place, found in enumerate(each)]


def source_of(draft: Draft) -> Joint:
    source: Joint = draft["source"] if "source" in draft else Joint._of_held(draft["_table"])
    return source


def encoding_of(draft: Draft, source: Joint) -> Encoding:
    return from_native(draft["_encoder"].unpack(), source)


def stacked_width(draft: Draft) -> int:
    """The clusters of its encoder, or 0 if that is of a kind that `stacked_encoders` does not take."""
    held: core.HeldEncoder = draft["_encoder"]
    return held.stacked_width()


def stacked_encoders(drafts: list[Draft], source: Joint) -> Floats:
    """Each q(z|x), padded with unused clusters. It may give an empty row any cluster."""
    stack = core.encode_each(source._table, [draft["_encoder"] for draft in drafts], default_run())
    return stack.reshape(len(drafts), source.shape[0], -1)


def rows_of(draft: Draft) -> dict[str, Any]:
    """The fields of a batch's threshold that have an entry for each row."""
    if draft["alpha"] < 1:
        return _row_fields(draft["_witness"], source_of(draft), draft["alpha"])
    witness, p_x = np.frombuffer(draft["_witness"]).reshape(2, -1)
    return {"witness": witness, "p_x": p_x, "x_labels": range(len(p_x))}


def _joints_among(tables: list[Any]) -> tuple[dict[int, Joint], list[Any]]:
    """The joints by their places, and the tables with the core's in those places."""
    joints = {place: table for place, table in enumerate(tables) if type(table) is Joint}
    return joints, [table._table if type(table) is Joint else table for table in tables] if joints else tables


def blahut_arimoto(
    joint: Joint, beta: float, start: Start, *, alpha: float, iterations: int, run: RunSettings
) -> Point:
    if iterations == 0:
        given = start.compact(joint) if isinstance(start, Encoding) else as_scipy(start)
        matrix = given.toarray() if is_sparse(given) else np.array(given)
        matrix[joint.p_x == 0] = joint.p_x @ matrix
        measured = core.measure_encoder(joint._table, matrix, run)
        return Point(
            source=joint, encoding=Explicit(matrix), beta=beta, alpha=alpha, rate=measured["rate"] / LN2,
            relevance=measured["relevance"] / LN2, entropy=measured["entropy"] / LN2, gap=math.inf, certified=False,
            status="max_iter", iterations=0, tol=math.nan,
        )  # fmt: skip
    tradeoff = max(beta, _SMALLEST_PLAIN_BETA), max(alpha, _SMALLEST_PLAIN_BETA)
    found = core.blahut_arimoto(joint._table, _state(start, joint, run), *tradeoff, iterations, run)
    found["beta"], found["gap"] = beta, math.inf
    return _point(found, joint, alpha)


def agglomerate(joint: Joint, *, run: RunSettings) -> Floats:
    linkage = core.agglomerate(joint._table, run)
    linkage[:, 2] /= LN2
    return linkage


def _initial(start: Start, joint: Joint, beta: float, alpha: float, search: Search, run: RunSettings) -> Encoding:
    """The start in a form that the search can take: a partition, a softmax, or for many clusters a sparse encoder."""
    if alpha == 0 or (alpha < 1 and isinstance(start, Encoding) and start.hard):
        labels = start.most_probable(joint)[0] if isinstance(start, Encoding) else as_scipy(start).argmax(axis=1)
        return Partition(np.unique(np.ravel(labels), return_inverse=True)[1].astype(np.int32))
    if isinstance(start, Encoding) and start.softmax:
        return start
    clusters = start.clusters if isinstance(start, Encoding) else start.shape[1]
    if clusters > (most := max(search.clusters, dense_capacity(joint))):
        listed = start.sparse(joint) if isinstance(start, Encoding) else csr_array(as_scipy(start))
        if not search.clusters:
            return Sparse(listed)
        # The lightest clusters are pooled, so that the rest fit in a dense state.
        ranks = np.argsort(np.argsort(-(listed.T @ joint.p_x), kind="stable"))
        start = as_matrix(listed @ one_hot(ranks.clip(max=most - 1), most).to_scipy(), "init")
    return Softmax(_state(start, joint, run), min(max(beta, 1e-6), 1), max(alpha, 1e-4))


def _state(start: Start, joint: Joint, run: RunSettings) -> Floats:
    """The start's q(y, z) over the core's columns."""
    if isinstance(start, Encoding):
        if softmax := start.softmax:
            return core.update(joint._table, softmax.state, softmax.beta, softmax.alpha, run)
        start = as_matrix(start.compact(joint), "init")
    require_memory(8 * 4 * start.shape[1] * len(joint._columns), f"a start with {start.shape[1]:,} clusters")
    return core.joint_of_encoder(joint._table, start, run)


def _native_point(point: TableSolution) -> core.Point:
    return {
        "encoder": point.encoding.native(point.source),
        "rate": point.rate * LN2,
        "relevance": point.relevance * LN2,
        "entropy": point.entropy * LN2,
        "beta": point.beta,
        "gap": point.gap * LN2,
        "certified": point.certified,
        "status": point.status,
        "iterations": point.iterations,
        "tolerance": point.tol * LN2,
    }


def _point(found: core.Draft, joint: Joint, alpha: float) -> Point:
    draft = _draft(found, joint, alpha)
    draft["encoding"] = encoding_of(draft, joint)
    del draft["_encoder"]
    return cast("Point", draft)


def _draft(found: core.Draft, joint: Joint | None, alpha: float) -> Draft:
    """Completes the core's dict in place, which is quicker than to copy it."""
    found["alpha"] = alpha
    if joint is not None:
        found["source"] = joint
    return found


def _critical(found: core.Threshold, joint: Joint, alpha: float, method: str = "auto", boxes: bool = False) -> Critical:
    draft = _critical_draft(found, alpha, method, _PROVED_BY_BOXES_WITHIN if boxes else _PROVED_WITHIN)
    draft |= _row_fields(draft.pop("_witness"), joint, alpha)
    return cast("Critical", draft)


def _critical_draft(found: Any, alpha: float, method: str, within: float) -> Any:
    """Likewise in place."""
    del found["tests"]
    found["certified"] = found["upper"] - found["value"] <= within
    found["max_correlation_sq"] = found.pop("correlation_sq")
    found["_witness"] = found.pop("witness")
    found["method"] = method
    found["alpha"] = alpha
    return found


def _row_fields(witness: Any, joint: Joint, alpha: float) -> dict[str, Any]:
    witness = core.to_caller_rows(joint._table, witness) if alpha == 1 else _witness_encoder(witness, joint, alpha)
    return {"witness": witness, "p_x": joint.p_x.copy(), "x_labels": joint.x_labels}


def _witness_encoder(found: core.Draft, joint: Joint, alpha: float) -> Any:
    encoding = encoding_of(found, joint)
    if alpha == 0:
        return encoding.most_probable(joint)[0].astype(np.int64)
    if encoding.hard and joint.shape[0] * encoding.clusters > _LARGEST_DENSE_WITNESS:
        return one_hot(encoding.most_probable(joint)[0], encoding.clusters).to_scipy()
    return encoding.encoder(joint)
