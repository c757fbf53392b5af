"""The real tables, read from the folder that BETASTAR_DATA names, and seeded synthetic ones."""

import csv
import gzip
import json
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

Array = NDArray[np.float64]


def data_folder() -> Path:
    return Path(os.environ["BETASTAR_DATA"])


def reference() -> dict[str, Any]:
    """The best values known, each attained by a witness or an encoder."""
    return json.loads((data_folder() / "reference.json").read_text())


def small_table(name: str) -> Array:
    return np.genfromtxt(data_folder() / f"tables/{name}.csv", delimiter=",")[1:, 1:]


def cross_tabulation(name: str, x: list[str], y: str) -> Array:
    path = next((data_folder() / "records").glob(f"{name}.csv*"))
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        counts = Counter((tuple(record[column] for column in x), record[y]) for record in csv.DictReader(file))
    rows, columns = (sorted(set(side)) for side in zip(*counts, strict=True))
    return np.array([[counts[row, column] for column in columns] for row in rows], dtype=float)


def colour() -> Array:
    """Colour chips against perceived colours, as modelled by Zaslavsky et al. 2018."""
    chips = np.loadtxt(data_folder() / "colour/chips.csv", delimiter=",", skiprows=1, usecols=(3, 4, 5, 6))
    similarity = np.exp(-((chips[:, None, :3] - chips[:, :3]) ** 2).sum(axis=2) / 128)
    return chips[:, 3:] * similarity / similarity.sum(axis=1, keepdims=True)


def newsgroups(name: str) -> sp.csr_array:
    return sp.csr_array(sp.load_npz(data_folder() / f"text/20ng_{name}.npz"), dtype=float)


def largest_component(table: sp.csr_array) -> sp.csr_array:
    _, component = connected_components(sp.block_array([[None, table], [table.T, None]]), directed=False)
    inside = component == np.bincount(component).argmax()
    return table[inside[: table.shape[0]]][:, inside[table.shape[0] :]]


REAL: dict[str, Callable[[], Any]] = {
    "caithness": lambda: small_table("caithness"),
    "hauser_mobility": lambda: small_table("hauser_mobility"),
    "glass_mobility": lambda: small_table("glass_mobility"),
    "titanic: Class, Sex, Age against Survived": lambda: cross_tabulation(
        "titanic", ["Class", "Sex", "Age"], "Survived"
    ),
    "mushroom: gill-color against habitat": lambda: cross_tabulation("mushroom", ["gill-color"], "habitat"),
    "colour": colour,
    "20ng_word_by_group": lambda: newsgroups("word_by_group"),
    "20ng_doc_by_word": lambda: newsgroups("doc_by_word"),
    "20ng_bigram": lambda: newsgroups("bigram"),
    "20ng_bigram: largest component": lambda: largest_component(newsgroups("bigram")),
}

FAMILIES = ("plain", "skewed", "zeros", "near_symmetric", "blocks", "weak", "sharp")


def synthetic(family: str, seed: int, largest: int = 40) -> Array:
    """A table of a random shape, up to `largest` on a side, with no empty row or column."""
    rng = np.random.default_rng([seed, FAMILIES.index(family)])
    rows, columns = np.exp(rng.uniform(np.log(2), np.log(largest + 1), 2)).astype(int)
    table = rng.gamma(rng.choice([0.3, 1, 3]), size=(rows, columns))
    if family == "skewed":
        table *= np.outer(rng.lognormal(0, 2.5, rows), rng.lognormal(0, 2, columns))
    elif family == "zeros":
        table *= rng.random((rows, columns)) < rng.uniform(0.15, 0.6)
        table[np.arange(rows), rng.integers(columns, size=rows)] += 1
    elif family == "near_symmetric":
        circle = np.arange(rows)
        distance = np.minimum(circle, rows - circle)[(circle[:, None] - circle) % rows]
        table = np.exp(-((distance / rng.uniform(0.5, 1 + rows / 3)) ** rng.choice([0.5, 1, 2])))
        table *= rng.lognormal(0, 10 ** rng.uniform(-6, -1), table.shape)
    elif family == "blocks":
        count = rng.integers(2, 6)
        same = rng.integers(count, size=(rows, 1)) == rng.integers(count, size=columns)
        table *= np.where(same, 1, 10 ** rng.uniform(-3, -0.3))
    elif family == "weak":
        table = np.outer(rng.gamma(2, size=rows), rng.gamma(2, size=columns)) * table**10 ** rng.uniform(-3, -1)
    elif family == "sharp":
        table = table**4
    table = table[:, table.any(axis=0)]
    return table / table.sum()


def expander(seed: int = 0, nodes: int = 5000, degree: int = 4) -> sp.csr_array:
    """A random regular graph, without loops or double edges."""
    rng = np.random.default_rng(seed)
    while True:
        a, b = np.sort(rng.permutation(np.repeat(np.arange(nodes), degree)).reshape(2, -1), axis=0)
        if (a != b).all() and len(np.unique(a * nodes + b)) == len(a):
            return sp.csr_array((np.ones(2 * len(a)), (np.r_[a, b], np.r_[b, a])))


def hidden_community(
    seed: int = 0, rows: int = 1000, hidden: int = 50, mass: float = 0.003, inside: float = 0.77
) -> Array:
    """Ten broad blocks, and a light group in the last rows of which no single row stands out."""
    rng, block = np.random.default_rng(seed), np.arange(rows) % 10
    table = np.full((rows + hidden, rows + hidden), mass * (1 - inside) / (rows * hidden))
    table[:rows, :rows] = rng.multinomial(30, (0.25 + 7.5 * (block[:, None] == block)) / rows) / (30 * rows)
    table[rows:, rows:] = mass * inside * rng.dirichlet([20] * hidden**2).reshape(hidden, hidden)
    return table


def band(rows: int) -> sp.csr_array:
    return sp.diags_array([np.ones(rows - 1), np.ones(rows), np.ones(rows - 1)], offsets=[-1, 0, 1]).tocsr()


def scattered(seed: int, rows: int, columns: int, per_row: int) -> Array:
    """Counts in a few random cells of each row. The optima have many clusters of a few rows each."""
    rng = np.random.default_rng(seed)
    table = np.zeros((rows, columns))
    cells = np.repeat(np.arange(rows), per_row), rng.integers(columns, size=rows * per_row)
    np.add.at(table, cells, rng.geometric(0.5, rows * per_row))
    return table[:, table.any(axis=0)]


def topic_counts(rng: np.random.Generator, rows: int, columns: int, per_row: int, topics: int = 7) -> sp.csr_array:
    """Rows of unequal length, each drawn from two topics that favour different columns."""
    x = np.repeat(np.arange(rows), 2 + rng.geometric(1 / per_row, rows))
    topic = rng.integers(topics, size=(rows, 2))[x, (rng.random(len(x)) < 0.3).astype(int)]
    orders = rng.permuted(np.tile(np.arange(columns), (topics, 1)), axis=1)
    y = np.where(rng.random(len(x)) < 0.2, rng.integers(columns, size=len(x)), columns ** rng.random(len(x)) - 1)
    return sp.csr_array((np.ones(len(x)), (x, orders[topic, y.astype(int)])), shape=(rows, columns))
