"""The ways in which a solution holds its encoder. A new kind is one new subclass of `Encoding`."""

import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array, hstack, vstack

from .._base.arrays import Csr, Floats, as_matrix, as_scipy, is_sparse
from .._base.checks import require_memory
from .._base.native import core
from .._base.runtime import default_run
from .._data.joint import Joint
from .._format.fields import INDICES, MATRIX, Array2D, number, or_sparse, require
from .._format.records import saved_as

type Indices = NDArray[np.intp]

LARGEST_DENSE = 1 << 22  # cells of a matrix that could be sparse


class Encoding(ABC):
    """An encoder q(z|x) for the rows of a table, `source`, in a form that is small enough to keep.

    A kind is a frozen dataclass that is `saved_as` a record, and defines the abstract methods. The others have
    defaults that work through the dense encoder, and a kind that can do without that overrides them.
    """

    @property
    @abstractmethod
    def clusters(self) -> int: ...

    @abstractmethod
    def encoder(self, source: Joint) -> Floats:
        """q(z|x) as a dense matrix. An empty row encodes to q(z)."""

    @abstractmethod
    def fits(self, source: Joint) -> bool:
        """Whether the core can safely read this together with the table."""

    @abstractmethod
    def _check(self) -> None:
        """Raises ValueError unless the fields, which may come from a file, are those of an encoder."""

    @property
    def hard(self) -> bool:
        """Whether Z is a function of X."""
        return False

    @property
    def softmax(self) -> Softmax | None:
        """The formula behind the encoder, if there is one. It also encodes new rows, and resumes a search."""
        return None

    def joint(self, source: Joint) -> Any:
        """q(z, y), dense or sparse."""
        return source._to_caller_columns(core.joint_of_encoder(source._table, self.encoder(source), default_run()).T)

    def marginal(self, source: Joint) -> Floats:
        return np.asarray(self.joint(source).sum(axis=1))

    def sparse(self, source: Joint) -> Any:
        """q(z|x) as a CSR array. Empty rows may be all zeros."""
        return csr_array(self.compact(source))

    def compact(self, source: Joint) -> Any:
        """q(z|x), sparse if it is large and mostly zeros. Empty rows may then be all zeros."""
        require_memory(8 * self.dense_cells(source), f"an encoder with {self.clusters:,} clusters")
        return self.encoder(source)

    def dense_cells(self, source: Joint) -> int:
        """The size of the part of q(z|x) that cannot be held sparse."""
        return source.shape[0] * self.clusters

    def most_probable(self, source: Joint) -> tuple[Indices, Floats]:
        """The most probable cluster of each row, and its probability."""
        encoder = self.compact(source)
        labels = encoder.argmax(axis=1)
        return labels, encoder[np.arange(len(labels)), labels]

    def rows(self, source: Joint, rows: Indices, most_clusters: int) -> tuple[Floats, Indices]:
        """Some rows of q(z|x), and the cluster of each column. Past `most_clusters`, it may omit unused ones."""
        return self.compact(source)[rows], np.arange(self.clusters)

    def followed_by(self, source: Joint, encoder: Floats) -> Floats:
        """q(w|x) for the chain X → Z → W, given q(w|z)."""
        composed = np.asarray(self.compact(source) @ encoder)
        composed[source.p_x == 0] = source.p_x @ composed
        return composed

    def by_row(self, source: Joint) -> Encoding:
        """The same encoder in a form that fits any table with these rows."""
        return self

    def native(self, source: Joint) -> core.Encoder:
        """The form that the core takes, which `from_native` reads. A kind that it lacks gives only its clusters."""
        return Softmax(core.joint_of_encoder(source._table, self.encoder(source), default_run()), 1, 1).native(source)


@saved_as("softmax")
@dataclass(frozen=True, eq=False)
class Softmax(Encoding):
    """q(z|x) ∝ (q(z) exp(−D(p(y|x) ‖ q(y|z)) / β))^(1/α), for the |Y|×K `state` q(y,z) over the non-empty columns."""

    state: Array2D
    beta: Annotated[float, number(1e-300, sys.float_info.max)]
    alpha: Annotated[float, number(1e-300, 1)]

    @property
    def clusters(self) -> int:
        return int(self.state.shape[1])

    @property
    def softmax(self) -> Softmax:
        return self

    def encoder(self, source: Joint) -> Floats:
        return core.encode(source._table, self.state, self.beta, self.alpha, default_run())

    def encode_rows(self, rows: Any) -> Floats:
        """q(z|x) for any dense or sparse rows of counts over the state's columns."""
        filler = np.full((1, rows.shape[1]), rows.max() or 1.0)  # one more row keeps every column in the table
        if not is_sparse(rows):
            return self.encoder(Joint(np.vstack([rows, filler])))[:-1]
        return self.encoder(Joint(vstack([rows, csr_array(filler)], format="csr")))[:-1]

    def joint(self, source: Joint) -> Any:
        return source._to_caller_columns(core.update(source._table, self.state, self.beta, self.alpha, default_run()).T)

    def sparse(self, source: Joint) -> Any:
        found = core.sparse_encoder(source._table, self.state, self.beta, self.alpha, default_run())
        return from_native(found, source).sparse(source)

    def rows(self, source: Joint, rows: Indices, most_clusters: int) -> tuple[Floats, Indices]:
        if self.dense_cells(source) <= LARGEST_DENSE // 2 or not source._plain:
            return super().rows(source, rows, most_clusters)
        values, used = _marginal_rows(self.marginal(source), len(rows)), source.p_x[rows] > 0
        values[used] = self.encode_rows(as_scipy(source._channel())[source._table.row_class[rows[used]]])
        return values, np.arange(self.clusters)

    def by_row(self, source: Joint) -> Encoding:
        return Explicit(self.encoder(source))

    def native(self, source: Joint) -> core.Encoder:
        return {"kind": "softmax", "state": self.state, "beta": self.beta, "alpha": self.alpha}

    def fits(self, source: Joint) -> bool:
        return len(self.state) == len(source._columns)

    def _check(self) -> None:
        state = self.state
        require(state.size and state.min() >= 0 and 1e-9 < state.max() < 1e9, "the state is not a distribution")


class Listed(Encoding):
    """An encoder that lists the clusters of each row, so that there may be as many clusters as rows."""

    @abstractmethod
    def _lists(self) -> Csr:
        """q(z|x), with no cells in an empty row."""

    def encoder(self, source: Joint) -> Floats:
        lists = self._lists()
        encoder = np.zeros(lists.shape)
        encoder[np.repeat(np.arange(len(encoder)), np.diff(lists.starts)), lists.columns] = lists.values
        encoder[source.p_x == 0] = self.marginal(source)
        return encoder

    def marginal(self, source: Joint) -> Floats:
        lists = self._lists()
        masses = lists.values * np.repeat(source.p_x, np.diff(lists.starts))
        return np.asarray(np.bincount(lists.columns, masses, self.clusters), np.float64)

    def joint(self, source: Joint) -> Any:
        """Sparse if it is large and the table is sparse."""
        if self.clusters * source.shape[1] > LARGEST_DENSE and has_sparse_joints(source):
            return self.sparse(source).T.tocsr() @ source.table
        require_memory(8 * 3 * self.clusters * source.shape[1], f"a decoder with {self.clusters:,} clusters")
        return source._to_caller_columns(core.joint_of_encoder(source._table, self._lists(), default_run()).T)

    def sparse(self, source: Joint) -> Any:
        return self._lists().to_scipy()

    def compact(self, source: Joint) -> Any:
        return self.sparse(source) if source.shape[0] * self.clusters > LARGEST_DENSE else self.encoder(source)

    def dense_cells(self, source: Joint) -> int:
        return 0

    def most_probable(self, source: Joint) -> tuple[Indices, Floats]:
        labels, shares = row_maxima(self._lists())
        if (empty := labels < 0).any():
            marginal = self.marginal(source)
            labels[empty], shares[empty] = marginal.argmax(), marginal.max()
        return labels, shares

    def rows(self, source: Joint, rows: Indices, most_clusters: int) -> tuple[Floats, Indices]:
        listed, used = self.sparse(source)[rows], source.p_x[rows] > 0
        clusters = np.arange(self.clusters)
        if self.clusters > most_clusters:
            clusters = np.union1d(listed.indices, self.most_probable(source)[0][rows])
        values = _marginal_rows(self.marginal(source)[clusters], len(rows))
        values[used] = listed[:, clusters].toarray()[used]
        return values, clusters


@saved_as("partition")
@dataclass(frozen=True, eq=False)
class Partition(Listed):
    """A hard encoder: the cluster of each of the caller's rows, numbered from 0, or −1 for an empty row."""

    labels: Annotated[NDArray[np.int32], INDICES]

    @property
    def clusters(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def hard(self) -> bool:
        return True

    def _lists(self) -> Csr:
        return one_hot(self.labels, self.clusters)

    def native(self, source: Joint) -> core.Encoder:
        """Rows that the table has merged take the cluster of one of them."""
        return {"kind": "labels", "labels": self.labels[_representatives(source)]}

    def fits(self, source: Joint) -> bool:
        return len(self.labels) == source.shape[0] and bool((self.labels[source.p_x > 0] >= 0).all())

    def _check(self) -> None:
        labels = self.labels
        require(len(labels) and labels.min() >= -1 and 0 <= labels.max() < len(labels), "a cluster is out of range")


@saved_as("sparse")
@dataclass(frozen=True, eq=False)
class Sparse(Listed):
    """A soft encoder as a CSR array over the caller's rows."""

    matrix: Annotated[Any, or_sparse(MATRIX)]

    @property
    def clusters(self) -> int:
        return int(self.matrix.shape[1])

    def _lists(self) -> Csr:
        return Csr(self.matrix.data, self.matrix.indptr, self.matrix.indices, self.clusters)

    def native(self, source: Joint) -> core.Encoder:
        """Rows that the table has merged take the shares of one of them."""
        return {"kind": "sparse", "shares": as_matrix(self.matrix[_representatives(source)], "the encoder")}

    def fits(self, source: Joint) -> bool:
        sums = self.matrix.sum(axis=1)
        return len(sums) == source.shape[0] and bool(np.abs(sums[source.p_x > 0] - 1).max() < 1e-6)

    def _check(self) -> None:
        listed = is_sparse(self.matrix) and self.clusters <= self.matrix.nnz
        bounded = listed and self.matrix.data.min() >= 0 and self.matrix.data.max() < 2
        require(bounded and self.matrix.has_canonical_format, "a row of the encoder is not a distribution")


@saved_as("runs")
@dataclass(frozen=True, eq=False)
class Runs(Partition):
    """A hard encoder whose clusters are runs of rows, numbered in order. An empty row belongs to its run."""

    def _check(self) -> None:
        steps = np.diff(self.labels, prepend=-1)
        require(len(steps) and steps[0] == 1 and np.isin(steps, (0, 1)).all(), "the clusters are not runs of rows")


@saved_as("explicit")
@dataclass(frozen=True, eq=False)
class Explicit(Encoding):
    """An encoder given in full, as an |X|×K matrix."""

    matrix: Array2D

    @property
    def clusters(self) -> int:
        return int(self.matrix.shape[1])

    def encoder(self, source: Joint) -> Floats:
        return self.matrix

    def fits(self, source: Joint) -> bool:
        return len(self.matrix) == source.shape[0]

    def _check(self) -> None:
        matrix = self.matrix
        bounded = matrix.size and matrix.min() >= 0 and matrix.max() < 2
        require(bounded and np.abs(matrix.sum(axis=1) - 1).max() < 1e-6, "a row of the encoder is not a distribution")


@saved_as("blend")
@dataclass(frozen=True, eq=False)
class Blend(Encoding):
    """Encodes with `second` with probability `share` and otherwise with `first`, keeping their clusters apart."""

    first: Encoding
    second: Encoding
    share: Annotated[float, number(0, 1)]

    @property
    def clusters(self) -> int:
        return self.first.clusters + self.second.clusters

    def encoder(self, source: Joint) -> Floats:
        return np.hstack(self._weighted(self.first.encoder(source), self.second.encoder(source)))

    def joint(self, source: Joint) -> Any:
        parts = self._weighted(self.first.joint(source), self.second.joint(source))
        if not any(map(is_sparse, parts)):
            return np.vstack(parts)
        return vstack([csr_array(part) for part in parts], format="csr")

    def marginal(self, source: Joint) -> Floats:
        return np.concatenate(self._weighted(self.first.marginal(source), self.second.marginal(source)))

    def sparse(self, source: Joint) -> Any:
        return hstack(self._weighted(self.first.sparse(source), self.second.sparse(source)), format="csr")

    def compact(self, source: Joint) -> Any:
        return self.sparse(source) if source.shape[0] * self.clusters > LARGEST_DENSE else self.encoder(source)

    def dense_cells(self, source: Joint) -> int:
        return self.first.dense_cells(source) + self.second.dense_cells(source)

    def most_probable(self, source: Joint) -> tuple[Indices, Floats]:
        (first, left), (second, right) = self.first.most_probable(source), self.second.most_probable(source)
        left, right = self._weighted(left, right)
        return np.where(left >= right, first, self.first.clusters + second), np.maximum(left, right)

    def rows(self, source: Joint, rows: Indices, most_clusters: int) -> tuple[Floats, Indices]:
        (left, first), (right, second) = (part.rows(source, rows, most_clusters) for part in (self.first, self.second))
        return np.hstack(self._weighted(left, right)), np.concatenate([first, self.first.clusters + second])

    def by_row(self, source: Joint) -> Encoding:
        return Blend(self.first.by_row(source), self.second.by_row(source), self.share)

    def native(self, source: Joint) -> core.Encoder:
        parts = {"first": self.first.native(source), "second": self.second.native(source)}
        return {"kind": "blend", "share": self.share, **parts}

    def fits(self, source: Joint) -> bool:
        return self.first.fits(source) and self.second.fits(source)

    def _check(self) -> None:
        # Nested blends that share their parts would let a small file stand for exponentially many clusters.
        require(Blend not in (type(self.first), type(self.second)), "a part of the blend is itself a blend")

    def _weighted(self, first: Any, second: Any) -> list[Any]:
        return [(1 - self.share) * first, self.share * second]


def from_native(found: core.Encoder, source: Joint) -> Encoding:
    if found["kind"] == "softmax":
        return Softmax(found["state"], found["beta"], found["alpha"])
    if found["kind"] == "blend":
        return Blend(from_native(found["first"], source), from_native(found["second"], source), found["share"])
    row_class = source._table.row_class
    if found["kind"] == "labels":
        return Partition(np.where(row_class >= 0, found["labels"][row_class], -1).astype(np.int32))
    shares = Csr(*found["shares"]).to_scipy()
    unmerged = len(row_class) == shares.shape[0] and (np.diff(row_class) == 1).all()
    return Sparse(shares if unmerged else (one_hot(row_class, shares.shape[0]).to_scipy() @ shares).sorted_indices())


def has_sparse_joints(source: Joint) -> bool:
    """Whether a cluster of a few rows has mass in only a few columns."""
    return len(source._table.starts) > 0 and source._prior_share is None


def one_hot(codes: NDArray[Any], width: int) -> Csr:
    """The hard encoder with these clusters. A row whose code is negative is all zeros."""
    used = codes >= 0
    return Csr(np.ones(used.sum()), np.concatenate([[0], used.cumsum()]), codes[used], width)


def row_maxima(matrix: Csr) -> tuple[Indices, Floats]:
    """The column and the value of the first largest cell in each row. A row with no cells gets column −1."""
    lengths = np.diff(matrix.starts)
    columns, maxima, used = np.full(len(lengths), -1, np.intp), np.zeros(len(lengths)), lengths > 0
    maxima[used] = np.maximum.reduceat(matrix.values, matrix.starts[:-1][used])
    largest = np.flatnonzero(matrix.values == np.repeat(maxima, lengths))
    columns[used] = matrix.columns[largest[np.searchsorted(largest, matrix.starts[:-1][used])]]
    return columns, maxima


def _representatives(source: Joint) -> Indices:
    """One of the caller's rows for each of the core's."""
    row_class = source._table.row_class
    rows = np.empty(len(source._table.p_x), np.intp)
    rows[row_class[row_class >= 0]] = np.flatnonzero(row_class >= 0)
    return rows


def _marginal_rows(marginal: Floats, count: int) -> Floats:
    require_memory(8 * count * len(marginal), f"{count:,} rows of the encoder")
    return np.tile(marginal, (count, 1))
