"""The results of the convex problems: channel capacity and rate-distortion."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, overload

import numpy as np
from numpy.typing import ArrayLike

from .._base.arrays import Floats, Labels, as_floats, read_only
from .._base.checks import require_memory
from .._base.optional_types import Axes, DataFrame
from .._data.source import Source
from .._format.fields import LABELS, Array2D, Bits, NonNegative, Vector, require
from .._format.records import saved_as
from .._plots.distortion import plot_curve
from .base import Column, Result, data_frame


class _Proved:
    status: str

    @property
    def certified(self) -> bool:
        """Whether the gap, which is always proved, is within `tol`."""
        return self.status == "optimal"

    converged = certified

    @property
    def _evidence(self) -> str:
        return "certified" if self.certified else self.status


@saved_as("capacity")
@dataclass(frozen=True, eq=False, repr=False)
class Capacity(_Proved, Result):
    """A channel's capacity in bits. The input distribution `p_x` reaches `value`, and none can pass `upper`."""

    value: Bits
    upper: Bits
    p_x: Vector
    x_labels: Annotated[Labels, LABELS]
    status: str
    iterations: int

    @property
    def gap(self) -> float:
        return self.upper - self.value

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else str(self)

    def __repr__(self) -> str:
        return f"Capacity({self.value:.10g} bits, gap = {self.gap:.2g}, {self._evidence})"

    def _check(self) -> None:
        require(len(self.p_x) == len(self.x_labels), "p_x does not fit the rows")


@saved_as("rate_distortion")
@dataclass(frozen=True, eq=False, repr=False)
class RateDistortion(_Proved, Result):
    """An encoder on the rate-distortion curve: none with its `distortion` has a `rate` lower by more than `gap` bits.

    `beta` is the distortion that one more bit would save. A point that was asked for by rate or distortion shares its
    time between two optima; its encoder's rate is then at most `rate`, and within `gap` of it.
    """

    source: Source
    beta: NonNegative
    rate: Bits
    distortion: float
    gap: NonNegative
    status: str
    iterations: int
    part_weights: Array2D
    part_betas: Vector
    part_shares: Vector

    @property
    def x_labels(self) -> Labels:
        return self.source.x_labels

    @property
    def z_labels(self) -> Labels:
        return self.source.z_labels

    @property
    def objective(self) -> float:
        """distortion + β·rate."""
        return self.distortion + (self.beta * self.rate if self.rate > 0 else 0)

    @cached_property
    def encoder(self) -> Floats:
        """q(z|x), in the shape of the cost."""
        require_memory(32 * self.source.cost.size, "the encoder")
        parts = zip(self.part_weights, self.part_betas, self.part_shares, strict=True)
        return read_only(np.asarray(sum(share * self.source.encoder(weights, beta) for weights, beta, share in parts)))

    @cached_property
    def marginal(self) -> Floats:
        """q(z)."""
        marginal: Floats = read_only(self.source.p_x @ self.encoder)
        return marginal

    def __repr__(self) -> str:
        place = f"rate = {self.rate:.8g} bits, distortion = {self.distortion:.8g}, β = {self.beta:.6g}"
        return f"RateDistortion({place}, gap = {self.gap:.2g}, {self._evidence})"

    def _check(self) -> None:
        parts = len(self.part_betas)
        fits = self.part_weights.shape == (parts, len(self.z_labels)) and len(self.part_shares) == parts > 0
        require(fits and (self.part_betas > 0).all(), "the encoder does not fit the cost")


@saved_as("rate_distortion_curve")
@dataclass(frozen=True, eq=False, repr=False)
class RateDistortionCurve(Result):
    """`RateDistortion` points by increasing rate, with their attributes as arrays."""

    points: tuple[RateDistortion, ...]

    beta = Column[np.float64]()
    rate = Column[np.float64]()
    distortion = Column[np.float64]()
    gap = Column[np.float64]()
    certified = Column[np.bool_]()
    status = Column[np.str_]()

    @property
    def converged(self) -> bool:
        return bool(self.certified.all())

    def __len__(self) -> int:
        return len(self.points)

    def __iter__(self) -> Iterator[RateDistortion]:
        return iter(self.points)

    @overload
    def __getitem__(self, index: int) -> RateDistortion: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[RateDistortion, ...]: ...
    def __getitem__(self, index: int | slice) -> Any:
        return self.points[index]

    def rate_at(self, distortion: ArrayLike) -> Any:
        """The rate that sharing time between the points needs for a distortion; infinite below the least of theirs."""
        wanted = as_floats(distortion, "distortion")
        if np.isnan(wanted).any():
            raise ValueError("a distortion must be a number, not nan")
        rates = np.interp(wanted, self.distortion[::-1], self.rate[::-1], left=np.inf)
        return float(rates) if wanted.ndim == 0 else rates

    def to_frame(self) -> DataFrame:
        """A pandas DataFrame with one row for each point."""
        return data_frame({name: getattr(self, name) for name in ("beta", "rate", "distortion", "gap", "status")})

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the rate against the distortion, above the region that no encoder reaches."""
        return plot_curve(self, ax)

    def __repr__(self) -> str:
        first, last = self.points[0], self.points[-1]
        return (
            f"RateDistortionCurve({len(self):,} points, rate {first.rate:.4g} to {last.rate:.4g} bits, distortion "
            f"{first.distortion:.4g} to {last.distortion:.4g}, {'certified' if self.converged else 'not converged'})"
        )

    def _check(self) -> None:
        require(self.points, "it has no points")
