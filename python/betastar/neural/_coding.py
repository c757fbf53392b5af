"""Between the caller's samples and a network's inputs and outputs. None of these keeps the samples."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.alignment import column_order
from .._base.arrays import Floats, Labels
from .._data.classifier import class_codes
from ._checks import matrix, numbers, to_numpy


class Standardiser:
    """Gives each column zero mean and unit variance; a constant column becomes zero."""

    def __init__(self, samples: Floats) -> None:
        self.mean = samples.mean(axis=0)
        span = np.ptp(samples, axis=0)
        # In units of the span, as the squares of very large or small numbers would leave the range of a float.
        self.scale = np.where(
            span > 0, span * ((samples - self.mean) / np.where(span > 0, span, 1)).std(axis=0), np.inf
        )

    def __call__(self, samples: Floats) -> Floats:
        return np.asarray((samples - self.mean) / self.scale)


class Inputs(NamedTuple):
    """The scaling of the features, and their names: a data frame's, or else a range."""

    standardise: Standardiser
    names: Labels

    def encode(self, x: Any) -> Floats:
        samples, width = matrix("x", x), len(self.names)
        if samples.shape[1] != width:
            raise ValueError(f"x has {samples.shape[1]} features in each row, but the model takes {width}")
        order = column_order(x, self.names, "x")
        return self.standardise(samples if order is None else samples[:, order])


class Classes(NamedTuple):
    """Labels of any type, in the order of their class numbers."""

    labels: NDArray[Any]

    @classmethod
    def of(cls, y: Any) -> tuple[Classes, NDArray[Any]]:
        """The classes, and each sample's number."""
        values = to_numpy(y)
        if values.ndim == 0 or values.size != len(values):
            raise ValueError(f"classification needs one label a sample, but y has shape {values.shape}")
        if values.dtype.kind == "f" and (numbers("y", values) % 1).any():
            raise ValueError("y holds fractions, which are not class labels; pass task='regression'")
        codes, labels = class_codes(values if hasattr(y, "detach") else y)
        return cls(np.array(labels, dtype=values.dtype)), codes.astype(np.int64)

    @property
    def width(self) -> int:
        return len(self.labels)

    def decode(self, probabilities: Floats) -> NDArray[Any]:
        return np.asarray(self.labels[probabilities.argmax(axis=1)])


class Quantities(NamedTuple):
    """Regression targets, whitened. Constant and redundant columns, whose likelihood is unbounded, drop out."""

    mean: Floats
    basis: Floats
    shape: tuple[int, ...]

    @classmethod
    def of(cls, y: Any) -> tuple[Quantities, NDArray[Any]]:
        """The whitening, and the whitened samples."""
        values = matrix("y", y)
        columns, root = Standardiser(values), np.sqrt(len(values))
        left, spread, axes = np.linalg.svd(columns(values), full_matrices=False)
        kept = spread > 1e-6 * spread[0]
        if not kept.any():
            raise ValueError("y is constant, so there is nothing to learn")
        basis = spread[kept, None] / root * axes[kept] * np.nan_to_num(columns.scale, posinf=0)
        return cls(columns.mean, basis, tuple(np.shape(y)[1:])), left[:, kept] * root

    @property
    def width(self) -> int:
        return len(self.basis)

    def decode(self, whitened: Floats) -> NDArray[Any]:
        return np.asarray(self.mean + whitened @ self.basis).reshape(-1, *self.shape)
