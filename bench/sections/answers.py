"""Time to β* and to a frontier, against the NumPy baseline, dit and embo."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import betastar as bs
import numpy_ib
import tables
from timing import Timed, best_time, duration, print_table, times

from .inputs import HAS_DATA

Row = tuple[object, ...]

CAITHNESS = Path(bs.examples.__file__).with_name("caithness.csv")
HEADER = ["Table", "Compared with", "Its time", "betastar", "Ratio", "It is short by", "betastar is short by"]
REAL = {
    "colour": "colour model",
    "20ng_word_by_group": "words × groups",
    "20ng_doc_by_word": "documents × words",
    "20ng_bigram: largest component": "bigrams, largest component",
}


def threshold(options: Namespace) -> None:
    note = "Times start from the raw table. Shortfalls are from the higher of the two values."
    print_table("Time to β*", note, HEADER, _threshold_rows(options))
    header = ["Table", "β*", "Time", "Starts", "Local starts", "Peaks", "Hits"]
    print_table("Rugged and slowly mixing tables", "On one thread.", header, _hard_threshold_rows(options))


def frontier(options: Namespace) -> None:
    note = "Times start from the raw table. Shortfalls are in bits from the better objective, at the worst β."
    print_table("Time to a frontier", note, HEADER, _frontier_rows(options))


def _row(name: str, peer: str, theirs: Timed, ours: Timed) -> Row:
    lead = np.asarray(ours.result) - theirs.result
    return (
        *(name, peer, duration(theirs.seconds), duration(ours.seconds)),
        times(theirs.seconds / ours.seconds),
        *(f"{shortfall:.0e}" if shortfall > 0 else "0" for shortfall in (lead.max(), -lead.min())),
    )


def _threshold_rows(options: Namespace) -> Iterator[Row]:
    def race(name: str, table: Any, peer: str, job: Callable[[Any], float]) -> Row:
        ours = best_time(lambda: bs.beta_star(table).value, 2 * options.budget)
        return _row(name, peer, best_time(lambda: job(table), options.budget), ours)

    if find_spec("dit"):
        from dit import Distribution
        from dit.divergences import hypercontractivity_coefficient

        def by_dit(table: np.ndarray) -> float:
            return hypercontractivity_coefficient(Distribution.from_ndarray(table), [[0], [1]])

        yield race("Caithness", bs.read_table(CAITHNESS).table, "dit", by_dit)
    for key in list(REAL)[: 1 if options.quick else None] if HAS_DATA else []:
        yield race(REAL[key], tables.REAL[key](), "NumPy multistart", _by_multistart)


def _hard_threshold_rows(options: Namespace) -> Iterator[Row]:
    hard = {"random 4-regular graph, 5,000 rows": tables.expander(), "hidden community": tables.hidden_community()}
    hard |= {f"band, {rows:,} rows": tables.band(rows) for rows in (1000, 10_000, 100_000)[: 1 if options.quick else 3]}
    for name, table in hard.items():
        seconds, found = best_time(partial(bs.beta_star, table, threads=1), options.budget)
        evidence = found.starts, found.local_starts, found.peaks, found.hits
        yield name, f"{found.value:.12f}", duration(seconds), *(f"{count:,}" for count in evidence)


def _by_multistart(table: Any) -> float:
    return numpy_ib.multistart_beta_star(numpy_ib.Problem(table))[0]


def _frontier_rows(options: Namespace) -> Iterator[Row]:
    def by_betastar(table: np.ndarray, betas: np.ndarray) -> Timed:
        return best_time(lambda: bs.frontier(table, betas).objective[::-1], 2 * options.budget)

    if HAS_DATA:
        step = 6 if options.quick else 1
        table, betas = tables.colour()[::step, ::step], np.linspace(0.2, 0.99, 80)[::step]
        name, ours = f"colour model, {len(betas)} points", by_betastar(table, betas)
        theirs = best_time(lambda: numpy_ib.reverse_annealing(numpy_ib.Problem(table), betas), options.budget)
        yield _row(name, "NumPy reverse annealing", theirs, ours)
        if find_spec("embo"):
            # Neighbouring pairs, one point for each of two cores, spread evenly over the grid.
            pairs = [[first, first + 1] for first in range(len(betas) // 10, len(betas) - 1, len(betas) // 5)]
            runs = [_by_embo(table, betas[pair], options) for pair in pairs]
            rounds = len(betas) / 2 * min(2, bs.config()["threads"]) / bs.config()["threads"]
            theirs = Timed(rounds * np.mean([run.seconds for run in runs]), np.array([run.result for run in runs]))
            peer = f"embo, scaled up from {2 * len(pairs)} points"
            yield _row(name, peer, theirs, ours._replace(result=ours.result[pairs]))
    if find_spec("embo"):
        table = np.random.default_rng(0).gamma(0.5, size=(64, 16))
        betas = 1 / (np.linspace(10, 1, 30) / bs.beta_star(table).value)
        yield _row("random 64 × 16, 30 points", "embo", _by_embo(table, betas, options), by_betastar(table, betas))


def _by_embo(table: np.ndarray, betas: np.ndarray, options: Namespace) -> Timed:
    """The objectives at ascending βs. embo spaces its own β evenly, and that is ln 2 over ours."""
    from embo import InformationBottleneck

    grid = {"minbeta": np.log(2) / betas[-1], "maxbeta": np.log(2) / betas[0], "numbeta": len(betas)}
    settings = {"processes": bs.config()["threads"], "ensure_monotonic_bound": False, **grid}
    seconds, (rate, relevance, _, _) = best_time(
        lambda: InformationBottleneck(pxy=table.copy(), **settings).get_bottleneck(), options.budget
    )
    return Timed(seconds, relevance[::-1] - betas * rate[::-1])
