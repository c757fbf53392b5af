"""Splitting delimited text into rows of cells."""

import contextlib
import gzip
import importlib.util
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

from .rows import Row

UTF8 = "utf-8-sig"  # which also takes the byte-order mark that spreadsheets write

_HEAD_ROWS = 1000  # rows that a file's layout is judged from,
_HEAD_CHARACTERS = 1 << 18  # or fewer where they are very long
_BLOCK = 1 << 20

# A quote that opens a cell of tab-separated text, and does not close it on the same line.
_STRAY_QUOTE = re.compile(r'"(?<![^\t\r\n]")(?![^"\r\n]*(?:""[^"\r\n]*)*"(?:[\t\r\n]|$))')


def _own_csv_module() -> Any:
    """A second instance of Python's reader, so that its limit on a cell's length changes for nobody else."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(1 << 26)  # a quote that is never closed must not fill the memory
    return module


_csv = _own_csv_module()


@dataclass
class Text:
    path: Path
    gzipped: bool
    encoding: str
    given_delimiter: str | None
    skip: int

    @contextlib.contextmanager
    def lines(self, after: int = 0) -> Iterator[IO[str]]:
        with self._open("rt", encoding=self.encoding, newline="") as text:
            try:
                all(text.readline() for _ in range(after))
                yield text
            except UnicodeError:
                raise ValueError(
                    f"the file is not {self.encoding.removesuffix('-sig')} text; name its encoding, "
                    "such as `encoding='cp1252'` or `encoding='utf-16'`"
                ) from None

    def _open(self, mode: str, **options: str) -> Any:
        opener: Any = gzip.open if self.gzipped else open
        return opener(self.path, mode, **options)

    def first_lines(self, after: int) -> list[str]:
        with self.lines(after) as lines:
            return first(filter(str.strip, lines), len)

    @cached_property
    def delimiter(self) -> str:
        """The separator that gives most lines the same number of cells."""
        if self.given_delimiter is not None:
            return self.given_delimiter
        head = self.first_lines(self.skip)
        agreeing = {delimiter: _agreeing_lines(head, delimiter) for delimiter in "\t;|,"}
        best = max(agreeing, key=agreeing.__getitem__)
        return " " if _agreeing_lines(head, " ") > 2 * agreeing[best] and agreeing[best] < 2 else best

    def quotes_all_text(self, after: int) -> bool:
        """Whether the lines from here on are as R writes them, with every string in quotes."""
        head = "".join(self.first_lines(after))
        bare = re.findall(r"[^\W\d]+", re.sub('"[^"]*"', "", head))
        return '"' in head and set(bare) <= {"NA", "NaN", "Inf", "TRUE", "FALSE", "e", "E"}

    @cached_property
    def quote(self) -> str | None:
        """The quote, or None for tab-separated text in which an unclosed one stands among whole rows."""
        if self.delimiter != "\t" or self.quotes_all_text(self.skip) or not self.survey[0]:
            return '"'
        tabs = Counter(line.count("\t") for line in self.first_lines(self.skip)).most_common(1)[0][0]
        with self.lines(self.skip) as text:
            while block := text.read(_BLOCK) + text.readline():
                if stray := _STRAY_QUOTE.search(block):
                    start = max(block.rfind(end, 0, stray.start()) for end in "\r\n") + 1
                    lines = filter(str.strip, itertools.chain(re.split("[\r\n]", block[start:]), text))
                    return None if all(line.count("\t") == tabs for line in itertools.islice(lines, 2)) else '"'
        return '"'

    @cached_property
    def survey(self) -> tuple[bool, bytes]:
        """Whether tab-separated text has a quote, and the file's last bytes. Gzip that is cut short raises."""
        has_quote, before, last = False, b"", b""
        with self._open("rb") as file:
            if not self.gzipped and self.delimiter != "\t":
                file.seek(max(0, self.path.stat().st_size - _BLOCK))
            for block in iter(partial(file.read, _BLOCK), b""):
                has_quote, before, last = has_quote or b'"' in block, last, block
        return has_quote, before + last

    def rows(self, after: int, bare_na: bool = False) -> Iterator[Row]:
        """Every row past line `after` that is not empty. With `bare_na`, an NA without quotes is an empty cell."""
        line = after = max(after, self.skip)
        with self.lines(after) as text:
            lines, copy = itertools.tee(text) if bare_na else (text, text)
            reader = _split(lines, self.delimiter, self.quote)
            try:
                for cells in reader:
                    before, line = line, after + reader.line_num
                    is_filled = cells and (cells[0].strip() or "".join(cells).strip())
                    if bare_na and "NA" in (raw := "".join(itertools.islice(copy, line - before))):
                        bare = next(_split([raw.replace('"NA"', '""')], self.delimiter, self.quote))
                        cells[:] = ["" if other == "NA" else cell for cell, other in zip(cells, bare, strict=True)]
                    if is_filled:
                        yield line, cells
            except _csv.Error as error:
                raise ValueError(f"line {line + 1} is not valid CSV, perhaps for a stray quote ({error})") from None


def first(items: Iterable[Any], size: Callable[[Any], int]) -> list[Any]:
    """The lines or rows that a file's layout is judged from."""
    head, total = [], 0
    for item in itertools.islice(items, _HEAD_ROWS):
        head.append(item)
        total += size(item)
        if total > _HEAD_CHARACTERS and len(head) >= 20:
            break
    return head


def _split(lines: Iterable[str], delimiter: str, quote: str | None, strict: bool = True) -> Any:
    return _csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=strict)


def _agreeing_lines(lines: list[str], delimiter: str) -> int:
    quote = None if delimiter == "\t" else '"'  # among tabs a quote may be text
    widths = Counter(map(len, _split(lines, delimiter, quote, strict=False)))
    return max((count for width, count in widths.items() if width > 1), default=0)
