"""The threshold, solution and frontier of a Gaussian."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base.alignment import column_order
from .._base.arrays import Floats, as_floats, read_only
from .._base.checks import LN2
from .._base.optional_types import Axes
from .._base.options import checked_options
from .._base.runtime import Progress, RunSettings
from .._data.gaussian.canonical import Canonical
from .._data.gaussian.model import Gaussian
from .._engine import gaussian_rates as rates
from .._engine.encoders import Named
from .._engine.gaussian_scoring import gnid, measure, standard_projection
from .._format.fields import Array2D, Vector, require
from .._format.records import saved_as
from .._plots.gaussian import plot_against_beta, plot_plane, plot_projection
from .base import Column
from .frontier import Frontier, Transition
from .score import Score
from .solution import Solution
from .threshold import Threshold

_SAME_TRANSITION = 1e-12
# What to use in place of each attribute that only the results for a table have.
_COUNTERPARTS = {
    **dict.fromkeys(("witness", "x_labels", "p_x", "split_rows", "partition", "encoding"), "projection"),
    **dict.fromkeys(("labels", "predict"), "transform()"),
    "encoder": "projection and transform()",
    "entropy": "rate",
    "clusters": "dimensions",
    "marginal": "joint.cov_x",
    "decoder": "joint.cov_xy",
}


class _NamesCounterparts:
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name not in _COUNTERPARTS:
                return object.__getattribute__(self, name)
            raise AttributeError(f"{name} is for tables, and this result is for a Gaussian: see {_COUNTERPARTS[name]}")


@saved_as("gaussian_threshold")
@dataclass(frozen=True, eq=False, repr=False)
class GaussianThreshold(Threshold, _NamesCounterparts):
    """β* = ρ₁². `projection` has one row, which maps X to the first thing worth learning; none if β* is 0."""

    projection: Array2D

    alpha: ClassVar[float] = 1.0

    @classmethod
    def of(cls, source: Gaussian, method: str = "auto") -> Self:
        value = float(source.correlations.max(initial=0) ** 2)
        return cls(
            value=value,
            upper=value,
            certified=True,
            max_correlation_sq=value,
            converged=True,
            method=method,
            projection=source.directions[:1],
        )


@saved_as("gaussian_solution")
@dataclass(frozen=True, eq=False, repr=False)
class GaussianSolution(Solution, _NamesCounterparts):
    """The encoder Z = `projection` @ (x − mean) + noise, with independent normal noise of `noise_variance`.

    Z has one component for each canonical direction with ρ² > β, and `component_rates` holds the bits of each.
    """

    source: Gaussian
    component_rates: Vector

    @classmethod
    def of(cls, source: Gaussian, beta: float, nats: Floats) -> Self:
        """The solution that spends `nats` on each canonical direction."""
        return cls(
            source=source,
            beta=float(beta),
            alpha=1.0,
            rate=float(nats.sum()) / LN2,
            relevance=float(rates.relevance_of(source.correlations**2, nats)) / LN2,
            gap=0.0,
            certified=True,
            status="optimal",
            iterations=0,
            component_rates=nats[nats > 0] / LN2,
        )

    @property
    def objective(self) -> float:
        """I(Z;Y) − β·I(Z;X)."""
        if math.isinf(self.relevance) or not self.beta or not self.rate:
            return self.relevance
        return self.relevance - self.beta * self.rate

    @property
    def dimensions(self) -> int:
        """The number of components in Z."""
        return len(self.component_rates)

    @cached_property
    def projection(self) -> Floats:
        """The matrix with a row for each component of Z and a column for each of X."""
        return read_only(self._gains[:, None] * self.source.directions[: self.dimensions])

    @property
    def noise_variance(self) -> Floats:
        """1 for each component, or 0 for one of infinite rate, which is then its canonical variate exactly."""
        return read_only(np.isfinite(self._signal_to_noise).astype(np.float64))

    def transform(self, x: ArrayLike) -> Floats:
        """The mean of Z given each row of `x`, that is, Z without its noise. A DataFrame is matched by name."""
        samples, width = as_floats(x, "x"), self.source.shape[0]
        if width == 1 and samples.ndim < 2:
            samples = samples[..., None]
        if samples.shape[-1:] != (width,):
            raise ValueError(f"x has shape {samples.shape}, but this Gaussian's X has {width} columns")
        if (order := column_order(x, self.source.x_labels, "x")) is not None:
            samples = samples[:, order]
        projected: Floats = (samples - self.source.mean_x) @ self.projection.T
        return projected

    @cached_property
    def joint(self) -> Gaussian:
        """The Gaussian of Z and Y, the next layer's input."""
        variance = self._gains**2 + self.noise_variance
        between = self.projection @ self.source.cov_xy
        correlations = self.source.correlations[: self.dimensions] * (self._gains / np.sqrt(variance))
        return Gaussian.__new__(Gaussian)._hold(
            np.block([[np.diag(variance), between], [between.T, self.source.cov_y]]),
            np.zeros(self.dimensions),
            Canonical(correlations, np.diag(variance**-0.5)),
        )

    @checked_options()
    def plot(self, ax: Axes | None = None, *, rows: int | Iterable[Hashable] = 40) -> Axes:
        """Draw the projection as a heat map. `rows` is the columns of X to show, or how many of the weightiest."""
        return plot_projection(self, ax, rows)

    @cached_property
    def _signal_to_noise(self) -> Floats:
        with np.errstate(over="ignore"):
            return np.expm1(2 * LN2 * self.component_rates)

    @property
    def _gains(self) -> Floats:
        return np.where(self.noise_variance, np.sqrt(self._signal_to_noise), 1)

    def _check(self) -> None:
        fits = self.dimensions <= len(self.source.correlations) and (self.component_rates > 0).all()
        require(fits, "the components do not fit the Gaussian")

    def __repr__(self) -> str:
        return (
            f"Solution(β = {self.beta:.6g}, dimensions = {self.dimensions:,}, rate = {self.rate:.6g} bits, "
            f"relevance = {self.relevance:.6g} bits, Gaussian)"
        )


@saved_as("gaussian_score")
@dataclass(frozen=True, eq=False, repr=False)
class GaussianScore(Score, _NamesCounterparts):
    """A noisy projection's place beside the frontier."""

    optimum: GaussianSolution


@saved_as("gaussian_frontier")
@dataclass(frozen=True, eq=False, repr=False)
class GaussianFrontier(Frontier, _NamesCounterparts):
    """Points on a curve that approaches I(X;Y) as the rate grows without bound."""

    points: tuple[GaussianSolution, ...]
    threshold: GaussianThreshold

    dimensions = Column[np.int64]()

    _FRAME_COLUMNS = ("beta", "rate", "relevance", "objective", "dimensions", "gap", "certified", "status")

    @property
    def source(self) -> Gaussian:
        return self.points[0].source

    def knee(self) -> GaussianSolution:
        """The optimum at the rate I(X;Y)/β*, where the tangent at the origin meets the level I(X;Y).

        A table's knee is measured from the chord to the end of its frontier, and this frontier has no end.
        """
        return self._at_rate(self.source.mutual_information / (self.threshold.value or 1))

    @checked_options()
    def transitions(
        self, precision: float | None = None, *, threads: int | None = None, progress: Progress = None
    ) -> tuple[Transition, ...]:
        """Each β = ρᵢ² at which Z gains a component, exactly. The counts are of components, not clusters."""
        squares = self.source.correlations**2
        starts = np.flatnonzero(-np.diff(squares, prepend=np.inf) > _SAME_TRANSITION * squares).tolist()
        ends = [*starts[1:], len(squares)]
        return tuple(Transition(float(squares[start]), start, ends[index]) for index, start in enumerate(starts))

    def score(self, encoder: Any) -> GaussianScore:
        """The efficiency loss, fitted β and gNID of Z = `encoder` @ x + unit noise, or of a solution or layers."""
        projection = standard_projection(encoder, self.source)
        rate, relevance = measure(projection, self.source)
        at_rate = self._at_rate(rate)
        level = GaussianSolution.of(self.source, *rates.at_relevance(self.source.correlations**2, relevance * LN2))
        # A relevance within rounding of I(X;Y) would seem to need an infinite rate.
        optimum = level if level.rate < rate else at_rate
        rate_gap = max(rate - optimum.rate, 0.0)
        return GaussianScore(
            rate=rate,
            relevance=relevance,
            efficiency_loss=optimum.beta * rate_gap,
            beta=optimum.beta,
            gnid=gnid(projection, optimum.projection, self.source),
            optimum=optimum,
            rate_gap=rate_gap,
            relevance_gap=max(at_rate.relevance - relevance, 0.0),
            fitted_at="relevance",
        )

    @checked_options()
    def plot(self, ax: Axes | None = None, encoders: Any = None, *, against: str = "rate", knee: bool = True) -> Axes:
        """Draw relevance against rate. `encoders` is what `score` takes or gives, or a list or mapping of those."""
        return plot_plane(self, ax, encoders, against, knee)

    @checked_options()
    def plot_beta(self, ax: Axes | None = None, *, transitions: bool | Sequence[Transition] | None = None) -> Axes:
        """Draw rate and relevance against β, with the transitions unless `transitions` is False."""
        return plot_against_beta(self, ax, transitions)

    def _relevance_at(self, rates: Floats) -> Floats:
        return np.reshape([self._at_rate(rate).relevance for rate in rates.ravel().tolist()], rates.shape)

    def _scores(self, encoders: Named, run: RunSettings) -> Sequence[GaussianScore]:
        return [self.score(encoder) for _, encoder in encoders]

    def _at_rate(self, rate: float) -> GaussianSolution:
        return GaussianSolution.of(self.source, *rates.at_rate(self.source.correlations**2, rate * LN2))

    def _place(self, encoder: Any) -> Score:
        return encoder if isinstance(encoder, Score) else self.score(encoder)
