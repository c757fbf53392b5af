"""β*, the critical β above which nothing is learned."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, Labels
from .._engine.solvers import rows_of
from .._format.fields import LABELS, Alpha, NonNegative, Share, Vector, array, or_sparse, require
from .._format.records import saved_as
from .base import Result, deferred


@dataclass(frozen=True, eq=False, repr=False)
class Threshold(Result):
    """β* with its evidence: `value` ≤ β* ≤ `upper`. It is a `TableThreshold` or a `GaussianThreshold`.

    `certified` says that `upper` is within 1e-4 of the value. With `certify=False`, with `alpha` below 1 and for a
    frontier's threshold it means within 1e-8.
    """

    value: Share
    upper: NonNegative
    certified: bool
    max_correlation_sq: Share
    converged: bool
    method: str

    @property
    def tishby_beta(self) -> float:
        """1/β*: the learnability threshold for those who minimise I(Z;X) − β·I(Z;Y)."""
        return 1 / self.value if self.value > 0 else math.inf

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else str(self)

    def __repr__(self) -> str:
        evidence = "certified" if self.certified else "converged" if self.converged else "not converged"
        figures = f"β* = {self.value:.10g}, upper = {self.upper:.10g}, ρ² = {self.max_correlation_sq:.10g}"
        return f"Threshold({figures}, {evidence})"


@saved_as("threshold")
@deferred("witness", "p_x", "x_labels", make=lambda threshold: rows_of(vars(threshold)))
@dataclass(frozen=True, eq=False, repr=False)
class TableThreshold(Threshold):
    """β* of a table.

    `witness` is a distribution r over the rows whose ratio D(rW ‖ p_Y) / D(r ‖ p_X) is `value`. Where the supremum is
    the limit r → p_X, the value is ρ² and the witness is a small tilt within 2e-9 of it.

    The search's evidence is that it made `starts` ascents over the whole table and `local_starts` over a few rows, that
    it saw `peaks` distinct heights near the value, the value included, and that `hits` of the starts reached the value.
    They are 0 where there was no such search.

    With `alpha` below 1 the ratio is I(Z;Y) / (H(Z) − α·H(Z|X)), and `witness` is the encoder that attains it: an
    integer label for each row at α = 0, and otherwise an |X|×K matrix, which is sparse if it is hard and very large.
    """

    witness: Annotated[Floats, or_sparse(array((np.float64, np.int64), 1, 2))]
    x_labels: Annotated[Labels, LABELS]
    p_x: Vector
    alpha: Alpha
    starts: int
    local_starts: int
    peaks: int
    hits: int

    @property
    def partition(self) -> NDArray[np.intp]:
        """For α below 1, the witness's cluster for each row: the most probable one if it is soft."""
        if self.alpha == 1:
            raise AttributeError("at alpha=1 the witness is a distribution, not a partition; see split_rows")
        return np.ravel(self.witness if self.witness.ndim == 1 else self.witness.argmax(axis=1)).astype(np.intp)

    @property
    def split_rows(self) -> tuple[Hashable, ...]:
        """The labels of the rows that the witness favours over p(x), heaviest first: the first thing worth learning.

        For a disconnected table they are the rows of its lightest component.
        """
        surplus = self._favoured - self.p_x
        favoured = np.flatnonzero(surplus > 1e-12 * self.p_x)
        return tuple(self.x_labels[row] for row in favoured[np.argsort(-surplus[favoured], kind="stable")].tolist())

    @property
    def _favoured(self) -> Floats:
        """The witness as a distribution over the rows: for an encoder, what lies outside its heaviest cluster."""
        if self.alpha == 1:
            return self.witness
        if isinstance(self.witness, np.ndarray) and self.witness.ndim == 2:
            outside = self.p_x * np.delete(self.witness, (self.p_x @ self.witness).argmax(), axis=1).sum(axis=1)
        else:
            outside = self.p_x * (self.partition != np.bincount(self.partition, self.p_x).argmax())
        return np.asarray(outside / outside.sum() if outside.any() else self.p_x)

    def _check(self) -> None:
        require(self.witness.shape[0] == len(self.p_x) == len(self.x_labels), "the witness does not fit the rows")
