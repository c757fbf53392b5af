"""Seeded families of tables on which a search can go wrong. Each function makes one of about `size` rows."""

import os
import zlib
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator
from scipy.spatial import KDTree

import tables
from tables import Array

Family = Callable[[Generator, int], Any]


def walk(sources: Any, targets: Any, nodes: int, lazy: float = 0.0) -> sp.csr_array:
    """Two steps in a row of the random walk on an undirected graph, which stays put with probability `lazy`."""
    edges = sp.csr_array((np.ones(len(sources)), (sources, targets)), shape=(nodes, nodes))
    edges = edges + edges.T
    return sp.csr_array((1 - lazy) * edges + lazy * sp.diags_array(edges.sum(axis=1)))


def regular_graph(rng: Generator, size: int) -> sp.csr_array:
    nodes, degree = size + size % 2, rng.integers(3, 7)
    sources, targets = rng.permutation(np.repeat(np.arange(nodes), degree)).reshape(2, -1)
    keep = sources != targets
    return walk(sources[keep], targets[keep], nodes, rng.choice([0, 0, 0.3]))


def hub_graph(rng: Generator, size: int) -> sp.csr_array:
    """Each node links to a few earlier ones, and most often to the first."""
    sources = np.repeat(np.arange(1, size), rng.integers(2, 5))
    return walk(sources, (sources * rng.random(len(sources)) ** 2).astype(int), size, rng.choice([0, 0.5]))


def small_world(rng: Generator, size: int) -> sp.csr_array:
    sources = np.repeat(np.arange(size), 3)
    steps = np.where(rng.random(3 * size) < 0.3, rng.integers(1, size, 3 * size), np.tile([1, 2, 3], size))
    return walk(sources, (sources + steps) % size, size)


def tree(rng: Generator, size: int) -> sp.csr_array:
    children = np.arange(1, size)
    return walk(children, rng.integers(children // 3, children), size, 0.5)


def grid(rng: Generator, size: int) -> sp.csr_array:
    height = max(2, int(np.sqrt(size) * rng.uniform(0.4, 1)))
    at = np.arange(height * (size // height)).reshape(height, -1)
    return walk(np.r_[at[:-1].ravel(), at[:, :-1].ravel()], np.r_[at[1:].ravel(), at[:, 1:].ravel()], at.size, 0.5)


def cycle(rng: Generator, size: int) -> sp.csr_array:
    nodes = np.arange(5 + size // 4)
    return walk(nodes, np.roll(nodes, 1), len(nodes), rng.uniform(0.3, 0.7))


def band(rng: Generator, size: int) -> sp.csr_array:
    offsets = range(-rng.integers(1, 4), rng.integers(2, 4))
    spread = rng.choice([0, 0.5])
    return sp.diags_array([rng.lognormal(0, spread, size - abs(k)) for k in offsets], offsets=offsets).tocsr()


def planted(rng: Generator, size: int) -> Array:
    """Counts from groups of unequal size."""
    block = rng.choice(8, size, p=rng.dirichlet([1] * 8))
    rates = 1 + rng.uniform(5, 40, 8)[block] * (block[:, None] == block)
    return rng.multinomial(rng.integers(8, 40), rates / rates.sum(axis=1, keepdims=True)).astype(float)


def hidden_group(rng: Generator, size: int) -> Array:
    """Broad blocks, and a light group in the last rows of which no single row stands out."""
    hidden, blocks, mass = max(3, size // 20), rng.integers(3, 13), 10 ** rng.uniform(-3, -2)
    inside, block = rng.uniform(0.7, 0.85), np.arange(size) % blocks
    rates = 0.25 + 0.75 * blocks * (block[:, None] == block)
    table = np.full((size + hidden, size + hidden), mass * (1 - inside) / (size * hidden))
    table[:size, :size] = rng.multinomial(30, rates / rates.sum(axis=1, keepdims=True)) / (30 * size)
    table[size:, size:] = mass * inside * rng.dirichlet([20] * hidden**2).reshape(hidden, hidden)
    return table


def product(rng: Generator, size: int) -> Array:
    """Independent pairs side by side."""
    sides = [rng.integers(2, 5)]
    while np.prod(sides) * 3 <= size:
        sides.append(rng.integers(2, 4))
    return reduce(np.kron, [rng.gamma(1, size=(side, side)) + 3 * np.eye(side) for side in sides])


def hierarchy(rng: Generator, size: int) -> Array:
    """Leaves of a binary tree, which are the more alike the later they part."""
    leaves = np.arange(size)
    levels = np.ceil(np.log2((leaves[:, None] ^ leaves) + 1))
    return rng.uniform(0.1, 0.5) ** levels * rng.lognormal(0, rng.choice([0.01, 0.5]), (size, size))


def markov_words(rng: Generator, size: int) -> Array:
    """The past of a hidden Markov chain against its future, as words of two letters."""
    states = rng.integers(3, 7)
    steps = rng.dirichlet([0.3] * 2 * states, states).reshape(states, 2, states).swapaxes(0, 1)
    past = np.linalg.matrix_power(steps.sum(axis=0), 500)[:1]
    future = np.ones((1, states))
    for _ in range(int(np.log2(size))):
        past = np.concatenate(past @ steps)
    for _ in range(rng.integers(2, 6)):
        future = np.concatenate(future @ steps.swapaxes(1, 2))
    return past @ future.T


def topics(rng: Generator, size: int) -> Array:
    count = rng.integers(3, 9)
    return rng.dirichlet([0.3] * count, size) @ rng.dirichlet([0.2] * rng.integers(8, 60), count)


def counts(rng: Generator, size: int) -> Array:
    rates = rng.lognormal(1, 1, (size, 1)) * rng.gamma(0.7, size=(size, rng.integers(4, 25)))
    return rng.poisson(rates) + rng.choice([0, 0.5])


def gaussian_grid(rng: Generator, size: int) -> Array:
    x, correlation = np.linspace(-4, 4, size)[:, None], rng.uniform(0.4, 0.9)
    return np.exp(-(x**2 - 2 * correlation * x * x.T + x.T**2) / (2 * (1 - correlation**2)))


def blurred_points(rng: Generator, size: int) -> Array:
    """Points in space, each mistaken for those near it. A peak often lies just beside the trivial encoder."""
    points = 4 * rng.random((size, rng.integers(1, 5)))
    similarity = np.exp(-((points[:, None] - points) ** 2).sum(axis=2) / rng.uniform(0.15, 1.5)) + 1e-200
    return rng.gamma(rng.uniform(0.5, 4), size=(size, 1)) * similarity / similarity.sum(axis=1, keepdims=True)


def light_rows(rng: Generator, size: int) -> Array:
    """Rows and columns whose masses span many powers of ten."""
    shape = min(size, 100), rng.integers(3, 12)
    masses = 0.1 ** rng.uniform(0, rng.choice([6, 15, 40]), (shape[0], 1))
    return rng.gamma(0.7, size=shape) * masses * 0.1 ** rng.uniform(0, rng.choice([1, 8, 20]), shape[1])


def noisy_symbols(rng: Generator, size: int) -> Array:
    """Received values against the symbols sent."""
    symbols = rng.uniform(-3, 3, rng.integers(3, 9))
    return np.exp(-((np.linspace(-4, 4, size)[:, None] - symbols) ** 2) / (2 * rng.uniform(0.4, 1) ** 2))


def tall(rng: Generator, size: int) -> Array:
    return rng.dirichlet([1] * rng.integers(3, 6), 3 * size)


def symmetric_channel(rng: Generator, size: int) -> Array:
    return np.eye(size) + rng.uniform(0.3, 3) / size


def near_duplicates(rng: Generator, size: int) -> Array:
    rows = np.repeat(rng.dirichlet([0.5] * 8, max(3, size // 6)), 6, axis=0)
    return rows * (1 + 10 ** rng.uniform(-8, -2) * rng.random(rows.shape))


def scattered(rng: Generator, size: int) -> Array:
    return tables.scattered(int(rng.integers(2**31)), size, 2 * size // 3, int(rng.integers(4, 7)))


def synthetic(family: str, rng: Generator, size: int) -> Array:
    return tables.synthetic(family, int(rng.integers(2**31)), min(size, 200))


def weighted_graph(rng: Generator, size: int) -> sp.csr_array:
    sources, targets = rng.permutation(np.repeat(np.arange(2 * (size // 2)), rng.integers(3, 9))).reshape(2, -1)
    weights = rng.lognormal(0, rng.choice([0.01, 0.1, 0.5]), len(sources))
    edges = sp.csr_array((weights, (sources, targets)), shape=(size, size))
    return edges + edges.T


def smoothed_graph(rng: Generator, size: int) -> Array:
    """A random graph with a little added to every cell, which leaves it no zeros."""
    edges = regular_graph(rng, min(size, 1200)).toarray()
    return edges + 10 ** rng.uniform(-6, -1.3) * edges.mean()


def parity_checks(rng: Generator, size: int) -> sp.csr_array:
    """Equally many cells in each row and in each column, at random."""
    per_row, per_column = rng.integers(3, 9), rng.integers(2, 9)
    cells = np.arange(size * per_row)
    return sp.csr_array((np.ones(len(cells)), (cells // per_row, rng.permutation(cells) // per_column)))


def zipf_counts(rng: Generator, size: int) -> sp.csr_array:
    """Rows of unequal length, with a few very common columns."""
    rows = np.repeat(np.arange(size), 4 + rng.geometric(0.2, size))
    columns = (size * rng.uniform(0.1, 0.6) * rng.random(len(rows)) ** rng.uniform(1, 3)).astype(int)
    return sp.csr_array((np.ones(len(rows)), (rows, columns)))


def sparse_community(rng: Generator, size: int) -> sp.csr_array:
    """A random regular graph in which one set of nodes keeps most of its links to itself."""
    degree, members = 2 * rng.integers(3, 12), max(4, int((size / 4) ** rng.uniform(0.4, 1)))
    ends = np.repeat(np.arange(size), degree)
    inside = (ends < members) & (np.arange(len(ends)) % degree < 2 * round(degree * rng.uniform(0.35, 0.47)))
    sources, targets = np.hstack([rng.permutation(ends[part]).reshape(2, -1) for part in (inside, ~inside)])
    return walk(sources, targets, size)


def buried_group(rng: Generator, size: int) -> Array:
    """A light group whose correlation is below dozens of others, which belong to a blurred circle or to blocks."""
    size = min(size, 900)
    hidden, at = max(3, int(size * rng.uniform(0.005, 0.06))), np.arange(size)
    apart = np.abs(at[:, None] - at) / size
    near = [np.minimum(apart, 1 - apart) < 0.02, at[:, None] % 16 == at % 16][rng.integers(2)]
    kept, mass = rng.uniform(0.6, 0.85), 10 ** rng.uniform(-5, -2.5)
    inside = kept * rng.uniform(0.88, 1)
    table = np.full((size + hidden, size + hidden), mass * (1 - inside) / (size * hidden))
    table[:size, :size] = rng.multinomial(40, kept * near / near.sum(axis=1, keepdims=True) + (1 - kept) / size)
    table[:size, :size] /= 40 * size
    table[size:, size:] = mass * inside * rng.dirichlet([20] * hidden**2).reshape(hidden, hidden)
    return table


def nested_groups(rng: Generator, size: int) -> sp.csr_array:
    """Counts whose column is near the row in a binary tree, at a level drawn anew for each."""
    rows = np.repeat(np.arange(size), rng.integers(8, 40))
    levels = np.minimum(rng.integers(1, 4) + rng.geometric(rng.uniform(0.1, 0.5), len(rows)), int(np.log2(size)) + 1)
    return sp.csr_array((np.ones(len(rows)), (rows, (rows ^ rng.integers(2**levels)) % size)))


def long_words(rng: Generator, size: int) -> sp.csr_array:
    """A long word of a two-letter Markov chain against the word a few letters on, which overlaps it."""
    count = 2 ** int(np.log2(size))
    words, ones = np.arange(count), rng.beta(*[rng.choice([2, 8, 40])] * 2, min(count, 2 ** rng.integers(1, 12)))
    chances = np.c_[1 - ones, ones][words % len(ones)].ravel()
    step = sp.csr_array((chances, (np.repeat(words, 2), np.arange(2 * count) % count)))
    masses = reduce(lambda masses, _: masses @ step, range(100), np.ones(count))
    return sp.csr_array(reduce(lambda table, _: table @ step, range(rng.integers(1, 4)), sp.diags_array(masses)))


def graph_product(rng: Generator, size: int) -> sp.csr_array:
    side = rng.integers(2, 5)
    return sp.kron(weighted_graph(rng, max(8, size // side)), rng.gamma(1, size=(side, side)) + np.eye(side), "csr")


def nearest_neighbours(rng: Generator, size: int) -> sp.csr_array:
    """Points in one to four dimensions, linked to those nearest. The walk mixes slowly."""
    points, count = rng.random((size, rng.integers(1, 5))), min(rng.integers(4, 14), size - 1)
    return walk(np.repeat(np.arange(size), count), KDTree(points).query(points, count)[1].ravel(), size)


def uneven_band(rng: Generator, size: int) -> sp.csr_array:
    """A band whose rows' masses wander over many powers of ten."""
    masses = np.exp(rng.normal(size=size).cumsum() * rng.choice([1, 3, 8]) / np.sqrt(size))
    return sp.csr_array(sp.diags_array(masses) @ band(rng, size))


def chain_of_clumps(rng: Generator, size: int) -> sp.csr_array:
    """Random graphs in a row, each joined to the next by a few links."""
    nodes = np.repeat(np.arange(size), 4)
    clump = rng.integers(4, max(5, size // 4))
    partners = (nodes // clump + (rng.random(len(nodes)) < 0.03)) * clump + rng.integers(clump, size=len(nodes))
    return walk(np.r_[nodes, 1:size], np.r_[np.minimum(partners, size - 1), : size - 1], size)


_colour = cache(tables.colour)
_newsgroups = cache(tables.newsgroups)


def colours(rng: Generator, size: int) -> Array:
    chips = rng.permutation(330)[:size]
    return _colour()[np.ix_(chips, chips)]


def words(rng: Generator, size: int) -> sp.csr_array:
    """Some of the commoner words against the newsgroups."""
    table = _newsgroups("word_by_group")
    return table[rng.choice(np.argsort(-table.sum(axis=1), kind="stable")[:5000], size, replace=False)]


def bigrams(rng: Generator, size: int) -> sp.csr_array:
    table = _newsgroups("bigram")
    common = np.argsort(-table.sum(axis=1), kind="stable")[: 3 * size]
    return table[rng.choice(common, size, replace=False)][:, rng.choice(common, size, replace=False)]


FAMILIES: dict[str, Family] = {name: partial(synthetic, name) for name in tables.FAMILIES} | {
    family.__name__: family
    for family in (
        *(regular_graph, hub_graph, small_world, tree, grid, cycle, band, planted, hidden_group, product, hierarchy),
        *(markov_words, topics, counts, gaussian_grid, noisy_symbols, tall, symmetric_channel, near_duplicates),
        *(blurred_points, light_rows, scattered, *((colours, words, bigrams) if "BETASTAR_DATA" in os.environ else ())),
    )
}
# These are hard for β*: the best witness is one of thousands, or hidden, or at the end of a long ascent.
WITNESS_FAMILIES: dict[str, Family] = {
    family.__name__: family
    for family in (
        *(weighted_graph, smoothed_graph, parity_checks, zipf_counts, sparse_community, buried_group, nested_groups),
        *(long_words, graph_product, nearest_neighbours, uneven_band, chain_of_clumps),
    )
}
# No constant is tuned on the held-out draws, and none of the search at one β on these families.
HELD_OUT_FAMILIES = ("small_world", "noisy_symbols", "hierarchy", "bigrams")


def draw(family: str, number: int, sizes: tuple[int, int], held_out: bool = False) -> Any:
    """The largest connected part of a family's table, since β* of a disconnected one needs no search."""
    rng = np.random.default_rng([zlib.crc32(family.encode()), number, *sizes, held_out])
    table = (FAMILIES | WITNESS_FAMILIES)[family](rng, int(np.exp(rng.uniform(*np.log(sizes)))))
    part = tables.largest_component(sp.csr_array(table))
    return part if sp.issparse(table) else part.toarray()
