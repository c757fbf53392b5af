"""Rows of numbers, categories and ordered levels as points in a space where distance is Euclidean."""

import datetime
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Annotated, Any, Self

import numpy as np

from .._base.arrays import Floats, Labels, frame_labels
from .._base.notes import Notes, remark
from .._format.fields import LABELS, number, require
from .._format.records import saved_as
from .counting.columns import encode, is_categorical, split_columns

_MOST_AXES = 32  # for one column of categories
_KINDS = _NUMBER, _LEVEL, _CATEGORY = "number", "level", "category"


@saved_as("feature")
@dataclass(frozen=True, eq=False)
class Feature:
    """One column. Numbers differ by their difference, levels by that of their ranks, and categories by 1."""

    kind: str
    levels: Annotated[Labels, LABELS]  # empty for numbers
    middle: Annotated[float, number(-1e308, 1e308)]  # the median number or rank, which stands in for a missing one

    @classmethod
    def of(cls, column: Any, name: Hashable) -> Self:
        values = None if is_categorical(column) or _order(column) else _numbers(column, name)
        if values is not None:
            known = values[~np.isnan(values)]
            return cls(_NUMBER, (), float(np.median(known)) if len(known) else 0.0)
        if not (order := _order(column)):
            return cls(_CATEGORY, tuple(encode(column).labels), 0.0)
        ranks = cls(_LEVEL, order, 0.0)._places(column)
        return cls(_LEVEL, order, float(np.median(ranks[ranks >= 0])) if (ranks >= 0).any() else 0.0)

    @property
    def axes(self) -> int:
        return min(len(self.levels), _MOST_AXES) if self.kind == _CATEGORY else 1

    def coordinates(self, column: Any, name: Hashable, notes: Notes) -> Floats:
        """One row of `axes` numbers for each value. A category never seen is equally far from all."""
        if self.kind == _CATEGORY:
            return np.asarray(np.vstack([self._corners(), np.zeros(self.axes)])[self._places(column)])
        if self.kind == _LEVEL:
            places = self._places(column)
            values = np.where(places >= 0, places, np.nan)
        elif (values := _numbers(column, name)) is None:
            raise ValueError(f"the column {name!r} held numbers, but now holds other values")
        if (gaps := np.isnan(values)).any():
            remark(f"{gaps.sum():,} missing values in the column {name!r} are taken as its median", notes)
        return np.asarray(np.where(gaps, 0, values - self.middle)[:, None])

    def _places(self, column: Any) -> Any:
        codes, labels = encode(column)
        place = {level: index for index, level in enumerate(self.levels)}
        return np.array([place.get(label, -1) for label in labels])[codes]

    def _corners(self) -> Floats:
        """A point for each category, 1 apart. Too many for an axis each are random, and so only about 1 apart."""
        if len(self.levels) == self.axes:
            return np.asarray(np.eye(self.axes) * 0.5**0.5)
        # The bits of a seeded generator, unlike its distributions, are the same in every version of NumPy.
        bits = np.random.PCG64(0).random_raw((len(self.levels), self.axes)) & np.uint64(1)
        return np.asarray((bits - 0.5) * (2 / self.axes) ** 0.5)

    def _check(self) -> None:
        require(self.kind in _KINDS and (self.kind == _NUMBER) == (not self.levels), "a column is not valid")


def named_columns(rows: Any, names: Sequence[Hashable] | None = None) -> dict[Hashable, Any]:
    """The columns of an array or a frame. Given `names`, those columns: by name from a frame, and else by position."""
    columns = split_columns(rows, "rows")[0]
    if len(columns) == 1 and len(columns[0]) and isinstance(next(iter(columns[0])), tuple):
        columns = split_columns([list(row) for row in columns[0]], "rows")[0]
    own = frame_labels(rows)[1]
    if own is not None and len(set(own)) < len(own):
        raise ValueError("two columns of rows have the same name")
    if not len(columns[0]):
        raise ValueError("there are no rows")
    if names is None:
        return dict(zip(own or range(len(columns)), columns, strict=True))
    if own is not None and not isinstance(names, range):
        if absent := [name for name in names if name not in own]:
            raise ValueError(f"rows lacks the column {absent[0]!r}")
        return {name: columns[own.index(name)] for name in names}
    if len(columns) != len(names):
        raise ValueError(
            f"rows has {len(columns)} columns, but the points had {len(names)}; give one point in each row"
        )
    return dict(zip(names, columns, strict=True))


def _order(column: Any) -> tuple[Hashable, ...]:
    """The levels of a pandas or Arrow column whose categories are ordered, or of a polars Enum."""
    kind = getattr(column, "dtype", getattr(column, "type", None))
    if type(kind).__name__ == "Enum" or (hasattr(kind, "categories") and getattr(kind, "ordered", False)):
        return tuple(kind.categories.to_list())  # type: ignore[union-attr]
    return tuple(label for label in encode(column).labels if label is not None) if getattr(kind, "ordered", 0) else ()


def _numbers(column: Any, name: Hashable) -> Floats | None:
    """Numbers, or times in seconds, with NaN for a gap; or None if the column holds anything else."""
    plain = isinstance(getattr(column, "dtype", None), np.dtype) and not np.ma.isMaskedArray(column)
    if plain and column.dtype.kind in "iuf":
        values = np.asarray(column, np.float64)
    else:
        codes, labels = encode(column)
        numbers = [_number(label) for label in labels]
        if None in numbers:
            if 2 * numbers.count(None) < sum(isinstance(label, float) for label in labels):
                raise ValueError(f"the column {name!r} holds numbers, but also {labels[numbers.index(None)]!r}")
            return None
        values = np.array(numbers, np.float64)[codes]
    if (np.abs(values) > 1e150).any():
        raise ValueError(f"the column {name!r} is infinite or beyond 1e150 in row {(np.abs(values) > 1e150).argmax()}")
    return values


def _number(label: Any) -> float | None:
    if label is None:
        return np.nan
    if isinstance(label, datetime.datetime) and label.tzinfo is not None:
        return label.timestamp()
    if isinstance(label, datetime.date | np.datetime64):
        label = np.datetime64(label).astype("M8[us]") - np.datetime64(0, "us")
    if isinstance(label, datetime.timedelta | np.timedelta64):
        return float(np.timedelta64(label) / np.timedelta64(1, "s"))
    return float(label) if isinstance(label, Real | Decimal) and not isinstance(label, bool) else None
