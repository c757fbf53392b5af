"""How often a default call ends short of the best value known, on the tables of `families`, and in what time."""

import json
import time
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import betastar as bs
import families
from timing import duration, print_table

BEST_KNOWN = Path("build/best_known.json")  # filled by wider searches, and raised by any call that does better
WIDER_SEEDS = (1, 2, 3)
WIDER_EFFORT = 30  # times the default's starts, for β*
TRACED = (0.97, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
BROAD = ("planted", "topics", "counts", "hidden_group", "words", "bigrams", "colours", "hierarchy")
GRAPHS = (
    *("regular_graph", "hub_graph", "small_world", "tree", "grid", "band", "weighted_graph", "parity_checks"),
    *("zipf_counts", "sparse_community", "nested_groups", "long_words", "graph_product", "nearest_neighbours"),
    *("uneven_band", "chain_of_clumps"),
)


class Trial(NamedTuple):
    """One call, tried on `draws` tables of each family."""

    call: str
    sizes: tuple[int, int]
    draws: int
    shares: tuple[float, ...] = ()  # of β*
    clusters: tuple[int | None, ...] = (None,)
    only: tuple[str, ...] = ()  # families
    alpha: float = 1.0

    @property
    def slight(self) -> float:
        """A shortfall above this is a miss, and one above ten times this is a clear miss."""
        return 1e-8 if self.call == "beta_star" else 1e-7


TRIALS = {
    "beta_star": Trial("beta_star", (8, 150), 8),
    "beta_star, larger": Trial("beta_star", (150, 1200), 2),
    "beta_star, large graphs": Trial("beta_star", (2000, 6000), 2, only=GRAPHS),
    "solve": Trial("solve", (10, 130), 3, (0.97, 0.8, 0.5, 0.2)),
    "solve, larger": Trial("solve", (400, 1000), 1, (0.9, 0.6), only=BROAD),
    "solve, rugged": Trial("solve", (100, 200), 6, (0.97, 0.9, 0.85, 0.8), only=("scattered", "regular_graph")),
    "capped solve": Trial("solve", (10, 130), 2, (0.4,), (3, 6)),
    "capped solve, larger": Trial("solve", (700, 1000), 1, (0.15,), (40,), only=("planted", "bigrams", "hidden_group")),
    "frontier": Trial("frontier", (10, 130), 3, TRACED),
    "frontier, rugged": Trial("frontier", (100, 200), 6, (0.97, 0.9, 0.85, 0.8), only=("scattered", "regular_graph")),
    "solve, α = 0": Trial("solve", (20, 200), 2, (0.6, 0.25), alpha=0),
    "cluster": Trial("solve", (20, 200), 2, (0,), (3, 8), alpha=0),
}


class Case(NamedTuple):
    name: str
    joint: bs.Joint


def cases(trial: Trial, held_out: bool, draws: int) -> Iterator[Case]:
    for family in families.FAMILIES | (families.WITNESS_FAMILIES if trial.call == "beta_star" else {}):
        if (trial.only and family not in trial.only) or (family in families.HELD_OUT_FAMILIES and not held_out):
            continue
        for number in range(draws):
            name = f"{family} {number} {trial.sizes[0]}-{trial.sizes[1]}{' held out' * held_out}"
            yield Case(name, bs.Joint(families.draw(family, number, trial.sizes, held_out)))


def attained(trial: Trial, case: Case, best: dict[str, float], seed: int = 0) -> dict[str, float]:
    """The values that a call attains, by the name of the problem. For β*, a seed other than 0 also has more starts."""
    name, joint = case
    options = {"seed": seed, "threads": 1}
    if trial.call == "beta_star":
        starts = WIDER_EFFORT * max(bs.beta_star(joint, certify=False).starts, 1) if seed else None
        return {name: bs.beta_star(joint, starts=starts, certify=False, **options).value}
    scale = best[f"{name}: scale"]
    if trial.call == "frontier":
        values = bs.frontier(joint, scale * np.array(trial.shares), **options).objective
        return {f"{name}: {share}": value for share, value in zip(trial.shares, values, strict=True)}
    return {
        f"{name}: {share}{f' with {limit}' if limit else ''}{' hard' * (trial.alpha == 0)}": bs.solve(
            joint, scale * share, clusters=limit, alpha=trial.alpha, **options
        ).objective
        for share in trial.shares
        for limit in trial.clusters
    }


def raise_best(best: dict[str, float], values: dict[str, float]) -> None:
    best.update({name: max(value, best.get(name, value)) for name, value in values.items()})


def measure(trial: Trial, chosen: Iterable[Case], best: dict[str, float]) -> tuple[dict[str, float], list[float]]:
    """The default call's values, and its CPU seconds on each table."""
    values, seconds = {}, []
    for case in chosen:
        # The βs are kept, so that they stay the same when a higher β* is found.
        if trial.shares and f"{case.name}: scale" not in best:
            best[f"{case.name}: scale"] = bs.beta_star(case.joint, threads=1).value
        if f"{case.name}: {trial.call} {trial.clusters} searched" not in best:
            for seed in WIDER_SEEDS[: 1 if trial.call == "beta_star" else None]:
                raise_best(best, attained(trial, case, best, seed))
            best[f"{case.name}: {trial.call} {trial.clusters} searched"] = 1
        start = time.process_time()
        values |= attained(trial, case, best)
        seconds.append(time.process_time() - start)
    raise_best(best, values)
    return values, seconds


def misses(options: Namespace) -> None:
    best = json.loads(BEST_KNOWN.read_text()) if BEST_KNOWN.exists() else {}
    results = {
        title: measure(trial, cases(trial, options.held_out, 1 if options.quick else trial.draws), best)
        for title, trial in TRIALS.items()
        if not options.quick or trial.sizes[1] < 200
    }
    BEST_KNOWN.parent.mkdir(exist_ok=True)
    BEST_KNOWN.write_text(json.dumps(best))

    def row(title: str) -> tuple[object, ...]:
        (values, seconds), slight = results[title], TRIALS[title].slight
        short = np.array([best[name] - value for name, value in values.items()])
        worst = f"{short.max():.0e}, {list(values)[short.argmax()].split()[0]}" if short.max() > slight else ""
        typical = duration(float(np.exp(np.log(seconds).mean())))
        return (
            title,
            f"{len(short):,}",
            (short > slight).sum(),
            (short > 10 * slight).sum(),
            worst,
            duration(sum(seconds)),
            typical,
        )

    print_table(
        "Misses" + " on the held-out tables" * options.held_out,
        "A miss is 1e-8 short in β*, or 1e-7 bits in an objective, and a clear miss ten times that. Times are CPU time "
        "on one thread.",
        ["Call", "Values", "Misses", "Clear misses", "Worst", "Time", "Geometric mean for a table"],
        map(row, results),
    )
