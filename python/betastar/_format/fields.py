"""The kinds of value that a record can hold."""

import dataclasses
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import LARGEST_DIMENSION, Csr, Floats, as_matrix, is_sparse, read_only

if TYPE_CHECKING:
    from .records import Reader, Writer


@dataclasses.dataclass(frozen=True)
class Field:
    """How a value becomes JSON, and how it is checked and comes back."""

    write: Callable[[Any, Writer], Any]
    read: Callable[[Any, Reader], Any]


class Unexpected(ValueError):
    """Says what a field should have held."""


def require(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _expect(holds: Any, wanted: str) -> None:
    if not holds:
        raise Unexpected(wanted)


def _scalar(to_json: Callable[[Any], Any], check: Callable[[Any], Any]) -> Field:
    """Checked on the way out as well, so that no file is written that would not open."""

    def write(value: Any, _: Writer) -> Any:
        stored = to_json(value)
        check(stored)
        return stored

    return Field(write, lambda stored, _: check(stored))


def _plain(kind: type, wanted: str, allowed: Callable[[Any], bool] = lambda _: True) -> Field:
    def check(stored: Any) -> Any:
        _expect(type(stored) is kind and allowed(stored), wanted)
        return stored

    return _scalar(kind, check)


def whole(least: int = 0, most: int = 2**63 - 1) -> Field:
    return _plain(int, f"a whole number from {least} to {most}", lambda stored: least <= stored <= most)


def number(least: float | None = None, most: float = math.inf) -> Field:
    """A float. With no bounds it may be NaN."""

    def check(stored: Any) -> float:
        exact = type(stored) is float or (type(stored) is int and abs(stored) <= 2**53)
        _expect(exact or stored in ("inf", "-inf", "nan"), "a number")
        _expect(least is None or least <= float(stored) <= most, f"from {least} to {most}")
        return float(stored)

    return _scalar(lambda value: float(value) if math.isfinite(value) else str(float(value)), check)


def array(dtype: type | tuple[type, ...], *dimensions: int) -> Field:
    """A read-only array of any of these types, with any of these numbers of dimensions."""
    kinds = dtype if isinstance(dtype, tuple) else (dtype,)
    dtypes: list[np.dtype[Any]] = [np.dtype(one).newbyteorder("<") for one in kinds]
    wanted = f"an array of {' or '.join(map(str, dimensions))} dimensions"

    def write(value: Any, writer: Writer) -> str:
        value = np.asarray(value)
        stored_as = next((one for one in dtypes if one.kind == value.dtype.kind), dtypes[0])
        _expect(value.ndim in dimensions, wanted)
        writer.arrays.append(value.astype(stored_as, order="C", casting="safe", copy=False))
        return f"{len(writer.arrays) - 1}.npy"

    def read(stored: Any, reader: Reader) -> NDArray[Any]:
        _expect(isinstance(stored, str), "the name of an array")
        found = reader.take(stored, dtypes)
        _expect(found.ndim in dimensions, wanted)
        return read_only(found.astype(found.dtype.newbyteorder("="), copy=False))

    return Field(write, read)


def or_sparse(dense: Field) -> Field:
    """Also a SciPy sparse matrix, as a list of its CSR values, row pointers, column indices and width."""
    parts = [array(np.float64, 1), array(np.int64, 1), array(np.int64, 1), whole(1, LARGEST_DIMENSION)]

    def write(value: Any, writer: Writer) -> Any:
        if not is_sparse(value):
            return dense.write(value, writer)
        return [part.write(item, writer) for part, item in zip(parts, as_matrix(value, "the matrix"), strict=True)]

    def read(stored: Any, reader: Reader) -> Any:
        if not isinstance(stored, list):
            return dense.read(stored, reader)
        _expect(len(stored) == len(parts), "an array or a sparse matrix")
        csr = Csr(*(part.read(item, reader) for part, item in zip(parts, stored, strict=True)))
        starts, columns = csr.starts, csr.columns
        ordered = (
            len(starts) > 1 and starts[0] == 0 and starts[-1] == len(columns) and (starts[1:] >= starts[:-1]).all()
        )
        _expect(ordered and ((columns >= 0) & (columns < csr.width)).all(), "a well-formed sparse matrix")
        return csr.to_scipy()

    return Field(write, read)


def reference(kind: type) -> Field:
    """The place of an earlier record of this class, or of a class derived from it."""
    wanted = f"the place of an earlier {kind.__name__.removeprefix('Table').lower()}"

    def write(value: Any, writer: Writer) -> int:
        _expect(isinstance(value, kind), f"a {kind.__name__}")
        return writer.record(value)

    return Field(write, lambda stored, reader: _earlier(stored, reader, kind, wanted))


def _earlier(stored: Any, reader: Reader, kind: Any, wanted: str) -> Any:
    _expect(type(stored) is int and 0 <= stored < len(reader.found) and isinstance(reader.found[stored], kind), wanted)
    return reader.found[stored]


def optional(field: Field) -> Field:
    return Field(
        lambda value, writer: None if value is None else field.write(value, writer),
        lambda stored, reader: None if stored is None else field.read(stored, reader),
    )


def tuple_of(field: Field) -> Field:
    def read(stored: Any, reader: Reader) -> tuple[Any, ...]:
        _expect(isinstance(stored, list), "a list")
        return tuple(field.read(item, reader) for item in stored)

    return Field(lambda values, writer: [field.write(value, writer) for value in values], read)


FLAG = _plain(bool, "true or false")
TEXT = _plain(str, "text")
COUNT = whole()
NUMBER = number()
VECTOR = array(np.float64, 1)
MATRIX = array(np.float64, 2)
INDICES = array(np.int32, 1)
LABELS = Field(
    lambda labels, writer: writer.record(labels, "range" if isinstance(labels, range) else "labels"),
    lambda stored, reader: _earlier(stored, reader, range | tuple, "the place of an earlier range or labels"),
)

# Annotations for the attributes of a saved dataclass.
Bits = Annotated[float, number(-1e-6, 1e6)]
NonNegative = Annotated[float, number(0)]
Share = Annotated[float, number(0, 1 + 1e-6)]
Alpha = Annotated[float, number(0, 1)]
Vector = Annotated[Floats, VECTOR]
Array2D = Annotated[Floats, MATRIX]
