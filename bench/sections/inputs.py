"""Seeded tables of any size, whose rows fall into a dozen noisy topics."""

import functools
import os
from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

HAS_DATA = bool(os.environ.get("BETASTAR_DATA"))
TOPICS = 12


class Input(NamedTuple):
    rows: int
    columns: int
    kind: str = "flat"  # or "Zipf"; if dense, also "near-independent" or "near-deterministic"
    per_row: int = 0  # cells drawn for each row of a sparse table
    seed: int = 0

    def __str__(self) -> str:
        return f"{self.rows:,} × {self.columns:,} {'sparse' if self.per_row else 'dense'}, {self.kind}"

    def sized(self, options: Namespace) -> Input:
        """With --quick, long sides are cut short."""
        rows, columns = (side if side <= 64 or not options.quick else 64 + side // 500 for side in self[:2])
        return self._replace(rows=rows, columns=columns)


@functools.lru_cache(1)
def table_of(spec: Input) -> Any:
    rng = np.random.default_rng([spec.seed, spec.rows, spec.columns])
    topic = rng.integers(TOPICS, size=spec.rows)
    return (_sparse if spec.per_row else _dense)(spec, topic, rng)


def size_of(table: Any) -> int:
    return table.data.nbytes + table.indices.nbytes + table.indptr.nbytes if sp.issparse(table) else table.nbytes


def random_encoder(rows: int, clusters: int) -> np.ndarray:
    return np.random.default_rng(0).dirichlet(np.ones(clusters), rows)


def _dense(spec: Input, topic: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    table = rng.gamma(0.5, size=(TOPICS, spec.columns))[topic]
    table *= rng.exponential(size=table.shape)
    if spec.kind == "Zipf":
        table /= np.outer(np.arange(1, spec.rows + 1), np.arange(1, spec.columns + 1))
    elif spec.kind == "near-independent":
        table **= 0.02
    elif spec.kind == "near-deterministic":
        table[np.arange(spec.rows), topic % spec.columns] += 100 * spec.columns
    return table


def _sparse(spec: Input, topic: np.ndarray, rng: np.random.Generator) -> sp.csr_array:
    rows = np.repeat(np.arange(spec.rows, dtype=np.int32), spec.per_row)
    place = rng.random(len(rows))
    columns = (spec.columns**place - 1 if spec.kind == "Zipf" else spec.columns * place).astype(np.int32)
    on_topic = rng.random(len(rows)) < 0.6
    columns[on_topic] += (topic[rows] - columns % TOPICS)[on_topic]
    counts = rng.geometric(0.5, len(rows)) / (rows + 1.0 if spec.kind == "Zipf" else 1.0)
    return sp.csr_array((counts, (rows, columns % spec.columns)), shape=spec[:2])
