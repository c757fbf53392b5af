"""Frontiers of everyday tables beside NumPy, and the cost of a target beside one solve."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import betastar as bs
import numpy_ib
from everyday import HELD_OUT, TUNED
from tables import Array
from timing import best_time, duration, print_table, times

from .inputs import HAS_DATA

Row = tuple[object, ...]


def chosen(makers: dict[str, Callable[[], Array]], options: Namespace) -> Iterator[tuple[str, Array]]:
    for name, make in makers.items():
        if HAS_DATA or ":" not in name:
            table = make()
            if table.size < 1000 or not options.quick:
                yield name, table


def everyday(options: Namespace) -> None:
    def rows(makers: dict[str, Callable[[], Array]]) -> Iterator[Row]:
        ratios = []
        for name, table in chosen(makers, options):
            betas = np.linspace(0.05, 0.98, 40) * bs.beta_star(table).value
            theirs = best_time(partial(_annealed, table, betas), options.budget / 4)
            ours = best_time(partial(_traced, table, betas), options.budget / 4)
            ratios.append(theirs.seconds / ours.seconds)
            lead = ours.result - theirs.result
            shortfalls = (f"{short:.0e}" if short > 0 else "0" for short in (lead.max(), -lead.min()))
            shape = "{:,} × {:,}".format(*table.shape)
            yield name, shape, duration(theirs.seconds), duration(ours.seconds), times(ratios[-1]), *shortfalls
        yield "**Geometric mean**", "", "", "", times(np.exp(np.log(ratios).mean())), "", ""

    note = "40 βs from 0.05 to 0.98 of β*, from the raw table. Shortfalls are in bits, at the worst β."
    header = ["Table", "Shape", "NumPy", "betastar", "Ratio", "NumPy is short by", "betastar is short by"]
    print_table("Everyday frontiers, held out from tuning", note, header, rows(HELD_OUT))
    print_table("Everyday frontiers, used in tuning", note, header, rows(TUNED))


def tall(options: Namespace) -> None:
    def rows() -> Iterator[Row]:
        for size in (300,) if options.quick else (1000, 10_000):
            table = np.random.default_rng(0).dirichlet([1] * 3, size)
            for tol in (None, 1e-5):
                seconds, curve = best_time(partial(bs.frontier, table, tol=tol), options.budget)
                most = max(point.clusters for point in curve[:-1])
                yield f"{size:,}", tol or "default", duration(seconds), len(curve), f"{most:,}", curve.converged

    header = ["Rows", "`tol`", "Time", "Points", "Most clusters", "Converged"]
    print_table("A continuum", "The adaptive frontier of random rows with three columns.", header, rows())


def _annealed(table: Array, betas: Array) -> Array:
    return numpy_ib.reverse_annealing(numpy_ib.Problem(table), betas)


def _traced(table: Array, betas: Array) -> Array:
    return bs.frontier(table, betas).objective[::-1]


def targets(options: Namespace) -> None:
    def seconds(joint: bs.Joint, **goal: float) -> float:
        return best_time(partial(bs.solve, joint, threads=1, **goal), options.budget / 50, pause=0).seconds

    def rows() -> Iterator[Row]:
        joints = [bs.Joint(table) for _, table in chosen(HELD_OUT, options)]
        for share in (0.8, 0.5, 0.2):
            ratios = []
            for joint in joints:
                found = bs.solve(joint, share * bs.beta_star(joint).value)
                goals = seconds(joint, rate=found.rate), seconds(joint, relevance=found.relevance)
                ratios.append(np.divide(goals, seconds(joint, beta=found.beta)))
            yield share, *map(times, np.exp(np.log(ratios).mean(axis=0))), times(np.max(ratios))

    note = "The time on one thread over that of a solve at the same β, as a geometric mean over the held-out tables."
    print_table("Targets", note, ["β / β*", "`rate=`", "`relevance=`", "Worst"], rows())
