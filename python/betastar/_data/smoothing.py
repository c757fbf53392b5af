"""Rows of counts, shrunk towards a prior by a strength that is fitted to them."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import coo_array, csr_array

from .._base.arrays import Floats, Matrix, as_matrix, as_scipy, is_sparse
from .._base.checks import require_memory
from .._base.native import core
from .._base.runtime import default_run
from .counting.columns import encode
from .counting.ranks import rank

if TYPE_CHECKING:
    from .joint import Joint

# One level in each row, from coarse to fine, that numbers the context of each row of a table.
type Contexts = NDArray[np.int32]

LARGEST_SAMPLE = 1e15  # float64 holds whole numbers exactly a little beyond this

# A smoothed table is held dense while it has this few cells, or this few for each that was stored.
_ALWAYS_DENSE = 1 << 20
_DENSE_GROWTH = 16
_BACKED_OFF_GROWTH = 64  # for a series, whose priors differ from row to row, and which gains most from them


def fit_shrinkage(counts: Matrix, strength: float | None = None) -> tuple[float, Floats]:
    """The strength a, which may be infinite, and the prior m, for rows (n(x, y) + a·m(y)) / (n(x) + a)."""
    return core.fit_shrinkage(counts, strength, default_run())


def holds_counts(joint: Joint) -> bool:
    """Whether a joint is a sample: weighted samples, or more whole counts than probabilities would add up to."""
    if joint._prior_share is not None or joint._kernel is not None:
        return False
    return joint._sample_weight is not None or (2 < joint.total <= LARGEST_SAMPLE and is_whole(joint))


def is_whole(joint: Joint) -> bool:
    counts = joint.counts
    cells = counts if isinstance(counts, np.ndarray) else counts.data
    return bool((cells == np.rint(cells)).all())


def smooth(joint: Joint, strength: float | None) -> Joint:
    """See `Joint.smoothed`."""
    if joint.targets:
        targets = {name: smooth(target, strength) for name, target in joint.targets.items()}
        return joint.from_targets(targets, joint.target_weights)
    if strength is None and not holds_counts(joint):
        raise ValueError(
            "smoothing is fitted to whole counts, which say how many samples each row has, but this table holds "
            "probabilities or fractions; give strength=, in the units of its cells"
        )
    counts = joint.counts / (joint._sample_weight or 1)
    if joint._given is not None:
        smoothed = type(joint)(_within_given(joint, counts, strength), totals="keep")
    else:
        contexts = shorter_pasts(joint, _stored(counts), _ALWAYS_DENSE) if strength is None else None
        smoothed = shrunk(type(joint), counts, joint.p_x, contexts, _ALWAYS_DENSE, strength)
    smoothed._x_labels, smoothed._y_labels, smoothed._total = joint.x_labels, joint.y_labels, joint.total
    return smoothed if joint._given is None else smoothed._conditional()


def _stored(counts: Any) -> int:
    return int(counts.nnz if is_sparse(counts) else np.count_nonzero(counts))


def shorter_pasts(joint: Joint, stored: int, always_dense: int) -> Contexts | None:
    """For a series, a number for each row's last step, for its last two steps, and so on; one length in each row."""
    words: Any = joint.x_labels
    if joint._windows is None or joint.shape[0] * joint.shape[1] > max(always_dense, _BACKED_OFF_GROWTH * stored):
        return None
    lengths = {len(word) if isinstance(word, tuple) else 0 for word in words}
    if len(lengths) > 1 or 0 in lengths:  # it was given other labels
        return None
    contexts = [np.zeros(len(words), np.intp)]
    for step in reversed(list(zip(*words, strict=True))):
        codes, values = encode(list(step))
        contexts.append(rank(contexts[-1] * len(values) + codes)[0])
    return np.array(contexts[1:], np.int32)


def shrunk(
    kind: type[Joint],
    counts: Any,
    p_x: Floats,
    contexts: Contexts | None,
    always_dense: int,
    strength: float | None = None,
) -> Joint:
    """The joint of these weights and the shrunk rows of counts. A row with weight but no counts is all prior."""
    joint, matrix = kind.__new__(kind), as_matrix(counts, "the table")
    labels = range(counts.shape[0]), range(counts.shape[1])
    if contexts is not None:
        require_memory(64 * counts.shape[0] * counts.shape[1], "the smoothed table")
        joint._build(core.back_off(matrix, contexts, strength, default_run()), *labels, p_x)
        return joint
    strength, prior = fit_shrinkage(matrix, strength)
    if strength == np.inf:
        return _independent(kind, p_x, prior)
    sizes = np.asarray(counts.sum(axis=1))
    if not is_sparse(counts) or np.prod(counts.shape) <= max(always_dense, _DENSE_GROWTH * counts.nnz):
        require_memory(24 * counts.shape[0] * counts.shape[1], "the smoothed table")
        shares = strength / (sizes + strength)
        rows = (counts.toarray() if is_sparse(counts) else counts) / (sizes + strength)[:, None]
        joint._build(rows + shares[:, None] * prior, *labels, p_x)
        return joint

    # The core adds the prior as it goes. Rows are alike only if their shares of it are alike too.
    joint._build(matrix, *labels)
    row_class, used = joint._table.row_class.clip(0), p_x > 0
    distinct, size_class = np.unique(sizes[used], return_inverse=True)
    classes, pairs = rank(row_class[used].astype(np.intp) * len(distinct) + size_class)
    row_class = np.full(len(p_x), -1, np.int32)
    row_class[used] = classes
    channel = as_matrix(_as_csr_array(joint._channel())[pairs // len(distinct)], "the table")
    shares = strength / (distinct[pairs % len(distinct)] + strength)
    joint.__setstate__({"_table": (channel, row_class, p_x / p_x.sum()), "_prior_share": shares})
    return joint


def _as_csr_array(matrix: Matrix) -> Any:
    return csr_array(as_scipy(matrix))


def _independent(kind: type[Joint], p_x: Floats, p_y: Floats) -> Joint:
    joint = kind(p_y[None], totals="keep")
    row_class = np.where(p_x > 0, 0, -1).astype(np.int32)
    joint.__setstate__({"_table": (joint._channel(), row_class, p_x / p_x.sum()), "_x_labels": range(len(p_x))})
    return joint


def _within_given(joint: Joint, counts: Any, strength: float | None) -> Any:
    """Counts in which each p(y|x,s) is shrunk towards p(y|s), and that towards p(y). Each p(x,s) is kept."""
    (y, y_values), (s, s_values) = (encode(list(part)) for part in zip(*joint.y_labels, strict=True))
    cells = coo_array(counts)
    pair, pairs = rank(cells.row.astype(np.intp) * len(s_values) + s[cells.col])
    require_memory(64 * len(pairs) * len(y_values), "the smoothed table")
    by_pair = csr_array((cells.data, (pair, y[cells.col])), shape=(len(pairs), len(y_values)))
    rows, given = np.divmod(pairs, len(s_values))
    contexts = np.array([rank(given)[0], np.arange(len(pairs))], np.int32)
    shares = core.back_off(as_matrix(by_pair, "the table"), contexts, strength, default_run())
    # A y that never occurs with s has no column.
    column = np.full((len(s_values), len(y_values)), -1)
    column[s, y] = np.arange(len(y))
    columns = column[given]
    shares *= columns >= 0
    shares *= (by_pair.sum(axis=1) / shares.sum(axis=1))[:, None]
    pair, y = np.nonzero(shares)
    return csr_array((shares[pair, y], (rows[pair], columns[pair, y])), shape=counts.shape)
