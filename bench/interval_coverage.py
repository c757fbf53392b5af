"""How `estimate_beta_star` does on draws from known populations. Prints the tables of docs/benchmarks/estimation.md.

python bench/interval_coverage.py [--draws 100] [main] [shapes] [series] [thin]
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import betastar as bs

Array = NDArray[np.float64]
# A table with the population's β*, and a draw.
Family = tuple[Array, Callable[[np.random.Generator], bs.Joint]]


def blocks() -> Array:
    same = (np.arange(50)[:, None] < 25) == (np.arange(10) < 5)
    return np.where(same, 0.8, 0.2)


def zipf() -> Array:
    """Rows and columns fall off as 1/rank, and each row favours one column."""
    rows, columns = np.arange(50)[:, None], np.arange(10)
    channel = np.where(rows % 10 == columns, 6.0, 1.0) / (1 + columns)
    return channel / channel.sum(axis=1, keepdims=True) / (1 + rows)


def rare_sharp_class() -> Array:
    """One row with 1% of the mass goes nine times in ten to a column that the others seldom reach."""
    table = np.tile(np.r_[0.01, np.full(9, 0.11)], (50, 1)) * 0.99 / 49
    table[0] = 0.01 * np.r_[0.9, np.full(9, 0.1 / 9)]
    return table


MAIN = {
    "independent": np.ones((50, 10)),
    "two blocks": blocks(),
    "Zipf": zipf(),
    "rare sharp class": rare_sharp_class(),
}
SHAPES = {
    "2×2": np.array([[7.0, 1.0], [2.0, 5.0]]),
    "2×2, independent": np.outer([1.0, 3.0], [2.0, 1.0]),
    "12×4, Y = f(X)": np.kron(np.eye(4), np.arange(1.0, 4.0)[:, None]),
    "20×20, noisy copy": 30 * np.eye(20) + 1,
    "300×2": np.linspace([1.0, 6.0], [6.0, 1.0], 300),
}


class Summary(NamedTuple):
    """Shares of draws, and medians over them."""

    truth: float
    covered: float
    rejected: float
    error: float
    plug_in_error: float
    low: float
    high: float
    width: float

    def __str__(self) -> str:
        return (
            f"{self.truth:.3f} | {self.covered:.1%} | {self.rejected:.1%} | {self.error:.3f} | "
            f"{self.plug_in_error:.3f} | {self.low:.3f} to {self.high:.3f} | {self.width:.3f}"
        )


def summarise(population: Array, draw: Callable[[np.random.Generator], Any], draws: int, **options: Any) -> Summary:
    truth = round(bs.beta_star(population).value, 12)
    found = [
        bs.estimate_beta_star(draw(np.random.default_rng([2024, seed])), seed=seed, threads=1, **options)
        for seed in range(draws)
    ]
    value, low, high, plug_in, p_value = np.array([(e.value, e.low, e.high, e.plug_in, e.p_value) for e in found]).T
    medians = np.median([abs(value - truth), abs(plug_in - truth), low, high, high - low], axis=1)
    return Summary(truth, np.mean((low <= truth) & (truth <= high)), np.mean(p_value <= 0.05), *medians)


def of_counts(population: Array, per_cell: int, draws: int, **options: Any) -> Summary:
    shares = population.ravel() / population.sum()
    size = per_cell * population.size
    return summarise(population, lambda rng: rng.multinomial(size, shares).reshape(population.shape), draws, **options)


def sticky_bits(rng: np.random.Generator, steps: int, flip: float) -> NDArray[np.int64]:
    return (rng.integers(2) + np.cumsum(rng.random(steps) < flip)) % 2


def two_independent_series(rng: np.random.Generator) -> bs.Joint:
    return bs.Joint.from_series(sticky_bits(rng, 2000, 0.05), target=sticky_bits(rng, 2000, 0.05))


def lagged_bits(flip: float, lag: int) -> Array:
    """One bit of a sticky series against the bit that follows it after `lag` more."""
    return np.linalg.matrix_power(np.array([[1 - flip, flip], [flip, 1 - flip]]), lag + 1)


SERIES: dict[str, Family] = {
    "two independent sticky series": (np.ones((2, 2)), two_independent_series),
    "coin flips, 4 against the next 4": (
        np.ones((2, 2)),
        lambda rng: bs.Joint.from_series(rng.integers(2, size=2000), 4, 4),
    ),
    "sticky, 3 against the next 3": (
        lagged_bits(0.1, 0),
        lambda rng: bs.Joint.from_series(sticky_bits(rng, 2000, 0.1), 3, 3),
    ),
    "sticky, 1 against 1 at lag 9": (
        lagged_bits(0.03, 9),
        lambda rng: bs.Joint.from_series(sticky_bits(rng, 2000, 0.03), 1, 1, lag=9),
    ),
}


def pairs_of(p_x: Array, channel: Array, samples: int) -> Family:
    """Independent pairs from a table with too many rows to fill."""

    def draw(rng: np.random.Generator) -> bs.Joint:
        x = rng.choice(len(p_x), samples, p=p_x / p_x.sum())
        y = (rng.random((samples, 1)) > channel[x].cumsum(axis=1)[:, :-1]).sum(axis=1)
        return bs.Joint.from_samples(x, y)

    return p_x[:, None] * channel, draw


def common_and_rare(rows: int, samples: int) -> Family:
    """One row has half of the mass, and all the others are alike."""
    return pairs_of(np.r_[rows, np.ones(rows)], np.array([[0.95, 0.05]] + [[0.5, 0.5]] * rows), samples)


def zipf_rows(channel: Array, samples: int) -> Family:
    return pairs_of(1 / np.arange(1, len(channel) + 1), channel, samples)


def spikes(rng: np.random.Generator, steps: int) -> NDArray[np.int64]:
    """A neuron that drifts between a quiet and an active state, and cannot fire twice in a row."""
    train = rng.random(steps) < np.where(sticky_bits(rng, steps, 0.01), 0.6, 0.02)
    for step in np.flatnonzero(train[1:]):
        train[step + 1] = not train[step]
    return train.astype(np.int64)


def spike_words(past: int, future: int) -> Array:
    """The exact table of that neuron's words, from its four states: quiet or active, and rested or just fired."""
    drift = lagged_bits(0.01, 0)
    fires = np.kron(drift * [0.02, 0.6], [[0, 1], [0, 0]])
    moves = np.kron(drift, [[1, 0], [1, 0]]) - np.kron(drift * [0.02, 0.6], [[1, 0], [0, 0]]), fires
    before, after = np.linalg.matrix_power(sum(moves), 10_000)[:1], np.ones((4, 1))
    for _ in range(past):
        before = np.vstack([before @ move for move in moves])
        before = before[before.any(axis=1)]
    for _ in range(future):
        after = np.hstack([move @ after for move in moves])
    return before @ after


def neuron(steps: int, past: int, future: int) -> Family:
    return spike_words(past, future), lambda rng: bs.Joint.from_series(spikes(rng, steps), past, future)


def sticky_words(past: int, future: int, steps: int) -> Family:
    return lagged_bits(0.1, 0), lambda rng: bs.Joint.from_series(sticky_bits(rng, steps, 0.1), past, future)


def _rows(count: int, columns: int, concentration: float) -> Array:
    return np.random.default_rng(0).dirichlet([concentration] * columns, count)


# Most rows of these are seen once or never. For each: the samples, and how to make the family with that many.
THIN: dict[str, tuple[int, Callable[[int], Family]]] = {
    "one common row, 20,000 rare": (20_000, partial(common_and_rare, 20_000)),
    "one common row, 1,000 rare": (3000, partial(common_and_rare, 1000)),
    "one common row, 200,000 rare": (2000, partial(common_and_rare, 200_000)),
    "Zipf, 50,000 random rows × 5": (3000, lambda size: zipf_rows(_rows(50_000, 5, 3), size)),
    "Zipf, 50,000 rows of two kinds": (
        3000,
        lambda size: zipf_rows(np.tile([[0.8, 0.2], [0.2, 0.8]], (25_000, 1)), size),
    ),
    "Zipf, 50,000 independent rows": (3000, lambda size: zipf_rows(np.full((50_000, 3), 1 / 3), size)),
    "10,000 even rows of two kinds": (
        3000,
        lambda size: pairs_of(np.ones(10_000), np.tile([[0.9, 0.1], [0.1, 0.9]], (5000, 1)), size),
    ),
    "neuron, 24 against 4": (50_000, lambda size: neuron(size, 24, 4)),
    "neuron, 20 against 2": (5000, lambda size: neuron(size, 20, 2)),
    "sticky, 30 against 3": (3000, partial(sticky_words, 30, 3)),
    "sticky, 12 against 12": (3000, partial(sticky_words, 12, 12)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=["main", "shapes", "series", "thin"])
    parser.add_argument("--draws", type=int, default=100)
    arguments = parser.parse_args()
    for group in arguments.groups:
        print("\n| Population | Samples | β* | Covered | p ≤ 0.05 | Error | Plug-in error | Interval | Width |")
        print("|---" * 9 + "|")
        if group == "series":
            for name, (population, draw) in SERIES.items():
                print(f"| {name} | 2,000 | {summarise(population, draw, arguments.draws)} |", flush=True)
            continue
        if group == "thin":
            for name, (size, family) in THIN.items():
                print(f"| {name} | {size:,} | {summarise(*family(size), arguments.draws)} |", flush=True)
            continue
        populations, sizes = {"main": (MAIN, (1, 4, 40)), "shapes": (SHAPES, (4, 40))}[group]
        for name, population in populations.items():
            for per_cell in sizes:
                summary = of_counts(population, per_cell, arguments.draws)
                print(f"| {name} | {per_cell * population.size:,} | {summary} |", flush=True)


if __name__ == "__main__":
    main()
