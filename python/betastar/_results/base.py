"""What every result has in common."""

import dataclasses
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import read_only
from .._base.checks import optional_import
from .._base.optional_types import DataFrame
from .._format import Savable


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result(Savable):
    """An immutable result. Its arrays are read-only, and it pickles without what it computed on demand."""

    def __post_init__(self) -> None:
        for value in self.__dict__.values():
            if isinstance(value, np.ndarray):
                read_only(value)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    @classmethod
    def _of(cls, draft: dict[str, Any]) -> Self:
        """In a fraction of the constructor's time, from a dict that holds no array and becomes the result's own.

        It may lack the fields that are `deferred`.
        """
        result = object.__new__(cls)
        object.__setattr__(result, "__dict__", draft)
        return result


class _Deferred:
    """Reached only while the result lacks the field."""

    def __init__(self, name: str, make: Callable[[Any], Mapping[str, Any]]) -> None:
        self._name, self._make = name, make

    def __get__(self, result: Any, owner: type) -> Any:
        if result is None:
            return self
        for name, value in self._make(result).items():
            vars(result).setdefault(name, read_only(value) if isinstance(value, np.ndarray) else value)
        return vars(result)[self._name]


def deferred[Kind: type](*names: str, make: Callable[[Any], Mapping[str, Any]]) -> Callable[[Kind], Kind]:
    """Lets a dataclass's results start without these fields. `make(result)` gives them when one is first read."""

    def decorate(kind: Kind) -> Kind:
        for name in names:
            setattr(kind, name, _Deferred(name, make))
        return kind

    return decorate


class Column[Scalar: np.generic]:
    """The attribute of the same name of each solution in a result, as an array."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._read = operator.attrgetter(name)

    def __get__(self, solutions: Iterable[Any] | None, owner: type) -> NDArray[Scalar]:
        if solutions is None:
            return self  # type: ignore[return-value]
        return read_only(np.array(list(map(self._read, solutions))))


def data_frame(columns: Mapping[str, Any]) -> DataFrame:
    frame: DataFrame = optional_import("pandas", "pandas", "to_frame").DataFrame(columns)
    return frame
