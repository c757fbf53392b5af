"""Numbers as people write them: with either decimal mark, thousands separators or a percent sign."""

import math
import re
from collections.abc import Iterable

NO_VALUE = frozenset(
    {"", "na", "n/a", "nan", "null", "none", "?", "-", "–", "—", ".", "..", "inf", "-inf"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)

# Ends a cell that the file stores as a number, to which no decimal mark applies. Stripping the cell removes it.
STORED = "\x1f"

_GROUPING = " \u00a0\u202f\u2009'’"


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{_GROUPING}][0-9]{{3}})+)"
    return re.compile(rf"[-+]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?\s?%?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def is_number(cell: str) -> bool:
    """Whether a stripped cell is a number under either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def is_text(cell: str) -> bool:
    return cell.lower() not in NO_VALUE and not is_number(cell)


def plain_pattern(decimal: str | None) -> str:
    """The numbers without a sign that any library reads as `parse` does, once a comma is replaced by a point."""
    return "[0-9]+" + (f"([{decimal}][0-9]*)?" if decimal else "") + "([eE][-+]?[0-9][0-9]?)?"


def parse(cell: str, decimal: str) -> float | None:
    decimal = "." if cell.endswith(STORED) else decimal
    cell = cell.strip()
    if not _PATTERNS[decimal].fullmatch(cell):
        return None
    value = float(re.sub(rf"[^-+0-9eE{decimal}]", "", cell).replace(",", "."))
    return value / 100 if cell.endswith("%") else value


def any_number(cell: str) -> float:
    """A cell's value under whichever decimal mark fits, or NaN. It serves to judge cells, and never to count them."""
    return next((value for mark in ".," if (value := parse(cell, mark)) is not None), math.nan)


def decimal_mark(cells: Iterable[str], delimiter: str) -> str:
    """The decimal mark, from the first number that can be read in only one way."""
    doubtful = None
    for cell in cells:
        if ("." in cell or "," in cell) and not cell.endswith(STORED):
            fits = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell.strip())]
            if len(fits) == 1:
                return fits[0]
            # Where commas separate the cells, 1.414 is not a thousand and more.
            if fits and not (delimiter == "," and "." in cell):
                doubtful = doubtful or cell.strip()
    if doubtful:
        raise ValueError(
            f"{doubtful!r} could hold a decimal mark or a thousands separator; "
            "name the decimal mark with `decimal='.'` or `decimal=','`"
        )
    return "."


def evident_mark(cells: list[str], delimiter: str) -> str | None:
    """The decimal mark, if these cells alone show it."""
    try:
        return decimal_mark(cells, delimiter) if any("." in c or "," in c for c in cells if is_number(c)) else None
    except ValueError:
        return None


class NumberReader:
    """Reads cells as numbers, and looks through `all_cells` for the decimal mark only once it matters."""

    def __init__(self, decimal: str | None, delimiter: str, all_cells: Iterable[str]) -> None:
        self._decimal, self._delimiter, self._all_cells = decimal, delimiter, all_cells

    def read(self, cells: list[str]) -> list[float | None]:
        """The cells' values, with None for any that is not a number."""
        text = "\0".join(cells)
        if self._decimal is None and ("." in text or "," in text):
            self._decimal = decimal_mark(self._all_cells, self._delimiter)
        decimal = self._decimal or "."
        # Python's float is ten times as fast, but also takes nan, inf, 1_0 and the digits of other scripts.
        if text.isascii() and not any(mark in text for mark in ("n", "N", "_", "," if decimal == "." else ".")):
            try:
                return list(map(float, cells if decimal == "." else text.replace(",", ".").split("\0")))
            except ValueError:
                pass
        return [parse(cell, decimal) for cell in cells]
