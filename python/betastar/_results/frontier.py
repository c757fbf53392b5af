"""The whole trade-off between rate and relevance."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from .._base.arrays import Floats, as_floats
from .._base.optional_types import Axes, DataFrame
from .._base.options import checked_options
from .._base.runtime import Progress, Run, RunSettings, default_run
from .._data.joint import Joint
from .._engine import solvers
from .._engine.encoders import Named, aligned_encoder, cost_of, measure
from .._engine.search import Search
from .._format.fields import require
from .._format.records import saved_as
from .._plots.against_beta import plot_against_beta
from .._plots.plane import plot_plane
from .base import Column, Result, data_frame
from .score import Score, TableScore, scores
from .solution import Solution, TableSolution, warn_if_unfinished
from .threshold import TableThreshold, Threshold

_TINY_TABLE = 500  # stored cells


class _Points[Point](Protocol):
    @property
    def points(self) -> tuple[Point, ...]: ...


class _Change(NamedTuple):
    beta: float
    clusters_above: int
    clusters_below: int


class Transition(_Change):
    """As β falls through `beta`, the optimum goes from `clusters_above` clusters to `clusters_below`.

    It is a tuple of those three. `unique` is False where other clusters do just as well below it, as in a table with a
    symmetry, so that `clusters_below` is one of several right answers.
    """

    unique: bool = True

    def __new__(cls, beta: float, clusters_above: int, clusters_below: int, unique: bool = True) -> Self:
        transition = super().__new__(cls, beta, clusters_above, clusters_below)
        transition.unique = unique
        return transition

    def __repr__(self) -> str:
        return super().__repr__()[:-1] + (")" if self.unique else ", unique=False)")


@dataclass(frozen=True, eq=False, repr=False)
class Frontier(Result):
    """Optima by increasing rate. Indexing gives each as a `Solution`; the array properties run over all of them.

    It is a `TableFrontier` or a `GaussianFrontier`, each with `knee`, `transitions`, `score`, `plot` and `plot_beta`.
    For an adaptive grid, the true curve lies at most `resolution` bits above the straight line between two neighbours
    whose status is `"optimal"`. It is None if the βs were given.
    """

    points: tuple[Solution, ...]
    threshold: Threshold
    resolution: float | None

    beta = Column[np.float64]()
    rate = Column[np.float64]()
    relevance = Column[np.float64]()
    objective = Column[np.float64]()
    gap = Column[np.float64]()
    certified = Column[np.bool_]()
    status = Column[np.str_]()

    _FRAME_COLUMNS: ClassVar[tuple[str, ...]]

    @property
    def alpha(self) -> float:
        return self.points[0].alpha

    @property
    def target_relevance(self) -> dict[Hashable, Floats]:
        """I(Z;Yₖ) at each point, for each target of `Joint.from_targets`."""
        each = [point.target_relevance for point in self.points]
        return {name: np.array([point[name] for point in each]) for name in each[0]}

    @property
    def converged(self) -> bool:
        return all(point.converged for point in self.points)

    def __len__(self) -> int:
        return len(self.points)

    def __iter__[Point](self: _Points[Point]) -> Iterator[Point]:
        return iter(self.points)

    @overload
    def __getitem__[Point](self: _Points[Point], index: int) -> Point: ...
    @overload
    def __getitem__[Point](self: _Points[Point], index: slice) -> tuple[Point, ...]: ...
    def __getitem__(self, index: int | slice) -> Any:
        return self.points[index]

    def relevance_at(self, rate: ArrayLike) -> Any:
        """The relevance at a rate, or at each of several, on the straight lines between the points.

        Mixing two encoders reaches any point between them, so this never exceeds the true frontier. It starts at the
        origin and, with no limit on clusters, ends at (H(S), I(X;Y)), whichever βs were given. With α below 1, mixing
        costs entropy, so the result is that of the best point within the rate.
        """
        rates = as_floats(rate, "rate")
        if not (rates >= 0).all():
            raise ValueError(f"a rate must be at least 0, not {rates[~(rates >= 0)].flat[0]}")
        result = self._relevance_at(rates)
        return float(result) if rates.ndim == 0 else result

    @checked_options()
    def score_all(self, encoders: Iterable[Any], *, threads: int | None = None, progress: Progress = None) -> Any:
        """The `score` of each encoder in a list or along an array's first axis, or a dict of them for a mapping.

        The encoders share their solves, so this is much faster than a loop, and as accurate.

        >>> from betastar import frontier
        >>> [round(score.rate, 3) for score in frontier([[9, 1], [5, 5], [1, 9]]).score_all([[0, 0, 1], [0, 1, 2]])]
        [0.918, 1.585]
        """
        if isinstance(encoders, str | bytes) or hasattr(encoders, "columns") or not isinstance(encoders, Iterable):
            raise TypeError(f"encoders must be a list, array or dict of encoders, not one {type(encoders).__name__}")
        given = dict(encoders if isinstance(encoders, Mapping) else enumerate(encoders))
        named = [(f"encoders[{key!r}]", encoder) for key, encoder in given.items()]
        with Run("score", threads, progress, None) as run:
            found = self._scores(named, run)
        return dict(zip(given, found, strict=True)) if isinstance(encoders, Mapping) else found

    def to_frame(self) -> DataFrame:
        """A pandas DataFrame with one row for each point."""
        each = {f"relevance_{name}": bits for name, bits in self.target_relevance.items()}
        return data_frame({name: getattr(self, name) for name in self._FRAME_COLUMNS} | each)

    def __repr__(self) -> str:
        short = [point.beta for point in self.points if point.status != "optimal"]
        caveat = f", {len(short)} short of the optimum from β = {max(short):.4g} down" if short else ""
        end = self.points[-1]
        return (
            f"Frontier({len(self)} point{'s' * (len(self) > 1)}, β* = {self.threshold.value:.6g}, "
            f"up to rate {end.rate:.6g} and relevance {end.relevance:.6g} bits{caveat})"
        )

    def _relevance_at(self, rates: Floats) -> Floats:
        raise NotImplementedError

    def _scores(self, encoders: Named, run: RunSettings) -> Sequence[Score]:
        raise NotImplementedError

    def _check(self) -> None:
        require(self.points, "the frontier has no points")
        require(all(point.source is self[0].source for point in self), "the points are of different tables")
        require(np.isfinite(self.beta).all(), "a point's β is infinite")


@saved_as("frontier")
@dataclass(frozen=True, eq=False, repr=False)
class TableFrontier(Frontier):
    """The frontier of a table, with the options of its `search`, which it uses to solve between its points."""

    points: tuple[TableSolution, ...]
    threshold: TableThreshold
    search: Search

    entropy = Column[np.float64]()
    clusters = Column[np.int64]()

    _FRAME_COLUMNS = ("beta", "rate", "relevance", "entropy", "objective", "clusters", "gap", "certified", "status")

    @property
    def source(self) -> Joint:
        return self.points[0].source

    def knee(self) -> TableSolution:
        """The point farthest above the chord from the origin to the end: the optimum at β = I(X;Y) / H(S)."""
        return self._knee

    @checked_options()
    def transitions(
        self, precision: float | None = None, *, threads: int | None = None, progress: Progress = None
    ) -> tuple[Transition, ...]:
        """Each β at which a cluster is born or splits, from β* down, located to a relative `precision`.

        That is 1e-4 by default, or 3e-3 for tables of over 500 cells. This solves between the points, so it takes
        longer than the frontier did. It stops where clusters run out.
        """
        if precision is None:
            precision = 1e-4 if len(self.source._table.values) <= _TINY_TABLE else 3e-3
        with Run("transitions", threads, progress, None) as run:
            found = solvers.transitions(self.points, precision=precision, search=self.search, run=run)
        return tuple(Transition(*entry) for entry in found)

    def score(self, encoder: Any) -> TableScore:
        """The efficiency loss, fitted β and gNID of your own encoder.

        It is a matrix of probabilities or counts with X on the rows, one word for each row, a mapping from row labels
        to words, or a `Solution`. Labelled rows are matched by label. This solves between the points, so the figures
        do not depend on how coarse they are.

        >>> from betastar import frontier
        >>> round(frontier([[9, 1], [5, 5], [1, 9]]).score(["a", "a", "b"]).relevance_gap, 3)
        0.013
        """
        return self._scores([("the encoder", encoder)], default_run())[0]

    @checked_options()
    def plot(self, ax: Axes | None = None, encoders: Any = None, *, against: str = "rate", knee: bool = True) -> Axes:
        """Draw relevance against `"rate"` or `"entropy"`, with the unreachable region, the β* tangent and the knee.

        `encoders` is a `Score` or an encoder, a list of them, or a mapping from names to them.
        """
        return plot_plane(self, ax, encoders, against, knee)

    @checked_options()
    def plot_beta(self, ax: Axes | None = None, *, transitions: bool | Sequence[Transition] | None = None) -> Axes:
        """Draw rate and relevance against β.

        `transitions` is True to locate and mark them, False for none, or the result of `transitions()`. By default they
        are located for tables of up to 400 cells; for larger ones, the points where the clusters change are marked.
        """
        return plot_against_beta(self, ax, transitions)

    def _relevance_at(self, rates: Floats) -> Floats:
        corners = [(0.0, 0.0), *sorted((point.rate, point.relevance) for point in self)]
        if not self.search.clusters and (self.alpha < 1 or corners[-1][0] < self.source.sufficient_entropy):
            corners.append((self.source.sufficient_entropy, self.source.mutual_information))
        known, relevance = np.transpose(sorted(corners))
        if self.alpha == 1:
            return np.asarray(np.interp(rates, known, relevance))
        return np.asarray(np.maximum.accumulate(relevance)[np.searchsorted(known, rates + 1e-12, side="right") - 1])

    def _scores(self, encoders: Named, run: RunSettings) -> Sequence[TableScore]:
        found = scores(self, encoders, run)
        warn_if_unfinished([score.optimum for score in found])
        return found

    @cached_property
    def _knee(self) -> TableSolution:
        information, entropy = self.source.mutual_information, self.source.sufficient_entropy
        return self._optimum_at(information / entropy) if entropy else self[0]

    def _optimum_at(self, beta: float) -> TableSolution:
        """Solves at any β with this frontier's options, from the best of its points."""
        best = max(self.points, key=lambda point: point.relevance - beta * cost_of(point, self.alpha))
        if best.beta == beta and best.clusters > 1:
            return best
        found = solvers.solve_near(self.source, beta, best.encoding, alpha=self.alpha, search=self.search)
        return TableSolution(**found)

    def _place(self, encoder: Any) -> Any:
        """Something with the encoder's rate, relevance and entropy."""
        if isinstance(encoder, TableScore) or (isinstance(encoder, Solution) and encoder.source is self.source):
            return encoder
        return measure(aligned_encoder(encoder, self.source), self.source)

    def _check(self) -> None:
        super()._check()
        require(len(self.threshold.p_x) == self.source.shape[0], "the threshold is of another table")
