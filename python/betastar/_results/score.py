"""How far someone's own encoder lies below the frontier."""

import dataclasses
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Csr, Floats, Matrix, as_scipy
from .._base.checks import require_memory
from .._base.runtime import RunSettings
from .._data.joint import Joint
from .._engine import solvers
from .._engine.encoders import SMALL_ENCODER, Named, aligned_encoders, by_mass, information, measure_all
from .._format.fields import Bits, NonNegative, require
from .._format.records import saved_as
from .base import Result
from .solution import Solution, TableSolution

if TYPE_CHECKING:
    from .frontier import TableFrontier

_ROUNDING = 1e-13  # bits
_STACKED_PAIRS = 256
_FIGURES = "rate", "relevance", "entropy", "efficiency_loss", "rate_gap", "relevance_gap", "gnid"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Score(Result):
    """An encoder's place beside the frontier, in bits.

    `rate_gap` is the rate that it spends beyond the optimum's at equal relevance, and `relevance_gap` the relevance
    that it gives up at equal rate. `beta` minimises (L*(β) − L(encoder; β)) / β, as in Zaslavsky et al. 2018.
    `optimum` is the best encoder there, `efficiency_loss` is L* − L there, and `gnid` is the generalised normalised
    information distance between the two: 0 if they group the rows alike, and 1 if they share nothing.

    `fitted_at` is "relevance". A score saved by release 0.1.0 has "rate": those four figures are then from the optimum
    at equal rate, and its `rate_gap` is NaN.
    """

    rate: NonNegative
    relevance: NonNegative
    efficiency_loss: float
    beta: NonNegative
    gnid: float
    optimum: Solution
    rate_gap: float
    relevance_gap: float
    fitted_at: str

    @property
    def tishby_beta(self) -> float:
        return self.optimum.tishby_beta

    def __repr__(self) -> str:
        caveat = "" if self.optimum.converged else f", against the best found ({self.optimum.status})"
        if self.fitted_at == "rate":
            caveat += ", fitted at equal rate by release 0.1.0"
        return (
            f"Score(rate = {self.rate:.6g} bits, relevance = {self.relevance:.6g} bits, efficiency loss = "
            f"{self.efficiency_loss:.6g} bits, β = {self.beta:.6g}, gNID = {self.gnid:.4g}{caveat})"
        )

    def _check(self) -> None:
        require(self.fitted_at in ("relevance", "rate"), "the fit is unknown")


@saved_as("score")
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TableScore(Score):
    """The score of an encoder for a table, with its entropy H(Z)."""

    rate: Bits
    relevance: Bits
    optimum: TableSolution
    entropy: Bits


def scores(frontier: TableFrontier, encoders: Named, run: RunSettings) -> list[TableScore]:
    source, limit = frontier.source, frontier.search.clusters
    matrices = aligned_encoders(encoders, source)
    places = measure_all(matrices, source)
    drafts, gaps = solvers.fit(
        frontier.points, places, critical=frontier.threshold.value, search=frontier.search, run=run
    )
    # Only an encoder with more words than the frontier may use can lie above it.
    for i in np.flatnonzero((gaps < 0).any(axis=1)).tolist():
        if not 0 < limit < len(_used_words(matrices[i])):
            gaps[i] = np.maximum(gaps[i], 0.0)
    figures = np.column_stack([places, gaps, _distances(matrices, drafts, source)]).tolist()
    return [
        TableScore._of(
            dict(
                zip(_FIGURES, row, strict=True),
                beta=draft["beta"],
                optimum=TableSolution._of(draft),
                fitted_at="relevance",
            )
        )
        for row, draft in zip(figures, drafts, strict=True)
    ]


def _used_words(matrix: Matrix) -> NDArray[np.intp]:
    return np.unique(matrix.columns[matrix.values > 0]) if isinstance(matrix, Csr) else np.flatnonzero(matrix.any(0))


def _distances(matrices: Floats | list[Matrix], optima: list[solvers.Draft], source: Joint) -> Floats:
    """The gNID of each encoder from its optimum. Small encoders of one shape are taken together."""
    distances = np.empty(len(matrices))
    alike: dict[int, list[int]] = defaultdict(list)
    for i, (matrix, optimum) in enumerate(zip(matrices, optima, strict=True)):
        (rows, words), clusters = matrix.shape, solvers.stacked_width(optimum)
        if (
            clusters
            and isinstance(matrix, np.ndarray)
            and max(rows, words, clusters) * max(words, clusters) <= SMALL_ENCODER
        ):
            alike[words].append(i)
        else:
            best = solvers.encoding_of(optimum, source).compact(source)
            distances[i] = gnid(as_scipy(matrix)[:, _used_words(matrix)], best, source)
    for members in alike.values():
        for start in range(0, len(members), _STACKED_PAIRS):
            some = members[start : start + _STACKED_PAIRS]
            best = solvers.stacked_encoders([optima[i] for i in some], source)
            distances[some] = gnid(np.array([matrices[i] for i in some]), best, source)
    return distances


def gnid(first: Any, second: Any, source: Joint) -> Floats:
    """1 − I(W;V) / max(I(W;W′), I(V;V′)), where a prime is an independent second draw given X.

    The encoders are two NumPy or SciPy arrays, or two stacks of dense ones.
    """

    def shared(left: Any, right: Any) -> Any:
        if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
            require_memory(8 * 4 * left.shape[-1] * right.shape[-1], f"the gNID of {left.shape[-1]:,} words")
        return information((left.T if left.ndim == 2 else left.swapaxes(1, 2)) @ by_mass(right, source))

    largest = np.maximum(shared(first, first), shared(second, second))
    distance = largest - shared(first, second)
    share: Floats = np.where(
        np.minimum(largest, np.abs(distance)) > _ROUNDING, distance / np.maximum(largest, _ROUNDING), 0.0
    )
    return share
