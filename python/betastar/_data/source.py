"""A source with the cost of each way to reproduce it, for rate-distortion."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base.alignment import label_order
from .._base.arrays import Csr, Floats, Labels, as_floats, read_only
from .._base.checks import require_memory
from .._format.fields import LABELS, Array2D, Vector, require
from .._format.records import saved_as
from .tables import cells_and_labels, checked_labels, scaled_weights

_LARGEST_COST = 1e280  # so that differences, and the largest β that matters, stay finite


@saved_as("source")
@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """p(x), and the cost of answering z for x, with X on the rows. An infinite cost forbids the pair."""

    p_x: Vector
    cost: Array2D
    x_labels: Annotated[Labels, LABELS]
    z_labels: Annotated[Labels, LABELS]

    def __post_init__(self) -> None:
        read_only(self.p_x)
        read_only(self.cost)

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self.p_x, self.cost, self.x_labels, self.z_labels)

    @classmethod
    def of(cls, p_x: ArrayLike | None, cost: Any) -> Self:
        matrix, own_x, own_z = cells_and_labels(cost, "cost")
        rows, columns = matrix.shape
        require_memory(24 * rows * columns, "the cost with its kernel")
        x_labels, z_labels = checked_labels(None, own_x, rows, "x"), checked_labels(None, own_z, columns, "y")
        weights = np.ones(rows) if p_x is None else as_floats(p_x, "p_x")
        if weights.shape != (rows,):
            raise ValueError(f"p_x has shape {weights.shape}, but cost has {rows} rows")
        if hasattr(p_x, "iloc"):
            order = label_order(tuple(getattr(p_x, "index", ())), x_labels, "p_x", owner="cost")
            weights = weights if order is None else weights[order]
        weights = scaled_weights(weights)
        cells = matrix.to_scipy().toarray() if isinstance(matrix, Csr) else np.array(matrix, order="C")
        source = cls(weights / weights.sum(), cells, x_labels, z_labels)
        source._check_costs()
        return source

    def encoder(self, weights: Floats, beta: float) -> Floats:
        """q(z|x) ∝ weights(z)·2^(−cost(x, z)/β). A row that has no mass and no finite cost gets the weights."""
        cost = np.where(np.isfinite(self.cost).any(axis=1, keepdims=True), self.cost, 0)
        with np.errstate(over="ignore", under="ignore"):
            odds: Floats = np.exp2((cost.min(axis=1, keepdims=True) - cost) / beta)
            odds[odds @ weights > 0] *= weights  # a row without mass may need an output that no other uses
            odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def _check_costs(self) -> None:
        least = self.cost.min(axis=1)
        if not -_LARGEST_COST <= least.min() <= self.cost.max() <= _LARGEST_COST:
            bad = np.argwhere(~(np.abs(self.cost) <= _LARGEST_COST) & (self.cost != np.inf))
            if len(bad):
                raise ValueError(
                    f"the cost at row {bad[0, 0]}, column {bad[0, 1]} is {self.cost[tuple(bad[0])]}; "
                    f"each must be within ±{_LARGEST_COST:g}, or inf to forbid the pair"
                )
        stuck = np.flatnonzero(np.isinf(least) & (self.p_x > 0)).tolist()
        if stuck:
            raise ValueError(f"every cost in row {self.x_labels[stuck[0]]!r} is infinite, so it has no reproduction")

    def _check(self) -> None:
        fits = self.cost.shape == (len(self.x_labels), len(self.z_labels)) and len(self.p_x) == len(self.x_labels)
        require(fits and self.cost.size, "the cost does not fit the source")
        self._check_costs()
