"""Columns of records, each in the groups that best predict a target, ranked by what they say about it."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats
from .._base.labels import label_keys
from .._base.optional_types import Axes, DataFrame
from .._data.counting.columns import encode
from .._data.counting.edges import interval_labels
from .._data.counting.scales import Points, as_points, as_text, as_values
from .._engine.grouping import Grouping, locate
from .._plots.ranking import plot_groups, plot_ranking
from .._plots.style import text_of
from .base import data_frame

_NAMED_VALUES = 4  # in a group's description
_SHOWN_CLASSES = 8


@dataclass(frozen=True, eq=False, repr=False)
class ColumnGroups:
    """The groups of one column, numbered from 0.

    `bits` is what the group says about the target in held-out records, with its standard `error`. `counts` has the
    records of each group, and `probabilities` its shrunk class frequencies.
    """

    kind: ClassVar[str] = "categories"

    name: Hashable
    _found: Grouping  # of the rows of a table
    _sizes: NDArray[Any]  # and the records in each
    _rows: Any  # what those rows stand for
    _labels: int  # about how many distinct values there were, unless they are fractions

    @property
    def bits(self) -> float:
        return self._found.bits

    @property
    def error(self) -> float:
        return self._found.error

    @property
    def n_groups(self) -> int:
        return self._found.groups

    @property
    def probabilities(self) -> Floats:
        return self._found.decoder[:-1].copy()

    @property
    def counts(self) -> NDArray[np.int64]:
        return np.bincount(self._found.codes, self._sizes, self.n_groups)[: self.n_groups].astype(np.int64)

    @property
    def cuts(self) -> NDArray[Any] | None:
        """The value at which each interval after the first starts, or None for categories."""
        return None

    @property
    def groups(self) -> list[list[Any]]:
        """The values in each group, commonest first, or its interval. None is a missing value."""
        return [self._values(rows) for rows in self._members()]

    def descriptions(self) -> list[str]:
        """A short line for each group."""
        lines = []
        for rows in self._members():
            named = ", ".join(self._texts(rows[:_NAMED_VALUES]))
            lines.append(named + f" and {len(rows) - _NAMED_VALUES:,} more" * (len(rows) > _NAMED_VALUES))
        return lines

    def __repr__(self) -> str:
        return f"ColumnGroups({self.name!r}, {self._count_text()}, {self.bits:.4g} held-out bits)"

    def _count_text(self) -> str:
        return "1 group" if self.n_groups == 1 else f"{self.n_groups} {'groups' if self.cuts is None else 'intervals'}"

    def _codes_of(self, column: Any) -> NDArray[Any]:
        """Each value's row of the decoder."""
        if self.n_groups == 1 or not len(column):
            return np.zeros(len(column), np.intp)
        return np.append(self._found.codes, [self.n_groups])[self._rows_of(column)]

    def _rows_of(self, column: Any) -> NDArray[np.intp]:
        codes, labels = encode(column)
        return np.fromiter((self._row_by_key.get(key, -1) for key in label_keys(labels)), np.intp, len(labels))[codes]

    @cached_property
    def _row_by_key(self) -> dict[Hashable, int]:
        return {key: row for row, key in enumerate(label_keys(self._rows))}

    def _members(self) -> list[NDArray[np.intp]]:
        order = np.argsort(-self._sizes, kind="stable")[: np.count_nonzero(self._sizes)]
        return [order[self._found.codes[order] == group] for group in range(self.n_groups)]

    def _values(self, rows: NDArray[np.intp]) -> list[Any]:
        return [self._rows[row] for row in rows.tolist()]

    def _texts(self, rows: NDArray[np.intp]) -> list[str]:
        return ["(missing)" if value is None else text_of(value) for value in self._values(rows)]


class PointGroups(ColumnGroups):
    """Groups of numbers or times that are taken as categories. The last row is that of missing values."""

    _rows: Points

    def _points(self, column: Any) -> Floats:
        points = as_points(column)
        if points is None or (points.scale != self._rows.scale and not np.isnan(points.values).all()):
            raise ValueError(f"the column {self.name!r} held {self._rows.scale}s in the fit, but not now")
        return points.values

    def _rows_of(self, column: Any) -> NDArray[np.intp]:
        values, known = self._points(column), self._rows.values
        rows = locate(values, known) - 1
        return np.where((rows == len(known)) | (known[rows.clip(max=len(known) - 1)] == values), rows, -1)

    def _values(self, rows: NDArray[np.intp]) -> list[Any]:
        known, scale = self._rows
        values = [*as_values(known, scale).tolist(), None]
        return [values[row] for row in rows.tolist()]

    def _texts(self, rows: NDArray[np.intp]) -> list[str]:
        known, scale = self._rows
        return [as_text(float(known[row]), scale) if row < len(known) else "(missing)" for row in rows.tolist()]


class IntervalGroups(PointGroups):
    """Intervals of numbers or times. There is a row for each, and then one for missing values."""

    kind = "intervals"

    @property
    def cuts(self) -> NDArray[Any]:
        return as_values(self._rows.values.copy(), self._rows.scale)

    def _rows_of(self, column: Any) -> NDArray[np.intp]:
        return locate(self._points(column), self._rows.values)

    def _members(self) -> list[NDArray[np.intp]]:
        return [np.sort(rows) for rows in super()._members()]

    def _values(self, rows: NDArray[np.intp]) -> list[Any]:
        labels = [*interval_labels(*self._rows), None]
        return [labels[row] for row in rows.tolist()]

    def _texts(self, rows: NDArray[np.intp]) -> list[str]:
        return [value or "(missing)" for value in self._values(rows)]


class Ranking(Mapping[Hashable, ColumnGroups]):
    """The `ColumnGroups` of each column by name, from the most held-out bits to the least. It prints as a summary.

    `classes` are the target's, `entropy` is its entropy in bits, and `records` is how many were fitted.
    """

    def __init__(
        self, columns: Sequence[ColumnGroups], classes: Sequence[Hashable], class_counts: NDArray[Any]
    ) -> None:
        # Of columns that say nothing, identifiers go last.
        ranked = sorted(columns, key=lambda column: (-column.bits, column._labels))
        self._columns = {column.name: column for column in ranked}
        self.classes = tuple(classes)
        self.records = int(class_counts.sum())
        self._p_y = class_counts / self.records
        self.entropy = float(self._p_y @ np.log2(1 / self._p_y))

    def __getitem__(self, name: Hashable) -> ColumnGroups:
        return self._columns[name]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def to_frame(self) -> DataFrame:
        """A pandas DataFrame with one row for each column, in order of rank."""
        fields = ("bits", "error", "kind", "n_groups", "cuts", "groups")
        return data_frame(
            {"column": list(self), **{name: [getattr(one, name) for one in self.values()] for name in fields}}
        )

    def plot(self, ax: Axes | None = None, *, column: Hashable | None = None) -> Axes:
        """Draw the held-out bits of the best columns, or the classes in each group of one `column`."""
        if column is not None and column not in self:
            raise ValueError(f"there is no column {column!r}; the columns are {list(self)[:30]}")
        return plot_ranking(self, ax) if column is None else plot_groups(self, self[column], ax)

    def _shown_classes(self) -> NDArray[np.intp]:
        """The commonest classes, in their own order."""
        return np.sort(np.argsort(-self._p_y, kind="stable")[:_SHOWN_CLASSES])

    def __repr__(self) -> str:
        names = [text_of(name) for name in self]
        width = max(6, *map(len, names))
        lines = [f"Held-out bits about the target, which has {self.entropy:.4f}, from {self.records:,} records", ""]
        lines.append(f"{'rank':>4}  {'column':<{width}}  {'bits':>7}  {'error':>7}")
        for rank, (name, one) in enumerate(zip(names, self.values(), strict=True), 1):
            groups = one._count_text()
            lines.append(f"{rank:>4}  {name:<{width}}  {one.bits:7.4f}  {one.error:7.4f}  {groups}")
        shown = self._shown_classes()
        headings = [f"{text_of(self.classes[y]):>6}" for y in shown.tolist()]
        for name, one in zip(names, self.values(), strict=True):
            if one.n_groups == 1:
                continue
            lines += ["", name, "  ".join(["  group    records", *headings, "values"])]
            for z, (count, row, text) in enumerate(zip(one.counts, one.probabilities, one.descriptions(), strict=True)):
                shares = (f"{row[y]:{len(heading)}.1%}" for y, heading in zip(shown, headings, strict=True))
                lines.append("  ".join([f"{z:>7} {count:>10,}", *shares, text]))
        return "\n".join(lines)
