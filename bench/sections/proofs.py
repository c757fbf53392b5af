"""How far `certify=True` reaches, and whether a far wider search ever passes its bound."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

import betastar as bs
import tables
from timing import best_time, duration, print_table

from .inputs import HAS_DATA


def proofs(options: Namespace) -> None:
    note = "The last column is the bound less the best ratio of 2,000 starts with another seed."
    header = ["Table", "Shape", "β*", "Time", "`upper − value`", "Above a wider search by"]
    print_table("Proofs of β*", note, header, (_row(*case) for case in _cases(options.quick)))


def _row(name: str, table: Any) -> tuple[object, ...]:
    seconds, found = best_time(partial(bs.beta_star, table, certify=True), 0.1, pause=0)
    wide = bs.beta_star(table, starts=2000, seed=1, certify=False)
    shape = f"{table.shape[0]:,} × {table.shape[1]:,}"
    gaps = (f"{found.upper - value:.1e}" for value in (found.value, wide.value))
    return name, shape, f"{found.value:.4f}", duration(seconds), *gaps


def _symmetric(letters: int, noise: float) -> tables.Array:
    return np.eye(letters) * (1 - noise) + noise / letters


def _cases(quick: bool) -> Iterator[tuple[str, Any]]:
    random = np.random.default_rng(2024)
    for shape in [(4, 5), (6, 6), (8, 8), (8, 10_000), (100, 8), (10, 10), (10, 1000), (100, 10), (12, 12)]:
        yield "random", random.random(shape) ** 3
    yield "three noisy bits", reduce(np.kron, [_symmetric(2, 0.3)] * 3)
    yield "symmetric, 5% noise", _symmetric(8, 0.05)
    if quick:
        return
    yield "symmetric, 5% noise", _symmetric(10, 0.05)
    yield "random", random.random((5000, 8)) ** 3
    if HAS_DATA:
        words = tables.newsgroups("word_by_group")
        yield "words × 8 groups", words[:, :8]
        yield "words × 10 groups", words[:, :10]
        digits = np.load(tables.data_folder() / "images/mnist_5k.npz")
        yield "ink by pixel × digit", digits["X"].reshape(len(digits["y"]), -1).T @ np.eye(10)[digits["y"].astype(int)]
    yield "random", random.random((20_000, 10)) ** 3
    yield "three erased bits", reduce(np.kron, [np.array([[1, 1, 0], [0, 1, 1]])] * 3)
