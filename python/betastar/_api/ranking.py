"""Groups a column of records by what it says about a target, for the scikit-learn encoder and `betastar rank`."""

import sys
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, library
from .._base.runtime import default_run
from .._data.counting import Coded, tabulate
from .._data.counting.columns import encode, is_categorical
from .._data.counting.outcomes import Outcomes
from .._data.counting.ranks import rank
from .._data.counting.scales import Points, as_points, of_labels, round_between
from .._engine.grouping import Grouping, Rules, find_groups, locate
from .._results.ranking import ColumnGroups, IntervalGroups, PointGroups

# Cuts are chosen among this many quantiles, so a sharp threshold misplaces at most one record in twice as many. The
# quantiles come from a sample of the second size.
_QUANTILES, _SAMPLE = 4096, 1 << 20
# Numbers and times are taken as categories if those gain this many bits over intervals, summed over the held-out
# records. That is two standard errors.
_CATEGORY_MARGIN = 12
_MOST_GROUPS = 128  # every number up to the limit is fitted, so the time grows as its cube

type Fit = tuple[ColumnGroups, NDArray[Any]]  # and, if they are asked for, the out-of-fold codes of the records


@dataclass(frozen=True)
class Grouper:
    """With `ordered="auto"`, numbers and times become intervals or categories, whichever predict better."""

    outcomes: Outcomes
    max_groups: int
    seed: int
    min_share: float = 0.0
    out_of_fold: bool = False

    def __post_init__(self) -> None:
        if self.max_groups > _MOST_GROUPS:
            raise ValueError(f"the limit on groups is {_MOST_GROUPS}, not {self.max_groups:,}; for more, use cluster")

    def fit(self, name: Hashable, column: Any, ordered: bool | str = "auto", monotone: Any = False) -> Fit:
        kept = slice(None) if self.outcomes.kept is None else self.outcomes.kept
        if monotone and len(self.outcomes.classes.labels) != 2:
            raise ValueError(f"monotone needs a target of two classes, not {len(self.outcomes.classes.labels):,}")
        read = encode(column) if ordered is False else _read(column)
        if isinstance(read, Coded):
            found, sizes, codes = self._group(read.codes[kept], len(read.labels))
            return ColumnGroups(name, found, sizes, read.labels, int(np.count_nonzero(sizes))), codes

        points = read._replace(values=read.values[kept])
        cuts, distinct, recur = self._candidates(points)
        found, sizes, codes = self._group(locate(points.values, cuts), len(cuts) + 2, True, monotone)
        if ordered == "auto" and not monotone and recur and distinct > self.max_groups:
            other = self._as_categories(name, points)
            if (other[0].bits - found.bits) * len(points.values) > _CATEGORY_MARGIN:
                return other
        # Only the first row of each interval is kept, and that of missing values.
        inner = np.flatnonzero(np.diff(found.codes[:-1]))
        rows = np.concatenate([[0], inner + 1, [len(sizes) - 1]])
        found, sizes = found._replace(codes=found.codes[rows]), np.add.reduceat(sizes, rows)
        labels = distinct if (cuts == np.rint(cuts)).all() else 0
        return IntervalGroups(name, found, sizes, Points(cuts[inner], points.scale), labels), codes

    def _group(
        self, rows: NDArray[np.intp], height: int, ordered: bool = False, monotone: Any = False
    ) -> tuple[Grouping, NDArray[Any], NDArray[Any]]:
        """The groups of the rows of a table, the records in each row, and the records' codes."""
        classes, rules = self.outcomes.classes, Rules(self.min_share, monotone)
        counts = tabulate(Coded(rows, range(height)), classes).table
        records = (rows, classes.codes) if self.out_of_fold else None
        options: dict[str, Any] = {"ordered": ordered, "missing": ordered, "seed": self.seed, "records": records}
        found, codes = find_groups(counts, self.max_groups, rules, default_run(), **options)
        return found, np.asarray(counts.sum(axis=1)), codes

    def _as_categories(self, name: Hashable, points: Points) -> Fit:
        rows, values = _distinct(points.values)
        found, sizes, codes = self._group(rows, len(values) + 1)
        return PointGroups(name, found, sizes, points._replace(values=values), len(values)), codes

    def _candidates(self, points: Points) -> tuple[Floats, int, bool]:
        """Where to try cuts; about how many distinct values there are; and whether they recur as categories do."""
        values = points.values
        if len(values) > _SAMPLE:
            values = values[np.sort(np.random.default_rng(self.seed).integers(len(values), size=_SAMPLE))]
        values = np.sort(values)
        values = values[: np.searchsorted(values, np.inf, "right")].clip(-sys.float_info.max, sys.float_info.max)
        starts = np.flatnonzero(values[1:] != values[:-1]) + 1
        distinct = len(starts) + 1
        if distinct > _QUANTILES:
            # A value that fills the space between two quantiles gets a cut on each side.
            after = np.searchsorted(starts, np.arange(1, _QUANTILES) * len(values) // _QUANTILES, "right")
            chosen = np.zeros(len(starts), bool)
            chosen[np.append(after - 1, after[1:][after[1:] == after[:-1]]).clip(0, len(starts) - 1)] = True
            starts = starts[chosen]
        return round_between(values[starts - 1], values[starts], points.scale), distinct, 2 * distinct <= len(values)


def _read(column: Any) -> Points | Coded:
    """A column's numbers or times, or else its labels."""
    kind = getattr(column, "dtype", None)
    typed = getattr(kind, "kind", "O") in "iufmM" or (library(column) == "polars" and _is_polars_scale(kind))
    if not typed or is_categorical(column):
        codes, labels = coded = encode(column)
        points = None if is_categorical(column) else of_labels(labels)
        points = points and points._replace(values=points.values[codes])
    else:
        points, coded = as_points(column), None
    # Floats cannot tell the largest whole numbers apart, and those are identifiers.
    whole = getattr(kind, "kind", "") in ("i", "u") or "Int" in str(kind) or (coded and type(coded.labels[0]) is int)
    if points is None or (whole and np.fmax.reduce(np.abs(points.values)) > 2**53):
        return coded or encode(column)
    return points


def _is_polars_scale(kind: Any) -> bool:
    return bool(kind.is_numeric() or kind.is_temporal())


def _distinct(values: Floats) -> tuple[NDArray[np.intp], Floats]:
    """Each value's place among the distinct ones, after which comes NaN, and those."""
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    codes, distinct = rank(whole if (whole == values).all() else values + 0.0)
    known = distinct[~np.isnan(distinct)].astype(np.float64)
    return codes if len(known) == len(distinct) else codes.clip(max=len(known)), known
