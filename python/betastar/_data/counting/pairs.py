"""Counting pairs of labels, and adding such counts."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from ..._base.labels import label_keys
from .edges import refuse_other_cuts
from .labels import Coded, in_order, positions

_ALWAYS_DENSE = 1 << 16  # cells
_BLOCK = 1 << 14  # samples added up at a time, so that the work stays in cache

type _Table = NDArray[Any] | csr_array  # as a field's annotation, this would import SciPy at once


class Counts(NamedTuple):
    """A table of counts, dense when it is small or well filled and CSR otherwise, with its labels.

    `sample_weight` is None if the cells count samples. If they add up weights, it is how much of a cell is worth one.
    """

    table: _Table
    x_labels: Sequence[Hashable]
    y_labels: Sequence[Hashable]
    sample_weight: float | None = None


def tabulate(x: Coded, y: Coded, weights: NDArray[Any] | None = None) -> Counts:
    """The table of two coded variables, in memory that follows the number of samples and not of cells."""
    shape = len(x.labels), len(y.labels)
    if shape[0] * shape[1] <= max(_ALWAYS_DENSE, 2 * len(x.codes)):
        return _of_dense(np.bincount(_cells(x, y), weights, shape[0] * shape[1]), x, y)

    if weights is not None:
        return Counts(csr_array((weights, (x.codes, y.codes)), shape=shape), x.labels, y.labels)
    cells, counts = np.unique(_cells(x, y), return_counts=True)
    return Counts(csr_array((counts, np.divmod(cells, shape[1])), shape=shape), x.labels, y.labels)


def tabulate_weights(x: Coded, y: Coded, weights: NDArray[Any], squares: NDArray[Any] | None = None) -> Counts:
    """The table of weights that are not counts. Where an entry stands for several samples, `squares` has their Σw².

    A cell's Σw has the variance Σw², so it is as noisy as a count in units of Σw²/Σw. The largest such unit serves for
    the whole table, and the larger of two tables' units serves for their sum.
    """
    top = float(weights.max())
    scale = 1.0 if 1e-100 < top < 1e100 else top or 1.0
    # Held as complex numbers, both sums of a cell are added up in one pass.
    size = len(x.labels) * len(y.labels)
    if size <= max(_ALWAYS_DENSE, 2 * len(weights)):
        both = np.zeros(size, dtype=np.complex128)
        for start in range(0, len(weights), _BLOCK):
            rows = slice(start, start + _BLOCK)
            terms = _with_squares(weights[rows], None if squares is None else squares[rows], scale)
            np.add.at(both, x.codes[rows] * len(y.labels) + y.codes[rows], terms)
        counts = _of_dense(both.real.copy(), x, y)
    else:
        table: Any = tabulate(x, y, _with_squares(weights, squares, scale)).table
        both, counts = table.data, Counts(table.real, x.labels, y.labels)
    with np.errstate(all="ignore"):
        units = both.imag / (both.real / scale)
    return counts._replace(sample_weight=float(units.max(where=both.real > 0, initial=0)) * scale or 1.0)


def _with_squares(weights: NDArray[Any], squares: NDArray[Any] | None, scale: float) -> NDArray[np.complex128]:
    both = np.empty(len(weights), dtype=np.complex128)
    both.real = weights
    both.imag = np.square(weights if scale == 1 else weights / scale) if squares is None else squares / scale / scale
    return both


def _cells(x: Coded, y: Coded) -> NDArray[np.intp]:
    cells = x.codes * len(y.labels)
    cells += y.codes
    return cells


def _of_dense(cells: NDArray[Any], x: Coded, y: Coded) -> Counts:
    table = cells.reshape(len(x.labels), len(y.labels))
    if table.size <= max(_ALWAYS_DENSE, 4 * int(np.count_nonzero(table))):
        return Counts(table, x.labels, y.labels)

    return Counts(csr_array(table), x.labels, y.labels)


def add_counts(first: Counts, second: Counts) -> Counts:
    """The sum of two tables, whose rows and columns are matched by label."""
    x_labels, x_places = _union(first.x_labels, second.x_labels, "x")
    y_labels, y_places = _union(first.y_labels, second.y_labels, "y")
    rows, columns, values = [], [], []
    for table, x_place, y_place in zip((first.table, second.table), x_places, y_places, strict=True):
        row, column = table.nonzero()
        values.append(np.ravel(table[row, column]))
        rows.append(x_place[row])
        columns.append(y_place[column])
    x, y = Coded(np.concatenate(rows), x_labels), Coded(np.concatenate(columns), y_labels)
    units = first.sample_weight, second.sample_weight
    unit = max(unit or 1.0 for unit in units) if any(units) else None
    return tabulate(x, y, np.concatenate(values, dtype=np.float64))._replace(sample_weight=unit)


def _union(
    first: Sequence[Hashable], second: Sequence[Hashable], name: str
) -> tuple[Sequence[Hashable], list[NDArray[np.intp]]]:
    """All labels, and where each table's are among them. Unless one table has them all, they are sorted."""
    keys = label_keys(first), label_keys(second)
    if any(len(set(own)) < len(own) for own in keys):
        raise ValueError("tables with a repeated label cannot be aligned by label")
    label_of = dict(zip([*keys[1], *keys[0]], [*second, *first], strict=True))
    if len(label_of) > min(len(first), len(second)):
        refuse_other_cuts(first, second, name)
    for labels, own in zip((first, second), keys, strict=True):
        if len(labels) == len(label_of):
            return labels, [positions(part, own) for part in keys]
    order = in_order(label_of)
    return [label_of[key] for key in order], [positions(part, order) for part in keys]
