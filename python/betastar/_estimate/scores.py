"""What a solution's encoder is worth on held-out samples, with each of a few decoders. Information is in nats."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.arrays import Floats, is_sparse
from .._engine.encoders import smoothed_joint
from .._results.solution import TableSolution
from .sample import Integers, Sample, log_or_zero, quotient

_CHUNK = 1 << 20  # products held at once

# A K×|Y| matrix that is read at arrays of clusters and columns, since it may be too large to hold.
type Lookup = Callable[[Integers, Integers], Floats]


def cell_scores(solution: TableSolution, training: Sample, held: Sample, smoothed: bool) -> Floats:
    """Σ q(z|x) log(q(y|z) / p(y)) for each held-out cell, in one row for each decoder.

    The first decoder is that of the clusters' counts, which is too sure where the encoder has fitted their noise. A
    smoothed solution adds its own, which doubts even what a cluster's rows agree on, and the mean of the two.
    """
    source, p_y = solution.source, training.column_counts / training.size
    scores = np.zeros((3 if smoothed else 1, len(held.counts)))
    cells = np.flatnonzero((source.p_x[held.rows] > 0) & (p_y[held.columns] > 0) & (held.counts > 0))
    if solution.clusters == 1 or not len(cells):
        return scores
    encoder = solution.encoding.compact(source)
    decoders = [_counted_decoder(encoder.T @ training.matrix(), p_y)]
    if smoothed:
        decoders.append(_own_decoder(solution, encoder))

    def lifts(z: Integers, y: Integers) -> Floats:
        chances = [decoder(z, y) for decoder in decoders]
        return log_or_zero(quotient(np.array(chances + [sum(chances) / 2] * smoothed), p_y[y]))

    if is_sparse(encoder):
        shares = encoder[held.rows[cells]].tocoo()
        for score, lift in zip(scores, lifts(shares.col, held.columns[cells[shares.row]]), strict=True):
            score[cells] = np.bincount(shares.row, shares.data * lift, len(cells))
        return scores
    y, z = np.indices((len(p_y), solution.clusters)).reshape(2, -1)
    by_column = lifts(z, y).reshape(len(scores), len(p_y), -1)
    for part in np.array_split(cells, 1 + len(cells) * solution.clusters // _CHUNK):
        scores[:, part] = np.einsum("ij,kij->ki", encoder[held.rows[part]], by_column[:, held.columns[part]])
    return scores


def log_lift(counts: Any, sizes: Any, variety: Any, p_y: Floats) -> Floats:
    """log(q(y|z) / p(y)), with one sample drawn from p(y) added for each y that the cluster has seen (Witten–Bell)."""
    return log_or_zero(quotient(quotient(counts, p_y) + variety, sizes + variety))


def _counted_decoder(counts: Any, p_y: Floats) -> Lookup:
    counts = counts.tocsr() if is_sparse(counts) else counts
    sizes, variety = counts.sum(axis=1), (counts.minimum(1) if is_sparse(counts) else counts.clip(max=1)).sum(axis=1)
    return lambda z, y: p_y[y] * np.exp(log_lift(counts[z, y], sizes[z], variety[z], p_y[y]))


def _own_decoder(solution: TableSolution, encoder: Any) -> Lookup:
    source = solution.source
    if source._prior_share is None:
        q_zy = solution._q_zy.tocsr() if is_sparse(solution._q_zy) else solution._q_zy
        return lambda z, y: quotient(q_zy[z, y], solution.marginal[z])
    kept, shares = smoothed_joint(encoder, source)
    kept, prior = kept.tocsr() if is_sparse(kept) else kept, source._to_caller_columns(source._table.prior)
    return lambda z, y: quotient(kept[z, y] + shares[z] * prior[y], solution.marginal[z])
