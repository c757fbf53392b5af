"""Counting the distinct records of a text file or workbook, one row at a time."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats
from .._data.counting.columns import encode
from .._data.counting.labels import Coded
from .._data.numbers import plain_pattern
from .columns import Selection
from .rows import Row, extent, filled, is_footer, padded
from .source import Source


class Groups(NamedTuple):
    """The distinct records, with their cells as the file has them.

    To save time and memory a reader may convert plain numbers. Such a cell is then None in `cells`.
    """

    cells: list[Coded]  # for each wanted column
    numbers: dict[int, Floats]  # by place among them, each group's converted number or NaN; for weights, their sum
    counts: Floats
    squares: Floats  # the sum of the converted weights' squares


def group_rows(source: Source, selection: Selection, weighted: bool, keep_totals: bool) -> Groups:
    rows = map(itemgetter(1), _records(source, selection, keep_totals))
    records = map(itemgetter(*selection.columns), rows)
    counts: Counter[tuple[str | None, ...]] = Counter(() if weighted else records)
    sums: dict[tuple[str | None, ...], complex] = defaultdict(complex)  # of the weights, and of their squares
    is_plain = re.compile(plain_pattern(selection.marks[-1])).fullmatch
    for record in records:
        if is_plain(record[-1]):
            weight, record = float(record[-1].replace(",", ".")), (*record[:-1], None)
            sums[record] += complex(weight, weight * weight)
        counts[record] += 1
    both = np.array([sums.get(record, np.nan) for record in counts] if weighted else [], complex)
    cells, numbers = list(map(encode, zip(*counts, strict=True))), {len(selection.columns) - 1: both.real}
    return Groups(cells, numbers if weighted else {}, np.fromiter(counts.values(), np.float64), both.imag)


def _records(source: Source, selection: Selection, keep_totals: bool) -> Iterator[Row]:
    """Rows as wide as the header, without repeats of the header and without the footer."""
    width, names = selection.width, selection.names or []
    least = extent(names) or width
    last_name, filled_names = names[least - 1] if names else None, list(filter(None, names))
    footer: list[Row] = []  # unless records follow
    for row in source.rows(selection.top, selection.bare_na):
        line, cells = row
        is_header = len(cells) != width or cells[least - 1].strip() == last_name
        if is_header and list(filter(None, map(as_name, cells))) == filled_names:
            continue
        if len(cells) != width:
            if len(cells) < least and filled(cells) == 1 and (least > 2 or " " in "".join(cells).strip()):
                footer.append(row)
                continue
            if extent(cells) > width or len(cells) < least:
                if not is_footer(cells, width):
                    raise _ragged(line, cells, width)
                footer.append(row)
                continue
            row = line, cells = line, padded(cells, width)
        if "" in cells and not keep_totals and is_footer(cells, width):
            footer.append(row)
            continue
        while footer:
            if len(footer[0][1]) != width:
                raise _ragged(*footer[0], width)
            yield footer.pop(0)
        yield row
    if footer:
        source.notes.append(f"left out the footer from line {footer[0][0]} ({footer[0][1][0][:40]!r})")


def as_name(cell: str) -> str:
    """A cell as it would be in the first header. Files that were joined repeat it, each after a byte-order mark."""
    return cell[1:].strip('" ') if cell.startswith("\ufeff") else cell.strip()


def _ragged(line: int, cells: list[str], width: int) -> ValueError:
    return ValueError(f"line {line} has {len(cells)} cells where the others have {width}: {','.join(cells)[:60]!r}")
