"""Telling a row, a column or a record of totals from a category, in memory and in files alike."""

import re
from collections.abc import Hashable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, Labels
from .._base.notes import Notes, remark
from .counting.columns import encode
from .counting.labels import Coded, combine
from .numbers import is_number

type Totals = Literal["drop", "keep"] | None
# The rows or columns to leave out, each with the error to raise instead if `totals` must say what it is.
type Lines = dict[int, ValueError | None]

_ORDINARY_WORD = "sum(me|a)?|all|alle|overall|margin(al)?s?|everyone|ensemble|todos"
_WORD = f"{_ORDINARY_WORD}|totals?|totaa?le?|gesamt|insgesamt|Σ|合計|合计|総計|总计|итого|всего"
_PHRASE = ".+ (totals?|sum)|totals? .+|sub-?totals?"
_ANY_NAME, _PHRASE_NAME, _ORDINARY_NAME = (
    re.compile(f"(?i)[ *_(]*({name})[ :*_)]*") for name in (f"{_WORD}|{_PHRASE}", _PHRASE, _ORDINARY_WORD)
)
_CODE = re.compile(r"[!-~]|.*\d.*")
_FEW_ROWS = 1000
_PRINTED = 0.02  # printed shares and weights are rounded, so their totals are this inexact


def names_a_total(label: Hashable, pattern: re.Pattern[str] = _ANY_NAME) -> bool:
    if isinstance(label, str):
        return pattern.fullmatch(label) is not None
    return isinstance(label, tuple) and any(names_a_total(part, pattern) for part in label)


def find_totals(
    table: Floats, x_labels: Labels, y_labels: Labels, totals: Totals, *, bare_sums: bool = True
) -> tuple[Lines, Lines]:
    """The rows and the columns of totals in a table whose empty cells are NaN.

    A line goes if it is the sum of the rest, and is either named as a total or has a twin of the same name on the other
    axis. It is in doubt if it lies where a total would and has only the name or, given `bare_sums`, only the sum.
    """
    if totals == "keep":
        return {}, {}
    with np.errstate(all="ignore"):  # Joint names any cell that is not finite
        rows, columns = _Axis(table, x_labels, "row"), _Axis(table.T, y_labels, "column")
        name = x_labels[rows.heaviest]
        twins = _is_word(name) and name == y_labels[columns.heaviest] and min(table.shape) > 2
        if twins and rows.is_sum(rows.heaviest) and columns.is_sum(columns.heaviest):
            return {rows.heaviest: None}, {columns.heaviest: None}
        return rows.judged(totals, bare_sums), columns.judged(totals, bare_sums)


def without_totals(
    table: Floats, x_labels: Labels, y_labels: Labels, rows: Lines, columns: Lines, notes: Notes
) -> tuple[Floats, Labels, Labels]:
    """The table and its labels less what `find_totals` found. Raises the first doubt, if there is one."""
    for doubt in filter(None, [*rows.values(), *columns.values()]):
        raise doubt
    labels = [x_labels, y_labels]
    for axis, (lines, name) in enumerate([(rows, "row"), (columns, "column")]):
        for i in lines:
            remark(f"left out the totals {name} {labels[axis][i]!r}", notes)
        if lines:
            table = np.delete(table, list(lines), axis)
            labels[axis] = tuple(label for i, label in enumerate(labels[axis]) if i not in lines)
    return table, labels[0], labels[1]


class _Axis:
    """The rows of a table, or of its transpose."""

    def __init__(self, table: Floats, labels: Labels, name: str) -> None:
        self.table, self.labels, self.name = table, labels, name
        self.whole, sums = table.sum(axis=0, dtype=np.float64), table.sum(axis=1, dtype=np.float64)
        if np.isnan(self.whole).any():
            self.whole, sums = np.nansum(table, axis=0), np.nansum(table, axis=1)
        self.heaviest = len(table) - 1 - int(sums[::-1].argmax())

    def is_sum(self, i: int) -> bool:
        known = ~np.isnan(self.table[i])
        row, whole = self.table[i, known], self.whole[known]
        exact = not names_a_total(self.labels[i]) and (row == np.round(row)).all() and (whole == np.round(whole)).all()
        return bool(row.any() and np.allclose(whole - row, row, rtol=0 if exact else _PRINTED, atol=0))

    def judged(self, totals: Totals, bare_sums: bool) -> Lines:
        labels, edges = self.labels, (0, len(self.table) - 1)
        named = [i for i in self._candidates() if names_a_total(labels[i])]
        if sure := [i for i in named if self.is_sum(i)]:
            return {sure[-1]: None}
        suspects = [i for i in named if names_a_total(labels[i], _PHRASE_NAME) or (i in edges and self._may_sum_up(i))]
        if suspects:  # then each group of a two-level index may end in a subtotal
            suspects += [i for i in named if isinstance(labels[i], tuple)]
        doubts = dict.fromkeys(suspects, "is named like a total but is not the sum of the others")
        for i in edges if bare_sums and len(labels) > 2 and self.table.shape[1] > 1 else ():
            if i not in named and self.is_sum(i) and (totals or not self._could_be_chance(i)):
                doubts[i] = "equals the sum of the others"
        return {i: None if totals else _doubt(f"{self._line(i)} {doubts[i]}") for i in sorted(doubts)}

    def _candidates(self) -> list[int]:
        """The lines whose names matter: the edges, the only one that can be the sum, and any that may be subtotals."""
        if isinstance(self.labels, range) or len(self.labels) < 2:
            return []
        anywhere = [
            i
            for i, label in enumerate(self.labels)
            if (" " in label or "sub" in label.lower() if isinstance(label, str) else isinstance(label, tuple))
        ]
        return sorted({0, len(self.labels) - 1, self.heaviest, *anywhere})

    def _may_sum_up(self, i: int) -> bool:
        """False for a plain word such as "all", unless its line is above the others or is a mean of normalised ones."""
        label = self.labels[i]
        if not (isinstance(label, str) and label.islower() and names_a_total(label, _ORDINARY_NAME)):
            return True
        row, others = self.table[i], self.table[1:] if i == 0 else self.table[:-1]
        low, high = others.min(axis=0), others.max(axis=0)
        normalised = np.allclose(others.sum(axis=1), row.sum(), rtol=_PRINTED, atol=0)
        return not (row < high).any() or (normalised and not ((row < low) | (row > high)).any())

    def _could_be_chance(self, i: int) -> bool:
        """Whether this row is named by a code, as the others are, and few rows could be written with cells up to its
        own, in the largest unit that divides all cells."""
        if isinstance(self.labels, range) or any(_is_word(label) or label == "" for label in self.labels):
            return False
        units = np.rint(np.nan_to_num(self.table) * 1e6)
        if not 0 < units.max() < 2**62:
            return False
        return bool(np.prod(1 + units[i] / np.gcd.reduce(units.astype(np.int64), axis=None)) <= _FEW_ROWS)

    def _line(self, i: int) -> str:
        unlabelled = isinstance(self.labels, range)
        return f"the {'last' if i else 'first'} {self.name}" if unlabelled else f"the {self.name} {self.labels[i]!r}"


def _named_as_totals(labels: Sequence[Hashable]) -> list[int]:
    return [] if isinstance(labels, range) else [i for i, label in enumerate(labels) if names_a_total(label)]


def _is_word(label: Hashable) -> bool:
    """Whether a label could be someone's name for a total, which a number, a date or a code like `x2` is not."""
    if isinstance(label, tuple):
        return any(map(_is_word, label))
    return isinstance(label, str) and not _CODE.fullmatch(label)


def total_records(
    columns: Sequence[Coded | Floats], weights: Floats, weighted: bool, totals: Totals, notes: Notes
) -> NDArray[np.bool_]:
    """Which records are totals: those with a label such as "Total" whose weights are the sums of the others.

    A lone record with such a label and little else may be a totals line too, so `totals` must say.
    """
    found = np.zeros(len(weights), dtype=bool)
    for column in columns:
        if totals == "keep" or not isinstance(column, Coded) or not (named := _named_as_totals(column.labels)):
            continue
        others = [other if isinstance(other, Coded) else encode(other) for other in columns if other is not column]
        for code in named:
            rows = (column.codes == code) & ~found
            lone = rows.sum() == 1 and all(_is_gap_or_unique_total(other, rows) for other in others)
            is_sum = False
            if weighted and rows.any() and len(column.labels) > 2:
                cells = np.zeros_like(column.codes) if lone else combine(others).codes
                own, rest = (np.bincount(cells, weights * part) for part in (rows, ~rows & ~found))
                is_sum = np.allclose(own, rest, rtol=1e-3, atol=0)
            if lone and not is_sum and totals is None:
                raise _doubt(f"the record {column.labels[code]!r} looks like a totals line")
            if lone or is_sum:
                remark(f"left out the totals labelled {column.labels[code]!r}", notes)
                found |= rows
    return found


def _is_gap_or_unique_total(column: Coded, row: NDArray[np.bool_]) -> bool:
    code = column.codes[row][0]
    label = column.labels[code]
    total = is_number(str(label).strip()) or names_a_total(label)
    return label is None or (total and (column.codes == code).sum() == 1)


def _doubt(what: str) -> ValueError:
    return ValueError(f"{what}; leave it out with `totals='drop'`, or count it with `totals='keep'`")
