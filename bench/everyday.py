"""Ordinary dense tables from 5 × 5 to 1,000 × 300, for timing frontiers. No constant is tuned on `HELD_OUT`."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from numpy.random import default_rng

import families
import tables
from tables import Array


def commonest(table: Array | sp.csr_array, rows: int, columns: int) -> Array:
    """The heaviest rows and columns, less any that are then empty."""
    table = table[:, np.argsort(-table.sum(axis=0), kind="stable")[:columns]]
    table = table[np.argsort(-table.sum(axis=1), kind="stable")[:rows]]
    table = table.toarray() if sp.issparse(table) else table
    return table[table.any(axis=1)][:, table.any(axis=0)]


def first_five() -> dict[str, Array]:
    rng, x = default_rng(1), np.linspace(-4, 4, 120)[:, None]
    return {
        "gamma": rng.gamma(0.5, size=(100, 30)),
        "topics": rng.dirichlet([0.3] * 6, 200) @ rng.dirichlet([0.2] * 150, 6),
        "Gaussian grid": np.exp(-(x**2 - 1.6 * x * x.T + x.T**2) / 0.72),
        "counts": rng.poisson(rng.lognormal(1, 1, (300, 1)) * rng.gamma(0.7, size=(300, 20))) + 0.5,
        "small": rng.gamma(2, size=(10, 8)) + 6 * np.eye(10, 8),
    }


def documents(seed: int, rows: int, words: int, topics: int, length: int) -> Array:
    """Word counts of documents that each mix a few topics."""
    rng = default_rng(seed)
    rates = rng.dirichlet([0.1] * topics, rows) @ rng.dirichlet([0.3] * words, topics)
    return commonest(rng.multinomial(length, rates).astype(float), rows, words)


def confusions(seed: int, classes: int) -> Array:
    """A classifier's confusion matrix."""
    rng = default_rng(seed)
    points = rng.normal(size=(classes, 4))
    return 1.0 + rng.poisson(200 * np.exp(-((points[:, None] - points) ** 2).sum(axis=2)))


def ratings(seed: int, items: int) -> Array:
    """Items against the number of stars that they were given."""
    rng = default_rng(seed)
    liking = np.exp(-((np.arange(1, 6) - rng.normal(3.4, 0.8, (items, 1))) ** 2) / 2.5)
    return 0.5 + rng.poisson(rng.lognormal(3, 1, (items, 1)) * liking)


def spike_counts(seed: int, stimuli: int) -> Array:
    """Stimuli against the spikes that two tuned neurons fire, up to six each, in 400 trials."""
    rng = default_rng(seed)
    rates = 0.2 + 4 * np.exp(2 * (np.cos(np.linspace(0, 2 * np.pi, stimuli, endpoint=False)[:, None] - [0, 2]) - 1))
    spikes = rng.poisson(rates, (400, stimuli, 2)).clip(max=6) @ [7, 1]
    return commonest(np.array([np.bincount(trials, minlength=49) for trials in spikes.T], dtype=float), stimuli, 49)


def journeys(seed: int, towns: int) -> Array:
    """Trips between towns, by the gravity model."""
    rng = default_rng(seed)
    places, sizes = rng.random((towns, 2)), rng.lognormal(0, 1, towns)
    return 1.0 * rng.poisson(np.outer(sizes, sizes) / (0.01 + ((places[:, None] - places) ** 2).sum(axis=2)))


def pixels() -> Array:
    """The brightest pixels against the digits, by their ink."""
    with np.load(tables.data_folder() / "images/mnist_5k.npz") as images:
        return commonest(images["X"].T @ np.eye(10)[images["y"]], 400, 10)


def drawn(family: str, seed: int, size: int) -> Callable[[], Array]:
    return lambda: families.FAMILIES[family](default_rng(seed), size)


def crossed(name: str, x: str, y: str) -> Callable[[], Array]:
    return lambda: tables.cross_tabulation(name, x.split(), y)


# The names of real tables start with the name of their source, and a colon.
TUNED: dict[str, Callable[[], Array]] = {name: lambda name=name: first_five()[name] for name in first_five()} | {
    "noisy symbols": drawn("noisy_symbols", 1, 200),
    "Markov words": drawn("markov_words", 1, 128),
    "documents": lambda: documents(1, 400, 120, 8, 300),
    "Glass: mobility": lambda: tables.small_table("glass_mobility"),
    "mushrooms: gill colour × habitat": crossed("mushroom", "gill-color", "habitat"),
    "flights: destination × carrier": crossed("flights", "dest", "carrier"),
    "newsgroups: words × groups": lambda: commonest(tables.newsgroups("word_by_group"), 500, 20),
}
HELD_OUT: dict[str, Callable[[], Array]] = {
    "uniform": lambda: default_rng(2).random((20, 20)),
    "Dirichlet": lambda: default_rng(2).dirichlet([1] * 10, 250),
    "confusions": lambda: confusions(2, 40),
    "ratings": lambda: ratings(2, 500),
    "planted groups": drawn("planted", 2, 80),
    "blurred points": drawn("blurred_points", 2, 150),
    "long documents": lambda: documents(2, 1000, 300, 12, 2000),
    "spike counts": lambda: spike_counts(2, 72),
    "journeys": lambda: journeys(2, 60),
    "flights: carrier and origin × destination": crossed("flights", "carrier origin", "dest"),
    "mushrooms: stalk colours × cap colour": crossed(
        "mushroom", "stalk-color-above-ring stalk-color-below-ring", "cap-color"
    ),
    "Hauser: mobility": lambda: tables.small_table("hauser_mobility"),
    "mushrooms: odour and cap colour × spores": crossed("mushroom", "odor cap-color", "spore-print-color"),
    "nursery: four attributes × class": crossed("nursery", "parents has_nurs social health", "class"),
    "MNIST: pixels × digits": pixels,
    "newsgroups: bigrams": lambda: commonest(tables.newsgroups("bigram"), 200, 100),
}
