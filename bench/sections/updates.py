"""One Blahut-Arimoto update against NumPy and SciPy."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import numpy as np

import betastar as bs
import numpy_ib
import tables
from timing import Timed, duration, print_table, race, times

from .inputs import HAS_DATA, Input, random_encoder, table_of

BETA = 0.3
# The table and the clusters.
CASES = [
    (Input(64, 16), 16),
    (Input(20_000, 20), 64),
    (Input(100_000, 8), 32),
    (Input(330, 330), 330),
    (Input(4096, 256), 256),
    (Input(20_000, 1000), 64),
    (Input(100_000, 2000, per_row=20), 64),
    ("word_by_group", 64),
    ("doc_by_word", 32),
]


def iteration(options: Namespace) -> None:
    print_table(
        "One iteration",
        "Each side's time for n + 1 float64 updates, less its time for one, over n. Sparse tables go through SciPy.",
        ["X × Y", "K", "NumPy", "betastar", "Ratio", "Largest difference in the encoders"],
        _rows(options),
    )


def _rows(options: Namespace) -> Iterator[tuple[object, ...]]:
    for source, clusters in CASES:
        if isinstance(source, Input):
            name, table = str(source.sized(options)).partition(", ")[0], table_of(source.sized(options))
        elif HAS_DATA and not options.quick:
            name, table = f"newsgroups, {source.replace('_', ' ')}", tables.newsgroups(source)
        else:
            continue
        table = table[:, table.sum(axis=0) > 0]
        start = random_encoder(table.shape[0], clusters)
        count = int(np.clip(5e7 / (start.size + table.size), 10, 50 if options.quick else 1000))
        sides = (
            partial(numpy_ib.iterate, numpy_ib.Problem(table), BETA, start),
            partial(bs.blahut_arimoto, bs.Joint(table), BETA, start),
        )
        jobs = [partial(side, updates) for side in sides for updates in (1, count + 1)]
        runs = race(*jobs, budget=options.budget, pause=0.15 * options.budget)
        theirs, ours = (Timed((many.seconds - one.seconds) / count, many.result) for one, many in (runs[:2], runs[2:]))
        yield (
            *(name, clusters, duration(theirs.seconds), duration(ours.seconds)),
            times(theirs.seconds / ours.seconds),
            f"{np.abs(ours.result.encoder - theirs.result).max():.0e}",
        )
