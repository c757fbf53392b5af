"""Small seeded tables of the kinds that break solvers."""

import numpy as np
from scipy.linalg import block_diag

KINDS = ("counts", "light", "deep", "near_function", "near_independent", "disconnected", "twins", "circulant")


def table(kind, seed):
    rng = np.random.default_rng(seed)
    rows, columns = shape = rng.integers(2, 9, 2)
    cells = rng.gamma(0.7, size=shape)
    if kind == "counts":
        cells = rng.poisson(0.8, shape)
        cells[0, 0] += 1
    elif kind == "light":
        cells *= 0.1 ** rng.uniform(0, rng.choice([6, 15, 60]), (rows, 1))
        cells *= 0.1 ** rng.uniform(0, rng.choice([1, 8, 30]), columns)
    elif kind == "deep":
        cells = 0.1 ** (rng.random(shape) ** 2 * rng.choice([10, 40, 200]))
    elif kind == "near_function":
        function = np.eye(columns)[rng.integers(columns, size=rows)] * rng.random((rows, 1))
        cells = function + 0.1 ** rng.uniform(2, 14) * cells
    elif kind == "near_independent":
        cells = np.outer(rng.random(rows), rng.random(columns)) * (1 + 0.1 ** rng.uniform(2, 7) * cells)
    elif kind == "disconnected":
        cells = block_diag(cells, rng.gamma(1, size=rng.integers(1, 4, 2)) * 0.1 ** rng.uniform(0, 3))
    elif kind == "twins":
        cells = np.vstack([cells, cells * (1 + 0.1 ** rng.uniform(2, 12) * rng.random(shape))])
    elif kind == "circulant":
        first = rng.poisson(2, rows) + np.eye(rows)[0]
        cells = np.array([np.roll(first, shift) for shift in range(rows)])
    cells = cells[cells.any(axis=1)][:, cells.any(axis=0)]
    return cells / cells.sum()
