"""What every result has in common."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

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


class Column[Scalar: np.generic]:
    """The attribute of the same name of each solution in a result, as an array."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, solutions: Iterable[Any] | None, owner: type) -> NDArray[Scalar]:
        if solutions is None:
            return self  # type: ignore[return-value]
        return read_only(np.array([getattr(solution, self._name) for solution in solutions]))


def data_frame(columns: Mapping[str, Any]) -> DataFrame:
    frame: DataFrame = optional_import("pandas", "pandas", "to_frame").DataFrame(columns)
    return frame
