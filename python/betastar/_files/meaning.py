"""What the cells of records mean: a label, a number, a weight, a total or nothing. Every format comes through here."""

import math
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats
from .._data.counting.columns import encode
from .._data.counting.labels import Coded, occurring, samples_with, tidy
from .._data.numbers import NO_VALUE, NumberReader, any_number
from .._data.totals import Totals, total_records
from .columns import select
from .engine import group_parquet, group_text
from .groups import Groups, group_rows
from .rows import padded
from .source import Source

ENGINE_BYTES = 1 << 21  # below this, counting a text file takes less time than starting DuckDB


class Records(NamedTuple):
    """The distinct records: each column as labels or as numbers with NaN for none, and how much each record counts."""

    columns: list[Coded | Floats]
    counts: Floats
    weights: Floats
    squares: Floats  # the sum of the squared weights

    def where(self, kept: NDArray[np.bool_]) -> Records:
        if kept.all():
            return self
        columns = [
            occurring(one.codes[kept], one.labels) if isinstance(one, Coded) else one[kept] for one in self.columns
        ]
        return Records(columns, self.counts[kept], self.weights[kept], self.squares[kept])


def distinct_records(
    source: Source, weighted: bool, numeric: set[int], header: bool | None, na: Collection[str], totals: Totals
) -> Records:
    """The source's wanted columns, the last of which holds the weights if `weighted`, without totals.

    A column whose place is in `numeric` comes as numbers, unless most of its cells are other text.
    """
    groups, marks = _split(source, weighted, numeric, header, totals == "keep")
    if not len(groups.counts):
        raise ValueError("the file holds no records")
    columns: list[Coded | Floats] = []
    for place, cells in enumerate(groups.cells[: len(groups.cells) - weighted]):
        labels = _labels(cells, na)
        if place not in numeric:
            columns.append(labels)
            continue
        values = _values(source, cells, marks[place])
        words = samples_with(labels, lambda label: str(label).lower() not in NO_VALUE) & np.isnan(values)
        values = np.where(np.isnan(values), groups.numbers.get(place, np.nan), values)
        if groups.counts[words].sum() > groups.counts[~np.isnan(values)].sum():
            # Count again, as a label must keep the spelling that a converted number has lost.
            return distinct_records(source, weighted, numeric - {place}, header, na, totals)
        values[np.isinf(values) | np.isin(values, _numbers_among(na))] = np.nan
        if words.any():  # which may yet prove to be totals
            values = np.where(words, np.array(labels.labels, object)[labels.codes], values)
        columns.append(encode(values) if words.any() else values)
    weights, squares = _weights(source, header, groups, marks[-1]) if weighted else (groups.counts, groups.counts)
    is_total = total_records(columns, weights, weighted, totals, source.notes)
    records = Records(columns, groups.counts, weights, squares).where(~is_total)
    for place in numeric:
        if isinstance(column := records.columns[place], Coded):
            for word in (label for label in column.labels if isinstance(label, str)):
                raise ValueError(
                    f"the column {source.wanted[place]!r} has {word[:40]!r} among its numbers"
                    f"{_line_of(source, header, place, word)}; if it stands for no value, name it with `na=TEXT`"
                )
            records.columns[place] = np.array(column.labels, np.float64)[column.codes]
    return records


def _split(
    source: Source, weighted: bool, numeric: set[int], header: bool | None, keep_totals: bool
) -> tuple[Groups, list[str | None]]:
    """The groups by the fastest reader that suits the file, and each column's decimal mark if it is known."""
    if source.kind == "parquet":
        return group_parquet(source, numeric, weighted, keep_totals), [source.decimal] * len(source.wanted)
    if source.kind not in ("text", "xlsx"):
        raise ValueError("a NumPy or Matrix Market file is read as a table, so it has no columns to choose")
    selection = select(source, header)
    large = source.kind == "text" and source.path.stat().st_size * (8 if source.text.gzipped else 1) >= ENGINE_BYTES
    found = group_text(source, selection, numeric, weighted) if large else None
    return found or group_rows(source, selection, weighted, keep_totals), selection.marks


def _labels(column: Coded, na: Collection[str]) -> Coded:
    """A column with spaces stripped, accents composed, None for missing values, and numbers in numerical order."""
    labels: Sequence[Hashable] = [
        normalize("NFC", label.strip().replace("\xa0", " ")) or None if isinstance(label, str) else label
        for label in column.labels
    ]
    numbers = _numbers_among(na)

    def is_absent(text: str) -> bool:  # -999.0 is -999, but 007 is not 7
        return text in na or (bool(numbers) and not text.isdecimal() and any_number(text) in numbers)

    labels = [None if label is None or is_absent(str(label)) else label for label in labels] if na else labels
    found, distinct = tidy(column.codes, labels)
    try:
        order = np.argsort(np.array(distinct, dtype=np.float64), kind="stable")
    except ValueError:
        return Coded(found, distinct)
    return Coded(np.argsort(order)[found], [distinct[i] for i in order.tolist()])


def _numbers_among(na: Collection[str]) -> list[float]:
    """The numbers that stand for a missing value, also as single precision stores them."""
    numbers = [number for number in map(any_number, na) if not math.isnan(number)]
    return numbers + [float(np.float32(number)) for number in numbers if abs(number) < 1e38]


def _values(source: Source, column: Coded, mark: str | None) -> Floats:
    """Each group's cell as a number, or NaN."""
    cells = ["" if label is None else str(label) for label in column.labels]
    filled = [i for i, cell in enumerate(cells) if cell.strip().lower() not in NO_VALUE]
    values = np.full(len(cells), np.nan)
    numbers = NumberReader(mark, source.delimiter, cells).read([cells[i] for i in filled])
    values[filled] = np.array(numbers, np.float64)
    by_record: Floats = values[column.codes]
    return by_record


def _weights(source: Source, header: bool | None, groups: Groups, mark: str | None) -> tuple[Floats, Floats]:
    cells, sums = groups.cells[-1], groups.numbers[len(groups.cells) - 1]
    each = _values(source, cells, mark)
    weights = np.where(np.isnan(sums), each * groups.counts, sums)
    for group in np.flatnonzero(~((weights >= 0) & (weights < math.inf)))[:1]:
        cell = str(cells.labels[cells.codes[group]] or "").strip()
        raise ValueError(
            f"the column {source.wanted[-1]!r} has the weight {cell[:40]!r}{_line_of(source, header, -1, cell)}; "
            "it must be a number, at least 0"
        )
    return weights, np.where(np.isnan(sums), each * weights, groups.squares)


def _line_of(source: Source, header: bool | None, place: int, cell: str) -> str:
    """For a message: where a wanted column first has this cell."""
    if source.kind == "parquet":
        return ""
    selection = select(source, header)
    column, rows = selection.columns[place], source.rows(selection.top, selection.bare_na)
    return next((f", in line {line}" for line, row in rows if padded(row, selection.width)[column].strip() == cell), "")
