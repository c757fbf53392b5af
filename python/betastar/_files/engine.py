"""Counting the distinct records of a large text file or a Parquet file with DuckDB, which streams it.

Queries refer to columns by position and take the path as a parameter, so no text from outside becomes SQL.
"""

from __future__ import annotations

import contextlib
import glob
import gzip
import itertools
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from .._checks import optional_import
from .._counting.labels import Coded, samples_with
from .._runtime import thread_count
from .columns import Selection, find_column
from .groups import Groups
from .numbers import evident_mark
from .source import Source
from .totals import FOOTER


def group_text(source: Source, selection: Selection, decimal: str | None, threads: int | None) -> Groups | None:
    """The groups of a regular UTF-8 file, or None if it has a quirk that only `group_rows` can read or explain."""
    if not source.is_utf8 or source.delimiter == " " or not source.delimiter.isascii():
        return None
    with source.lines() as lines:
        if any(line.count('"') % 2 for line in itertools.islice(lines, selection.top)):
            return None  # DuckDB skips rows, not lines
    if source.kind == "gzip":  # DuckDB 1 counts a stream that is cut short without a word
        with gzip.open(source.path) as stream:
            while stream.read(1 << 20):
                pass
    names = [f"c{i}" for i in range(selection.width)]
    keys = [names[i] for i in selection.labels]
    parameters = {
        "delimiter": source.delimiter,
        "skip": selection.top,
        "footer": FOOTER,
        "compression": "gzip" if source.kind == "gzip" else "none",
    }
    columns = ", ".join(f"{name}: 'VARCHAR'" for name in names)
    records = f"""read_csv($path, columns = {{{columns}}}, delim = $delimiter, skip = $skip, compression = $compression,
        header = false, auto_detect = false, quote = '"', escape = '"', strict_mode = true,
        hive_partitioning = false)"""
    weight = "1"
    if selection.weight is not None:
        column = selection.weight
        numbers = [cell for line, cells in source.head if line > selection.top for cell in cells[column : column + 1]]
        decimal = decimal or evident_mark(numbers, source.delimiter)
        plain = "[0-9]+" + {".": "([.][0-9]*)?", ",": "(,[0-9]*)?"}.get(decimal or "", "") + "([eE][-+]?[0-9]+)?"
        weight = f"CASE WHEN regexp_full_match(c{column}, '{plain}') THEN replace(c{column}, ',', '.')::DOUBLE END"
    has_gap = f"{names[-1]} IS NULL OR {names[1 % len(names)]} IS NULL"
    weight = f"CASE WHEN ({has_gap}) AND regexp_matches(c0, $footer) THEN NULL ELSE {weight} END"

    with _database(source, threads) as (duckdb, connection, path):
        try:
            groups = _group(connection, records, keys, weight, parameters | {"path": path})
            if _any_group(groups, [_is_blank] * len(keys)):
                # Only now is it worth reading every column, to tell an empty row from a record with missing values.
                records += f" WHERE regexp_matches(concat({', '.join(names)}), '\\S')"
                groups = _group(connection, records, keys, weight, parameters | {"path": path})
        except (duckdb.InvalidInputException, duckdb.IOException, duckdb.NotImplementedException):
            return None
    header = [{selection.names[i]}.__contains__ for i in selection.labels] if selection.names else []
    if not np.isfinite(groups.weights).all() or (header and _any_group(groups, header)):
        return None
    # DuckDB takes a quote after several spaces for text.
    texts = ("\0".join(filter(None, cast("list[str | None]", column.labels))) for column in groups.columns)
    return None if any(re.search(r'(^|\0) +"', text) for text in texts if '"' in text) else groups


def _is_blank(cell: str | None) -> bool:
    return not cell or cell.isspace()


def _any_group(groups: Groups, tests: Sequence[Callable[[Any], bool]]) -> bool:
    """Whether some group passes the test for each of its columns."""
    return bool(np.all([samples_with(*pair) for pair in zip(groups.columns, tests, strict=True)], axis=0).any())


def group_parquet(source: Source, labels: Sequence[str], weight: str | None, threads: int | None) -> Groups:
    with _database(source, threads) as (_, connection, path):
        records = "read_parquet($path, hive_partitioning = false)"
        schema = connection.execute(f"DESCRIBE SELECT * FROM {records}", {"path": path}).fetchall()
        names = [name for name, *_ in schema]
        records += f" AS records({', '.join(f'c{i}' for i in range(len(names)))})"
        keys = []
        for column in (find_column(names, name) for name in labels):
            kind = schema[column][1]
            as_it_is = kind in ("BOOLEAN", "FLOAT", "DOUBLE") or kind.endswith(("INT", "INTEGER"))
            keys.append(f"c{column}" if as_it_is else f"c{column}::VARCHAR")
        mass = "1"
        if weight is not None:
            number = f"TRY_CAST(c{find_column(names, weight)} AS DOUBLE)"
            mass = f"CASE WHEN {number} >= 0 THEN {number} END"
        groups = _group(connection, records, keys, mass, {"path": path})
    if not np.isfinite(groups.weights).all():
        raise ValueError(f"the column {weight!r} has a weight that is missing, negative or not a number")
    return groups


def _group(connection: Any, records: str, keys: list[str], weight: str, parameters: dict[str, Any]) -> Groups:
    """Groups whose weight is NaN if `weight` is NULL for any of their records."""
    wanted = ", ".join(f"{key} AS k{i}" for i, key in enumerate(keys))
    # A compensated sum, so that the order in which threads finish does not show.
    total = f"fsum(coalesce({weight}, 'NaN'::DOUBLE))"
    query = f"CREATE OR REPLACE TABLE groups AS SELECT {wanted}, {total} AS total FROM {records} GROUP BY ALL"
    connection.execute(query, parameters)
    # Each label becomes a Python object once, and not once for each group that has it.
    labels, codes, joins = [], [], ""
    for i in range(len(keys)):
        connection.execute(f"""CREATE OR REPLACE TABLE labels{i} AS SELECT label, row_number() OVER (ORDER BY label) - 1
            AS code FROM (SELECT DISTINCT k{i} AS label FROM groups)""")
        labels.append(connection.execute(f"SELECT label FROM labels{i} ORDER BY code").fetchnumpy()["label"].tolist())
        codes.append(f"labels{i}.code AS code{i}")
        joins += f" JOIN labels{i} ON k{i} IS NOT DISTINCT FROM labels{i}.label"
    *columns, weights = connection.execute(f"SELECT {', '.join(codes)}, total FROM groups{joins}").fetchnumpy().values()
    return Groups(list(map(Coded, columns, labels)), np.asarray(weights, dtype=np.float64))


@contextlib.contextmanager
def _database(source: Source, threads: int | None) -> Iterator[tuple[Any, Any, str]]:
    """DuckDB, a connection that fetches and loads nothing, and a pattern that matches only the source's file."""
    duckdb = optional_import("duckdb", "cli", "counting a large or Parquet file")
    with tempfile.TemporaryDirectory(prefix="betastar-") as folder:
        path = os.path.abspath(source.path)
        if os.sep == "/" and "\\" in path:  # DuckDB's patterns cannot match a backslash
            os.symlink(path, path := os.path.join(folder, "input"))
        config = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "preserve_insertion_order": False,
            "temp_directory": folder,
            "threads": thread_count(threads),
        }
        with duckdb.connect(config=config) as connection:
            connection.execute("SET enable_progress_bar = false")
            try:
                yield duckdb, connection, glob.escape(path)
            except duckdb.OutOfMemoryException as error:
                raise MemoryError(str(error).partition("\n")[0]) from None
            except duckdb.Error as error:
                raise ValueError("the file cannot be read: " + str(error).partition("\n")[0]) from None
            except RuntimeError as error:
                if str(error) == "Query interrupted":  # how DuckDB reports Ctrl-C
                    raise KeyboardInterrupt from None
                raise
