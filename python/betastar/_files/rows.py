"""Rows of cells, as text files and workbooks both give them."""

import re

from .._data.numbers import is_number

type Row = tuple[int, list[str]]  # the line's number, from 1, and its cells

TITLE_ROWS = 50  # most rows above a header

# How the first cell of a totals line or a footnote starts.
FOOTER = re.compile(r"(?i)\s*((grand )?totals?\s*:?\s*$|(source|note|total)s?\s*:|(generated|exported|printed) |[#*] )")


def extent(cells: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return end


def filled(cells: list[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def padded(cells: list[str], width: int) -> list[str]:
    return cells[:width] + [""] * (width - len(cells))


def listed(names: list[str], most: int = 30) -> str:
    shown = [repr(name[:40]) for name in names if name]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def header_doubt(cells: list[str], other: str) -> ValueError:
    doubt = f"the first row ({listed(cells, 5)}) could be labels or {other}"
    return ValueError(f"{doubt}; say which with `header=True` or `header=False`")


def is_footer(cells: list[str], width: int) -> bool:
    """Whether a row at the end of the records is a footnote or a totals line: it starts like one and has gaps."""
    rest = [cell.strip() for cell in cells[1:]]
    return bool(FOOTER.match(cells[0])) and filled(cells) != width and all(map(is_number, filter(None, rest)))
