"""The core's runs of rows, and its groups of rows that generalise."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, as_matrix, is_sparse
from .._base.checks import LN2, require_memory
from .._base.native import core
from .._base.runtime import RunSettings, default_run
from .._data.joint import Joint
from .encodings import Runs, one_hot
from .solvers import Point

type Monotone = bool | Literal["increasing", "decreasing"]

_TRENDS = {False: 0, "increasing": 1, "decreasing": -1, True: 2}
_NO_RECORDS = np.empty(0, np.intp)


class Rules(NamedTuple):
    min_share: float = 0.0
    monotone: Monotone = False
    symmetric: bool = False

    def native(self) -> core.RunRules:
        return core.RunRules(least_share=self.min_share, trend=_TRENDS[self.monotone], symmetric=self.symmetric)


class Grouping(NamedTuple):
    """A code is the number of a group, or one more than the last for a row without counts."""

    codes: NDArray[np.int32]  # for each row
    decoder: Floats  # p(y) for each code
    nearest: int  # the group that best predicts a row without counts
    bits: float  # held out
    error: float

    @property
    def group_of_code(self) -> NDArray[np.intp]:
        return np.append(np.arange(self.groups), self.nearest)

    @property
    def groups(self) -> int:
        return len(self.decoder) - 1


def best_runs(joint: Joint, clusters: int, rules: Rules, run: RunSettings) -> Point:
    """The best runs of rows. A last row of missing values has no place in their order, and is a cluster of its own."""
    table, rows = joint.table, joint.shape[0]
    apart = clusters > 1 and joint.x_labels[-1] is None and joint.p_x[-1] > 0 and bool(joint.p_x[:-1].any())
    if apart:
        table, rules = table[:-1], rules._replace(min_share=min(rules.min_share / joint.p_x[:-1].sum(), 1))
    require_memory(8 * (32 * rows + (4 * table.nnz if is_sparse(table) else table.size)), "ordered clusters")
    cuts, exact = core.best_cuts(as_matrix(table, "the table"), min(clusters - apart, rows), rules.native(), run)
    labels = np.searchsorted(np.append(cuts, [rows - 1] * apart), np.arange(rows), side="right").astype(np.int32)
    found = core.measure_encoder(joint._table, one_hot(labels, int(labels[-1]) + 1), run)
    relevance = found["relevance"] / LN2
    return Point(
        source=joint,
        encoding=Runs(labels),
        beta=0.0,
        alpha=0.0,
        rate=found["rate"] / LN2,
        relevance=relevance,
        entropy=found["entropy"] / LN2,
        gap=0.0 if exact else max(joint.mutual_information - relevance, 0.0),
        certified=exact,
        status="optimal" if exact else "time_limit",
        iterations=0,
        tol=np.nan,
    )


def find_groups(
    counts: Any,
    limit: int,
    rules: Rules,
    run: RunSettings,
    *,
    ordered: bool,
    missing: bool,
    seed: int,
    records: tuple[NDArray[np.intp], NDArray[np.intp]] | None = None,
) -> tuple[Grouping, NDArray[np.int32]]:
    """At most `limit` groups of the rows of counts.

    Given `records`, the row and the column of each sample, it also returns their codes by fits that did not see them.
    """
    (height, width), limit = counts.shape, min(limit, counts.shape[0] + 1)
    # Each of five folds and the whole keep a decoder for every number of groups, and ordered rows are made dense.
    cells = 80 * (counts.nnz if is_sparse(counts) else counts.size) + 16 * run[0] * height * width * ordered
    require_memory(cells + 48 * limit * limit * width, f"choosing among up to {limit:,} groups")
    rows, columns = records or (_NO_RECORDS, _NO_RECORDS)
    options: dict[str, Any] = {"ordered": ordered, "missing": missing, "seed": seed, "rows": rows, "columns": columns}
    table, native = as_matrix(counts, "the table"), rules._replace(symmetric=False).native()
    codes, decoder, nearest, nats, error, record_codes = core.find_grouping(table, limit, native, run, **options)
    return Grouping(codes, decoder, nearest, nats / LN2, error / LN2), record_codes


def locate(values: Floats, cuts: Floats) -> NDArray[np.intp]:
    """How many of the rising cuts each value reaches, and for NaN one more than all."""
    return core.locate(values, cuts, default_run())
