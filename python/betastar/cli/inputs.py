"""From the command's arguments to a Joint."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

import betastar as bs

from .._base.options import checked_options
from .._data.targets import of_columns
from .._files.meaning import distinct_records
from .._files.source import opened
from .arguments import FILE_OPTIONS, RECORD_OPTIONS, TABLE_OPTIONS, UsageError, given


def input_path(arguments: Namespace) -> str:
    return str(Path(bs.examples.__file__).with_name("caithness.csv")) if arguments.example else str(arguments.file)


def read_input(arguments: Namespace, notes: list[str]) -> bs.Joint | bs.Gaussian:
    if bool(arguments.x) != bool(arguments.y):
        raise UsageError("records need both --x and --y")
    misplaced = given(arguments, *(TABLE_OPTIONS if arguments.x else RECORD_OPTIONS))
    if misplaced:
        kind = "tables, not records" if arguments.x else "records, whose columns --x and --y name"
        raise UsageError(f"--{next(iter(misplaced)).replace('_', '-')} is for {kind}")
    path = input_path(arguments)
    try:
        if arguments.x:
            options = given(arguments, *FILE_OPTIONS, *RECORD_OPTIONS)
            return _read_records(path, arguments, notes=notes, **options)
        return bs.read_table(path, notes=notes, **given(arguments, *FILE_OPTIONS, *TABLE_OPTIONS))
    except ValueError as error:
        raise ValueError(f"{'standard input' if path == '-' else path}: {error}") from None


def _read_records(
    path: str, arguments: Namespace, gaussian: bool = False, targets: Any = None, **options: Any
) -> bs.Joint | bs.Gaussian:
    x, y = arguments.x, arguments.y
    if gaussian:
        for name in given(arguments, "x_bins", "y_bins", "given", "given_bins", "targets", "confidence"):
            raise UsageError(f"--{name.replace('_', '-')} cannot be used with --gaussian")
        return _read_gaussian(path, x, y, **options)
    if targets is not None and (len(targets) not in (0, len(y)) or len(set(y)) < len(y)):
        raise UsageError("--targets needs different --y columns, and either no weights or one for each")
    if targets is not None and "given" in options:
        raise UsageError("--targets cannot be used with --given")
    joint = bs.read_records(path, x, y, **options)
    if joint.total == joint.shape[0] > 1 and "weight" not in options:
        options["notes"].append("no value of X occurs twice, so X fixes Y; if X is a measurement, cut it with --x-bins")
    return joint if targets is None else of_columns(joint, y, targets or None)


@checked_options()
def _read_gaussian(path: str, x: list[str], y: list[str], **options: Any) -> bs.Gaussian:
    names, notes = [*x, *y], options["notes"]
    weight, missing, na, header, totals = (
        options.pop(key, None) for key in ("weight", "missing", "na", "header", "totals")
    )
    are_counts = options.pop("weights_are_counts", weight is None)
    with opened(path, names + [weight] * (weight is not None), **options) as source:
        records = distinct_records(source, weight is not None, set(range(len(names))), header, na or (), totals)
    for name, column in zip(names, records.columns, strict=True):
        if not isinstance(column, np.ndarray):
            raise ValueError(f"the column {name!r} holds values that are not numbers")
    values = np.array(records.columns).T
    gaps = np.isnan(values)
    kept = ~gaps.any(axis=1)
    if not kept.all():
        where, counts = names[int(gaps.any(axis=0).argmax())], records.counts
        what = f"{counts[~kept].sum():,.0f} of {counts.sum():,.0f} records lack a number, as in {where!r}"
        if missing != "drop":
            raise ValueError(f"{what}; leave them out with `missing='drop'`")
        notes.append(f"{what}, and were left out")
    return bs.Gaussian.from_samples(
        values[kept, : len(x)], values[kept, len(x) :], records.weights[kept], weights_are_counts=are_counts
    )
