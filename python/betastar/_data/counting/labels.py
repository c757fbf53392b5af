"""Variables as integer codes with their labels, and what can be done to them."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import date, time, timedelta
from numbers import Number
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.labels import all_plain, in_one_time_type, plain
from ..._base.notes import Notes, remark
from .ranks import Codes, rank

type Missing = Literal["drop_y", "keep", "drop", "error"]


class Coded(NamedTuple):
    """A variable whose value in sample i is ``labels[codes[i]]``. Every label occurs; a missing value is None."""

    codes: Codes
    labels: Sequence[Hashable]


def occurring(codes: NDArray[Any], labels: Sequence[Hashable]) -> Coded:
    """The variable without the labels that no sample has."""
    codes, used = rank(codes)
    return Coded(codes, labels if len(used) == len(labels) else [labels[i] for i in used.tolist()])


def tidy(codes: NDArray[Any], labels: Sequence[Hashable], *, ordered: bool = False) -> Coded:
    """Merge equal labels and all kinds of missing value, and sort the labels unless they are `ordered` already."""
    values = keys = labels
    if not all_plain(labels):
        values = [plain(label) for label in labels]
        keys = [in_one_time_type(value) for value in values]
    distinct = dict.fromkeys(keys)
    final = list(distinct) if ordered else in_order(distinct)
    if final != keys:
        codes = positions(keys, final)[codes]
    if keys is not values:
        first = dict(zip(reversed(keys), reversed(values), strict=True))
        final = [first[key] for key in final]
    return occurring(codes, final)


def positions(labels: Sequence[Hashable], among: Sequence[Hashable]) -> Codes:
    place = dict(zip(among, range(len(among)), strict=True))
    return np.fromiter(map(place.__getitem__, labels), np.intp, len(labels))


def in_order(labels: Iterable[Any]) -> list[Hashable]:
    """Sorted labels. Of mixed kinds, numbers come first, then text, tuples, dates, the rest, and None."""
    labels = list(labels)
    present = [label for label in labels if label is not None]
    try:
        return sorted(present) + [None] * (len(labels) - len(present))
    except TypeError:
        return sorted(labels, key=_mixed_order)


def _mixed_order(label: object) -> tuple[Any, ...]:
    if isinstance(label, Number) and not isinstance(label, complex | np.timedelta64):
        return 0, label
    if isinstance(label, str):
        return 1, label
    if isinstance(label, tuple):
        return 2, tuple(map(_mixed_order, label))
    if isinstance(label, bytes | date | time | timedelta | np.datetime64):
        return 3, type(label).__name__, label if isinstance(label, bytes | timedelta) else str(label)
    return (5,) if label is None else (4,)


def combine(columns: Sequence[Coded]) -> Coded:
    """Several variables as one, labelled by the tuples that occur, in lexicographic order."""
    keys, size = columns[0].codes.copy(), len(columns[0].labels)
    for codes, labels in columns[1:]:
        if size * len(labels) > 2**62:
            keys, distinct = rank(keys)
            size = len(distinct)
        keys *= len(labels)
        keys += codes
        size *= len(labels)
    keys, distinct = rank(keys)
    example = np.empty(len(distinct), dtype=np.intp)
    example[keys] = np.arange(len(keys))
    parts = (np.fromiter(labels, object, len(labels))[codes[example]].tolist() for codes, labels in columns)
    return Coded(keys, list(zip(*parts, strict=True)))


def samples_with(variable: Coded, test: Callable[[Any], bool]) -> NDArray[np.bool_]:
    """Which samples have a label that passes the test."""
    return np.fromiter(map(test, variable.labels), bool, len(variable.labels))[variable.codes]


def is_missing(label: Hashable) -> bool:
    return label is None or (isinstance(label, tuple) and any(map(is_missing, label)))


def complete_samples(
    x: Coded,
    y: Coded,
    missing: Missing,
    notes: Notes,
    unit: str = "sample",
    counts: NDArray[Any] | None = None,
    x_name: str = "x",
) -> NDArray[np.bool_] | None:
    """Which pairs the rule for missing values keeps, or None for all of them. A pair may stand for `counts` of them."""
    if missing == "keep":
        return None
    gaps = in_y = _gaps(y)
    if missing != "drop_y" and (in_x := _gaps(x)) is not None:
        gaps = in_x if in_y is None else in_x | in_y
    if gaps is None:
        return None
    some, every = (gaps.sum(), len(gaps)) if counts is None else (counts[gaps].sum(), counts.sum())
    share = f"{some:,.0f} of {every:,.0f}"
    if missing == "error":
        first = int(gaps.argmax())
        where = (
            f"{unit} {first} ({share} are incomplete)" if counts is None else f"some {unit}s ({share} are incomplete)"
        )
        raise ValueError(
            f"{x_name if is_missing(x.labels[x.codes[first]]) else 'y'} is missing in {where}; "
            "pass `missing='keep'` to count it as a label, or `missing='drop'` to leave them out"
        )
    as_label = "`missing='keep'` counts that as a label"
    if gaps.all():
        raise ValueError(f"every {unit} has a missing value, so nothing is left to count; {as_label}")
    if missing == "drop_y":
        remark(f"left out {share} {unit}s, whose y is missing; {as_label}", notes)
    return ~gaps


def _gaps(variable: Coded) -> NDArray[np.bool_] | None:
    """Which samples have a missing value, or None if none has."""
    kinds = set(map(type, variable.labels))
    if kinds == {tuple}:
        kinds = set(map(type, itertools.chain.from_iterable(variable.labels)))  # type: ignore[arg-type]
    if not kinds & {tuple, type(None)}:
        return None
    gaps = samples_with(variable, is_missing)
    return gaps if gaps.any() else None
