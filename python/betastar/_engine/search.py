"""The options of a search, and its needs in memory."""

import sys
from dataclasses import dataclass
from typing import Annotated, Self

from .._base.checks import LN2, require_memory, seed_number
from .._base.native import core
from .._data.joint import Joint
from .._format.fields import number, whole
from .._format.records import saved_as
from .trace import Trace, native_trace

DEFAULT_TOL = 1e-7
DEFAULT_MAX_ITER = 50_000


@saved_as("search")
@dataclass(frozen=True)
class Search:
    """The options of a search, as the core takes them."""

    clusters: Annotated[int, whole(0, 2**62)]  # 0 is no limit
    tolerance: Annotated[float, number(5e-324, sys.float_info.max)]  # nats
    max_iter: Annotated[int, whole(1, 2**62)]
    seed: Annotated[int, whole(0, 2**64 - 1)]
    loosens: bool  # whether a search with thousands of clusters may raise the tolerance

    @classmethod
    def of(
        cls,
        *,
        clusters: int | None = None,
        tol: float | None = None,
        max_iter: int = DEFAULT_MAX_ITER,
        seed: int | None = 0,
    ) -> Self:
        """From the public options, once they are checked."""
        return cls(clusters or 0, (tol or DEFAULT_TOL) * LN2, max_iter, seed_number(seed), tol is None)

    @property
    def tol(self) -> float:
        """The tolerance in bits."""
        return self.tolerance / LN2

    def native(self, joint: Joint, alpha: float, starts: int | None = None, trace: Trace = None) -> core.Options:
        """The core's options. A search that cannot fit in memory is refused."""
        options = self.unchecked(alpha, starts, trace)
        hint = "" if self.clusters else " (the default; clusters= sets fewer)"
        purpose = f"a search with {core.dense_clusters(joint._table, options):,} clusters{hint}"
        require_memory(core.search_bytes(joint._table, options), purpose)
        return options

    def unchecked(self, alpha: float, starts: int | None = None, trace: Trace = None) -> core.Options:
        return core.Options(alpha=alpha, starts=starts or 0, trace=native_trace(trace), **vars(self))


def dense_capacity(joint: Joint) -> int:
    """The most clusters that a search holds as a dense state where the caller sets no limit."""
    return core.dense_capacity(joint._table)
