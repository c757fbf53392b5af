"""A search's report on each of its rounds."""

from collections.abc import Callable
from typing import NamedTuple

from .._base.checks import LN2


class Round(NamedTuple):
    """Where the search at `beta` stands after a round, in bits. `updates` counts those made so far at this β."""

    beta: float
    objective: float
    gap: float
    clusters: int
    updates: int

    def __str__(self) -> str:
        return (
            f"beta {self.beta:<11.6g} objective {self.objective:<12.9f} gap {self.gap:<8.1e} "
            f"clusters {self.clusters:<5} updates {self.updates}"
        )


type Trace = Callable[[Round], object] | None


def native_trace(trace: Trace) -> Callable[[float, float, float, int, int], object] | None:
    """The listener that the core calls, in nats."""
    if trace is None:
        return None
    return lambda beta, objective, gap, *counts: trace(Round(beta, objective / LN2, gap / LN2, *counts))
