"""Coding lists, arrays, and pandas, polars and Arrow columns, each by its fastest route."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import polars as pl

from ..._base.arrays import library, without_torch
from ..._base.labels import plain
from .labels import Coded, occurring, tidy
from .ranks import rank


def split_columns(values: Any, name: str) -> tuple[list[Any], bool]:
    """The columns of a variable, and whether its labels are tuples, as they are for anything two-dimensional."""
    values = without_torch(values)
    source = library(values) if hasattr(values, "__array__") else ""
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
        except TypeError, ValueError:
            raise ValueError(f"the rows of {name} differ in length; use tuples for labels of varying length") from None
    if not columns:
        raise ValueError(f"{name} has no columns")
    return columns, True


def column_names(values: Any) -> list[Any] | None:
    """Those of a frame, or the name of a series."""
    if library(values) not in ("pandas", "polars", "pyarrow"):
        return None
    if hasattr(values, "columns"):
        return list(values.column_names if library(values) == "pyarrow" else values.columns)
    return [getattr(values, "name", None)]


def _frame_columns(frame: Any) -> Any:
    return frame.get_columns() if hasattr(frame, "get_columns") else frame.columns


def is_categorical(column: Any) -> bool:
    kind = getattr(column, "dtype", getattr(column, "type", None))
    return type(kind).__name__ in ("CategoricalDtype", "DictionaryType")


def encode(column: Any) -> Coded:
    """One column as codes. Labels are sorted, or in a categorical's own order."""
    if isinstance(column, Coded):
        return column
    column = without_torch(column)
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
    try:
        return _encode_hashable(values)
    except TypeError:
        pass
    try:
        return _encode_hashable([plain(value) for value in values])
    except TypeError as error:
        raise TypeError(f"labels must be hashable, such as numbers, strings or tuples ({error})") from None


def _encode_hashable(values: Any) -> Coded:
    code_of: dict[Any, int] = defaultdict(itertools.count().__next__)
    codes = np.fromiter(map(code_of.__getitem__, values), np.intp, len(values))
    return tidy(codes, list(code_of))


def _encode_array(values: NDArray[Any]) -> Coded:
    kind = values.dtype.kind
    if kind not in "biufmMSU" or not values.itemsize:
        return _encode_objects(values.tolist())
    codes, distinct = rank(values)
    if kind in "biuSU":
        return Coded(codes, distinct.tolist())
    labels = distinct.tolist() if kind == "f" else list(distinct)
    # Only NaN, NaT and the two zeros keep the labels from rising strictly.
    if (distinct[1:] > distinct[:-1]).all() and not np.isnan(distinct[:1]).any():
        return Coded(codes, labels)
    return tidy(codes, labels)


def _encode_pandas(column: Any) -> Coded:
    # pandas codes a missing value as -1, which indexes the None at the end.
    if column.dtype.name == "category":
        categorical = getattr(column, "array", column)
        labels = [*categorical.categories.tolist(), None]
        return occurring(np.arange(len(labels))[categorical.codes], labels)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuO":
        return _encode_array(column.to_numpy())
    are_times = (isinstance(column.dtype, np.dtype) and column.dtype.kind in "mM") or hasattr(column.dtype, "tz")
    sortable = are_times or column.dtype.name in ("str", "string")
    codes, distinct = column.factorize(sort=sortable)
    labels = [*distinct.tolist(), None]
    # Times or strings of one type are distinct and in order already, and slow to compare one by one.
    return (occurring if sortable else tidy)(np.arange(len(labels))[codes], labels)


def _encode_polars(column: Any) -> Coded:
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
    if column.type.num_fields or str(column.type) == "null":
        return _encode_objects(column.to_pylist())
    coded = (column.combine_chunks() if hasattr(column, "chunks") else column).dictionary_encode()
    labels = [*coded.dictionary.to_pylist(), None]
    codes = coded.indices.cast("int64").fill_null(len(labels) - 1).to_numpy()
    return tidy(codes, labels, ordered=coded.type.ordered)
