"""Coding lists, arrays, and pandas, polars and Arrow columns, each by its fastest route."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .labels import Coded, Codes, occurring, rank, tidy

_BLOCK = 1 << 15  # rows hashed at a time, so that the work stays in cache


def library(values: object) -> str:
    """The package that defines the type of `values`, found without importing any."""
    packages = (kind.__module__.partition(".")[0] for kind in type(values).__mro__)
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow")), "")


def split_columns(values: Any, name: str) -> tuple[list[Any], bool]:
    """The columns of a variable, and whether its labels are tuples, as they are for anything two-dimensional."""
    source = library(values)
    if source and hasattr(values, "columns"):
        columns = [column for _, column in values.items()] if source == "pandas" else list(_frame_columns(values))
    elif source:
        return [values], False
    elif hasattr(values, "toarray"):
        raise TypeError(f"{name} is a sparse matrix; give one label a sample, or pass a table of counts to Joint")
    elif hasattr(values, "__array__"):
        array = np.asanyarray(values)
        if array.ndim not in (1, 2):
            raise ValueError(f"{name} must have one or two dimensions, not shape {array.shape}")
        if array.ndim == 1:
            return [array], False
        columns = list(np.asarray(array).T if isinstance(array, np.matrix) else array.T)
    elif isinstance(values, Mapping | Set) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a sequence with one label a sample, not {type(values).__name__}")
    else:
        rows = values if isinstance(values, list | tuple) else list(values)
        if not rows or not (isinstance(rows[0], list) or np.ndim(rows[0] if hasattr(rows[0], "shape") else 0)):
            return [rows], False
        try:
            columns = list(zip(*rows, strict=True))
        except (TypeError, ValueError):
            raise ValueError(f"the rows of {name} differ in length; use tuples for labels of varying length") from None
    if not columns:
        raise ValueError(f"{name} has no columns")
    return columns, True


def _frame_columns(frame: Any) -> Any:
    return frame.get_columns() if hasattr(frame, "get_columns") else frame.columns


def encode(column: Any) -> Coded:
    """One column as codes. Labels are sorted, or in a categorical's own order."""
    source = library(column)
    if source == "pandas":
        return _encode_pandas(column)
    if source == "polars":
        return _encode_polars(column)
    if source == "pyarrow":
        return _encode_arrow(column)
    if isinstance(column, np.ma.MaskedArray):
        codes, labels = encode(column.data)
        return tidy(np.where(np.ma.getmaskarray(column), len(labels), codes), [*labels, None])
    if isinstance(column, np.ndarray):
        return _encode_array(column)
    return _encode_objects(column)


def _encode_objects(values: Any) -> Coded:
    code_of: dict[Any, int] = defaultdict(itertools.count().__next__)
    try:
        codes = np.fromiter(map(code_of.__getitem__, values), np.intp, len(values))
    except TypeError as error:
        raise TypeError(f"labels must be hashable, such as numbers, strings or tuples ({error})") from None
    return tidy(codes, list(code_of))


def _encode_array(values: NDArray[Any]) -> Coded:
    kind = values.dtype.kind
    if kind in "biu":
        codes, distinct = rank(values)
        return Coded(codes, distinct.astype(values.dtype).tolist())
    if kind in "fmMSU" and values.itemsize:
        codes, distinct = _equal_bytes(values)
        order = np.argsort(distinct)
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        return tidy(place[codes], list(distinct[order]) if kind in "mM" else distinct[order].tolist())
    return _encode_objects(values.tolist())


def _equal_bytes(values: NDArray[Any]) -> tuple[Codes, NDArray[Any]]:
    """Codes for fixed-width items, several times faster than sorting them.

    Each item's hash picks a slot, which one item owns. Items that differ from their slot's owner go round again.
    """
    values = np.ascontiguousarray(values)
    word = np.dtype(f"u{np.gcd(values.itemsize, 8)}")
    words = values.view(word).reshape(len(values), values.itemsize // word.itemsize)
    bits = min(max(len(values).bit_length(), 4), 24)
    factors = np.random.default_rng(len(values)).integers(2**64, size=words.shape[1], dtype=np.uint64) | np.uint64(1)
    owner = np.full(1 << bits, -1, dtype=np.intp)
    twin = np.empty(len(values), dtype=np.intp)
    clashes = np.zeros(len(values), dtype=bool)
    for start in range(0, len(values), _BLOCK):
        rows = slice(start, start + _BLOCK)
        slots = (np.einsum("ij,j->i", words[rows], factors) >> np.uint64(64 - bits)).astype(np.intp)
        free = np.flatnonzero(owner[slots] < 0)
        owner[slots[free]] = start + free
        twin[rows] = owner[slots]
        clashes[start + np.flatnonzero(words.take(twin[rows], axis=0) != words[rows]) // words.shape[1]] = True
    owners = np.flatnonzero(twin == np.arange(len(values)))
    code_of_owner = np.empty_like(twin)
    code_of_owner[owners] = np.arange(len(owners))
    codes, distinct = code_of_owner[twin], values[owners]
    if clashes.any():
        more_codes, more = _equal_bytes(values[clashes])
        codes[clashes] = len(distinct) + more_codes
        distinct = np.concatenate([distinct, more])
    return codes, distinct


def _encode_pandas(column: Any) -> Coded:
    # pandas codes a missing value as -1, which indexes the None at the end.
    if column.dtype.name == "category":
        categorical = getattr(column, "array", column)
        labels = [*categorical.categories.tolist(), None]
        return occurring(np.arange(len(labels))[categorical.codes], labels)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuO":
        return _encode_array(column.to_numpy())
    codes, distinct = column.factorize()
    labels = [*distinct.tolist(), None]
    return tidy(np.arange(len(labels))[codes], labels)


def _encode_polars(column: Any) -> Coded:
    import polars as pl

    if column.dtype.is_numeric() and not column.dtype.is_decimal() and not column.has_nulls():
        return _encode_array(column.to_numpy())
    if column.dtype == pl.Categorical:
        column = column.cast(pl.String)
    if column.dtype == pl.String:
        column = column.cast(pl.Enum(column.unique().drop_nulls().sort()))
    if isinstance(column.dtype, pl.Enum):
        labels = [*column.dtype.categories.to_list(), None]
        return occurring(column.to_physical().cast(pl.Int64).fill_null(len(labels) - 1).to_numpy(), labels)
    return _encode_objects(column.to_list())


def _encode_arrow(column: Any) -> Coded:
    coded = (column.combine_chunks() if hasattr(column, "chunks") else column).dictionary_encode()
    labels = [*coded.dictionary.to_pylist(), None]
    return tidy(coded.indices.cast("int64").fill_null(len(labels) - 1).to_numpy(), labels)
