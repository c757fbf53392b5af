"""Checks on the arguments and arrays that several tools share."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import as_array, as_floats
from .._base.checks import whole_number


def one_of(name: str, value: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def hidden_widths(hidden: Any) -> tuple[int, ...]:
    if not isinstance(hidden, Iterable):
        raise TypeError(f"hidden must be a sequence of widths, such as ({hidden},)")
    return tuple(whole_number(width, "a hidden width", 1) for width in hidden)


def same_length(x: Any, y: Any) -> None:
    if len(x) != len(y):
        raise ValueError(f"x has {len(x)} samples but y has {len(y)}")


def to_numpy(values: Any) -> NDArray[Any]:
    """An array from a list, a data frame or a tensor on any device."""
    return np.asarray(as_array(values))


def numbers(name: str, values: Any) -> NDArray[np.float64]:
    """Finite numbers with one sample along the first axis."""
    if hasattr(values, "toarray"):
        raise TypeError(f"{name} is sparse; pass {name}.toarray(), or reduce its dimension first")
    array = as_floats(values, name)
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"{name} must hold one sample in each row, but its shape is {array.shape}")
    if not np.isfinite(array).all():
        cell = np.argwhere(~np.isfinite(array))[0]
        raise ValueError(f"{name}{cell.tolist()} is {array[tuple(cell)]}; fill in or drop that sample")
    return array


def matrix(name: str, values: Any) -> NDArray[np.float64]:
    """As `numbers`, with each sample flattened to a row."""
    array = numbers(name, values)
    return array.reshape(len(array), -1)
