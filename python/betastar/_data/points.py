"""A table from points: X is the point, and Y is a landmark near it, drawn by a Gaussian kernel."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import vstack
lazy from scipy.spatial import KDTree

from .._base.arrays import Csr, Floats, Labels, as_floats
from .._base.checks import require_memory
from .._base.notes import Notes
from .._base.runtime import default_run
from .._format.fields import LABELS, Array2D, Vector, require, whole
from .._format.records import saved_as
from .bandwidth import choose_widths, information, kernel_rows, sorted_squares
from .features import Feature, named_columns

_WIDTH_SAMPLE = 600  # points, every pair of which is compared
_LANDMARK_SAMPLE = 20_000
# A row reaches this many landmarks, or more while the whole table has no more cells than that.
_LEAST_NEIGHBOURS, _SMALL_TABLE = 64, 1 << 16
_REACH = 3  # times the points that a kernel spans in effect; its tails beyond are cut off
_NEGLIGIBLE = 1e-5  # of a row
_ROUNDS = 8  # of drawing landmarks
_BATCH = 1 << 20  # cells


@saved_as("kernel")
@dataclass(frozen=True, eq=False)
class Kernel:
    """What turns a point into its row. `landmarks` are in units of `widths`, and `weights` are the mass near each."""

    names: Annotated[Labels, LABELS]
    features: tuple[Feature, ...]
    widths: Vector
    landmarks: Array2D
    weights: Vector
    neighbours: Annotated[int, whole(1)]

    def rows(self, points: Any, notes: Notes = None) -> Any:
        """p(y|x) for new points, as a SciPy CSR array."""
        coordinates = _coordinates(named_columns(points, self.names), self.features, notes)
        return self._rows_at(coordinates / self.widths[_column_of_axis(self.features)])

    def _rows_at(self, points: Floats) -> Any:
        require_memory(48 * len(points) * self.neighbours, "the table of points")
        _require_finite_distances(points)
        tree: Any = KDTree(self.landmarks)
        parts = []
        for batch in np.array_split(points, math.ceil(len(points) * self.neighbours / _BATCH)):
            distances, nearest = tree.query(batch, range(1, self.neighbours + 1), workers=default_run()[0])
            rows = kernel_rows(distances**2, self.weights[nearest])
            kept = rows >= _NEGLIGIBLE
            rows /= rows.sum(axis=1, where=kept, keepdims=True)
            starts = np.concatenate([[0], kept.sum(axis=1).cumsum()])
            parts.append(Csr(rows[kept], starts, nearest[kept], len(self.landmarks)).to_scipy().sorted_indices())
        return vstack(parts, format="csr")

    def _check(self) -> None:
        require(len(self.names) == len(self.features) == len(self.widths) > 0, "the kernel's columns do not agree")
        shape = len(self.weights), sum(feature.axes for feature in self.features)
        require(self.landmarks.shape == shape and self.neighbours <= shape[0], "the landmarks do not fit the kernel")
        positive = np.concatenate([self.widths, self.weights])
        require((positive > 0).all() and np.isfinite(positive).all(), "a width or weight is not positive")
        _require_finite_distances(self.landmarks)


def fit_kernel(rows: Any, bandwidth: Any, seed: int, notes: Notes) -> tuple[Kernel, Any, NDArray[np.intp]]:
    """The kernel of these points, their rows, and the point that each landmark is."""
    columns = named_columns(rows)
    features = tuple(Feature.of(column, name) for name, column in columns.items())
    points, axes = _coordinates(columns, features, notes), _column_of_axis(features)
    order = np.random.default_rng(seed).permutation(len(points))
    sample = points[order[:_WIDTH_SAMPLE]]
    measured = np.array([not feature.levels for feature in features])
    widths = _given_widths(bandwidth, list(columns))
    if np.isnan(widths).any():
        widths = np.where(np.isnan(widths), choose_widths(sample, axes, measured), widths)
    points /= widths[axes]
    _require_finite_distances(points)

    neighbours = max(_LEAST_NEIGHBOURS, _SMALL_TABLE // len(points))
    kernels = math.exp(information(sorted_squares(sample / widths[axes])))
    # A kernel too narrow for the sample to measure needs every point.
    count = len(points) if kernels > len(sample) / 4 else math.ceil(neighbours * max(kernels / _REACH, 1))
    candidates = np.sort(order[: max(_LANDMARK_SAMPLE, 4 * count)])
    chosen, weights = _landmarks(points[candidates], count, np.random.default_rng([seed, 1]))
    names = range(len(columns)) if list(columns) == list(range(len(columns))) else tuple(columns)
    kernel = Kernel(names, features, widths, points[candidates[chosen]], weights, min(neighbours, len(chosen)))
    return kernel, kernel._rows_at(points), candidates[chosen]


def _coordinates(columns: dict[Hashable, Any], features: tuple[Feature, ...], notes: Notes) -> Floats:
    length = len(next(iter(columns.values())))
    require_memory(24 * length * sum(feature.axes for feature in features), "the points")
    pairs = zip(features, columns.items(), strict=True)
    return np.hstack([feature.coordinates(column, name, notes) for feature, (name, column) in pairs])


def _column_of_axis(features: tuple[Feature, ...]) -> NDArray[np.intp]:
    return np.repeat(np.arange(len(features)), [feature.axes for feature in features])


def _require_finite_distances(points: Floats) -> None:
    require(np.abs(points).max(initial=0) < 1e100, "a point lies over 1e100 bandwidths from the others")


def _given_widths(bandwidth: Any, names: list[Hashable]) -> Floats:
    """A width for each column, or NaN where it is to be chosen."""
    widths = np.full(len(names), np.nan)
    if bandwidth is None:
        return widths
    places: Any = slice(None)
    if isinstance(bandwidth, Mapping):
        if unknown := [name for name in bandwidth if name not in names]:
            raise ValueError(f"bandwidth names the column {unknown[0]!r}, which rows lacks")
        places, bandwidth = [names.index(name) for name in bandwidth], list(bandwidth.values())
    given = as_floats(bandwidth, "bandwidth")
    if given.shape not in ((), widths[places].shape):
        raise ValueError(f"bandwidth must be one number, or one for each of the {len(names)} columns")
    if not ((given > 1e-150) & (given < np.inf)).all():
        raise ValueError("each bandwidth must be positive and finite")
    widths[places] = given
    return widths


def _landmarks(points: Floats, count: int, rng: np.random.Generator) -> tuple[NDArray[np.intp], Floats]:
    """Up to `count` distinct points, and how many of all the points are nearest to each.

    As in k-means++, points far from the landmarks so far are likelier to be next, so that a small blob gets some.
    """
    _, distinct, copies = np.unique(points, axis=0, return_index=True, return_counts=True)
    if len(distinct) <= count:
        order = distinct.argsort()
        return distinct[order], copies[order].astype(np.float64)
    points, taken = points[distinct], np.zeros(len(distinct), bool)
    distances: Any = np.ones(len(points))
    for batch in np.array_split(np.arange(count), _ROUNDS):
        waits = np.where(taken, np.inf, rng.exponential(size=len(points)) / (copies * distances**2).clip(1e-250))
        taken[waits.argsort()[: len(batch)]] = True
        chosen = np.flatnonzero(taken)[distinct[taken].argsort()]
        distances, nearest = KDTree(points[chosen]).query(points, workers=default_run()[0])
    return distinct[chosen], np.bincount(nearest, copies, len(chosen)).clip(1)
