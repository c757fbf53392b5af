"""From the command's arguments to a Joint."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from .. import examples
from .._files import read_records, read_table
from .._joint import Joint
from .arguments import FILE_OPTIONS, RECORD_OPTIONS, TABLE_OPTIONS, UsageError, given


def input_path(arguments: Namespace) -> str:
    return str(Path(examples.__file__).with_name("caithness.csv")) if arguments.example else str(arguments.file)


def read_input(arguments: Namespace, notes: list[str]) -> Joint:
    if bool(arguments.x) != bool(arguments.y):
        raise UsageError("records need both --x and --y")
    misplaced = given(arguments, *(TABLE_OPTIONS if arguments.x else RECORD_OPTIONS))
    if misplaced:
        kind = "tables, not records" if arguments.x else "records, whose columns --x and --y name"
        raise UsageError(f"--{next(iter(misplaced)).replace('_', '-')} is for {kind}")
    path = input_path(arguments)
    try:
        if arguments.x:
            options = given(arguments, *FILE_OPTIONS, *RECORD_OPTIONS, "threads")
            return read_records(path, arguments.x, arguments.y, notes=notes, **options)
        return read_table(path, notes=notes, **given(arguments, *FILE_OPTIONS, *TABLE_OPTIONS))
    except ValueError as error:
        raise ValueError(f"{'standard input' if path == '-' else path}: {error}") from None
