"""Past and future windows of time series."""

import itertools
from typing import Any

import numpy as np

from ..._base.arrays import library, require_same_index, without_torch
from ..._base.notes import Notes
from .bins import Bins, encode_columns
from .columns import split_columns
from .labels import Coded, Missing, combine, complete_samples, occurring


def window_pairs(
    series: Any,
    past: int = 2,
    future: int = 2,
    *,
    lag: int = 0,
    target: Any = None,
    trials: bool | None = None,
    bins: Bins = None,
    missing: Missing = "drop_y",
    notes: Notes = None,
) -> tuple[Coded, Coded]:
    """The past word and the future word at each time, in time order, trial after trial. See `Joint.from_series`.

    Pairs that are at least ``past + lag + future`` places apart share no time step.
    """
    source, lengths = _encode_trials(series, trials, bins, "series")
    outcome, target_lengths = (source, lengths) if target is None else _encode_trials(target, trials, bins, "target")
    if len(lengths) != len(target_lengths):
        raise ValueError(f"series has {len(lengths)} trials and target has {len(target_lengths)}")
    for trial, (length, other) in enumerate(zip(lengths, target_lengths, strict=True)):
        if length != other:
            where = f" in trial {trial}" if len(lengths) > 1 else ""
            raise ValueError(f"series has {length} steps and target has {other}{where}; they must be equally long")
    listed = isinstance(series, list | tuple) and isinstance(target, list | tuple) and hasattr(series[0], "iloc")
    for own, other in zip(series, target, strict=False) if listed else [(series, target)]:
        require_same_index(series=own, target=other)
    span = past + lag + future
    if max(lengths) < span:
        raise ValueError(f"past + lag + future is {span} steps, but the longest trial has {max(lengths)}")

    count = sum(lengths) - span + 1
    x = combine([Coded(source.codes[step : step + count], source.labels) for step in range(past)])
    y = combine([Coded(outcome.codes[step : step + count], outcome.labels) for step in range(past + lag, span)])
    if len(lengths) > 1:
        trial_of = np.repeat(np.arange(len(lengths)), lengths)
        inside = trial_of[:count] == trial_of[span - 1 :]
        x, y = occurring(x.codes[inside], x.labels), occurring(y.codes[inside], y.labels)
    keep = complete_samples(x, y, missing, notes, "window")
    return (x, y) if keep is None else (occurring(x.codes[keep], x.labels), occurring(y.codes[keep], y.labels))


def _encode_trials(series: Any, trials: bool | None, bins: Bins, name: str) -> tuple[Coded, list[int]]:
    """All trials end to end as one variable, and the length of each."""
    series = without_torch(series)
    if trials is None:
        if np.ndim(series if hasattr(series, "shape") and not library(series) else 0) > 1:
            raise ValueError(
                f"{name} has shape {tuple(series.shape)}: pass trials=True if each row is a trial, "
                "or trials=False if each row is one time step of several channels"
            )
        first = series[0] if isinstance(series, list | tuple) and series else None
        trials = isinstance(first, list) or len(getattr(first, "shape", ())) > 0
    split = [split_columns(trial, name) for trial in (series if trials else [series])]
    lengths = [len(columns[0]) for columns, _ in split]
    filled = [trial for trial, length in zip(split, lengths, strict=True) if length]
    if not filled:
        raise ValueError(f"{name} is empty")
    if len({(len(columns), as_tuples) for columns, as_tuples in filled}) > 1:
        raise ValueError(f"the trials of {name} differ in their number of channels")
    channels = [_end_to_end(parts) for parts in zip(*(columns for columns, _ in filled), strict=True)]
    coded = encode_columns(channels, bins, name, "bins")
    return combine(coded) if filled[0][1] else coded[0], lengths


def _end_to_end(parts: tuple[Any, ...]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if all(type(part) is np.ndarray and part.dtype == parts[0].dtype for part in parts):
        return np.concatenate(parts)
    return list(itertools.chain.from_iterable(map(_items, parts)))


def _items(part: Any) -> Any:
    # NumPy's `tolist` turns times of a fine unit into whole numbers.
    is_time = isinstance(part, np.ndarray) and part.dtype.kind in "mM"
    return part.tolist() if hasattr(part, "tolist") and not is_time else part
