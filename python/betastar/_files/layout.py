"""Finding the header, the row labels and the numbers in a table's rows."""

import itertools
import math
import re
from collections import Counter
from dataclasses import dataclass

from .._data.numbers import any_number, is_number, is_text
from .._data.totals import names_a_total
from .rows import Row, extent, filled, header_doubt, listed, padded

RECORDS_HINT = "if the file holds records, name their columns with `x=COLUMN` and `y=COLUMN`"


@dataclass(frozen=True)
class Layout:
    """The rows after line `top` hold labels in cells [margin, first) and numbers in cells [first, end).

    Any cells in [end, width) are words about the row.
    """

    top: int
    margin: int
    first: int
    end: int
    width: int
    headers: list[list[str]]  # each lines up with the numbers

    def column_name(self, column: int) -> str:
        """For a message: the heading of a column of numbers, or its place in the file counting from 1."""
        return repr(self.headers[-1][column] if self.headers else self.first + column + 1)


def find_layout(head: list[Row], header: bool | None, label_columns: int | None) -> Layout:
    """The layout of a table's first rows. What is ambiguous, and not settled by an argument, is refused."""
    worded = _columns_of_words(head)
    head = [(line, cells[: worded.start]) for line, cells in head if filled(cells[: worded.start])] if worded else head
    extents = Counter(extent(cells) for _, cells in reversed(head) if filled(cells) > 1)
    usual = extents.most_common(1)[0][0] if extents else extent(head[-1][1])
    start = _first_row_of_counts(head, usual)
    body = [row for row in head[start:] if filled(row[1]) >= (2 if extents else 1)]
    margin = min(next(i for i, cell in enumerate(cells) if cell) for _, cells in body)
    width = max(extent(cells) for _, cells in body)
    grid = [padded(cells, width) for _, cells in body]
    text_columns = _text_columns(grid, margin, width)
    top = head[start][0] - 1

    named = _header_rows(head[:start], margin, text_columns, usual)
    if named and header is not True and _is_damaged_counts(head[named[-1]][1], margin, text_columns):
        if len(named) == 1 and header is None:
            raise header_doubt(head[named[0]][1], "counts")
        top = head[named.pop()][0] - 1  # so that reading it names the bad cell
    names = head[named[-1]][1] if named else None
    if names is None and (header or (header is None and _first_row_is_header(grid, margin))):
        names, top, grid = grid[0], body[0][0], grid[1:]
        text_columns = _text_columns(grid, margin, width)
    elif names is not None and header is False:
        raise ValueError(f"line {head[named[-1]][0]} is not a row of numbers; pass over it with `skip=LINES`")
    if not grid:
        raise ValueError("the file has a header and no rows")

    if names is not None:
        # R leaves out the corner. Where a delimiter ends such a header, an unnamed column of totals looks the same.
        is_short = extent(names) == usual - 1 and all(names[margin : usual - 1])
        if is_short and (len(names) < usual or (text_columns == 1 and not _ends_in_totals(grid, margin + 1))):
            names = ["", *names]
        width = max(usual, extent(names))
        names = padded(names, width)
    if label_columns is None:
        label_columns = text_columns or int(_first_column_is_labels(grid, margin, names))
        if label_columns > 1 and margin + label_columns == width - 1:
            raise ValueError(f"only the last column holds numbers: {RECORDS_HINT}, and the counts with `weight=COLUMN`")
    first = margin + label_columns
    if not margin <= first < width:
        raise ValueError(f"with {label_columns} columns of labels there are no columns of numbers; {RECORDS_HINT}")
    headers = [] if names is None else [names[first:]]
    if named and named[-1] and len(set(headers[0])) < len(headers[0]):
        # Repeats mean a header of two levels, or a row of units under the real one.
        upper = padded(head[named[-1] - 1][1], width)[first:]
        headers = [upper] if all(upper) and len(set(upper)) == len(upper) else [upper, *headers]
    return Layout(top, margin, first, width, max(width, worded.stop), headers)


def _columns_of_words(head: list[Row]) -> range:
    """The columns after the last number, if they describe the rows in words, as a taxonomy or a comment does."""
    endings = (itertools.takewhile(lambda cell: not is_number(cell), reversed(cells)) for _, cells in head[1:])
    worded = any(map(is_text, itertools.chain(*endings)))
    if not worded or not (body := [cells for _, cells in head if sum(map(is_number, cells)) > 1]):
        return range(0)
    end = max(i + 1 for cells in body for i, cell in enumerate(cells) if is_number(cell))
    words = [cell for cells in body for cell in cells[end:] if is_text(cell)]
    are_words = words and not any(re.match(r"\W*\d", cell) for cell in words)
    return range(end, max(extent(cells) for _, cells in head)) if are_words else range(0)


def _ends_in_totals(grid: list[list[str]], first: int) -> bool:
    rows = [list(map(any_number, row[first : extent(row)])) for row in grid]
    return all(math.isclose(sum(row[:-1]), row[-1], rel_tol=0.02) for row in rows if row)


def _are_counts(name: str, others: list[str], grid: list[list[str]]) -> bool:
    """Whether a first row or column of numbers, which could be labels, shows that it is like those after it.

    It does if all are named in one series (S1, S2 or a, b), or if the table needs it for shares that add up to 1.
    """
    stems = {re.sub("[0-9]+", "0", label) if len(label) > 1 else "" for label in [name, *others]}
    if len(stems) == 1 and (len(name) > 1 or ord(others[0] or " ") == ord(name or " ") + 1):
        return True
    rows = [[any_number(cell) if is_number(cell) else 0 for cell in row] for row in grid]
    sums = [sum(map(sum, rows))], map(sum, rows), filter(None, map(sum, zip(*rows, strict=True)))
    return any(all(math.isclose(total, 1, rel_tol=0.01) for total in totals) for totals in sums)


def _first_row_of_counts(head: list[Row], usual: int) -> int:
    # Short lines above a full header are titles, even if they hold a number.
    full = next(i for i, (_, cells) in enumerate(head) if extent(cells) >= usual)
    for i in range(0 if _holds_counts(head[full][1], usual) else full, len(head)):
        if _holds_counts(head[i][1], usual):
            return i
    raise ValueError(
        f"no row is labels followed only by numbers, as in a table; {RECORDS_HINT} "
        f"(line {head[full][0]} has {listed(head[full][1])})"
    )


def _header_rows(above: list[Row], margin: int, text_columns: int, usual: int) -> list[int]:
    """The rows that name every column of numbers, or all but a totals column. The last is the header."""
    columns = usual - margin - max(text_columns, 1)
    least = max(columns - (columns > 3), min(usual, 2))
    names = {i: filled(cells[margin + text_columns :]) for i, (_, cells) in enumerate(above) if filled(cells) >= least}
    return [i for i, count in names.items() if count == max(names.values())]


def _is_damaged_counts(row: list[str], margin: int, text_columns: int) -> bool:
    """Whether what seems a header is rather counts with a misprint."""
    cells = row[margin + text_columns :]
    numbers = list(filter(is_number, cells))
    if not numbers or _marks_a_corner(row[margin]) or _has_leading_zeros(cells) or _may_be_labels(numbers):
        return False
    return len(numbers) >= sum(is_text(cell) and not names_a_total(cell) for cell in cells)


def _holds_counts(cells: list[str], width: int) -> bool:
    """Whether a row is labels, if any, and then numbers, as a title that ends in a year is not."""
    numbers = sum(map(is_number, itertools.takewhile(lambda cell: not is_text(cell), reversed(cells))))
    return numbers > 0 and (len(cells) >= width - 1 or numbers > 1) and filled(cells) >= min(width, 2)


def _text_columns(grid: list[list[str]], margin: int, width: int) -> int:
    """How many columns on the left are mostly text."""
    for column in range(margin, width):
        cells = [row[column] for row in grid]
        numbers = sum(map(is_number, cells))
        if sum(map(is_text if numbers or column > margin else bool, cells)) <= numbers:
            return column - margin
    return width - margin


def _marks_a_corner(cell: str) -> bool:
    return not cell or (is_text(cell) and ("\\" in cell or " / " in cell))


def _has_leading_zeros(cells: list[str]) -> bool:
    return any(re.fullmatch("0[0-9]+", cell) for cell in cells)


def _may_be_labels(cells: list[str]) -> bool:
    """Whether numbers run as codes or years do, in even steps or long in one direction, or are mixed with text."""
    if not all(map(is_number, filter(None, cells))):
        return True
    if not all(re.fullmatch("-?[0-9]+", cell) for cell in cells):
        return False
    steps = [int(b) - int(a) for a, b in itertools.pairwise(cells)]
    if len(steps) < 2:
        return steps == [1]
    return min(steps) > 0 and (len(set(steps)) == 1 or len(steps) >= 4)


def _counts_up(cells: list[str]) -> bool:
    """Whether these are the numbers that a program gives to unnamed rows or columns."""
    return any(len(cells) > 2 + start and cells == list(map(str, range(start, start + len(cells)))) for start in (0, 1))


def _first_row_is_header(grid: list[list[str]], margin: int) -> bool:
    """For a first row whose last cells are numbers."""
    row, below = grid[0], grid[1:]
    if not below:
        return False
    labelled = _text_columns(below, margin, len(row))
    corner, names = row[margin], row[margin + max(labelled, 1) :]
    if _has_leading_zeros(names) or sum(map(is_text, names)) >= sum(map(is_number, names)) > 0:
        return True
    if _marks_a_corner(corner) and (labelled or _may_be_labels(names) or _may_be_labels([r[margin] for r in below])):
        return True
    if not labelled and is_text(corner) and all(is_number(r[margin]) or names_a_total(r[margin]) for r in below):
        return True
    cells = row[margin : extent(row)]
    if labelled:
        others = [other[margin] for other in below]
        unsure = _may_be_labels(names) or (len(set(names)) == len(names) and not _are_counts(corner, others, grid))
    else:
        unsure = _counts_up(cells) or not all(map(is_number, cells))
    if unsure:
        raise header_doubt(row, "counts")
    return False


def _first_column_is_labels(grid: list[list[str]], margin: int, names: list[str] | None) -> bool:
    """For a first column that is mostly numbers."""
    column = [row[margin] for row in grid]
    if margin + 1 == len(grid[0]):
        return False
    apart = names and is_text(names[margin]) and all(map(is_number, names[margin + 1 :]))
    if apart or _has_leading_zeros(column) or names_a_total(column[-1]) or (names and _marks_a_corner(names[margin])):
        return True
    if names is None:
        unsure = _counts_up(column) or any(map(is_text, column))
    elif len(grid) >= 20 and 2 * len(set(map(tuple, grid))) <= len(grid):
        raise ValueError(f"many rows repeat: {RECORDS_HINT}; if it is a table, pass `label_columns=0`")
    else:
        unsure = _may_be_labels(column) or not _are_counts(names[margin], names[margin + 1 :], grid)
    if unsure:
        raise ValueError(
            f"the first column ({listed(column, 5)}) could be labels or counts; "
            "say which with `label_columns=1` or `label_columns=0`"
        )
    return False
