"""Reading records, and counting them into a table."""

import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, cast
from unicodedata import normalize

import numpy as np

from .._base.arrays import Floats
from .._base.notes import Notes
from .._base.options import checked_options
from .._data.counting import Bins, Coded, Missing, tabulate, tabulate_weights
from .._data.counting.bins import cuts_numbers, intervals, refuse_measurements, settings_by_column
from .._data.counting.columns import encode
from .._data.counting.labels import combine
from .._data.counting.markers import MARKERS, doubtful_marker
from .._data.counting.scales import as_points
from .._data.joint import Joint
from .._data.numbers import any_number
from .._data.samples import checked_weights, complete_with_given
from .._data.totals import Totals
from .meaning import distinct_records
from .source import File, Source, opened

type Columns = str | int | Sequence[str | int]

_MOST_CATEGORIES = 1000  # more labels than this are a vocabulary, in which lookalikes are no surprise
_WITH_UNIT, _FEW_AMOUNTS = re.compile(r"-?[$€£¥]\s?-?[\d.,]+|-?[\d.,]+\s\D{1,5}"), 10  # few could be categories


@checked_options()
def read_records(
    file: File,
    x: Columns,
    y: Columns,
    *,
    given: Columns | None = None,
    weight: str | int | None = None,
    weights_are_counts: bool = False,
    missing: Missing = "drop_y",
    na: str | float | Collection[str | float] | None = None,
    x_bins: Bins = None,
    y_bins: Bins = None,
    given_bins: Bins = None,
    header: bool | None = None,
    totals: Totals = None,
    decimal: str | None = None,
    delimiter: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    skip: int = 0,
    threads: int | None = None,
    notes: Notes = None,
) -> Joint:
    """Count a file of records, one on each row, without holding it in memory.

    Labels from text stay text, so that ``007`` is a label like any other. The arguments not listed here
    are those of `read_table` and `Joint.from_samples`.

    Args:
        file: Delimited text, Parquet or xlsx, perhaps compressed.
        x, y: A column's name or its number counting from 1, or several, which make one variable.
        given: The columns of side information, named in the same way.
        weight: The column that says how much each record counts.
        weights_are_counts: Whether a record stands for that many samples, and not for one with a weight.
        na: Labels or numbers that mean a missing value, as an empty cell always does.
        threads: The most threads that counting may use.
    """
    xs, ys = _texts(x), _texts(y)
    if not xs or not ys:
        raise ValueError("records need at least one column for each of `x=COLUMN` and `y=COLUMN`")
    ss = _texts(() if given is None else given)
    if given_bins is not None and not ss:
        raise ValueError("`given_bins=N` needs the columns to cut, as `given=COLUMN`")
    wanted = xs + ys + ss + ([] if weight is None else [str(weight)])
    sides = (x_bins, xs, "x_bins"), (y_bins, ys, "y_bins"), (given_bins, ss, "given_bins")
    bins = [own for side in sides for own in settings_by_column(*side)[0]]
    numeric = {place for place, cuts in enumerate(bins) if cuts_numbers(cuts)}
    with opened(file, wanted, decimal, delimiter, encoding, sheet, skip, notes) as source:
        records = distinct_records(
            source, weight is not None, numeric, header, _texts(() if na is None else na), totals
        )
        weights = checked_weights(records.weights, len(records.weights), weights_are_counts)
        samples = weights if weights_are_counts else records.counts
        columns = list(zip(wanted, records.columns, strict=False))
        x_coded = _variable("x", columns[: len(xs)], x_bins, weights, samples, source.notes)
        y_coded = _variable("y", columns[len(xs) : len(xs + ys)], y_bins, weights, samples, source.notes)
        if na is None:
            refuse_markers(source, x_coded, y_coded, missing)
        coded = [x_coded, y_coded]
        if ss:
            coded.append(_variable("given", columns[len(xs + ys) :], given_bins, weights, samples, source.notes))
        coded, kept = complete_with_given(coded, missing, source.notes, "record", records.counts)
        records = records._replace(columns=list(coded))
    (x_coded, y_coded), _, weights, squares = cast("Any", records if kept is None else records.where(kept))
    count = tabulate if weight is None or weights_are_counts else partial(tabulate_weights, squares=squares)
    joint = Joint._of_counts(count(x_coded, y_coded, weights))
    return joint._conditional() if ss else joint


def _texts(values: str | float | Collection[str | float]) -> list[str]:
    return list(map(str, values)) if isinstance(values, Iterable) and not isinstance(values, str) else [str(values)]


def _variable(
    side: str, columns: list[tuple[str, Coded | Floats]], bins: Bins, weights: Floats, samples: Floats, notes: list[str]
) -> Coded:
    """The named columns as one variable, with those of numbers or times cut by `bins`."""
    settings, shared = settings_by_column(bins, [name for name, _ in columns], f"{side}_bins")
    cut = [as_points(column) if cuts_numbers(own) else None for (_, column), own in zip(columns, settings, strict=True)]
    parts = []
    for (name, column), own, points in zip(columns, settings, cut, strict=True):
        parts.append(encode(column) if points is None else intervals(points, own, weights))
        codes, labels = parts[-1]
        if cuts_numbers(own) and points is None:
            amounts = sum(1 for label in labels if _WITH_UNIT.fullmatch(str(label)))
            if not (shared and any(cut)) or amounts > max(_FEW_AMOUNTS, len(labels) / 2):
                raise ValueError(f"{side} cannot be binned, as {name!r} holds {str(labels[0])[:40]!r} and other text")
        if own is None:
            refuse_measurements(labels, np.bincount(codes, samples), _number, f"the column {name!r}", f"{side}_bins")
        if twins := _lookalikes(labels):
            notes.append(f"{twins[0]!r} and {twins[1]!r} in {name!r} count as different labels")
    return parts[0] if len(parts) == 1 else combine(parts)


def _number(label: Hashable) -> float:
    """A cell's value. With a leading zero, it is a code."""
    cell = str(label)
    return np.nan if cell[:1].isalpha() or (cell[:1] == "0" and cell.isdecimal()) else any_number(cell)


def _lookalikes(labels: Sequence[Hashable]) -> tuple[str, str] | None:
    """Two labels that differ only in case, width or a final full stop, as categories that were typed in do."""
    seen: dict[str, str] = {}
    for label in labels if len(labels) <= _MOST_CATEGORIES else ():
        if isinstance(label, str):
            first = seen.setdefault(normalize("NFKC", label).casefold().removesuffix("."), label)
            if first != label:
                return first, label
    return None


def refuse_markers(source: Source, x: Coded, y: Coded, missing: Missing) -> None:
    # A file that quotes all its text has its gaps without quotes.
    doubted = () if source.kind == "text" and source.text.quotes_all_text(source.text.skip) else MARKERS
    if found := doubtful_marker(x, y, missing, doubted):
        choice = f"pass `na='{found[1]}'` if it means that a value is missing, or `na=''` if it is a label"
        raise ValueError(f"some records have {found[1]} for {found[0]}; {choice}")
