"""Finding the header of a file of records, and the columns that were asked for."""

import difflib
from collections import Counter
from dataclasses import dataclass

from .._data.numbers import evident_mark
from .rows import TITLE_ROWS, Row, extent, filled, header_doubt, listed
from .source import Source


@dataclass(frozen=True)
class Selection:
    """Records follow line `top`, and have `width` cells of which those at `columns` are wanted."""

    top: int
    width: int
    columns: list[int]
    names: list[str] | None
    marks: list[str | None]  # each wanted column's decimal mark, if it is given or the first rows show it
    bare_na: bool  # whether NA without quotes is missing


def select(source: Source, header: bool | None) -> Selection:
    head, wanted = source.head, source.wanted
    usual = Counter(filled(cells) for _, cells in reversed(head)).most_common(1)[0][0]
    first = next(i for i, (_, cells) in enumerate(head) if extent(cells) >= usual and filled(cells) >= min(usual, 2))
    if first and header and _recurs(head, first, usual - 1) and _omits_row_names(head[first - 1 :]):
        first -= 1
    if header is None and all(map(str.isdecimal, wanted)):
        if not all(_recurs(head, first, int(number) - 1) for number in wanted):
            raise header_doubt(head[first][1], "a record")
        header = False
    # A record may hold a column's number, so only names can show which row is the header.
    widest = max(len(cells) for _, cells in head)
    numbered = all(name.isdecimal() and 1 <= int(name) <= widest for name in wanted)
    if header is not False and not numbered:
        for i, (_, cells) in enumerate(head[:TITLE_ROWS]):
            places = [_named(cells, name) for name in wanted]
            if all(places) and (i <= first or not any(_recurs(head, i, place[0]) for place in places)):
                first = i
                break
    line, cells = head[first]
    names = None if header is False else [""] * _omits_row_names(head[first:]) + cells
    columns = [find_column(names or [""] * len(cells), name) for name in wanted]
    source.check_calculated(columns)
    top, is_text = line if names else line - 1, source.kind == "text"
    body = [cells for line, cells in head if line > top and is_text]
    shown = (evident_mark([row[i] for row in body if i < len(row)], source.delimiter) for i in columns)
    marks = [source.decimal or mark for mark in shown]
    return Selection(top, len(names or cells), columns, names, marks, is_text and source.text.quotes_all_text(line - 1))


def _omits_row_names(rows: list[Row]) -> bool:
    """Whether the first row is a header as R writes it, without a name for the distinct labels that start the rest."""
    (_, names), *body = rows
    distinct = len({cells[0] for _, cells in body if len(cells) == len(names) + 1}) == len(body) > 1
    return distinct and filled(names) > 1 and any(cells[-1] for _, cells in body)


def _recurs(head: list[Row], row: int, column: int) -> bool:
    cell = head[row][1][column : column + 1]
    return any(cells[column : column + 1] == cell for _, cells in head[row + 1 :])


def _named(names: list[str], name: str) -> list[int]:
    exact = [i for i, other in enumerate(names) if other == name]
    return exact or [i for i, other in enumerate(names) if other.casefold() == name.strip().casefold()]


def find_column(names: list[str], name: str) -> int:
    """The column with this name, or else this name in another case, or else this number counting from 1."""
    places = _named(names, name)
    if len(places) > 1:
        numbers = " and ".join(str(place + 1) for place in places)
        raise ValueError(f"columns {numbers} are all called {name!r}; give the number of the one you mean")
    if places:
        return places[0]
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return int(name) - 1
    if name.isdecimal() or not any(names):
        raise ValueError(f"there is no column {name!r}; the columns are numbered 1 to {len(names)}")
    close = difflib.get_close_matches(name, names, 1)
    hint = f" (did you mean {close[0]!r}?)" if close else ""
    raise ValueError(f"there is no column {name!r}{hint}; the columns are {listed(names)}")
