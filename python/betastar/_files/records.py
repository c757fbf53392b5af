"""Reading records, and counting them into a table."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from .._counting import Bins, Coded, Counts, Missing, tabulate
from .._counting.bins import encode_binned
from .._counting.labels import check_missing_rule, combine, is_missing, occurring, samples_with, tidy
from .columns import select
from .engine import group_parquet, group_text
from .groups import Groups, group_rows
from .numbers import NO_VALUE, NumberReader, is_number
from .source import Source
from .totals import Totals, check_rule, doubt, named_as_totals, names_a_total

ENGINE_BYTES = 1 << 21  # below this, counting a text file takes less time than starting DuckDB


def record_counts(
    source: Source,
    x: Sequence[str],
    y: Sequence[str],
    weight: str | None,
    *,
    header: bool | None,
    decimal: str | None,
    na: Collection[str],
    missing: Missing,
    x_bins: Bins,
    y_bins: Bins,
    totals: Totals,
    threads: int | None,
) -> Counts:
    check_missing_rule(missing)
    check_rule(totals)
    if not x or not y:
        raise ValueError("records need at least one column for each of `x=COLUMN` and `y=COLUMN`")
    names = [*x, *y]
    columns, weights = record_columns(source, names, weight, header, decimal, na, totals, threads)

    for option, bins, places in (("x", x_bins, range(len(x))), ("y", y_bins, range(len(x), len(names)))):
        if bins is not None:
            binned = {i: _binned(columns[i], bins, weights, source, decimal) for i in places}
            if not any(binned.values()):
                raise ValueError(f"{option} cannot be binned, as it holds values that are not numbers")
            columns = [binned.get(i) or column for i, column in enumerate(columns)]

    counted = _complete(columns, names, weights, missing, source.notes)
    columns, weights = _subset(columns, counted), weights[counted]
    x_coded, y_coded = (part[0] if len(part) == 1 else combine(part) for part in (columns[: len(x)], columns[len(x) :]))
    return tabulate(x_coded, y_coded, weights)


def record_columns(
    source: Source,
    names: list[str],
    weight: str | None,
    header: bool | None,
    decimal: str | None,
    na: Collection[str],
    totals: Totals,
    threads: int | None,
) -> Groups:
    """The distinct records in the named columns, without totals, and the weight of each."""
    raw, weights = _groups(source, names, weight, header, decimal, totals, threads)
    if not len(weights):
        raise ValueError("the file holds no records")
    columns = [_labels(column, na) for column in raw]
    counted = ~_totals(columns, weights, weight is not None, totals, source.notes)
    return Groups(_subset(columns, counted), weights[counted])


def _groups(
    source: Source,
    names: list[str],
    weight: str | None,
    header: bool | None,
    decimal: str | None,
    totals: Totals,
    threads: int | None,
) -> Groups:
    if source.kind in ("npy", "npz"):
        raise ValueError("a NumPy file is read as a table, so it has no columns to choose")
    if source.kind == "parquet":
        return group_parquet(source, names, weight, threads)
    selection = select(source.head, names, weight, header)
    if selection.names is None:
        source.notes.append(f"line {selection.top + 1} is read as a record, not as a header")
    size = source.path.stat().st_size * (8 if source.kind == "gzip" else 1)
    groups = group_text(source, selection, decimal, threads) if source.kind != "xlsx" and size >= ENGINE_BYTES else None
    return groups or group_rows(source, selection, decimal, totals)


def _subset(columns: list[Coded], kept: NDArray[np.bool_]) -> list[Coded]:
    return columns if kept.all() else [occurring(codes[kept], labels) for codes, labels in columns]


def _labels(column: Coded, na: Collection[str]) -> Coded:
    """A column with spaces stripped, None for missing values, and numbers in numerical order."""
    absent = {"", *na}
    labels = [label.strip() if isinstance(label, str) else label for label in column.labels]
    if na or "" in labels:
        labels = [None if str(label) in absent else label for label in labels]
    codes, distinct = tidy(column.codes, labels)
    try:
        order = np.argsort(np.array(distinct, dtype=np.float64), kind="stable")
    except ValueError:
        return Coded(codes, distinct)
    return Coded(np.argsort(order)[codes], [distinct[i] for i in order.tolist()])


def _totals(
    columns: list[Coded], weights: NDArray[np.float64], weighted: bool, totals: Totals, notes: list[str]
) -> NDArray[np.bool_]:
    """Which groups are totals: those with a label such as "Total" whose weights are the sums of the others.

    A lone record with such a label and little else may be a totals line too, so `totals` must say.
    """
    found = np.zeros(len(weights), dtype=bool)
    for column in columns if totals != "keep" else ():
        others = [other for other in columns if other is not column]
        for code in named_as_totals(column.labels):
            rows = (column.codes == code) & ~found
            lone = rows.sum() == 1 and all(_is_gap_or_unique_total(other, rows) for other in others)
            is_sum = False
            if weighted and rows.any() and len(column.labels) > 2:
                cells = np.zeros_like(column.codes) if lone else combine(others).codes
                named, rest = (np.bincount(cells, weights * part) for part in (rows, ~rows & ~found))
                is_sum = np.allclose(named, rest, rtol=1e-3, atol=0)
            if lone and not is_sum and totals is None:
                raise doubt(f"the record {column.labels[code]!r} looks like a totals line")
            if lone or is_sum:
                notes.append(f"left out the totals labelled {column.labels[code]!r}")
                found |= rows
    return found


def _is_gap_or_unique_total(column: Coded, row: NDArray[np.bool_]) -> bool:
    code = column.codes[row][0]
    label = column.labels[code]
    return label is None or ((is_number(str(label)) or names_a_total(label)) and (column.codes == code).sum() == 1)


def _binned(
    column: Coded, bins: Bins, weights: NDArray[np.float64], source: Source, decimal: str | None
) -> Coded | None:
    """A column of numbers by interval; None if it holds other text."""
    values = _numbers(column, source, decimal)
    return None if values is None else encode_binned(values, bins, weights)


def _numbers(column: Coded, source: Source, decimal: str | None) -> NDArray[np.float64] | None:
    """A column's numbers, with NaN for NA and the like; None if it holds other text."""
    cells = ["" if label is None else str(label) for label in column.labels]
    known = np.array([cell.lower() not in NO_VALUE for cell in cells])
    cells = [cell for cell, is_known in zip(cells, known, strict=True) if is_known]
    delimiter = source.delimiter if source.kind in ("text", "gzip") else ","
    numbers = NumberReader(decimal, delimiter, lambda: cells).read(cells)
    if None in numbers or not numbers:
        return None
    values = np.full(len(known), np.nan)
    values[known] = numbers
    return values[column.codes]


def _complete(
    columns: list[Coded], names: list[str], weights: NDArray[np.float64], missing: Missing, notes: list[str]
) -> NDArray[np.bool_]:
    """Which groups the rule for missing values keeps."""
    gaps = np.array([samples_with(column, is_missing) for column in columns])
    incomplete = np.asarray(gaps.any(axis=0))
    if not incomplete.any():
        return ~incomplete
    where = " or ".join(dict.fromkeys(repr(name) for name, gap in zip(names, gaps, strict=True) if gap.any()))
    what = f"{weights[incomplete].sum():,.10g} of {weights.sum():,.10g} records have no value for {where}"
    if missing == "error" or (missing == "drop" and incomplete.all()):
        raise ValueError(
            f"{what}; count that as a label with `missing='keep'`, or leave them out with `missing='drop'`"
        )
    if missing == "drop":
        notes.append(f"{what}, and were left out")
        return ~incomplete
    notes.append(f"{what}, which counts as a label of its own; `missing='drop'` leaves them out")
    return np.ones_like(incomplete)
