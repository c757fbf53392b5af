"""Choosing the sheet of a workbook, and reading it as rows of cells."""

import itertools
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from .._base.checks import optional_import
from .._data.numbers import STORED
from .rows import TITLE_ROWS, Row, filled, padded

# openpyxl's streaming reader gives neither merged cells nor whether a value came from a formula.
_MERGED = re.compile(rb'mergeCell ref="([A-Z0-9:]+)"')
_FORMULA = re.compile(rb'r="([A-Z]+[0-9]+)"([^<>]*)>\s*<(?:\w+:)?f[ />]')
_NOT_CALCULATED = re.compile(rb'fullCalcOnLoad="(1|true)"')


class Sheet(NamedTuple):
    rows: list[Row]
    uncalculated: dict[int, str]  # by column, a cell whose formula has no result in the file


def read_sheet(
    path: Path, name: str | None, holds_data: Callable[[list[str]], bool], fill_merged: bool, notes: list[str]
) -> Sheet:
    """The named sheet, or else the only one with cells, or else the only one that `holds_data` in its first rows."""
    openpyxl = optional_import("openpyxl", "cli", "reading a workbook")
    with path.open("rb") as file, zipfile.ZipFile(path) as archive:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheet = _choose({sheet.title: sheet for sheet in book.worksheets}, name, holds_data, notes)
        grid = list(map(_cells, sheet.values))
        xml, workbook = archive.read(sheet._worksheet_path), archive.read("xl/workbook.xml")
    width = max(map(len, grid), default=0)
    grid = [padded(cells, width) if cells else cells for cells in grid]
    for span in _MERGED.findall(xml) if fill_merged else ():
        left, top, _, bottom = openpyxl.utils.range_boundaries(span.decode())
        for cells in grid[top:bottom]:
            if filled(cells) and left <= len(grid[top - 1]):
                cells[left - 1] = grid[top - 1][left - 1]

    formulas = [(cell.decode(), b't="str"' in kind) for cell, kind in _FORMULA.findall(xml)]
    places = [openpyxl.utils.coordinate_to_tuple(cell) for cell, _ in formulas]
    results = [grid[row - 1][column - 1] for row, column in places]
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet to calculate them.
    all_stale = set(results) <= {"", "0"} and _NOT_CALCULATED.search(workbook)
    uncalculated: dict[int, str] = {}
    for (cell, is_text), (_, column), result in zip(formulas, places, results, strict=True):
        if all_stale or not (result or is_text):
            uncalculated.setdefault(column - 1, cell)
    return Sheet([row for row in enumerate(grid, 1) if filled(row[1])], uncalculated)


def _choose(sheets: dict[str, Any], name: str | None, holds_data: Callable[[list[str]], bool], notes: list[str]) -> Any:
    for sheet in sheets.values():
        sheet.reset_dimensions()  # some programs record a wrong size, which would cut the data short
    if name is None:
        heads = {
            title: head
            for title, sheet in sheets.items()
            if sheet.sheet_state == "visible"
            and (head := list(itertools.islice(filter(filled, map(_cells, sheet.values)), TITLE_ROWS)))
        }
        if not heads:
            raise ValueError("the file is empty")
        fitting = [title for title, head in heads.items() if len(heads) == 1 or any(map(holds_data, head))]
        if len(fitting) == 1:
            name = fitting[0]
            notes += [f"left out the sheet {title!r}, which does not hold the data" for title in heads if title != name]
    if name not in sheets:
        raise ValueError(f"choose one of the sheets {', '.join(map(repr, sheets))} with `sheet=NAME`")
    return sheets[name]


def _cells(values: tuple[Any, ...]) -> list[str]:
    return ["" if value is None else f"{value}{STORED * isinstance(value, float)}" for value in values]
