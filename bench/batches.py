"""Times many small problems in one call, beside a loop over them.

Usage: python bench/batches.py [tables] [scores]. The colour model needs BETASTAR_DATA.
"""

import csv
import gzip
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import betastar as bs
from tables import colour
from timing import best_time, duration, print_table, times

Row = tuple[object, ...]


def _row(one: Callable[[Any], Any], many: Callable[[Any], Any], inputs: Sequence[Any], looped: int) -> Row:
    """The loop takes an evenly spaced part of the inputs."""
    some = inputs[:: max(1, len(inputs) // looped)]
    loop = best_time(lambda: [one(item) for item in some], 0.3, pause=0).seconds / len(some)
    together = best_time(lambda: many(inputs), 0.3, pause=0).seconds / len(inputs)
    return f"{len(inputs):,}", duration(loop), duration(together), times(loop / together)


def tables() -> Iterator[Row]:
    calls = {
        "`beta_star`": bs.beta_star,
        "`beta_star`, `certify=False`": partial(bs.beta_star, certify=False),
        "`solve`, β = 0.05": partial(bs.solve, beta=0.05),
    }
    for shape in (20_000, 6, 4), (20_000, 2, 2), (2000, 20, 10):
        stack = np.random.default_rng(0).integers(1, 100, shape)
        for name, call in calls.items():
            yield f"{shape[1]} × {shape[2]}, {name}", *_row(call, partial(bs.map_tables, call), stack, 1000)
    rng = np.random.default_rng(0)
    unlike = [rng.integers(1, 100, (rng.integers(2, 11), rng.integers(2, 7))) for _ in range(10_000)]
    for form, listed in ("arrays", unlike), ("nested lists", [table.tolist() for table in unlike]):
        for name, call in calls.items():
            yield f"{form} up to 10 × 6, {name}", *_row(call, partial(bs.map_tables, call), listed, 1000)


def scores() -> Iterator[Row]:
    meanings = np.arange(9)
    likeness = np.exp(-((meanings[:, None] - meanings) ** 2) / 2)
    joint = bs.Joint.from_channel(1 / (1 + meanings), likeness / likeness.sum(axis=1, keepdims=True))
    lexicons = np.random.default_rng(0).integers(4, size=(5000, 9))
    for alpha, count in (1, 100), (1, 5000), (0, 100), (0, 5000):
        curve = bs.frontier(joint, alpha=alpha)
        yield f"nine meanings, α = {alpha}", *_row(curve.score, curve.score_all, lexicons[:count], 100)
    if folder := os.environ.get("BETASTAR_DATA"):
        curve, languages = bs.frontier(colour()), _languages(Path(folder))
        shifted = [np.roll(language, shift, axis=0) for shift in range(10) for language in languages]
        for name, encoders in ("languages", languages), ("languages and their shifts", shifted):
            yield f"colour model, {name}", *_row(curve.score, curve.score_all, encoders, 20)


def _languages(folder: Path) -> list[np.ndarray]:
    answers: dict[str, list[tuple[int, str, float]]] = {}
    with gzip.open(folder / "colour/naming_counts.csv.gz", "rt") as file:
        for row in csv.DictReader(file):
            answers.setdefault(row["lang"], []).append((int(row["chip"]), row["term"], float(row["count"])))
    return [np.asarray(bs.Joint.from_samples(*zip(*one, strict=True))) for one in answers.values()]


if __name__ == "__main__":
    for part in tables, scores:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            header = ["Problem", "Count", "In a loop", "In one call", "Ratio"]
            print_table(f"Many {part.__name__}", "Times are for each one.", header, part())
