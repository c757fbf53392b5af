"""Opening a file of any supported kind."""

import codecs
import contextlib
import gzip
import importlib
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

from .._base.notes import Notes, remark
from .._data.numbers import is_number
from .rows import Row, filled
from .text import UTF8, Text, first
from .workbook import Sheet, read_sheet

type File = str | os.PathLike[str] | IO[str] | IO[bytes]

# How a file of each kind starts. Anything else is text.
_COMPRESSED = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh[1-9]1AY&SY", "lzma": rb"\xfd7zXZ", "zstd": rb"\x28\xb5\x2f\xfd"}
_KINDS = {"zip": rb"PK\x03\x04", "npy": rb"\x93NUMPY", "parquet": rb"PAR1\x15", "mtx": rb"%%MatrixMarket"}
_UNREADABLE = {
    "an .xls or encrypted workbook": rb"\xd0\xcf\x11\xe0",
    "an HDF5 file": rb"\x89HDF",
    "an Arrow or Feather file": rb"ARROW1\0",
}

# What the decompressors, NumPy and openpyxl raise for a broken file.
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, NotImplementedError, KeyError, SyntaxError)


@dataclass
class Source:
    """A regular file that can be read more than once, how to read it, and the remarks made meanwhile."""

    kind: str  # text, xlsx, parquet, npy, npz or mtx
    path: Path
    text: Text
    wanted: Sequence[str]  # the columns of records; a table has none
    sheet: str | None
    decimal: str | None
    notes: list[str]

    @property
    def delimiter(self) -> str:
        return self.text.delimiter if self.kind == "text" else ""

    @cached_property
    def head(self) -> list[Row]:
        """The first rows that are not empty, with spaces stripped from their cells."""
        rows = first(self.rows(), lambda row: sum(map(len, row[1])))
        if not rows:
            raise ValueError("the file is empty")
        return [(line, [cell.strip() for cell in cells]) for line, cells in rows]

    def rows(self, after: int = 0, bare_na: bool = False) -> Iterator[Row]:
        """Every row past line `after` that is not empty."""
        if self.kind == "text":
            return self.text.rows(after, bare_na)
        return (row for row in self._sheet.rows if row[0] > max(after, self.text.skip))

    def check_calculated(self, columns: Collection[int] | None = None) -> None:
        for column, cell in self._sheet.uncalculated.items() if self.kind == "xlsx" else ():
            if columns is None or column in columns:
                raise ValueError(f"the formula in cell {cell} has no result; recalculate and save it in a spreadsheet")

    @cached_property
    def _sheet(self) -> Sheet:
        return read_sheet(self.path, self.sheet, self._holds_data, bool(self.wanted), self.notes)

    def _holds_data(self, cells: list[str]) -> bool:
        if not self.wanted:
            return sum(is_number(cell.strip()) for cell in cells) > 1
        names = {name.strip().casefold() for name in self.wanted if not name.isdecimal()}
        return filled(cells) > 1 and names <= {cell.strip().casefold() for cell in cells}


@contextlib.contextmanager
def opened(
    file: File,
    wanted: Sequence[str],
    decimal: str | None = None,
    delimiter: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    skip: int = 0,
    notes: Notes = None,
) -> Iterator[Source]:
    """The file as a `Source`. A stream, or a compressed file other than gzipped text, goes through a temporary file."""
    encoding = UTF8 if codecs.lookup(encoding).name == "utf-8" else encoding
    with contextlib.ExitStack() as stack:

        def copied(stream: IO[Any]) -> Path:
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="betastar-"))) / "input"
            is_text = isinstance(stream.read(0), str)
            with copy.open("w", encoding=encoding, newline="") if is_text else copy.open("wb") as target:
                shutil.copyfileobj(stream, target)
            return copy

        if file == "-":
            path = copied(sys.stdin.buffer)
        elif isinstance(file, str | os.PathLike):
            path = Path(file) if os.path.isfile(file) else copied(stack.enter_context(open(file, "rb")))
        else:
            path = copied(file)
        damage: tuple[type[Exception], ...] = (*_DAMAGE, TokenError)
        try:
            packing = _starts_like(path, _COMPRESSED)
            gzipped = packing == "gzip" and not _starts_like(path, _COMPRESSED | _KINDS | _UNREADABLE, gzip.open)
            if packing and not gzipped:
                module = importlib.import_module(f"compression.{packing}")
                damage += (getattr(module, {"lzma": "LZMAError", "zstd": "ZstdError"}.get(packing, ""), OSError),)
                path = copied(stack.enter_context(module.open(path)))
            text = Text(path, gzipped, encoding, delimiter, skip)
            yield (source := Source(_kind(path), path, text, wanted, sheet, decimal, []))
        except damage as error:
            raise ValueError(f"the file is damaged or cut short ({error})") from None
    for message in dict.fromkeys(source.notes):
        remark(message, notes)


def _starts_like(path: Path, starts: dict[str, bytes], opener: Any = open) -> str | None:
    with opener(path, "rb") as file:
        start = file.read(16)
    return next((name for name, pattern in starts.items() if re.match(pattern, start)), None)


def _kind(path: Path) -> str:
    kind = _starts_like(path, _KINDS | _UNREADABLE) or "text"
    if kind == "zip":
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        if "xl/workbook.xml" in names:
            return "xlsx"
        if all(name.endswith(".npy") for name in names):
            return "npz"
    if kind == "zip" or kind in _UNREADABLE:
        what = "a zip archive, or a spreadsheet such as .ods" if kind == "zip" else kind
        raise ValueError(f"the file is {what}, which cannot be read; save it as .xlsx or CSV")
    return kind
