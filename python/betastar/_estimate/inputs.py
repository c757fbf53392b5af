"""From counts, paired samples or a time series to a `Sample`."""

from typing import Any

import numpy as np

from .._base.notes import remark
from .._data.counting import tabulate
from .._data.joint import Joint, as_joint
from .._data.samples import coded_pairs
from .._data.smoothing import LARGEST_SAMPLE, is_whole
from .._data.windows import Windows
from .sample import Sample


def read(
    data: Any, y: Any, ordered: bool, blocks: int, seed: int, options: dict[str, Any]
) -> tuple[Joint, Sample, Windows | None]:
    """The joint, its sample without empty rows or columns, and the order of the samples if that matters."""
    if isinstance(y, float):
        raise TypeError(f"y must be the samples of Y; for a confidence level, write confidence={y}")
    windows = None
    if y is not None and ordered:
        joint, windows = _in_order(data, y, options)
    elif y is not None:
        joint = Joint.from_samples(data, y, **options)
    elif {"past", "future"} & options.keys():
        joint = Joint.from_series(data, **options)
        windows = joint._windows
    else:
        if unknown := options.keys() - {"totals", "notes"}:
            raise TypeError(f"{min(unknown)} is not an option for a table; for a time series, give past= and future=")
        if isinstance(data, str) or len(getattr(data, "shape", ())) == 1:
            raise ValueError("the data have one dimension: give y as well, or past= and future= for a time series")
        joint = Joint(data, **options) if options else as_joint(data)
        windows = joint._windows
        if windows is not None and not len(windows.x):
            raise ValueError(
                "this joint counts a time series, but lost its order when it was added or saved; "
                "pass the series itself, or its parts as trials, with past= and future="
            )
        if ordered and windows is None:
            raise ValueError("a table has no order: with ordered=True, give the samples x and y")
    if joint._given is not None:
        raise ValueError("estimation does not allow for side information; estimate at each value of S, or smooth")
    if windows is not None:
        return joint, _of_windows(windows, blocks), windows
    sample = _of_counts(joint, seed)
    if "weights_are_counts" not in options and (joint._sample_weight or 1) > 1 and is_whole(joint):
        remark(
            f"the weights add up to {joint.total:,.0f}, but as survey weights are worth {sample.size:,} samples; "
            "if they say how many samples there were, count them with `weights_are_counts=True`",
            options.get("notes"),
        )
    return joint, sample, None


def _in_order(x: Any, y: Any, options: dict[str, Any]) -> tuple[Joint, Windows]:
    if options.get("weights") is not None or options.get("given") is not None:
        raise ValueError("samples in time order cannot have weights or side information")
    x, y, _ = coded_pairs(x, y, **options)
    return Joint._of_counts(tabulate(x, y)), Windows(x.codes, y.codes)


def _of_counts(joint: Joint, seed: int) -> Sample:
    if joint.targets:
        raise ValueError(
            "a joint of several targets has no counts to resample, as its tables do not say which values occurred "
            "together; estimate each of its .targets, or count all the targets as one y"
        )
    size = joint.total / (joint._sample_weight or 1)
    if not size <= LARGEST_SAMPLE:
        raise ValueError(f"the counts add up to {size:.6g}; the limit is {LARGEST_SAMPLE:g} samples")
    table = joint.table
    if isinstance(table, np.ndarray):
        rows, columns = table.nonzero()
        values = table[rows, columns] * size
    else:
        cells = table.tocoo()
        rows, columns, values = cells.row, cells.col, cells.data * size
    if joint._sample_weight is not None:
        # Rounding at random keeps each cell's mean. For a cell of one sample, it keeps that sample by its weight.
        counts = np.floor(values + np.random.default_rng([seed, 1]).uniform(1e-9, 1 - 1e-9, len(values)))
        return _without_empty_lines(rows[counts > 0], columns[counts > 0], counts[counts > 0].astype(np.int64), ())
    counts = np.rint(values)
    uneven = np.flatnonzero(np.abs(values - counts) > 1e-9 * values)
    if len(uneven):
        cell = uneven[0]
        cause = (
            "the cells add up to 1, so they look like probabilities"
            if abs(joint.total - 1) < 1e-3
            else f"the cell at row {rows[cell]}, column {columns[cell]} is {values[cell]:.10g}"
        )
        raise ValueError(f"estimation needs whole counts, which say how many samples there were, but {cause}")
    return _without_empty_lines(rows, columns, counts.astype(np.int64), ())


def _of_windows(windows: Windows, blocks: int) -> Sample:
    width = int(windows.y.max()) + 1
    stretches = zip(*(np.array_split(codes, min(blocks, len(codes))) for codes in (windows.x, windows.y)), strict=True)
    tallies = [np.unique(x.astype(np.int64) * width + y, return_counts=True) for x, y in stretches]
    cells, places = np.unique(np.concatenate([seen for seen, _ in tallies]), return_inverse=True)
    counts = np.bincount(places, np.concatenate([counts for _, counts in tallies])).astype(np.int64)
    own_places = np.split(places, np.cumsum([len(seen) for seen, _ in tallies[:-1]], dtype=np.int64))
    parts = tuple((place, tally[1]) for place, tally in zip(own_places, tallies, strict=True))
    return _without_empty_lines(cells // width, cells % width, counts, parts)


def _without_empty_lines(rows: Any, columns: Any, counts: Any, blocks: Any) -> Sample:
    source_rows = np.flatnonzero(np.bincount(rows))
    rows, columns = ((np.bincount(codes) > 0).cumsum()[codes] - 1 for codes in (rows, columns))
    return Sample(rows, columns, counts, (len(source_rows), int(columns.max()) + 1), blocks, source_rows)
