"""Numbers, times and durations as points on a line of floats."""

import re
from collections.abc import Hashable, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import Floats, library
from .columns import encode

# A time is held in microseconds since 1970 in UTC, and a duration in seconds.
type Scale = Literal["number", "time", "duration"]

ISO_TIME = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d(?::?\d\d)?)?)?"
_ISO_TIME = re.compile(ISO_TIME)
_ZONE = re.compile(r"(.*[T ][\d:.]+)(?:Z|([-+])(\d\d):?(\d\d)?)")


class Points(NamedTuple):
    values: Floats  # NaN where one is missing
    scale: Scale


def as_points(column: Any) -> Points | None:
    """A column of numbers, times or durations, or None for any other. Text holds times if all of it is in ISO 8601."""
    source, kind = library(column), getattr(column, "dtype", None)
    if source == "pandas" and hasattr(column, "dt") and getattr(kind, "kind", "") == "M":
        column = column.to_numpy("datetime64[us]")
    elif source == "pandas" and getattr(kind, "kind", "O") in "iuf" and not isinstance(kind, np.dtype):
        column = column.to_numpy(np.float64, na_value=np.nan)
    elif source == "polars" and (column.dtype.is_numeric() or column.dtype.is_temporal()):
        column = column.to_numpy()
    if getattr(getattr(column, "dtype", None), "kind", "O") in "iufmM" and not np.ma.isMaskedArray(column):
        return _of_array(np.asarray(column))
    codes, labels = encode(column)
    points = of_labels(labels)
    return points and points._replace(values=points.values[codes])


def of_labels(labels: Sequence[Hashable]) -> Points | None:
    """The same for plain labels, among which None is missing."""
    if isinstance(labels, range):
        return Points(np.arange(labels.start, labels.stop, labels.step, dtype=np.float64), "number")
    try:
        if all(label is None or is_number(label) for label in labels):
            return Points(np.array(labels, dtype=np.float64), "number")
        if all(label is None or isinstance(label, timedelta | np.timedelta64) for label in labels):
            return _of_array(np.array(labels, dtype="timedelta64[us]"))
        return _of_array(np.array([_time(label) for label in labels], dtype="datetime64[us]"))
    except ValueError, OverflowError:
        return None


def is_number(label: Hashable) -> bool:
    return isinstance(label, Real | Decimal) and not isinstance(label, bool | np.timedelta64)


def as_values(points: Floats, scale: Scale) -> NDArray[Any]:
    """Finite points in NumPy's type for their scale. Times that are all at midnight are dates."""
    if scale == "number":
        return points
    if scale == "duration":
        return np.rint(points * 1e6).astype(np.int64).astype("timedelta64[us]")
    times = points.astype(np.int64).astype("datetime64[us]")
    dates = times.astype("datetime64[D]")
    return dates if (dates == times).all() else times


def as_text(point: float, scale: Scale) -> str:
    """The point exactly, and in six digits if they suffice."""
    if not np.isfinite(point):
        return str(point)
    if scale == "time":
        return str(np.datetime_as_string(np.datetime64(int(point), "us"), unit="auto"))
    short = f"{point:.6g}"
    return (short if float(short) == point else repr(point).removesuffix(".0")) + " s" * (scale == "duration")


def round_between(low: Floats, high: Floats, scale: Scale) -> Floats:
    """Round points near the middle of gaps, each above `low` and at most `high`."""
    with np.errstate(all="ignore"):
        middle = low / 2 + high / 2
        if scale == "time":
            units = np.array([1, 1e3, 1e6, 6e7, 3.6e9, 8.64e10])
            unit = units[np.searchsorted(units, high - low, side="right").clip(1) - 1]
            points = np.floor(middle / unit + 0.5) * unit
        else:
            digits = np.floor(np.log10(high - low))
            up, down = 10 ** (-digits).clip(0), 10 ** digits.clip(0)
            points = np.floor(middle * up / down + 0.5) * down / up
    return np.where((low < points) & (points <= high), points, high) + 0.0


def _of_array(array: NDArray[Any]) -> Points:
    if array.dtype.kind == "M":
        return Points((array.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "us"), "time")
    if array.dtype.kind == "m":
        return Points(array.astype("timedelta64[us]") / np.timedelta64(1, "s"), "duration")
    return Points(array.astype(np.float64, copy=False), "number")


def _time(label: Any) -> Any:
    """A time without a zone, in a form that NumPy reads. Raises ValueError for anything else."""
    if isinstance(label, datetime) and label.tzinfo is not None:
        return label.astimezone(UTC).replace(tzinfo=None)
    if label is None or isinstance(label, date | np.datetime64):
        return label
    if not isinstance(label, str) or not _ISO_TIME.fullmatch(label):
        raise ValueError("not a time")
    if not (zoned := _ZONE.fullmatch(label)):
        return label
    minutes = 60 * int(zoned[3] or 0) + int(zoned[4] or 0)
    return np.datetime64(zoned[1], "us") - np.timedelta64(-minutes if zoned[2] == "-" else minutes, "m")
