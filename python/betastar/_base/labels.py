"""When two labels are the same: if their values are equal, whatever types hold them."""

import itertools
from collections.abc import Hashable, Sequence
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

_PLAIN_TYPES = {str, int, bool, bytes, type(None)}


def label_keys(labels: Sequence[Hashable]) -> Sequence[Hashable]:
    """For each label a key, which two labels share if they are the same value in any type."""
    return labels if all_plain(labels) else [in_one_time_type(plain(label)) for label in labels]


def all_plain(labels: Sequence[Hashable]) -> bool:
    """Whether the labels are their own keys."""
    if isinstance(labels, range):
        return True
    kinds = set(map(type, labels))
    if kinds == {tuple}:
        kinds = set(map(type, itertools.chain.from_iterable(labels)))  # type: ignore[arg-type]
    return kinds <= _PLAIN_TYPES


def plain(label: Any) -> Any:
    """Python's scalar for NumPy's, Arrow's or a tensor; a tuple for a vector; and None for NaN, NaT and pandas' NA."""
    if type(label) in _PLAIN_TYPES:
        return label
    if type(label) is not float:
        if isinstance(label, tuple | list):
            return tuple(map(plain, label))
        if type(label).__name__ in ("NAType", "MaskedConstant"):
            return None
        if hasattr(label, "as_py"):
            return plain(label.as_py())
        if isinstance(label, np.ndarray):
            return plain(list(label) if label.ndim else label[()])
        if isinstance(label, np.generic):
            label = label if label.dtype.kind in "mM" else label.item()
        elif hasattr(label, "tolist"):
            return plain(label.tolist())
    return None if label != label else label


def in_one_time_type(label: Any) -> Any:
    """A plain label with each time in one type: Python's, unless only NumPy's can hold it. A date is its midnight."""
    if isinstance(label, tuple):
        return tuple(map(in_one_time_type, label))
    if type(label) is date:
        return datetime(label.year, label.month, label.day)
    if not isinstance(label, np.datetime64 | np.timedelta64 | datetime | timedelta):
        return label
    if hasattr(label, "to_numpy") and getattr(label, "tzinfo", None) is None:
        label = label.to_numpy()
    if isinstance(label, np.generic) and np.can_cast(label.dtype, f"{label.dtype.kind}8[us]", "same_kind"):
        coarse = label.astype(f"{label.dtype.kind}8[us]")
        if coarse == label and isinstance(coarse.item(), datetime | timedelta):
            return coarse.item()
    return label
