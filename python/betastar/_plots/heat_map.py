"""An encoder as a heat map, or the most telling part of one that is too large to read."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .._base.alignment import positions
from .._base.arrays import Csr, Floats, as_matrix
from .._base.optional_types import Axes
from .._data.joint import Joint
from .._engine.encodings import row_maxima
from .style import PLAIN, axes, text_of

if TYPE_CHECKING:
    from .._results.solution import TableSolution

type Indices = NDArray[np.intp]

_MOST_CLUSTERS = 40
_ROWS_OF_EACH = 4
_FAINTEST = 0.05  # share that earns a cluster a column, where there are too many
_MOST_TICKS = 60
_TICK_SIZE = 8.5  # points
_MOST_CELLS = 1 << 21  # of the encoder, while looking for rows to show


def plot_encoder(solution: TableSolution, ax: Axes | None, rows: int | Iterable[Hashable]) -> Axes:
    source = solution.source
    if isinstance(rows, int):
        shown = np.arange(source.shape[0]) if source.shape[0] <= rows else _telling_rows(solution, rows)
    else:
        shown = _rows_labelled(list(rows), source)
    values, clusters = solution.encoding.rows(solution.source, shown, _MOST_CLUSTERS)
    values, names = _main_columns(values, clusters)

    size = (min(3.6 + 0.22 * len(names), 11), min(1.8 + 0.17 * len(shown), 10))
    ax = axes(ax, size)
    image = ax.imshow(values, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    ticks = np.arange(0, len(shown), -(-len(shown) // _MOST_TICKS))
    width, height = np.array(ax.bbox.size) * 72 / ax.figure.dpi  # points
    labels = [text_of(source.x_labels[row]) for row in shown[ticks].tolist()]
    ax.set_yticks(ticks, labels, size=min(_TICK_SIZE, height / len(ticks)), **PLAIN)
    room = 0.8 * width / len(names)
    upright = room > 0.7 * _TICK_SIZE * max(map(len, names))
    ax.set_xticks(range(len(names)), names, size=min(_TICK_SIZE, room), rotation=0 if upright else 90, **PLAIN)
    ax.set_xlabel(f"cluster z{_part(len(set(names) - {'others'}), solution.clusters)}", **PLAIN)
    ax.set_ylabel(f"x{_part(len(shown), source.shape[0])}", **PLAIN)
    caveat = "" if solution.status == "optimal" else f" ({solution.status})"
    ax.set_title(f"β = {solution.beta:.4g}, rate {solution.rate:.3g} bits{caveat}", size="medium", **PLAIN)
    ax.figure.colorbar(image, ax=ax, aspect=30).set_label("q(z|x)", **PLAIN)
    return ax


def _part(shown: int, total: int) -> str:
    return f" ({shown:,} of {total:,})" if shown < total else ""


def _rows_labelled(labels: list[Hashable], source: Joint) -> Indices:
    rows = positions(labels, source.x_labels)
    if (rows < 0).any():
        raise ValueError(f"the table has no row labelled {labels[rows.argmin()]!r}")
    return rows


def _telling_rows(solution: TableSolution, limit: int) -> Indices:
    """The rows that add most to the rate, taken from each cluster in turn, and grouped by cluster."""
    source, encoding, marginal = solution.source, solution.encoding, solution.marginal
    rows = np.argsort(-source.p_x, kind="stable")[: np.count_nonzero(source.p_x)]
    if encoding.dense_cells(source) <= _MOST_CELLS:
        shares = as_matrix(encoding.sparse(source)[rows], "the encoder")
        assert isinstance(shares, Csr)
    else:
        rows = rows[: max(_MOST_CELLS // solution.clusters, limit)]
        values, clusters = encoding.rows(source, rows, _MOST_CLUSTERS)
        shares = Csr(
            values.ravel(), np.arange(len(rows) + 1) * len(clusters), np.tile(clusters, len(rows)), len(marginal)
        )
    # The cluster that a row favours most over q(z), so that a light cluster has its rows too.
    lift = np.maximum(shares.values, 1e-300) / np.maximum(marginal[shares.columns], 1e-300)
    cluster, surplus = row_maxima(shares._replace(values=shares.values * np.log(lift)))
    weight = source.p_x[rows] * surplus
    if solution.clusters > limit:
        # One row for each cluster would be a bare diagonal, so the heaviest that have several rows show a few each.
        sizes = np.bincount(cluster, minlength=len(marginal))
        ranked = np.lexsort((-marginal, -sizes.clip(max=_ROWS_OF_EACH)))
        count = np.searchsorted(sizes[ranked].clip(max=_ROWS_OF_EACH).cumsum(), limit) + 1
        kept = np.isin(cluster, ranked[:count])
        rows, cluster, weight = rows[kept], cluster[kept], weight[kept]
    order = np.lexsort((-weight, cluster, -marginal[cluster]))
    first = np.flatnonzero(np.diff(cluster[order], prepend=-1))
    turn = np.arange(len(order)) - np.repeat(first, np.diff(first, append=len(order)))
    chosen: Indices = rows[order[np.sort(np.argsort(turn, kind="stable")[:limit])]]
    return chosen


def _main_columns(values: Floats, clusters: Indices) -> tuple[Floats, list[str]]:
    """The clusters that these rows use most, ordered so that the picture runs down its diagonal, and then the rest."""
    kept = np.argsort(-values.max(axis=0), kind="stable")[:_MOST_CLUSTERS]
    if len(clusters) > _MOST_CLUSTERS:
        kept = kept[: max(np.count_nonzero(values.max(axis=0) > _FAINTEST), 1)]
    kept = kept[np.argsort(values[:, kept].argmax(axis=0), kind="stable")]
    names = [str(cluster) for cluster in clusters[kept].tolist()]
    rest = 1 - values[:, kept].sum(axis=1)
    if rest.max() > 1e-3:
        return np.column_stack([values[:, kept], rest]), [*names, "others"]
    return values[:, kept], names
