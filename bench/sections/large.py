"""Optima with thousands of clusters: objectives beside the best known, gaps beside longer runs, and whole frontiers."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import numpy as np

import betastar as bs
import numpy_ib
import tables
from timing import best_time, duration, print_table

from .inputs import HAS_DATA, random_encoder

Row = tuple[object, ...]

NAMES = ["20ng_word_by_group", "20ng_doc_by_word", "20ng_bigram"]
UPDATES = 10  # that NumPy is timed for
TIGHTER = 10  # the longer run's tolerance


def _names(options: Namespace) -> list[str]:
    return NAMES[: 1 if options.quick else None] if HAS_DATA else []


def _title(name: str) -> str:
    return name.removeprefix("20ng_").replace("_", " ")


def large(options: Namespace) -> None:
    limit = 0.2 if options.quick else options.limit

    def rows() -> Iterator[Row]:
        for name in _names(options):
            joint = bs.Joint(tables.REAL[name]())
            for text, known in tables.reference()["objective_bits_by_beta_with_many_clusters"][name].items():
                beta = float(text)
                seconds, found = best_time(partial(bs.solve, joint, beta, time_limit=limit), 0)
                other = bs.solve(joint, beta, seed=1, time_limit=limit)
                longer = bs.solve(joint, beta, init=found, tol=found.tol / TIGHTER, seed=2, time_limit=limit)
                figures = known, found.objective, other.objective, longer.objective
                yield (
                    *(_title(name), beta, duration(seconds), f"{found.clusters:,}"),
                    *(f"{value:.5f}" for value in figures),
                    f"{found.gap:.1e}",
                )

    print_table(
        "Single optima",
        f"Objectives are in bits. The longer run goes on from the answer, with a tolerance {TIGHTER} times tighter.",
        ["Table", "β", "Time", "Clusters", "NumPy prototype", "betastar", "Another seed", "Longer run", "`gap`"],
        rows(),
    )


def newsgroups(options: Namespace) -> None:
    limit = 0.2 if options.quick else options.limit

    def rows() -> Iterator[Row]:
        for name in _names(options):
            table = tables.REAL[name]()
            used = table[table.sum(axis=1) > 0][:, table.sum(axis=0) > 0]
            problem, encoder = numpy_ib.Problem(used), random_encoder(used.shape[0], 64)
            update = best_time(partial(numpy_ib.iterate, problem, 0.3, encoder, UPDATES), 0).seconds / UPDATES
            seconds, curve = best_time(partial(bs.frontier, table, time_limit=limit), 0)
            beaten = ((curve.relevance - curve.beta[:, None] * curve.rate).max(axis=1) - curve.objective).max()
            optimal = np.count_nonzero(curve.status == "optimal")
            gap = (curve.gap[1:] / curve.objective[1:]).max(initial=0)
            yield (
                *(_title(name), duration(seconds), f"{seconds / update:,.0f}", f"{optimal} of {len(curve)}"),
                *(f"{curve.clusters.max():,}", f"{beaten:.0e}", f"{gap:.2%}"),
            )

    print_table(
        "Whole frontiers",
        "`frontier` with no options. A point is beaten if another point's encoder does better at its β.",
        ["Table", "Time", "In NumPy updates at K = 64", "Optimal points", "Most clusters", "Beaten by", "Largest gap"],
        rows(),
    )
