"""What each doubling of the threads gives, up to the cores that there are."""

import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

import betastar as bs
import tables
from everyday import HELD_OUT
from timing import best_time, duration, print_table, times

from .curves import chosen
from .inputs import HAS_DATA, Input, random_encoder, table_of

# The names of a table and a call, and the call, which takes `threads`.
type Case = tuple[str, str, Callable[..., Any]]

TURNS = 3
BUILD, UPDATES, THRESHOLD = "`Joint`", "30 updates, K = 64", "`beta_star`"
SOLVE, CLUSTER, FRONTIER = "`solve` at 0.9 β*", "`cluster` into 12", "`frontier`, 30 points"
LARGE = {
    Input(1_000_000, 50): [BUILD, THRESHOLD, SOLVE],
    Input(200_000, 30): [UPDATES, THRESHOLD, SOLVE, CLUSTER],
    Input(2000, 5000): [UPDATES, THRESHOLD, SOLVE],
    Input(1_000_000, 100_000, per_row=20): [BUILD, THRESHOLD],
    Input(50_000, 20_000, "Zipf", per_row=30): [UPDATES, THRESHOLD, SOLVE],
}
SMALL = {
    Input(5, 4): [THRESHOLD],
    Input(64, 16): [UPDATES, FRONTIER],
    Input(200, 200): [BUILD, UPDATES, THRESHOLD, SOLVE, CLUSTER, FRONTIER],
    Input(2000, 20): [BUILD, UPDATES, THRESHOLD, SOLVE, CLUSTER],
}
NEWSGROUPS: dict[str, dict[str, Callable[..., Any]]] = {
    "word_by_group": {"`frontier`": bs.frontier},
    "doc_by_word": {
        "`solve` at β = 0.3": partial(bs.solve, beta=0.3),
        "`cluster` into 20": partial(bs.cluster, clusters=20),
    },
    "bigram": {"`solve` at β = 0.3": partial(bs.solve, beta=0.3)},
}


def threads(options: Namespace) -> None:
    most = bs.config()["threads"]
    counts = sorted({most, *(2**power for power in range(most.bit_length()))})
    header = ["Table", "Call", "One thread", *map(str, counts[1:])]
    for title, cases in GROUPS.items():
        rows = ((table, call, *_scaling(job, counts, options.budget)) for table, call, job in cases(options))
        print_table(f"Threads: {title}", "The time on one thread, and how many times faster more are.", header, rows)


def _scaling(job: Callable[..., Any], counts: list[int], budget: float) -> list[str]:
    """The counts take turns, so that a slow spell of the machine falls on no one of them. A long job gets one turn."""
    best, end = np.full(len(counts), np.inf), time.perf_counter() + 2 * budget
    each = budget / TURNS / len(counts)
    for _ in range(TURNS):
        best = np.minimum(best, [best_time(partial(job, threads=count), each, pause=0.01).seconds for count in counts])
        if time.perf_counter() > end:
            break
    return [duration(best[0]), *map(times, best[0] / best[1:])]


def _drawn(calls: dict[Input, list[str]], options: Namespace) -> Iterator[Case]:
    for spec, names in calls.items():
        table = table_of(spec.sized(options))
        joint = bs.Joint(table)
        for name in names:
            yield str(spec.sized(options)), name, _job(name, table, joint)


def _job(name: str, table: Any, joint: bs.Joint) -> Callable[..., Any]:
    if name == BUILD:
        return partial(_built, table, ThreadpoolController().select(user_api="openmp"))
    if name == THRESHOLD:
        return partial(bs.beta_star, joint)
    if name == CLUSTER:
        return partial(bs.cluster, joint, 12)
    if name == UPDATES:
        start = bs.blahut_arimoto(joint, 0.3, random_encoder(joint.shape[0], 64), 1)
        return partial(bs.blahut_arimoto, joint, 0.3, start, 30)
    critical = bs.beta_star(joint).value
    if name == SOLVE:
        return partial(bs.solve, joint, 0.9 * critical)
    return partial(bs.frontier, joint, np.linspace(0.1, 0.99, 30) * critical)


def _built(table: Any, openmp: ThreadpoolController, threads: int) -> bs.Joint:
    with openmp.limit(limits=threads):
        return bs.Joint(table)


def _text(options: Namespace) -> Iterator[Case]:
    for name, calls in NEWSGROUPS.items() if HAS_DATA and not options.quick else ():
        joint = bs.Joint(tables.newsgroups(name))
        for title, call in calls.items():
            yield "{}, {:,} × {:,}".format(name.replace("_", " "), *joint.shape), title, partial(call, joint)


def _everyday(options: Namespace) -> Iterator[Case]:
    for name, table in chosen(HELD_OUT, options):
        betas = np.linspace(0.05, 0.98, 40) * bs.beta_star(table).value
        yield "{}, {:,} × {:,}".format(name, *table.shape), "`frontier`, 40 points", partial(bs.frontier, table, betas)


def _many(options: Namespace) -> Iterator[Case]:
    for call, count, shape in (bs.beta_star, 5000, (6, 4)), (bs.beta_star, 500, (200, 20)), (bs.frontier, 64, (20, 8)):
        stack = np.random.default_rng(0).integers(1, 100, (4 if options.quick else count, *shape))
        title = "{:,} tables of {} × {}".format(*stack.shape)
        yield title, f"`map_tables` of `{call.__name__}`", partial(bs.map_tables, call, stack)


GROUPS: dict[str, Callable[[Namespace], Iterator[Case]]] = {
    "large tables": partial(_drawn, LARGE),
    "newsgroups": _text,
    "small tables": partial(_drawn, SMALL),
    "everyday frontiers": _everyday,
    "many tables": _many,
}
