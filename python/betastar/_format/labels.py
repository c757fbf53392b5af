"""Labels as JSON, with their types. A tuple is a list, and what JSON lacks is `{tag: content}`."""

import datetime
import decimal
import fractions
import functools
import itertools
import math
import re
import reprlib
import uuid
import zoneinfo
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from .._base.arrays import LARGEST_DIMENSION, Labels
from .._base.checks import optional_import
from .errors import NewerFileError
from .fields import COUNT, Field, require, whole
from .records import RECORDS, Record

_PLAIN = {str, bool, type(None)}
_NUMPY_TYPE = re.compile(r"\|b1|\|[iu]1|<[iu][248]|<f[248]|<c(8|16)|<[mM]8(\[\d{0,9}[a-zA-Z]{1,2}\])?")


def write_labels(labels: Labels) -> list[Any]:
    labels = list(labels)
    kinds = set(map(type, labels))
    cells: list[Any] = list(itertools.chain.from_iterable(labels)) if kinds == {tuple} else labels  # type: ignore[arg-type]
    kinds = set(map(type, cells))
    if kinds <= _PLAIN or (kinds <= _PLAIN | {int} and all(abs(cell) < 2**63 for cell in cells if type(cell) is int)):
        return labels
    return [_write(label) for label in labels]


def read_labels(stored: Any) -> tuple[Hashable, ...]:
    require(isinstance(stored, list), "the labels are not a list")
    kinds = set(map(type, stored))
    if not kinds & {list, dict}:
        return tuple(stored)
    if kinds == {list} and not set(map(type, itertools.chain.from_iterable(stored))) & {list, dict}:
        return tuple(map(tuple, stored))
    return tuple(map(_read, stored))


def _write(label: Any) -> Any:
    kind = type(label)
    if kind in _PLAIN or (kind is int and abs(label) < 2**63) or (kind is float and math.isfinite(label)):
        return label
    if kind is tuple:
        return [_write(part) for part in label]
    if isinstance(label, np.generic) and _NUMPY_TYPE.fullmatch(label.dtype.str):
        return {"numpy": [label.dtype.str, label.tobytes().hex()]}
    tag = _TAG_OF_CLASS.get(f"{kind.__module__.partition('.')[0]}.{kind.__name__}")
    if tag is None:
        raise TypeError(
            f"the label {reprlib.repr(label)} cannot be saved, because its type is {kind.__name__}; "
            "give the Joint labels such as text, numbers, dates or tuples of them"
        )
    return {tag: _write(_TAGS[tag][1](label))}


def _read(stored: Any) -> Hashable:
    if isinstance(stored, list):
        return tuple(map(_read, stored))
    if not isinstance(stored, dict):
        return stored  # type: ignore[no-any-return]
    require(len(stored) == 1, "a label has more or less than one tag")
    ((tag, content),) = stored.items()
    if tag not in _TAGS:
        raise NewerFileError(f"it has a label of the unknown type {reprlib.repr(tag)}")
    parts = _read(content)
    try:
        label: Hashable = _TAGS[tag][2](*parts) if isinstance(parts, tuple) else _TAGS[tag][2](parts)
        hash(label)
    except ValueError, TypeError, ArithmeticError, AttributeError, LookupError, NotImplementedError:
        raise ValueError(f"the label {reprlib.repr(stored)} is not valid") from None
    return label


def _numpy_scalar(dtype: str, digits: str) -> Any:
    require(_NUMPY_TYPE.fullmatch(dtype) and not dtype[4:].startswith("0"), "not a NumPy type")
    (scalar,) = np.frombuffer(bytes.fromhex(digits), dtype)
    return scalar


def _zone_of(moment: Any) -> Any:
    """The name of a time zone, else its offset from UTC."""
    zone = moment.tzinfo
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return name if name is not None and name in _zone_names() else moment.utcoffset()


def _zone(stored: Any) -> datetime.tzinfo | None:
    if not isinstance(stored, str):
        return None if stored is None else datetime.timezone(stored)
    require(stored in _zone_names(), "not a time zone")
    return zoneinfo.ZoneInfo(stored)


_zone_names = functools.cache(zoneinfo.available_timezones)


def _clock_parts(moment: Any) -> tuple[Any, ...]:
    return moment.replace(tzinfo=None).isoformat(), _zone_of(moment), moment.fold


def _clock(kind: Any) -> Callable[..., Any]:
    return lambda text, zone, fold: kind.fromisoformat(text).replace(tzinfo=_zone(zone), fold=fold)


def _pandas() -> Any:
    return optional_import("pandas", "pandas", "a file with pandas labels")


def _timestamp(moment: np.datetime64, zone: Any) -> Any:
    require(isinstance(moment, np.datetime64), "not a time")
    stamp = _pandas().Timestamp(moment)
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(_zone(zone))


# For each tag: the class, the label's content, and the label from that content.
_TAGS: dict[str, tuple[str, Callable[[Any], Any], Callable[..., Any]]] = {
    "int": ("builtins.int", hex, lambda digits: int(digits, 16)),
    "float": ("builtins.float", repr, {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}.__getitem__),
    "complex": ("builtins.complex", lambda z: (z.real, z.imag), complex),
    "bytes": ("builtins.bytes", bytes.hex, bytes.fromhex),
    "frozenset": ("builtins.frozenset", lambda items: tuple(sorted(items, key=repr)), lambda *items: frozenset(items)),
    "decimal": ("decimal.Decimal", str, lambda text: decimal.Decimal(str(text))),
    "fraction": (
        "fractions.Fraction",
        lambda q: q.as_integer_ratio(),
        lambda top, under: fractions.Fraction(top, +under),
    ),
    "uuid": ("uuid.UUID", str, lambda text: uuid.UUID(text)),
    "date": ("datetime.date", datetime.date.isoformat, datetime.date.fromisoformat),
    "time": ("datetime.time", _clock_parts, _clock(datetime.time)),
    "datetime": ("datetime.datetime", _clock_parts, _clock(datetime.datetime)),
    "timedelta": ("datetime.timedelta", lambda span: (span.days, span.seconds, span.microseconds), datetime.timedelta),
    "numpy": ("", tuple, _numpy_scalar),
    "numpy_str": ("numpy.str_", str, lambda text: np.str_(str(text))),
    "numpy_bytes": ("numpy.bytes_", bytes.hex, lambda digits: np.bytes_(bytes.fromhex(digits))),
    "pandas_timestamp": ("pandas.Timestamp", lambda stamp: (stamp.to_datetime64(), _zone_of(stamp)), _timestamp),
    "pandas_timedelta": (
        "pandas.Timedelta",
        lambda span: span.to_timedelta64(),
        lambda span: _pandas().Timedelta(span),
    ),
    "pandas_interval": (
        "pandas.Interval",
        lambda interval: (interval.left, interval.right, interval.closed),
        lambda left, right, closed: _pandas().Interval(left, right, closed),
    ),
    "pandas_period": (
        "pandas.Period",
        lambda period: (period.ordinal, period.freqstr),
        lambda ordinal, frequency: _pandas().Period(ordinal=ordinal, freq=frequency),
    ),
    "pandas_na": ("pandas.NAType", lambda _: (), lambda: _pandas().NA),
    "pandas_nat": ("pandas.NaTType", lambda _: (), lambda: _pandas().NaT),
}
_TAG_OF_CLASS = {kind: tag for tag, (kind, _, _) in _TAGS.items()}


def _build_range(start: int, step: int, length: int) -> range:
    require(step != 0 and length <= LARGEST_DIMENSION, "the range is not valid")
    return range(start, start + step * length, step)


RECORDS["range"] = Record(
    None,
    dict.fromkeys(("start", "step"), whole(-(10**100), 10**100)) | {"length": COUNT},
    split=lambda labels: {"start": labels.start, "step": labels.step, "length": len(labels)},
    build=_build_range,
)
RECORDS["labels"] = Record(
    None,
    {"values": Field(lambda labels, _: write_labels(labels), lambda stored, _: read_labels(stored))},
    split=lambda labels: {"values": labels},
    build=lambda values: values,
)
