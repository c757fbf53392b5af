"""Counting the distinct records of a large text file or a Parquet file with DuckDB, which streams it.

The queries only split, convert plain numbers and count: `meaning` says what a cell means. They refer to columns by
position and take the path as a parameter, so no text from outside becomes SQL.
"""

import contextlib
import glob
import itertools
import os
import tempfile
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import numpy as np

from .._base.checks import optional_import
from .._base.limits import memory_room
from .._base.runtime import thread_count
from .._data.counting.labels import Coded, samples_with
from .._data.numbers import plain_pattern
from .columns import Selection, find_column
from .groups import Groups, as_name
from .rows import FOOTER, is_footer
from .source import Source
from .text import UTF8, Text

_BYTES_PER_THREAD = 1 << 29

_Field = tuple[str, str | None]  # SQL for a wanted cell, and for its number if it is a plain one


def group_text(source: Source, selection: Selection, numeric: Collection[int], weighted: bool) -> Groups | None:
    """The groups of a file whose every row after the header is a record or empty, and None for any other."""
    text = source.text
    if not _is_regular(text, selection):
        return None
    columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(selection.width))
    null, quote, packing = "NA" * selection.bare_na, text.quote or "", "gzip" if text.gzipped else "none"
    records = f"""read_csv($path, columns = {{{columns}}}, delim = $delimiter, skip = {selection.top},
        compression = '{packing}', quote = '{quote}', escape = '{quote}', nullstr = '{null}',
        allow_quoted_nulls = false, header = false, auto_detect = false, strict_mode = true,
        hive_partitioning = false, buffer_size = {1 << 22})"""
    fields: list[_Field] = []
    for place, (column, mark) in enumerate(zip(selection.columns, selection.marks, strict=True)):
        is_weight = weighted and place == len(selection.columns) - 1
        is_plain = f"regexp_full_match(c{column}, ' *{'' if is_weight else '-?'}{plain_pattern(mark)} *')"
        number = f"CASE WHEN {is_plain} THEN replace(c{column}, ',', '.')::DOUBLE END"
        fields.append((f"c{column}", number if is_weight or place in numeric else None))
    with _database(source) as (duckdb, connection, path):
        run = partial(connection.execute, parameters={"path": path, "delimiter": text.delimiter})
        errors = ("InvalidInput", "Conversion", "IO", "NotImplemented")
        try:
            groups = _count(run, records, selection.width, fields, weighted, null)
        except tuple(getattr(duckdb, f"{name}Exception") for name in errors):
            return None
    texts = [[str(label) for label in column.labels if label] for column in groups.cells]
    names = selection.names
    repeats_header = names and all(names[i] in map(as_name, texts[place]) for place, i in enumerate(selection.columns))
    # DuckDB takes a quote after several spaces for text.
    misread = any(cell[0] == " " and cell.lstrip(" ")[:1] == text.quote for cell in itertools.chain(*texts))
    return None if repeats_header or misread or not len(groups.counts) else groups


def _is_regular(text: Text, selection: Selection) -> bool:
    if text.encoding != UTF8 or text.delimiter == " " or not text.delimiter.isascii():
        return False
    with text.lines() as lines:
        top = list(itertools.islice(lines, selection.top + 1))
    # DuckDB skips rows and not lines, and takes the first line's end for that of all.
    if any(line.count('"') % 2 for line in top[:-1]) or len({line[len(line.rstrip("\r\n")) :] for line in top}) > 1:
        return False
    ending = text.survey[1].decode(errors="replace")
    end = len(ending.rstrip(f'\r\n\t "{text.delimiter}'))
    last = ending[max(ending.rfind(mark, 0, end) for mark in "\r\n") + 1 :]
    return not last.count('"') % 2 and not FOOTER.match(last.split(text.delimiter)[0].lstrip().strip('"'))


def parquet_columns(source: Source) -> tuple[list[str], list[bool]]:
    """Each column's name, and whether it holds numbers."""
    with _database(source) as (_, connection, path):
        names, kinds, _ = _parquet_schema(partial(connection.execute, parameters={"path": path}))
    return names, [_holds_numbers(kind) or kind.startswith("DECIMAL") for kind in kinds]


def _parquet_schema(run: Any) -> tuple[list[str], list[str], str]:
    """The columns' names and types, and SQL for the records, whose columns are c0, c1 and so on."""
    names, nested = [], 0  # from the file's own schema, as DuckDB renames columns that differ only in case
    for name, children in run("SELECT name, num_children FROM parquet_schema($path)").fetchall()[1:]:
        names += [] if nested else [name]
        nested = max(nested - 1, 0) + (children or 0)
    columns = ", ".join(f"c{i}" for i in range(len(names)))
    records = f"read_parquet($path, hive_partitioning = false) AS records({columns})"
    return names, [kind for _, kind, *_ in run(f"DESCRIBE SELECT * FROM {records}").fetchall()], records


def _holds_numbers(kind: str) -> bool:
    return kind in ("FLOAT", "DOUBLE") or kind.endswith(("INT", "INTEGER"))


def group_parquet(source: Source, numeric: Collection[int], weighted: bool, keep_totals: bool) -> Groups:
    with _database(source) as (_, connection, path):
        run = partial(connection.execute, parameters={"path": path})
        names, kinds, records = _parquet_schema(run)
        columns = [f"c{i}" for i in range(len(names))]
        fields: list[_Field] = []
        for place, column in enumerate(find_column(names, name) for name in source.wanted):
            cell, kind, is_weight = f"c{column}", kinds[column], weighted and place == len(source.wanted) - 1
            holds_numbers = _holds_numbers(kind)
            if (is_weight or place in numeric) and (holds_numbers or kind.startswith("DECIMAL")):
                condition = f"{cell} >= 0 AND isfinite({cell}::DOUBLE)" if is_weight else "true"
                fields.append((f"{cell}::VARCHAR", f"CASE WHEN {condition} THEN {cell}::DOUBLE END"))
            else:
                fields.append((cell if holds_numbers or kind == "BOOLEAN" else f"{cell}::VARCHAR", None))

        def last_cells(wanted: list[str]) -> list[str]:
            cells = ", ".join(f"coalesce({cell}::VARCHAR, '')" for cell in wanted)
            return list(run(f"SELECT {cells} FROM {records} WHERE file_row_number = {end - 1}").fetchone())

        size = end = run(f"SELECT count(*) FROM {records}").fetchone()[0]
        may_have_footer = not keep_totals and kinds[0] == "VARCHAR"
        while may_have_footer and end and FOOTER.match(last_cells(columns[:1])[0]):
            if not is_footer(cells := last_cells(columns), len(columns)):
                break
            source.notes.append(f"left out the footer in row {end} ({cells[0][:40]!r})")
            end -= 1
        if end < size:
            records = f"(SELECT * FROM {records} WHERE file_row_number < {end})"
        return _count(run, records, len(columns), fields, weighted)


def _count(run: Any, records: str, width: int, fields: list[_Field], weighted: bool, null: str = "") -> Groups:
    """The groups of the rows that are not empty. `null` is the text that DuckDB has read as NULL."""
    groups = _group(run, records, fields, weighted)
    gaps = [samples_with(cells, lambda cell: cell is None or not str(cell).strip()) for cells in groups.cells]
    if not np.all([*gaps, *map(np.isnan, groups.numbers.values())], axis=0).any():
        return groups
    # Only now is it worth reading every column, to tell an empty row from a record with missing values.
    row = ", ".join(f"coalesce(c{i}::VARCHAR, '{null}')" for i in range(width))
    return _group(run, rf"{records} WHERE regexp_matches(concat({row}), '[^\s\pZ]')", fields, weighted)


def _group(run: Any, records: str, fields: list[_Field], weighted: bool) -> Groups:
    keys, numbers = [], [i for i, (_, number) in enumerate(fields) if number]
    for i, (cell, number) in enumerate(fields):
        keys.append(f"CASE WHEN {number} IS NULL THEN {cell} END AS k{i}" if number else f"{cell} AS k{i}")
        if number and weighted and i == len(fields) - 1:
            # The sum is compensated and the groups are sorted, so that the order in which threads finish does not show.
            keys.append(f"fsum({number}) AS n{i}, fsum({number} * {number}) AS squares")
        elif number:
            keys.append(f"{number} AS n{i}")
    query = f"SELECT {', '.join(keys)}, count(*)::DOUBLE AS size FROM {records} GROUP BY ALL"
    connection = run(f"CREATE OR REPLACE TABLE groups AS {query}")
    # Each label becomes a Python object once, and not once for each group that has it.
    labels, codes, joins = [], [], ""
    for i in range(len(fields)):
        connection.execute(f"""CREATE OR REPLACE TABLE labels{i} AS SELECT label, row_number() OVER (ORDER BY label) - 1
            AS code FROM (SELECT DISTINCT k{i} AS label FROM groups)""")
        labels.append(connection.execute(f"SELECT label FROM labels{i} ORDER BY code").fetchnumpy()["label"].tolist())
        if len(labels[i]) > 1:
            codes.append(f"labels{i}.code AS k{i}")
            joins += f" JOIN labels{i} ON groups.k{i} IS NOT DISTINCT FROM labels{i}.label"
    parts = [*(f"coalesce(n{i}, 'NaN'::DOUBLE) AS n{i}" for i in numbers), *codes, "size"]
    parts += ["coalesce(squares, 0) AS squares"] * weighted
    found = connection.execute(f"SELECT {', '.join(parts)} FROM groups{joins} ORDER BY ALL").fetchnumpy()
    cells = [Coded(found.get(f"k{i}", np.zeros(len(found["size"]), np.intp)), labels[i]) for i in range(len(fields))]
    return Groups(cells, {i: found[f"n{i}"] for i in numbers}, found["size"], found.get("squares"))


@contextlib.contextmanager
def _database(source: Source) -> Iterator[tuple[Any, Any, str]]:
    """DuckDB, a connection that fetches and loads nothing, and a pattern that matches only the source's file."""
    duckdb = optional_import("duckdb", "cli", "counting a large or Parquet file")
    with tempfile.TemporaryDirectory(prefix="betastar-") as folder:
        path = os.path.abspath(source.path)
        if os.sep == "/" and "\\" in path:  # DuckDB's patterns cannot match a backslash
            os.symlink(path, path := os.path.join(folder, "input"))
        room = min(memory_room()[0], 2**50)
        config = {
            "async_threads": 0,  # or eight more would start, with 600 MB of address space
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            # DuckDB would fill most of the machine with parts of the file, whatever this process is allowed.
            "memory_limit": f"{room / 3:.0f}B",
            "preserve_insertion_order": False,
            "temp_directory": folder,
            "threads": min(thread_count(), 1 + int(max(room, 0) // _BYTES_PER_THREAD)),
        }
        try:
            with duckdb.connect(config=config) as connection:
                connection.execute("SET enable_progress_bar = false")
                yield duckdb, connection, glob.escape(path)
        except duckdb.OutOfMemoryException as error:
            raise MemoryError(f"the distinct records do not fit in memory ({str(error).splitlines()[0]})") from None
        except duckdb.Error as error:
            raise ValueError(f"the file cannot be read: {str(error).splitlines()[0]}") from None
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # how DuckDB reports Ctrl-C
                raise KeyboardInterrupt from None
            raise
