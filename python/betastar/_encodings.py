"""The ways in which a solution holds its encoder. Each can give q(z|x) and q(z,y) on demand."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._arrays import Csr, Floats, Matrix, as_matrix, cells_of, row_sums
from ._joint import Joint
from ._native import core
from ._runtime import default_run

_LARGEST_DENSE_JOINT = 1 << 22  # cells


class Softmax(NamedTuple):
    """q(z|x) ∝ (q(z) exp(−D(p(y|x) ‖ q(y|z)) / β))^(1/α), for the |Y|×K `state` q(y,z) over the non-empty columns."""

    state: Floats
    beta: float
    alpha: float

    @property
    def clusters(self) -> int:
        return int(self.state.shape[1])

    def encoder(self, source: Joint) -> Floats:
        return core.encode(source._table, self.state, self.beta, self.alpha, default_run())

    def joint(self, source: Joint) -> Any:
        return source._to_caller_columns(core.update(source._table, self.state, self.beta, self.alpha, default_run()).T)


class Partition(NamedTuple):
    """A hard encoder: the cluster of each of the caller's rows, numbered from 0, or −1 for an empty row."""

    labels: NDArray[np.int32]

    @classmethod
    def of_merged_rows(cls, labels: NDArray[np.int32], source: Joint) -> Partition:
        row_class = source._table.row_class
        return cls(np.where(row_class >= 0, labels[row_class], -1).astype(np.int32))

    @property
    def clusters(self) -> int:
        return int(self.labels.max()) + 1

    def encoder(self, source: Joint) -> Floats:
        used = np.flatnonzero(self.labels >= 0)
        encoder = np.zeros((len(self.labels), self.clusters))
        encoder[used, self.labels[used]] = 1
        encoder[self.labels < 0] = np.bincount(self.labels[used], source.p_x[used])
        return encoder

    def joint(self, source: Joint) -> Any:
        """Sparse if it is large and the table is sparse, since there may be as many clusters as rows."""
        used = self.labels >= 0
        members = Csr(np.ones(used.sum()), np.concatenate([[0], used.cumsum()]), self.labels[used], self.clusters)
        if self.clusters * max(source.shape) > _LARGEST_DENSE_JOINT:
            return members.to_scipy().T @ source.table
        return source._to_caller_columns(core.joint_of_encoder(source._table, members, default_run()).T)


class Explicit(NamedTuple):
    """An encoder given in full, as an |X|×K matrix."""

    matrix: Floats

    @property
    def clusters(self) -> int:
        return int(self.matrix.shape[1])

    def encoder(self, source: Joint) -> Floats:
        return self.matrix

    def joint(self, source: Joint) -> Any:
        return source._to_caller_columns(core.joint_of_encoder(source._table, self.matrix, default_run()).T)


class Blend(NamedTuple):
    """Encodes with `second` with probability `share` and otherwise with `first`, keeping their clusters apart."""

    first: Softmax | Partition
    second: Softmax | Partition
    share: float

    @property
    def clusters(self) -> int:
        return self.first.clusters + self.second.clusters

    def encoder(self, source: Joint) -> Floats:
        return np.hstack([(1 - self.share) * self.first.encoder(source), self.share * self.second.encoder(source)])

    def joint(self, source: Joint) -> Any:
        parts = [(1 - self.share) * self.first.joint(source), self.share * self.second.joint(source)]
        if all(isinstance(part, np.ndarray) for part in parts):
            return np.vstack(parts)
        from scipy.sparse import csr_array, vstack

        return vstack([csr_array(part) for part in parts], format="csr")


Encoding = Softmax | Partition | Explicit | Blend


def checked_encoder(encoder: Any, source: Joint, name: str) -> Matrix:
    """Someone's own q(z|x), with one row of probabilities or counts for each row of the table, normalised."""
    matrix = as_matrix(encoder, name)
    if matrix.shape[0] != source.shape[0]:
        raise ValueError(f"{name} has {matrix.shape[0]} rows, but the table has {source.shape[0]}; X is on the rows")
    cells = cells_of(matrix)
    with np.errstate(over="ignore", invalid="ignore"):
        sums = row_sums(matrix)
    if not np.isfinite(sums).all() or (cells.size and cells.min() < 0):
        below = (cells < 0).astype(float)
        negative = row_sums(matrix._replace(values=below) if isinstance(matrix, Csr) else below) > 0
        row = np.flatnonzero(negative | ~np.isfinite(sums))[0]
        raise ValueError(f"row {row} of {name} has a cell that is negative, NaN or infinite")
    unencoded = np.flatnonzero((sums == 0) & (source.p_x > 0))
    if len(unencoded):
        raise ValueError(f"row {unencoded[0]} of {name} is all zeros, but that row of the table is not")
    if np.abs(sums - 1).max() <= 1e-14:
        return matrix
    sums[sums == 0] = 1
    if isinstance(matrix, Csr):
        return matrix._replace(values=cells / np.repeat(sums, np.diff(matrix.starts)))
    return matrix / sums[:, None]
