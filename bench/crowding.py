"""Times betastar as a guest: with more workers than cores, under Ctrl-C, and over many tables.

Usage: python bench/crowding.py [crowding] [interrupts] [tables]
"""

import argparse
import contextlib
import multiprocessing
import os
import signal
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

import betastar as bs

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
SPAWN = multiprocessing.get_context("spawn")
WATCHED_SECONDS = 2.0


def random_table(rows: int, columns: int, seed: int = 0) -> Any:
    return np.random.default_rng(seed).exponential(size=(rows, columns)) ** 2


def seconds(job: Callable[[], Any]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def crowding() -> Iterator[tuple[str, str]]:
    """The time of the same jobs with the default threads over that with one thread: the median of three pairs."""
    start = np.random.default_rng(0).dirichlet(np.ones(16), 2000)
    jobs = {
        "short updates, 2,000 × 40": partial(bs.blahut_arimoto, bs.Joint(random_table(2000, 40)), 0.03, start, 500),
        "β*, 3,000 × 200": partial(bs.beta_star, bs.Joint(random_table(3000, 200))),
        "frontier, 40 × 12": partial(bs.frontier, bs.Joint(random_table(40, 12))),
    }
    for workers in 2 * CORES, 4 * CORES:
        with ProcessPoolExecutor(workers, SPAWN) as pool:

            def everywhere(job: Callable[..., Any], threads: int | None, workers: int = workers) -> float:
                return seconds(
                    lambda: [f.result() for f in [pool.submit(job, threads=threads) for _ in range(workers)]]
                )

            for name, job in jobs.items():
                everywhere(job, 1)
                ratio = statistics.median(everywhere(job, None) / everywhere(job, 1) for _ in range(3))
                yield f"{workers} processes on {CORES} cores: {name}", f"{ratio:.2f}× the time on one thread each"


def longest_deafness(job: Callable[[], Any]) -> float:
    """The longest that a signal waits in the job's first seconds, or that the job then takes to stop."""
    heard = [time.perf_counter()]

    def hear(*_: Any) -> None:
        heard.append(time.perf_counter())
        if heard[-1] - heard[0] > WATCHED_SECONDS:
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, hear)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    with contextlib.suppress(KeyboardInterrupt), warnings.catch_warnings():
        warnings.simplefilter("ignore", bs.ConvergenceWarning)
        job()
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return float(np.diff([*heard, time.perf_counter()]).max())


def interrupts() -> Iterator[tuple[str, str]]:
    rng = np.random.default_rng(0)
    cells = random_table(200_000, 200)
    places = rng.integers(200_000, size=(2, 5_000_000))
    scattered = sp.csr_array((np.ones(places.shape[1]), tuple(places)))
    samples = rng.integers(1000, size=(2, 20_000_000))
    jobs: dict[str, Callable[[], Any]] = {"from_samples, 20,000,000 pairs": partial(bs.Joint.from_samples, *samples)}
    for size, table in ("200,000 × 200", cells), ("sparse 200,000 × 200,000", scattered):
        joint = bs.Joint(table)
        jobs |= {
            f"Joint, {size}": partial(bs.Joint, table),
            f"beta_star, {size}": partial(bs.beta_star, joint),
            f"solve, {size}": partial(bs.solve, joint, 0.005),
            f"frontier, {size}": partial(bs.frontier, joint),
            f"cluster, {size}": partial(bs.cluster, joint, 20),
        }
    jobs |= {
        "beta_star with a proof, 2,000 × 8": partial(bs.beta_star, random_table(2000, 8), certify=True),
        "capacity, 200,000 × 200": partial(bs.capacity, bs.Joint(cells)),
        "rate_distortion, 5,000 × 200": partial(bs.rate_distortion, None, cells[:5000]),
        "agglomerate, 5,000 × 200": partial(bs.agglomerate, cells[:5000]),
        "estimate_beta_star, 2,000 × 200": partial(bs.estimate_beta_star, cells[:2000].round()),
        "held_out_frontier, 2,000 × 200": partial(bs.held_out_frontier, cells[:2000].round()),
        "map_tables of frontiers, 2,000 × 200": partial(bs.map_tables, bs.frontier, np.split(cells, 100)),
    }
    for name, job in jobs.items():
        yield f"Ctrl-C in {name}", f"at most {1000 * longest_deafness(job):.0f} ms"


def tables() -> Iterator[tuple[str, str]]:
    with ProcessPoolExecutor(CORES, SPAWN) as pool:
        bs.map_tables(bs.beta_star, [np.eye(2)] * 100, executor=pool)
        for function, count, shape in (bs.beta_star, 2000, (5, 4)), (bs.frontier, 100, (20, 8)):
            many = [random_table(*shape, seed) for seed in range(count)]
            ways = {
                "loop": partial(list, map(function, many)),
                "threads": partial(bs.map_tables, function, many),
                "processes": partial(bs.map_tables, function, many, executor=pool),
            }
            times = ", ".join(f"{way} {seconds(job):.2f} s" for way, job in ways.items())
            yield f"{function.__name__} of {count:,} tables of {shape[0]} × {shape[1]}", times


def main() -> None:
    parts = {part.__name__: part for part in (crowding, interrupts, tables)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for part in parser.parse_args().parts:
        for name, figure in parts[part]():
            print(f"| {name} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
