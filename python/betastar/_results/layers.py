"""A stack of bottlenecks, each of which compresses the one before."""

import dataclasses
import itertools
from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Annotated, Any, overload

import numpy as np

from .._base.arrays import Floats, Labels, as_matrix, read_only
from .._base.checks import LN2, require_memory
from .._data.gaussian import Gaussian
from .._engine.encoders import measure
from .._engine.encodings import LARGEST_DENSE
from .._format.fields import reference, require, tuple_of
from .._format.records import saved_as
from .base import Column, Result
from .solution import Solution
from .threshold import Threshold


@saved_as("layers")
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Layers(Result):
    """The chain X → Z₁ → Z₂ → …. An index gives one layer's `Solution`, and a slice gives a shorter chain.

    `thresholds` holds β* of each layer's input. The arrays run over the layers, and information is in bits: `rate` is
    what a layer holds about its own input, I(Zₖ; Zₖ₋₁), and `relevance` is I(Zₖ; Y).
    """

    solutions: Annotated[tuple[Any, ...], tuple_of(reference(Solution))]  # all for tables or all for Gaussians
    thresholds: tuple[Threshold, ...]

    beta = Column[np.float64]()
    rate = Column[np.float64]()
    relevance = Column[np.float64]()

    @property
    def beta_star(self) -> Floats:
        """The β above which each layer keeps nothing."""
        return read_only(np.array([threshold.value for threshold in self.thresholds]))

    @cached_property
    def source_rate(self) -> Floats:
        """What each layer holds about X, I(Zₖ; X). It is at most `rate`."""
        deeper = [self[:depth]._last_source_rate() for depth in range(2, len(self) + 1)]
        return read_only(np.array([self[0].rate, *deeper]))

    @property
    def converged(self) -> bool:
        return all(solution.converged for solution in self)

    @cached_property
    def encoder(self) -> Floats:
        """q(z|x) from X to the last layer."""
        # From the narrow end, since an early layer may have as many clusters as rows.
        composed: Floats = self[-1].encoder
        for layer in self.solutions[-2::-1]:
            require_memory(8 * layer.source.shape[0] * composed.shape[1], "the composed encoder")
            composed = layer.encoding.followed_by(layer.source, composed)
        return read_only(composed)

    @property
    def projection(self) -> Floats:
        """For a Gaussian: the last layer is `projection` @ (x − mean) plus independent noise of `noise_variance`."""
        return self._linear_map[0]

    @property
    def noise_variance(self) -> Floats:
        """For a Gaussian: the noise that all the layers together add to each component of the last."""
        return self._linear_map[1]

    def __len__(self) -> int:
        return len(self.solutions)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.solutions)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> Layers: ...
    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self.solutions[index]
        if index.step not in (None, 1) or not self.solutions[index]:
            raise IndexError("a slice of a chain must be one or more consecutive layers")
        return Layers(self.solutions[index], self.thresholds[index])

    def __repr__(self) -> str:
        lines = (f"  β* = {star:.6g}: {solution!r}" for star, solution in zip(self.beta_star, self, strict=True))
        return "\n".join(["Layers(", *lines, ")"])

    @cached_property
    def _linear_map(self) -> tuple[Floats, Floats]:
        chain = self.solutions
        if not isinstance(chain[0].source, Gaussian):
            raise AttributeError("only the layers of a Gaussian have a projection: see encoder")
        projection, noise = chain[0].projection, chain[0].noise_variance
        for layer in chain[1:]:
            # Later layers only rescale or drop components, so their noises stay independent.
            projection, noise = layer.projection @ projection, layer.projection**2 @ noise + layer.noise_variance
        return read_only(projection), read_only(noise)

    def _last_source_rate(self) -> float:
        source = self[0].source
        if not isinstance(source, Gaussian):
            if all(layer.encoding.hard for layer in self.solutions[:-1]):
                return float(self[-1].rate)  # its input is a function of X
            return measure(as_matrix(self._compact_encoder(), "the encoder"), source).rate
        signal = ((self.projection @ source.cov_x) * self.projection).sum(axis=1)
        with np.errstate(divide="ignore"):
            return float(np.log1p(signal / self.noise_variance).sum()) / (2 * LN2)

    def _compact_encoder(self) -> Any:
        """`encoder`, or a sparse form of it where the last layer has many clusters."""
        if self[0].source.shape[0] * self[-1].clusters <= LARGEST_DENSE or self[-1].encoding.softmax:
            return self.encoder
        return reduce(
            lambda right, left: left @ right, (one.encoding.sparse(one.source) for one in self.solutions[::-1])
        )

    def _labelled_encoder(self) -> tuple[Any, Labels]:
        return self._compact_encoder(), self[0].source.x_labels

    def _check(self) -> None:
        require(0 < len(self) == len(self.thresholds), "the layers do not fit their thresholds")
        for upper, lower in itertools.pairwise(self):
            width = upper.dimensions if isinstance(upper.source, Gaussian) else upper.clusters
            fits = type(lower) is type(upper) and lower.source.shape[0] == width
            require(fits, "a layer does not fit the one before")
