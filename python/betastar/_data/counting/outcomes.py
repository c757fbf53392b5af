"""The target of a prediction, as classes."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import Floats
from ..._base.notes import Notes, remark
from .bins import ColumnBins, cuts_numbers, intervals
from .columns import encode, is_categorical
from .labels import Coded, occurring
from .scales import Points, as_points, is_number

type TargetType = Literal["auto", "classes", "continuous"]

_FEW_CLASSES = 20


class Outcomes(NamedTuple):
    classes: Coded  # of the records that are kept
    kept: NDArray[np.bool_] | None  # None if all have a target
    means: Floats | None  # of a continuous target in each class


def read_outcomes(column: Any, kind: TargetType, bins: ColumnBins, notes: Notes = None) -> Outcomes:
    """The classes of a target, which are intervals if it is continuous. Records that lack one are left out."""
    numeric = getattr(getattr(column, "dtype", None), "kind", "O") == "f"
    coded = None if numeric else encode(column)
    if coded is not None:
        numeric = all(label is None or is_number(label) for label in coded.labels) and not is_categorical(column)
    if not cuts_numbers(bins):
        raise ValueError(f"target_bins must be a whole number or increasing cut points, not {bins!r}")
    if coded is not None and kind == "auto" and len(coded.labels) <= _FEW_CLASSES:
        numeric = numeric and not all(label is None or isinstance(label, int) for label in coded.labels)
    points = as_points(column) if numeric or kind == "continuous" else None
    if kind == "continuous" and (points is None or points.scale != "number"):
        raise ValueError("a continuous target must hold numbers")
    if points is not None and np.isinf(points.values).any():
        raise ValueError("the target holds an infinite value")
    if points is not None and (kind == "classes" or (kind == "auto" and _are_classes(points))):
        points = None
    codes, labels = (coded or encode(column)) if points is None else intervals(points, bins, None)
    kept = None
    if None in labels:
        kept = codes != labels.index(None)
        if not kept.any():
            raise ValueError("the target is missing in every record")
        remark(f"left out {(~kept).sum():,} of {len(kept):,} records, whose target is missing", notes)
        codes, labels = occurring(codes[kept], labels)
    if points is None:
        return Outcomes(Coded(codes, labels), kept, None)
    values = points.values if kept is None else points.values[kept]
    return Outcomes(Coded(codes, labels), kept, np.bincount(codes, values) / np.bincount(codes))


def _are_classes(points: Points) -> bool:
    """Whether there are few values and all are whole, or they count up from 0 or 1 and all recur."""
    values = points.values[~np.isnan(points.values)]
    if not len(values) or (values != np.rint(values)).any():
        return False
    low, high = values.min(), values.max()
    if high - low < _FEW_CLASSES:
        return True
    distinct, counts = np.unique(values, return_counts=True)
    return len(distinct) <= _FEW_CLASSES or bool(low in (0, 1) and high - low < len(distinct) and counts.min() > 1)
