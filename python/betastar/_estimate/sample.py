"""A sample as the counts of its non-zero cells, and the ways to split it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import stdtrit

from .._base.arrays import Csr, Floats
from .._data.joint import Joint
from .._data.smoothing import Contexts, shorter_pasts, shrunk

type Integers = NDArray[np.int64]

_ALWAYS_DENSE = 1 << 16  # cells
_UNSEEN = 1e-6  # samples


@dataclass(frozen=True, eq=False)
class Sample:
    """Cells in row-major order. The parts of a split keep all the cells, so their counts may be 0."""

    rows: Integers
    columns: Integers
    counts: Integers
    shape: tuple[int, int]
    blocks: tuple[tuple[Integers, Integers], ...] = ()  # for a time series, the cells and counts of each stretch
    source_rows: Integers | None = None  # the joint's row for each row here

    @cached_property
    def size(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def row_counts(self) -> Floats:
        return self.by_row(self.counts)

    @cached_property
    def column_counts(self) -> Floats:
        return self.by_column(self.counts)

    def by_row(self, values: NDArray[Any]) -> Floats:
        return np.asarray(np.bincount(self.rows, values, self.shape[0]), dtype=np.float64)

    def by_column(self, values: NDArray[Any]) -> Floats:
        return np.asarray(np.bincount(self.columns, values, self.shape[1]), dtype=np.float64)

    def matrix(self, values: NDArray[Any] | None = None) -> Any:
        """The counts, or another value for each cell, as an array if that is small and otherwise as a CSR array."""
        values = self.counts if values is None else values
        if math.prod(self.shape) <= max(_ALWAYS_DENSE, 4 * len(values)):
            dense = np.zeros(self.shape)
            dense[self.rows, self.columns] = values
            return dense
        kept = np.flatnonzero(values)
        starts = np.searchsorted(self.rows[kept], np.arange(self.shape[0] + 1))
        return Csr(values[kept].astype(np.float64), starts, self.columns[kept], self.shape[1]).to_scipy()

    def smoothed(self, contexts: Contexts | None) -> Joint:
        """A row that this part lacks gets its prior and next to no weight, so that encoders have a rule for it."""
        return shrunk(Joint, self.matrix(), np.maximum(self.row_counts, _UNSEEN), contexts, _ALWAYS_DENSE)

    def contexts_in(self, joint: Joint) -> Contexts | None:
        """For the sample of a series' joint, the shorter pasts of its rows."""
        contexts = shorter_pasts(joint, len(self.counts), _ALWAYS_DENSE)
        return None if contexts is None else contexts[:, self.source_rows]

    def splits(self, folds: int, rng: np.random.Generator) -> Iterator[tuple[Sample, Sample]]:
        """Training and held-out parts, such that each sample, or each block of a series, is held out once."""
        order = rng.permutation(len(self.blocks))
        left = self.counts
        for fold in range(folds):
            blocks = tuple(self.blocks[block] for block in order[fold::folds])
            held = np.zeros_like(left) if self.blocks else rng.binomial(left, 1 / (folds - fold))
            for cells, counts in blocks:
                held[cells] += counts
            left = left - held
            yield replace(self, counts=self.counts - held, blocks=()), replace(self, counts=held, blocks=blocks)

    def variances(self, values: Floats) -> tuple[float, float]:
        """The variance of the sum over the sample of a value for each cell: as it is, and if order did not matter."""
        centred = values - (self.counts * values).sum() / max(self.size, 1)
        unordered = float((self.counts * centred**2).sum())
        if len(self.blocks) < 2:
            return unordered, unordered
        sums = np.array([(counts * centred[cells]).sum() for cells, counts in self.blocks])
        return float(sums.var(ddof=1)) * len(sums), unordered

    def normal_quantile(self, tail: float) -> float:
        """The standard errors that leave `tail` beyond them; Student's for a series, whose variance is from blocks."""
        if not self.blocks:
            return -NormalDist().inv_cdf(tail)
        return -float(stdtrit(max(len(self.blocks) - 1, 1), tail))


def quotient(numerator: NDArray[Any], denominator: NDArray[Any] | float) -> Floats:
    """The quotient, and 0 where the denominator is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.inf))


def log_or_zero(values: NDArray[Any]) -> Floats:
    return np.asarray(np.log(np.where(values > 0, values, 1.0)))
