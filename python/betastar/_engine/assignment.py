"""Puts new rows into a solution's clusters."""

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from .._base.alignment import column_order
from .._base.arrays import Floats, Matrix, as_matrix, as_scipy, is_sparse, row_sums
from .._base.checks import require_memory
from .._base.native import core
from .._base.runtime import default_run
from .._data.joint import Joint
from .encoders import checked_row_sums, divide_rows, smoothed_joint
from .encodings import LARGEST_DENSE, one_hot

if TYPE_CHECKING:
    from .._results.solution import TableSolution

# Some rows of a q(y, z) that has few zeros and is too large to hold.
type StateAt = Callable[[NDArray[Any]], Floats]

# A row this light changes no cluster, so its best cluster is the soft encoder's most probable one.
_WEIGHTLESS = 1e-100
_BATCH_CELLS = 1 << 20  # of such a state that are made at once


def assign(solution: TableSolution, rows: Any) -> NDArray[np.intp]:
    source = solution.source
    matrix = _known_columns(rows if source._kernel is None else source._kernel.rows(rows), solution)
    sums = row_sums(matrix)
    weights = np.full(len(sums), _WEIGHTLESS)
    if solution.encoding.hard and source._given is None:
        weights = np.clip(sums / source.total, source.p_x[source.p_x > 0].min(), source.p_x.max())
    matrix = divide_rows(divide_rows(matrix, np.where(sums > 0, sums, 1)), 1 / weights)

    beta = min(solution.beta, 1.0)
    if softmax := solution.encoding.softmax:
        labels = core.assign(_usual_state(softmax.state, source), matrix, softmax.beta, default_run())
    elif source._prior_share is not None and solution.clusters * source.shape[1] > LARGEST_DENSE:
        labels = _assign_in_batches(solution, matrix, _smoothed_state(solution))
    elif not is_sparse(solution._q_zy):
        require_memory(8 * 4 * solution.clusters * source.shape[1], f"assigning to {solution.clusters:,} clusters")
        labels = core.assign(_usual_state(solution._q_zy.T[source._columns], source), matrix, beta, default_run())
    elif source._given is not None:
        labels = _assign_in_batches(solution, matrix, _conditional_state(solution, source._given))
    else:
        labels = core.assign(as_matrix(solution._q_yz, "the decoder"), matrix, beta, default_run())
    return np.where(sums > 0, labels.astype(np.intp), solution.marginal.argmax())


def _usual_state(state: Floats, source: Joint) -> Floats:
    if source._given is None:
        return state
    by_given = np.zeros((source._given.max() + 1, state.shape[1]))
    np.add.at(by_given, source._given, state)
    p_s = np.bincount(source._given, source._table.p_y)[source._given]
    return np.asarray(_given_as_usual(state, by_given[source._given], source._table.p_y, p_s) * by_given.sum(axis=0))


def _given_as_usual(q_ysz: Floats, q_sz: Floats, p_ys: Floats, p_s: NDArray[Any]) -> Floats:
    """p(s) q(y|s,z) for some columns (y, s), so that side information does not decide a row's cluster."""
    # A cluster that never met an s knows no more of Y there than everyone does.
    usual = np.broadcast_to(p_ys[:, None], q_ysz.shape).copy()
    np.divide(q_ysz * p_s[:, None], q_sz, out=usual, where=q_sz > 0)
    return usual


def _conditional_state(solution: TableSolution, given: NDArray[Any]) -> StateAt:
    q_ysz, p_ys = solution._q_yz, solution.source._table.p_y
    p_s = np.bincount(given, p_ys)
    q_sz = one_hot(given, len(p_s)).to_scipy().T.tocsr() @ q_ysz
    return lambda y: (
        _given_as_usual(q_ysz[y].toarray(), q_sz[given[y]].toarray(), p_ys[y], p_s[given[y]]) * solution.marginal
    )


def _smoothed_state(solution: TableSolution) -> StateAt:
    source = solution.source
    kept, given_up = smoothed_joint(solution.encoding.sparse(source), source)
    kept = kept.T.tocsr()[source._columns]
    return lambda y: kept[y].toarray() + np.outer(source._table.prior[y], given_up)


def _assign_in_batches(solution: TableSolution, matrix: Matrix, state_at: StateAt) -> NDArray[Any]:
    """A row's gain depends only on its own columns and the clusters' masses, so a batch pools all other columns."""
    rows = csr_array(as_scipy(matrix))
    batch_of_row = rows.indptr[:-1] // max(_BATCH_CELLS // solution.clusters, 1)
    edges = [*np.unique(batch_of_row, return_index=True)[1].tolist(), rows.shape[0]]
    labels = []
    for start, stop in itertools.pairwise(edges):
        batch = rows[start:stop]
        columns, places = np.unique(batch.indices, return_inverse=True)
        require_memory(8 * 5 * solution.clusters * len(columns), f"assigning to {solution.clusters:,} clusters")
        state = state_at(columns)
        state = np.vstack([state, (solution.marginal - state.sum(axis=0)).clip(0)])
        narrow = as_matrix(csr_array((batch.data, places, batch.indptr), shape=(stop - start, len(state))), "rows")
        labels.append(core.assign(state, narrow, min(solution.beta, 1.0), default_run()))
    return np.concatenate(labels)


def _known_columns(rows: Any, solution: TableSolution) -> Matrix:
    """The checked rows, without the columns that were empty in the solution's table."""
    source = solution.source
    matrix = as_matrix(rows, "rows")
    if matrix.shape[1] != source.shape[1]:
        raise ValueError(f"rows has {matrix.shape[1]} columns, but the table has {source.shape[1]}")
    checked_row_sums(matrix, "rows")

    columns: NDArray[Any] = source._columns
    if (order := column_order(rows, source.y_labels, "rows")) is not None:
        columns = order[columns]
    elif len(columns) == source.shape[1]:
        return matrix
    return as_matrix(as_scipy(matrix)[:, columns], "rows")
