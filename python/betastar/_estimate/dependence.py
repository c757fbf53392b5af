"""The permutation test of independence."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats
from .._base.checks import require_memory
from .._data.windows import Windows
from .sample import Integers, Sample, log_or_zero

MOST_PAIRS = 1 << 21  # that are paired anew one by one; a larger sample is thinned

_FEWEST, _MOST = 39, 999
_WORK = 4e7  # pairs handled by all permutations together
_TASK_WORK = 1e6
_CELL_WORK = 10  # drawing a cell costs as much as shuffling this many pairs
_TABLES_AT_ONCE = 50  # with fewer, NumPy's cost for each call outweighs the drawing
_PERMUTATION_BYTES = 100  # its seed, its two statistics and their ranks
_LARGEST_URN = 9e8  # NumPy draws from urns of under 1e9


class PermutationTest:
    """`tasks` each give the statistics of some tables drawn under independence, with the margins as observed."""

    def __init__(self, sample: Sample, windows: Windows | None, count: int | None, rng: np.random.Generator) -> None:
        whole_tables = windows is None and _CELL_WORK * math.prod(sample.shape) < min(
            sample.size, _CELL_WORK * MOST_PAIRS
        )
        limit = _LARGEST_URN if whole_tables else MOST_PAIRS
        self.thinned = sample.size > limit
        draw: Callable[[Integers], Floats]
        if windows is None:
            if self.thinned:
                sample = Sample(
                    sample.rows, sample.columns, rng.binomial(sample.counts, limit / sample.size), sample.shape
                )
            margins = sample.row_counts, sample.column_counts
            self._observed = _statistics(
                sample.counts, margins[0][sample.rows] * margins[1][sample.columns] / sample.size
            )
            draw = partial(_of_whole_tables if whole_tables else _of_shuffles, *margins)
            work = _CELL_WORK * math.prod(sample.shape) if whole_tables else sample.size
            require_memory(_PERMUTATION_BYTES * (count or 0), f"permutations={count}")
            choices = rng.integers(2**63, size=count or _affordable(work))
        else:
            stride = max(windows.stride, math.ceil(sample.size / limit))
            x, y = windows.x[::stride].copy(), windows.y[::stride].copy()
            draw = partial(_of_shifts, x, y)
            self._observed = draw(np.zeros(1, np.int64))[0]
            # Shorter shifts would leave the windows overlapping.
            work, gap = len(x), math.ceil(windows.span / stride)
            available = max(len(x) - 2 * gap + 1, 0)
            choices = gap + rng.choice(available, min(count or _affordable(work), available), replace=False)
        self.count = len(choices)
        self.work = work  # of one permutation, in pairs
        step = max(int(_TASK_WORK / work), math.ceil(self.count / 64), 1)
        if whole_tables:
            step = max(step, min(_TABLES_AT_ONCE, MOST_PAIRS // math.prod(sample.shape)))
        self.tasks = [partial(draw, choices[start : start + step]) for start in range(0, self.count, step)]

    def p_value(self, outcomes: list[Floats]) -> float:
        """Each table is judged by whichever of its two statistics is the rarer, and then by its information."""
        statistics = np.vstack([self._observed, *outcomes]).round(6)
        ranks = np.array([len(column) - np.searchsorted(np.sort(column), column) for column in statistics.T])
        order = ranks.min(axis=0) * (len(statistics) + 1) + ranks[0]
        return float((order <= order[0]).mean())


def _affordable(work: int) -> int:
    return int(np.clip(_WORK / work, _FEWEST, _MOST))


def _statistics(counts: NDArray[Any], expected: Floats) -> Floats:
    """N·I(X;Y), which finds broad dependence, and the surprise of the most overfull cell, which finds a rare class."""
    terms = counts * log_or_zero(counts / np.maximum(expected, 1e-300))
    surprise = np.where(counts > expected, terms - counts + expected, 0)
    return np.stack([terms.sum(axis=-1), surprise.max(axis=-1)], axis=-1)


def _of_pairs(cells: Integers, rows: Floats, columns: Floats) -> Floats:
    size = len(rows) * len(columns)
    if size <= 2 * len(cells):
        return _statistics(np.bincount(cells, minlength=size), np.outer(rows, columns / len(cells)).ravel())
    seen, counts = np.unique(cells, return_counts=True)
    row, column = np.divmod(seen, len(columns))
    return _statistics(counts, rows[row] * columns[column] / len(cells))


def _of_shuffles(rows: Floats, columns: Floats, seeds: Integers) -> Floats:
    rng = np.random.default_rng(seeds[0])
    x, y = (np.repeat(np.arange(len(counts)), counts.astype(np.int64)) for counts in (rows, columns))
    x *= len(columns)
    return np.array([_of_pairs(x + rng.permutation(y), rows, columns) for _ in seeds])


def _of_shifts(x: NDArray[Any], y: NDArray[Any], shifts: Integers) -> Floats:
    """Rotating one series against the other keeps the memory of each."""
    rows, columns = (np.bincount(codes).astype(np.float64) for codes in (x, y))
    starts = x.astype(np.int64) * len(columns)
    return np.array([_of_pairs(starts + np.roll(y, shift), rows, columns) for shift in shifts])


def _of_whole_tables(rows: Floats, columns: Floats, seeds: Integers) -> Floats:
    """Draws each cell given those above and to its left, one anti-diagonal of all the tables at a time."""
    rng = np.random.default_rng(seeds[0])
    tables = np.empty((len(seeds), len(rows), len(columns)), np.int64)
    # For each row, `urn` counts the samples that no row above has taken, in the columns yet to come.
    row_left, column_left, urn = (
        np.tile(counts.astype(np.int64), (len(seeds), 1)) for counts in (rows, columns, rows[::-1].cumsum()[::-1])
    )
    for diagonal in range(len(rows) + len(columns) - 1):
        row = np.arange(max(0, diagonal - len(columns) + 1), min(len(rows), diagonal + 1))
        column = diagonal - row
        urn[:, row] -= column_left[:, column]
        tables[:, row, column] = drawn = rng.hypergeometric(column_left[:, column], urn[:, row], row_left[:, row])
        row_left[:, row] -= drawn
        column_left[:, column] -= drawn
    return _statistics(tables.reshape(len(seeds), -1), np.outer(rows, columns / rows.sum()).ravel())
