"""From the caller's table or channel to a matrix with its labels, less any margins."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base.alignment import label_order, positions
from .._base.arrays import (
    Csr,
    Floats,
    Labels,
    Matrix,
    as_floats,
    as_matrix,
    frame_labels,
    library,
    row_sums,
    without_torch,
)
from .._base.notes import Notes
from .counting.columns import encode, split_columns
from .totals import Totals, find_totals, without_totals

_ROW_SUM_SLACK = 1e-3
_INDEX_NAMES = ("Unnamed: 0", "")  # what pandas and polars call an index that they read back from a file

_LEAST_UNCOPIED = 1 << 20  # cells


def labelled_table(
    table: Any, x_labels: Labels | None, y_labels: Labels | None, totals: Totals, notes: Notes
) -> tuple[Matrix, Labels, Labels]:
    matrix, own_x, own_y = cells_and_labels(table, "the table")
    x_labels = checked_labels(x_labels, own_x, matrix.shape[0], "x")
    y_labels = checked_labels(y_labels, own_y, matrix.shape[1], "y")
    # Frames come with margins. In a bare array, a row that is the sum of the others is a row like any other.
    bare_sums = totals == "drop" or not (_is_default(own_x) and _is_default(own_y))
    return _less_totals(matrix, x_labels, y_labels, totals, notes, bare_sums)


def labelled_channel(
    p_x: ArrayLike | None, channel: Any, x_labels: Labels | None, y_labels: Labels | None, totals: Totals, notes: Notes
) -> tuple[Matrix, Labels, Labels, Floats]:
    """The channel, its labels, and the weight of each row, of which the largest is 1."""
    matrix, own_x, own_y = cells_and_labels(channel, "p_y_given_x")
    all_rows = checked_labels(x_labels, own_x, matrix.shape[0], "x")
    y_labels = checked_labels(y_labels, own_y, matrix.shape[1], "y")
    matrix, x_labels, y_labels = _less_totals(matrix, all_rows, y_labels, totals, notes, bare_sums=False)
    weights = np.ones(len(x_labels)) if p_x is None else as_floats(p_x, "p_x")
    rows = all_rows if weights.shape == (len(all_rows),) else x_labels  # p_x may have the channel's margin too
    if weights.shape != (len(rows),):
        raise ValueError(f"p_x has shape {weights.shape}, but p_y_given_x has {len(rows)} rows")
    if hasattr(p_x, "iloc"):
        wanted = own_x if own_x is not None and len(own_x) == len(rows) else rows
        order = label_order(tuple(getattr(p_x, "index", ())), wanted, "p_x", owner="p_y_given_x")
        weights = weights if order is None else weights[order]
    if len(rows) > len(x_labels):
        weights = weights[positions(x_labels, rows)]
    scaled = scaled_weights(weights)
    with np.errstate(all="ignore"):
        sums = row_sums(matrix)
    bad = np.flatnonzero((weights > 0) & np.isfinite(sums) & (np.abs(sums - 1) > _ROW_SUM_SLACK))
    if len(bad):
        raise ValueError(
            f"row {bad[0]} of p_y_given_x sums to {sums[bad[0]]:.6g}, not 1; each row must be a distribution over Y"
        )
    return matrix, x_labels, y_labels, scaled


def scaled_weights(weights: Floats) -> Floats:
    """p(x) in any unit, checked, and scaled so that the largest is 1."""
    bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if len(bad):
        raise ValueError(f"p_x[{bad[0]}] is {weights[bad[0]]}; weights must be finite and not negative")
    if not weights.any():
        raise ValueError("p_x is all zeros")
    with np.errstate(under="ignore"):
        return np.asarray(weights / weights.max())


def checked_labels(given: Labels | None, own: Labels | None, count: int, variable: str) -> Labels:
    if given is None:
        return range(count) if own is None else own
    if len(given) != count:
        side = "rows" if variable == "x" else "columns"
        raise ValueError(f"{variable}_labels has {len(given)} labels, but the table has {count} {side}")
    if isinstance(given, range | tuple) or type(given).__module__.startswith("betastar."):
        return given
    is_time = isinstance(given, np.ndarray) and given.dtype.kind in "mM"  # which `tolist` can turn into whole numbers
    return tuple(given.tolist() if hasattr(given, "tolist") and not is_time else given)


def _is_default(labels: Labels | None) -> bool:
    return labels is None or all(type(label) is int and label == place for place, label in enumerate(labels))


def _less_totals(
    matrix: Matrix, x_labels: Labels, y_labels: Labels, totals: Totals, notes: Notes, bare_sums: bool
) -> tuple[Matrix, Labels, Labels]:
    if isinstance(matrix, Csr) and totals == "drop":
        raise ValueError("totals are not looked for in a sparse table; slice them off")
    if isinstance(matrix, Csr) or not (bare_sums or isinstance(x_labels, tuple) or isinstance(y_labels, tuple)):
        return matrix, x_labels, y_labels
    found = find_totals(matrix, x_labels, y_labels, totals, bare_sums=bare_sums)
    return without_totals(matrix, x_labels, y_labels, *found, notes)


def cells_and_labels(table: Any, name: str) -> tuple[Matrix, Labels | None, Labels | None]:
    """A frame without an index of its own may have its row labels in a column, as a pivot in polars or Arrow does."""
    cells = without_torch(table)
    single = type(cells) in (np.ndarray, np.memmap) and cells.dtype == np.float32 and cells.flags.aligned
    if single and cells.ndim == 2 and cells.size >= _LEAST_UNCOPIED:
        return cells, None, None  # the core reads it as it is, which saves a copy of twice its size
    x_labels, y_labels = frame_labels(table)
    if y_labels and library(table) and _is_default(x_labels) and not _starts_with_counts(table):
        columns = split_columns(table, name)[0]
        if places := _label_columns(table, columns, y_labels):
            counts = [place for place in range(len(columns)) if place not in places]
            levels = [_as_list(columns[place]) for place in places]
            x_labels = tuple(levels[0] if len(levels) == 1 else zip(*levels, strict=True))
            y_labels = tuple(y_labels[place] for place in counts)
            table = np.column_stack([as_floats(columns[place], name) for place in counts])
    return as_matrix(table, name), x_labels, y_labels


def _starts_with_counts(frame: Any) -> bool:
    """A quick answer for pandas, which takes long to hand out each of many columns."""
    return library(frame) == "pandas" and frame.dtypes.iloc[0].kind in "biuf" and frame.columns[0] not in _INDEX_NAMES


def _as_list(column: Any) -> Any:
    return column.to_pylist() if library(column) == "pyarrow" else column.to_list()


def _label_columns(table: Any, columns: list[Any], names: Labels) -> list[int]:
    """The columns that Arrow kept of a pandas index; or the first, if it names each row once and counts follow it."""
    stored = (table.schema.pandas_metadata or {}).get("index_columns", ()) if library(table) == "pyarrow" else ()
    places = [place for place, name in enumerate(names) if name in stored]
    if places or len(columns) < 3 or not len(columns[0]):
        return places if len(places) < len(columns) else []
    is_text = isinstance(np.asarray(columns[0][:1])[0], str)
    is_index = is_text or (isinstance(names[0], str) and names[0] in _INDEX_NAMES)
    return [0] if is_index and len(encode(columns[0]).labels) == len(columns[0]) else []
