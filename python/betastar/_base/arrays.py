"""Turns the matrices that callers pass into the two forms that the core reads, without changing them."""

import itertools
import sys
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

type Floats = NDArray[np.float64]
type Labels = Sequence[Hashable]

LARGEST_DIMENSION = 2**31 - 1


class Csr(NamedTuple):
    values: NDArray[Any]
    starts: NDArray[Any]
    columns: NDArray[Any]
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.width

    def to_scipy(self) -> Any:
        return csr_array((self.values, self.columns, self.starts), shape=self.shape)


type Matrix = Floats | Csr


def read_only[Array: NDArray[Any]](array: Array) -> Array:
    array.flags.writeable = False
    return array


def is_sparse(matrix: Any) -> bool:
    scipy_sparse = sys.modules.get("scipy.sparse")
    return scipy_sparse is not None and bool(scipy_sparse.issparse(matrix))


def library(values: object) -> str:
    """The package that defines the type of `values`, found without importing any."""
    packages = (kind.__module__.partition(".")[0] for kind in type(values).__mro__)
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow", "torch")), "")


def without_torch(values: Any) -> Any:
    """A tensor as an array, wherever it lives and whatever gradients it tracks. Anything else is returned as it is."""
    if not hasattr(values, "detach") or library(values) != "torch":
        return values
    tensor = values.detach().cpu()
    narrow = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy has no bfloat16
    return (tensor.float() if narrow else tensor).numpy()


def as_array(values: Any) -> NDArray[Any]:
    """As `np.asanyarray`, but it also reads tensors, and lists of them, that are on a GPU or track gradients."""
    try:
        array: NDArray[Any] = np.asanyarray(without_torch(values))
        return array
    except TypeError, RuntimeError:
        if not isinstance(values, list | tuple):
            raise
        return np.asanyarray([as_array(part) for part in values])


def frame_labels(table: Any) -> tuple[Labels | None, Labels | None]:
    """The row and column labels of a pandas or polars DataFrame, or of an Arrow table."""
    if isinstance(table, np.ndarray) or not hasattr(table, "columns"):
        return None, None
    columns = table.column_names if library(table) == "pyarrow" else table.columns
    return (tuple(table.index) if hasattr(table, "index") else None), tuple(columns)


def require_same_index(**parts: Any) -> None:
    """Refuses pandas objects that could be paired by index as well as by position, with different results."""
    indexes = [(name, part.index) for name, part in parts.items() if hasattr(part, "iloc")]
    for (first, index), (name, other) in itertools.combinations(indexes, 2):
        if not index.equals(other) and index.to_flat_index().isin(other.to_flat_index()).any():
            raise ValueError(
                f"{first} and {name} have different indexes; pass {name}.loc[{first}.index] to pair them by index, "
                f"or {name}.to_numpy() to pair them by position"
            )


def as_floats(values: Any, name: str) -> Floats:
    """A float64 array of any shape; the caller's own if it is one already."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf" and values.itemsize <= 8:  # nothing can go wrong
        return values.astype(np.float64, copy=not values.flags.aligned)
    if hasattr(values, "to_numpy") and hasattr(values, "isna"):
        numeric = all(kind.kind in "biuf" for kind in _column_types(values))
        values = values.to_numpy(np.float64 if numeric else object, na_value=np.nan)
    try:
        array = as_array(values)
    except ValueError:
        raise ValueError(f"{name} is ragged: its rows differ in length") from None
    if array.dtype.kind not in "biufO":
        raise ValueError(f"{name} must hold real numbers, not {_describe(array)}")
    if array.dtype.kind == "O" and (others := set(filter(_is_not_real, set(map(type, array.flat))))):
        place, cell = next((place, cell) for place, cell in np.ndenumerate(array) if type(cell) in others)
        raise ValueError(f"{name} must hold real numbers, but its cell at {place} is {cell!r}")
    try:
        with np.errstate(over="ignore"):
            floats = array.astype(np.float64, copy=not array.flags.aligned)
    except OverflowError:
        raise ValueError(f"{name} holds a number too large for float64") from None
    return np.asarray(floats if type(floats) is np.ndarray else np.ma.filled(floats, np.nan))


def _is_not_real(kind: type) -> bool:
    return issubclass(kind, str | bytes | complex) or not hasattr(kind, "__float__")


def _column_types(frame: Any) -> set[Any]:
    return set(frame.dtypes) if frame.ndim == 2 else {frame.dtype}


def as_matrix(matrix: Any, name: str) -> Matrix:
    if hasattr(matrix, "iloc") and matrix.ndim == 2 and matrix.size:
        # pandas' sparse columns stay sparse, unless what they leave out is not 0.
        fills = [getattr(kind, "fill_value", None) for kind in _column_types(matrix)]
        matrix = matrix.sparse.to_coo() if all(fill == 0 for fill in fills) else matrix
    converted = matrix if is_sparse(matrix) else as_floats(matrix, name)
    shape = converted.shape
    if len(shape) != 2:
        hint = "; map_tables takes a stack of tables" if len(shape) == 3 and name == "the table" else ""
        raise ValueError(f"{name} must have two dimensions, but its shape is {shape}{hint}")
    if 0 in shape:
        raise ValueError(f"{name} is empty: its shape is {shape}")
    if max(shape) > LARGEST_DIMENSION:
        raise ValueError(f"{name} has shape {shape}; the limit is {LARGEST_DIMENSION:,} rows and as many columns")
    return converted if isinstance(converted, np.ndarray) else _as_csr(converted, name)


def as_scipy(matrix: Matrix) -> Any:
    """A NumPy or SciPy array, which can be indexed and multiplied."""
    return matrix.to_scipy() if isinstance(matrix, Csr) else matrix


def cells_of(matrix: Matrix) -> NDArray[Any]:
    return matrix.values if isinstance(matrix, Csr) else matrix


def row_sums(matrix: Matrix) -> Floats:
    return np.asarray(as_scipy(matrix).sum(axis=1, dtype=np.float64))


def _as_csr(matrix: Any, name: str) -> Csr:
    if hasattr(matrix, "check_format"):
        # SciPy's own routines trust the index arrays. The check can rebind attributes, so it gets a shallow copy.
        matrix = _shallow_copy(matrix)
        try:
            # SciPy skips this where the last pointer says that there are no entries.
            if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
                raise ValueError("its index pointers decrease")
            matrix.check_format(full_check=True)
        except ValueError as error:
            raise ValueError(f"{name} is a malformed sparse matrix: {error}") from None
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {matrix.dtype}")
    if matrix.format != "csr" or not matrix.has_canonical_format:
        # Repeated entries add up, which could overflow a narrow integer.
        matrix = matrix.tocoo()
        matrix = type(matrix)((matrix.data.astype(np.float64), (matrix.row, matrix.col)), shape=matrix.shape).tocsr()
    return Csr(matrix.data.astype(np.float64, copy=False), matrix.indptr, matrix.indices, matrix.shape[1])


def _shallow_copy(matrix: Any) -> Any:
    clone = object.__new__(type(matrix))
    clone.__dict__.update(matrix.__dict__)
    return clone


def _describe(array: NDArray[Any]) -> str:
    return f"text such as {str(array.flat[0])!r}" if array.dtype.kind in "US" and array.size else str(array.dtype)
