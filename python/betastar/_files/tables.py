"""Reading a table of counts from text, a workbook or a file of arrays."""

import math
import sys
from array import array
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.io import mmread
lazy from scipy.sparse import load_npz

from .._base.notes import Notes
from .._base.options import checked_options
from .._base.runtime import thread_count
from .._data.joint import Joint
from .._data.numbers import NumberReader, evident_mark, is_number
from .._data.totals import Totals, find_totals, without_totals
from .layout import RECORDS_HINT, Layout, find_layout
from .rows import FOOTER, Row, extent, filled
from .source import File, Source, opened

# The numbers, with NaN for an empty cell; each column of labels; and, if a cell is empty, each row's line.
type Body = tuple[NDArray[np.float64], list[list[str]], Sequence[int]]


@checked_options()
def read_table(
    file: File,
    *,
    header: bool | None = None,
    label_columns: int | None = None,
    blank_as_zero: bool = False,
    totals: Totals = None,
    decimal: str | None = None,
    delimiter: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    skip: int = 0,
    notes: Notes = None,
) -> Joint:
    """Read a table of counts or probabilities, with X on the rows.

    The layout is found from the file. Where it could be read in two ways, a ValueError names the argument that
    settles it.

    Args:
        file: A path, "-" for standard input, or an open file. It holds delimited text, an xlsx workbook, a NumPy
            array, a SciPy sparse matrix or Matrix Market, perhaps compressed with gzip, bzip2, xz or Zstandard.
        header: Whether the first row labels the columns.
        label_columns: How many columns on the left label the rows.
        blank_as_zero: Read an empty cell as 0.
        totals: "drop" or "keep" a row or column that might be totals. One that plainly is, goes unless "keep".
        decimal: The decimal mark, "." or ",".
        delimiter: The character between cells.
        encoding: The encoding of a text file.
        sheet: The name of the workbook's sheet, if several hold data.
        skip: Lines to pass over at the top.
        notes: A list that receives a remark on anything left out or assumed, in place of an `InputWarning`.
    """
    with opened(file, (), decimal, delimiter, encoding, sheet, skip, notes) as source:
        if source.kind == "parquet":
            raise ValueError("a Parquet file is read as records; name their columns with `x=COLUMN` and `y=COLUMN`")
        if source.kind in ("npy", "npz", "mtx"):
            return Joint(_load_array(source), totals="keep")
        source.check_calculated()
        layout = find_layout(source.head, header, label_columns)
        if layout.width > layout.end:
            source.notes.append(f"left out the words after the numbers, from column {layout.end + 1}")
        table, labels, lines = _read_plain_body(source, layout) or _read_body(source, layout)
        x_labels: Sequence[Hashable] = _merged_labels(labels) if labels else range(len(table))
        y_labels: Sequence[Hashable] = _merged_labels(layout.headers) if layout.headers else range(table.shape[1])
        rows, columns = find_totals(table, x_labels, y_labels, totals)
        blank = np.isnan(table)
        table[blank] = 0
        # A gap comes before any doubt, as it can make a line look like a sum. Only totals may have gaps.
        blank[[i for i in rows if not rows[i]]], blank[:, [i for i in columns if not columns[i]]] = False, False
        if blank.any() and not blank_as_zero:
            raise _gap(blank, lines, layout)
        table, x_labels, y_labels = without_totals(table, x_labels, y_labels, rows, columns, source.notes)
    if label_columns is None and len(set(x_labels)) < len(x_labels):
        repeated = Counter(x_labels).most_common(1)[0][0]
        raise ValueError(
            f"the row label {repeated!r} repeats: {RECORDS_HINT}; if it is a table, pass `label_columns={len(labels)}`"
        )
    return Joint(table, x_labels, y_labels, totals="keep")


def _gap(blank: NDArray[np.bool_], lines: Sequence[int], layout: Layout) -> ValueError:
    row, column = divmod(int(blank.argmax()), blank.shape[1])
    line, name = lines[row], layout.column_name(column)
    if blank[row, column:].all():
        cause = f"the table is ragged: line {line} ends before column {name}"
    else:
        cause = f"line {line} has no number in column {name}"
    return ValueError(f"{cause}; if the missing cells are zeros, pass `blank_as_zero=True`")


def _load_array(source: Source) -> Any:
    with source.path.open("rb") as file:
        stored = _load_matrix_market(source) if source.kind == "mtx" else np.load(file, allow_pickle=False)
        if source.kind != "npz":
            return stored
        if len(stored.files) == 1:
            return stored[stored.files[0]]
        if "format" not in stored.files:
            raise ValueError(f"the file holds the arrays {', '.join(stored.files)}, and not one table")
    return load_npz(source.path)


def _load_matrix_market(source: Source) -> Any:
    reader: Any = sys.modules[mmread.__module__]  # which has no argument for its threads, and would take all
    before, reader.PARALLELISM = reader.PARALLELISM, thread_count()
    try:
        return mmread(source.path, spmatrix=False)
    finally:
        reader.PARALLELISM = before


def _read_plain_body(source: Source, layout: Layout) -> Body | None:
    """The body by NumPy's parser, which is faster, or None if it has anything that only `_read_body` understands."""
    decimal, text = source.decimal, source.text
    if source.delimiter in ("", " ") or decimal == "," or layout.margin or layout.width > layout.end:
        return None
    if decimal is None and source.delimiter != ",":
        cells = [cell for line, row in source.head if line > layout.top for cell in row[layout.first :]]
        decimal = evident_mark(cells, source.delimiter)
    point_is_decimal = decimal == "." or (decimal is None and source.delimiter == ",")
    row = np.dtype([("labels", object, (layout.first,)), ("counts", np.float64, (layout.end - layout.first,))])
    with text.lines(layout.top) as lines:
        body = lines if point_is_decimal else (line.replace(".", "\0") for line in lines)  # neither number nor label
        try:
            rows = np.loadtxt(body, row, comments=None, delimiter=text.delimiter, quotechar=text.quote, ndmin=1)
        except ValueError:
            return None
    table = np.ascontiguousarray(rows["counts"])
    labels = [list(map(str.strip, column)) for column in rows["labels"].T]
    if any(mark in cells for cells in map("".join, labels) for mark in '"\0'):
        return None
    return (table, labels, ()) if table.min() >= 0 and table.max() < math.inf else None


def _read_body(source: Source, layout: Layout) -> Body:
    margin, first, end = layout.margin, layout.first, layout.end
    every_cell = (cell for _, cells in source.rows(layout.top) for cell in cells[first:end])
    reader = NumberReader(source.decimal, source.delimiter, every_cell)
    values, lines = array("d"), array("q")
    labels: list[list[str]] = [[] for _ in range(margin, first)]
    remarks: list[Row] = []  # lines without numbers, which are footnotes if no numbers follow
    for line, cells in source.rows(layout.top):
        numbers: list[Any] = reader.read(cells[first:end])
        if len(cells) != end or margin or None in numbers:
            if _is_remark(cells, layout):
                remarks.append((line, cells))
                continue
            numbers = _checked(numbers, line, cells, layout)
        if remarks:
            raise ValueError(f"line {remarks[0][0]} ({' '.join(remarks[0][1]).strip()[:40]!r}) holds no counts")
        if min(numbers) < 0:
            raise ValueError(f"line {line} has the negative count {min(numbers):g}")
        values.fromlist(numbers)
        lines.append(line)
        for column, cell in zip(labels, cells[margin:first], strict=True):
            column.append(cell.strip())
    if remarks:
        source.notes.append(f"left out the text below the table, from line {remarks[0][0]}")
    return np.frombuffer(values).reshape(len(lines), end - first), labels, lines


def _is_remark(cells: list[str], layout: Layout) -> bool:
    numbers = [is_number(cell.strip()) for cell in cells if cell.strip()]
    if numbers[0] and layout.first == layout.margin:
        return False
    return filled(cells) == 1 or (extent(cells) < layout.end and (not any(numbers) or bool(FOOTER.match(cells[0]))))


def _checked(numbers: list[float | None], line: int, cells: list[str], layout: Layout) -> list[float]:
    outside = extent(cells) > layout.width or any(map(is_number, map(str.strip, cells[layout.end :])))
    if outside or filled(cells[: layout.margin]):
        raise ValueError(f"line {line} has a cell outside the table's {layout.end - layout.margin} columns")
    for column, number in enumerate(numbers):
        if number is None and (cell := cells[layout.first + column].strip()):
            raise ValueError(
                f"line {line} has {cell[:40]!r} in column {layout.column_name(column)}, where a number should be"
            )
    padding = [math.nan] * (layout.end - layout.first - len(numbers))
    return [math.nan if number is None else number for number in numbers] + padding


def _merged_labels(levels: list[list[str]]) -> list[Hashable]:
    """One label from each level, where an empty outer label repeats the one before, as under merged cells."""
    for level in levels[:-1]:
        for i in range(1, len(level)):
            level[i] = level[i] or level[i - 1]
    return list(levels[0] if len(levels) == 1 else zip(*levels, strict=True))
