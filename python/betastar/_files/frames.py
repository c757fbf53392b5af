"""Reading many columns of records at once, each as numbers or as labels."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from .._base.checks import require_memory
from .._data.counting import Coded
from .._data.numbers import NO_VALUE, is_number
from .._data.totals import Totals
from .columns import find_column, select
from .engine import parquet_columns
from .meaning import distinct_records
from .records import refuse_markers
from .source import File, Source, opened

_CODE = re.compile(r"0\d+|\d{16,}")  # digits that a number would not keep


def read_columns(
    file: File,
    x: Sequence[str] | None,
    y: str,
    *,
    header: bool | None = None,
    na: Collection[str] | None = None,
    totals: Totals = None,
    **reading: Any,
) -> tuple[dict[str, Any], str, Any]:
    """The columns `x` by name, or all but `y`; then the name and the values of `y`. The records are in no order."""
    with opened(file, [y, *(x or ())], **reading) as source:
        names, numeric, header = _survey(source, header)
        target = find_column(names, y)
        places = [find_column(names, name) for name in x or ()] or [
            i for i, name in enumerate(names) if name or not header
        ]
        places = [target, *(place for place in dict.fromkeys(places) if place != target)]
        if len(places) == 1:
            raise ValueError(f"there is no column to rank besides {y!r}")
        source.wanted = [names[i] if names[i] and names.count(names[i]) == 1 else str(i + 1) for i in places]
        wanted_numbers = {i for i, place in enumerate(places) if numeric[place]}
        records = distinct_records(source, False, wanted_numbers, header, na or (), totals)
        if na is None and isinstance(outcome := records.columns[0], Coded):
            refuse_markers(source, Coded(np.zeros_like(outcome.codes), [""]), outcome, "drop_y")
    require_memory(8 * (len(places) + 4) * records.counts.sum(), "the records")
    repeats = records.counts.astype(np.intp)
    columns = [
        Coded(one.codes.repeat(repeats), one.labels) if isinstance(one, Coded) else one.repeat(repeats)
        for one in records.columns
    ]
    return dict(zip(source.wanted[1:], columns[1:], strict=True)), source.wanted[0], columns[0]


def _survey(source: Source, header: bool | None) -> tuple[list[str], list[bool], bool]:
    """Each column's name, whether it starts with numbers alone, and whether there is a header."""
    if source.kind == "parquet":
        return *parquet_columns(source), True
    if source.kind not in ("text", "xlsx"):
        raise ValueError("a NumPy or Matrix Market file is read as a table, so it has no columns to rank")
    selection = select(source, header)
    body = [cells for line, cells in source.head if line > selection.top and len(cells) == selection.width]
    numeric = [
        all(cell.lower() in NO_VALUE or (is_number(cell) and not _CODE.fullmatch(cell)) for cell in cells)
        for cells in ([row[i] for row in body] for i in range(selection.width))
    ]
    return selection.names or [""] * selection.width, numeric, selection.names is not None
