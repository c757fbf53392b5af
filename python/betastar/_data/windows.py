"""The order of a time series' samples, which its table forgets and resampling needs."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


class Windows(NamedTuple):
    """The row and the column at each time. Pairs that are `span` places apart share no time step.

    Where both windows come from one series, pairs closer than `stride` can hold the same steps on different sides.
    """

    x: NDArray[Any]
    y: NDArray[Any]
    span: int = 1
    stride: int = 1

    @classmethod
    def compact(cls, x: NDArray[Any], y: NDArray[Any], past: int, future: int, lag: int, one_series: bool) -> Self:
        shorter = min(past, future)
        x, y = (codes.astype(np.min_scalar_type(codes.max())) for codes in (x, y))
        return cls(x, y, past + lag + future, shorter if one_series and lag < shorter - 1 else 1)


# For the counts of a series without their order, which must not pass for independent samples.
ORDER_LOST = Windows(np.empty(0, np.uint8), np.empty(0, np.uint8))
