"""Applies a solution to values of X."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, is_sparse, read_only
from .._base.checks import require_memory
from .._data.counting.columns import split_columns
from .._data.counting.edges import ascending_points, edges_of, first_values, rows_of
from .._data.counting.scales import as_points
from .assignment import assign
from .encodings import Runs

if TYPE_CHECKING:
    from .._results.solution import TableSolution


def cuts_of(solution: TableSolution) -> NDArray[Any] | None:
    if not isinstance(solution.encoding, Runs):
        return None
    return read_only(first_values(solution.source.x_labels, _first_rows(solution)))


def clusters_of_values(solution: TableSolution, x: Any) -> Any:
    if _is_one_value(solution, x):
        return int(clusters_of_values(solution, [x])[0])
    if solution.source._kernel is not None:
        return assign(solution, x)
    return np.append(solution.labels, solution.marginal.argmax())[_rows(solution, x)]


def decoded_values(solution: TableSolution, x: Any) -> Floats:
    if _is_one_value(solution, x):
        return np.asarray(decoded_values(solution, [x])[0])
    if (kernel := solution.source._kernel) is not None:
        if (softmax := solution.encoding.softmax) is None:
            clusters, codes = np.unique(assign(solution, x), return_inverse=True)
            return solution._decoders(clusters)[codes]
        return np.asarray(softmax.encode_rows(kernel.rows(x)[:, solution.source._columns]) @ solution.decoder)
    rows, source = _rows(solution, x), solution.source
    require_memory(8 * len(rows) * source.shape[1], f"decoding {len(rows):,} values")
    known = np.append(np.ones(source.shape[0], bool) if solution.cuts is not None else source.p_x > 0, False)[rows]
    if not known.any():
        return np.tile(source.p_y, (len(rows), 1))
    if solution.encoding.hard:
        clusters, codes = np.unique(solution.labels[rows[known]], return_inverse=True)
        decoders = solution._decoders(clusters)
    else:
        distinct, codes = np.unique(rows[known], return_inverse=True)
        decoders = _decoded_rows(solution, distinct)
    rows[:] = len(decoders)
    rows[known] = codes
    return np.vstack([decoders, source.p_y])[rows]


def _decoded_rows(solution: TableSolution, rows: NDArray[np.intp]) -> Floats:
    source, encoding = solution.source, solution.encoding
    if encoding.dense_cells(source) == source.shape[0] * solution.clusters:
        return np.asarray(encoding.rows(source, rows, solution.clusters)[0] @ solution.decoder)
    shares = encoding.sparse(source)[rows]
    clusters = np.unique(shares.indices)
    clusters = clusters[solution.marginal[clusters] > 0]
    decoded = (shares[:, clusters] / solution.marginal[clusters]).tocsr() @ solution._joint_rows(clusters)
    return np.asarray(decoded.toarray() if is_sparse(decoded) else decoded)


def _is_one_value(solution: TableSolution, x: Any) -> bool:
    kernel = solution.source._kernel
    if kernel is not None and len(kernel.names) > 1:
        return not hasattr(x, "columns") and (x.ndim if hasattr(x, "ndim") else np.array(x, object).ndim) == 1
    if isinstance(x, tuple):
        return isinstance(solution.source.x_labels[0], tuple) and not (x and isinstance(x[0], tuple | list))
    return isinstance(x, str | bytes) or getattr(x, "ndim", 1) == 0 or not isinstance(x, Iterable)


def _first_rows(solution: TableSolution) -> NDArray[np.intp]:
    """The first row of each run but the first, and but that of missing values."""
    labels = solution.labels[:-1] if solution.source.x_labels[-1] is None else solution.labels
    return np.flatnonzero(np.diff(labels)) + 1


def _rows(solution: TableSolution, x: Any) -> NDArray[np.intp]:
    """A row with the same encoding as each value, or −1."""
    labels, cuts = solution.source.x_labels, solution.cuts
    columns = split_columns(x, "x")[0]
    if cuts is not None and len(columns) == 1 and len(columns[0]):
        line = ascending_points(labels) or (isinstance(edges := edges_of(labels), np.ndarray) and as_points(edges))
        edges, points = as_points(cuts), as_points(columns[0]) if line else None
        if line and edges and points and points.scale == line.scale and (np.diff(edges.values) > 0).all():
            side: Any = "left" if str(labels[0]).startswith("(") else "right"  # as pandas closes its intervals
            rows = np.append(0, _first_rows(solution))[np.searchsorted(edges.values, points.values, side)]
            placed: NDArray[np.intp] = np.where(
                np.isnan(points.values), len(labels) - 1 if labels[-1] is None else -1, rows
            )
            return placed
    return rows_of(labels, columns[0] if isinstance(columns[0], list) else x)
