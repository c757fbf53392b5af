"""One encoder, with its place in the information plane."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, Labels, is_sparse, read_only
from .._base.checks import ConvergenceWarning, require_memory, warn
from .._base.optional_types import Axes
from .._base.options import checked_options
from .._data.joint import Joint
from .._data.targets import side_by_side
from .._engine.assignment import assign
from .._engine.encoders import cost_of, rate_in_small_clusters, with_empty_rows
from .._engine.encodings import LARGEST_DENSE, Encoding, Sparse, has_sparse_joints
from .._engine.solvers import encoding_of, source_of
from .._engine.values import clusters_of_values, cuts_of, decoded_values
from .._format.fields import Alpha, Bits, NonNegative, require
from .._format.records import saved_as
from .._plots.heat_map import plot_encoder
from .base import Result, deferred

_CONVERGED = ("optimal", "cluster_limit")
_MANY_CLUSTERS = 100
MEMORISING = "mostly memorise rows; for a sample, see cluster and held_out_frontier"


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Result):
    """An encoder for the distribution `source`: a `TableSolution` or a `GaussianSolution`. Information is in bits.

    `gap` is how far the optimum with any number of clusters may lie above `objective`. It is proved if `certified`,
    and otherwise an estimate from a search. With `alpha` below 1 it is to the optimum within the limit on clusters.
    `status` is one of:

    - `"optimal"`: nothing found improves the objective by more than the tolerance.
    - `"cluster_limit"`: the best found with the `clusters` asked for; more would do better.
    - `"max_iter"`, `"time_limit"`: the best so far when that ran out.
    """

    source: Any
    beta: NonNegative
    alpha: Alpha
    rate: NonNegative
    relevance: NonNegative
    gap: float
    certified: bool
    status: str
    iterations: int

    @property
    def converged(self) -> bool:
        """Whether the search finished the job that it was given."""
        return self.status in _CONVERGED

    @property
    def tishby_beta(self) -> float:
        return 1 / self.beta if self.beta > 0 else math.inf

    @property
    def target_relevance(self) -> dict[Hashable, float]:
        """I(Z;Yₖ) for each target of `Joint.from_targets`. Their weighted mean is `relevance`."""
        return dict(self._target_relevance)

    @cached_property
    def _target_relevance(self) -> dict[Hashable, float]:
        return {}


@saved_as("solution")
@deferred("source", make=lambda solution: {"source": source_of(vars(solution))})
@deferred("encoding", make=lambda solution: {"encoding": encoding_of(vars(solution), solution.source)})
@dataclass(frozen=True, eq=False, repr=False)
class TableSolution(Solution):
    """An encoder q(z|x) for a table. Its arrays are computed when first read."""

    source: Joint
    rate: Bits
    relevance: Bits
    entropy: Bits
    encoding: Encoding
    tol: float  # what the search aimed at, in bits; NaN if there was none

    @property
    def objective(self) -> float:
        """I(Z;Y) − β·I(Z;X), or with H(Z) − α·H(Z|X) as the cost if α is not 1."""
        cost = cost_of(self, self.alpha)
        return self.relevance - (self.beta * cost if cost else 0.0)

    @property
    def clusters(self) -> int:
        return self.encoding.clusters

    @cached_property
    def encoder(self) -> Floats:
        """q(z|x), with one row for each row of the table. An empty row encodes to q(z)."""
        require_memory(8 * self.source.shape[0] * self.clusters, f"an encoder with {self.clusters:,} clusters")
        return read_only(self.encoding.encoder(self.source))

    @property
    def sparse_encoder(self) -> Any:
        """q(z|x) as a new SciPy CSR array, which takes no |X|×K memory however many clusters there are.

        An empty row encodes to q(z), or to the heaviest cluster if those rows would take over four million cells.
        """
        return with_empty_rows(self.encoding.sparse(self.source), self.source)

    @cached_property
    def memorises_rows(self) -> bool:
        """Whether there are over 100 clusters, and those of fewer than 10 rows take most of the rate."""
        listed = self.encoding.dense_cells(self.source) <= LARGEST_DENSE
        many = self.clusters > _MANY_CLUSTERS and self.status != "cluster_limit"
        return (
            many and listed and rate_in_small_clusters(self.encoding.sparse(self.source), self.source) > self.rate / 2
        )

    @cached_property
    def labels(self) -> NDArray[np.intp]:
        """The most probable cluster of each row."""
        return read_only(self.encoding.most_probable(self.source)[0])

    @cached_property
    def marginal(self) -> Floats:
        """q(z)."""
        if self.encoding.softmax:
            return read_only(np.asarray(self._q_zy.sum(axis=1)))
        return read_only(self.encoding.marginal(self.source))

    @cached_property
    def decoder(self) -> Floats:
        """q(y|z), with one row for each cluster. An unused cluster decodes to p(y)."""
        return read_only(self._decoders(np.arange(self.clusters)))

    @cached_property
    def joint(self) -> Joint:
        """q(z, y), the next layer's input."""
        if self.source.targets:
            return side_by_side(self._encoded_targets(), self.source.target_weights)
        return self.source._of_clusters(self._q_zy)

    @cached_property
    def _target_relevance(self) -> dict[Hashable, float]:
        return {name: joint.mutual_information for name, joint in self._encoded_targets().items()}

    def predict(self, rows: Any) -> NDArray[np.intp]:
        """The best cluster for each new row of counts over the table's columns, dense or sparse.

        Columns that were empty in the table are ignored, and a row with nothing else gets the heaviest cluster.
        For a joint from `Joint.from_points`, the rows are new points.
        """
        return assign(self, rows)

    @cached_property
    def cuts(self) -> NDArray[Any] | None:
        """The value of X at which each ordered cluster after the first starts, or None if they are not ordered.

        It is the label of the cluster's first row, which by default is its number. Between fractions it is the
        midpoint, and between intervals their edge.
        """
        return cuts_of(self)

    def assign(self, x: Any) -> Any:
        """The most probable cluster of each value of X, given as `Joint.from_samples` takes it, or of a single value.

        Binned values go by their interval, and with ordered clusters any number or time goes by `cuts`. A missing value
        has the row None if there is one. Any value without a row gets the heaviest cluster.
        """
        return clusters_of_values(self, x)

    def decode(self, x: Any) -> Floats:
        """Σ q(z|x) q(y|z) for each value of X, given as for `assign`. A value without a row gets p(y)."""
        return decoded_values(self, x)

    @checked_options()
    def plot(self, ax: Axes | None = None, *, rows: int | Iterable[Hashable] = 40) -> Axes:
        """Draw q(z|x) as a heat map. `rows` is the labels to show, or how many of the most telling rows."""
        return plot_encoder(self, ax, rows)

    @cached_property
    def _q_zy(self) -> Any:
        return self.encoding.joint(self.source)

    @cached_property
    def _q_yz(self) -> Any:
        """A sparse `_q_zy` as a CSR array with a row for each column that is not empty."""
        return self._q_zy.T.tocsr()[self.source._columns]

    def _joint_rows(self, clusters: NDArray[np.intp]) -> Any:
        """These rows of q(z, y), dense or sparse. The others are not made if they would be many and dense."""
        source, few = self.source, len(clusters) < self.clusters
        large = self.clusters * source.shape[1] > LARGEST_DENSE and not self.encoding.softmax
        if few and large and not has_sparse_joints(source):
            return Sparse(self.encoding.sparse(source)[:, clusters].sorted_indices()).joint(source)
        return self._q_zy[clusters]

    def _decoders(self, clusters: NDArray[np.intp]) -> Floats:
        require_memory(8 * len(clusters) * self.source.shape[1], f"a decoder with {len(clusters):,} clusters")
        joint = self._joint_rows(clusters)
        decoders: Floats = joint.toarray() if is_sparse(joint) else joint
        decoders[decoders.sum(axis=1) == 0] = self.source.p_y
        decoders /= decoders.sum(axis=1, keepdims=True)
        return decoders

    def _encoded_targets(self) -> dict[Hashable, Joint]:
        """q(z, yₖ) for each target. Each is taken from the target's own table, as its weight may be 0."""
        targets = self.source.targets
        encoding = self.encoding.by_row(self.source) if targets else self.encoding
        return {name: joint._of_clusters(encoding.joint(joint)) for name, joint in targets.items()}

    def _labelled_encoder(self) -> tuple[Any, Labels]:
        return self.encoding.compact(self.source), self.source.x_labels

    def _check(self) -> None:
        require(self.encoding.fits(self.source), "the encoder does not fit the table")

    def __repr__(self) -> str:
        each = ", ".join(f"{name!r}: {bits:.6g}" for name, bits in self.target_relevance.items())
        remarks = ", certified" * self.certified + f"; the clusters {MEMORISING}" * self.memorises_rows
        if self.beta == self.alpha == 0:
            whole = self.source.mutual_information
            outcome = "exact" if self.certified else "best found" if self.converged else self.status
            return (
                f"Solution(clusters = {self.clusters:,}, rate = {self.rate:.6g} bits, relevance = "
                f"{self.relevance:.6g} of {whole:.6g} bits{each and f' ({each})'}, {outcome})"
            )
        return (
            f"Solution(β = {self.beta:.6g}, clusters = {self.clusters:,}, rate = {self.rate:.6g} bits, "
            f"relevance = {self.relevance:.6g} bits{each and f' ({each})'}, gap = {self.gap:.2g}, "
            f"{self.status}{remarks})"
        )


def warn_if_unfinished(solutions: Sequence[TableSolution]) -> None:
    for status in sorted({solution.status for solution in solutions if not solution.converged}):
        affected = [solution for solution in solutions if solution.status == status]
        where = f"β {'≤' if len(affected) > 1 else '='} {max(solution.beta for solution in affected):.4g}"
        cause = f"{status} ran out at {where}; raise it to go on"
        gap = max(solution.gap for solution in affected)
        warn(f"{cause} (the result is the best found, with a gap of {gap:.2g} bits)", ConvergenceWarning)
