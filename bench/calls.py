"""Every public call and subcommand on a small input, and on two larger ones that are ten times apart.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python bench/calls.py [--only PATTERN] [--cap SECONDS] [--scale FACTOR]

Each runs in a process of its own, which is ended at the cap. It needs Linux, and the `cli` and `sklearn` extras.
"""

import argparse
import contextlib
import copy
import dataclasses
import functools
import io
import multiprocessing
import re
import resource
import signal
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.figure
import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.random import Generator
from sklearn.naive_bayes import GaussianNB

import betastar as bs
from betastar import cli
from betastar.sklearn import BottleneckEncoder, InformationBottleneck
from tables import Array, topic_counts
from timing import duration, print_table, times, watch_memory

SMALL = 12  # rows of a table
FEW_RECORDS = 200
TOPICS = 7
REPEAT_WITHIN = 0.1  # seconds


def mixtures(rng: Generator, rows: int, columns: int) -> Array:
    means = rng.dirichlet([0.4] * TOPICS, rows) @ rng.dirichlet([0.5] * columns, TOPICS)
    return means * rng.gamma(8, size=means.shape) * rng.lognormal(0, 0.7, (rows, 1))


def conditional(rng: Generator, rows: int) -> bs.Joint:
    """S explains most of Y."""
    x, s = rng.integers(rows, size=60 * rows), rng.integers(5, size=60 * rows)
    own = topic_counts(rng, rows, 9, 6).toarray().cumsum(axis=1)
    drawn = (own[x] < rng.random((len(x), 1)) * own[x, -1:]).sum(axis=1)
    return bs.Joint.from_samples(x, np.where(rng.random(len(x)) < 0.7, s, drawn), given=s)


def records(rng: Generator, rows: int) -> pd.DataFrame:
    levels = 5 + rows // 100
    city, age = (levels * rng.random(rows) ** 2).astype(int), rng.normal(40, 12, rows).round(3)
    odds = rng.normal(size=levels)[city] + np.sin(age / 9) + rng.logistic(size=rows)
    names = np.array([f"city {number}" for number in range(levels)], dtype=object)
    columns = {"city": names[city], "age": age, "shop": rng.integers(6, size=rows), "spend": odds.round(3)}
    return pd.DataFrame(columns | {"grade": np.digitize(odds, [-1, 1])})


def correlated(rng: Generator, rows: int, columns: int) -> Array:
    return rng.normal(size=(rows, 5)) @ rng.normal(size=(5, columns)) + rng.normal(size=(rows, columns))


INPUTS: dict[str, Callable[[Generator, int], Any]] = {
    "tall": lambda rng, rows: mixtures(rng, rows, 23),
    "wide": lambda rng, columns: mixtures(rng, 37, columns),
    "binary": lambda rng, rows: mixtures(rng, rows, 2),
    "sparse": lambda rng, rows: topic_counts(rng, rows, 8 + rows // 2, 25),
    "counts": lambda rng, rows: topic_counts(rng, rows, 14, 40).toarray(),
    "smoothed": lambda rng, rows: bs.Joint(topic_counts(rng, rows, 8 + rows // 2, 25)).smoothed(),
    "conditional": conditional,
    "records": records,
    "points": lambda rng, rows: correlated(rng, rows, 6),
    "variables": lambda rng, columns: correlated(rng, 3000, 2 * columns),
    "tables": lambda rng, count: rng.gamma(0.8, size=(count, 7, 5)),
}


class Sample:
    """One input, and what calls need of it. These are made before the clock starts."""

    def __init__(self, kind: str, size: int, seed: int, folder: Path) -> None:
        self.rng = np.random.default_rng([zlib.crc32(kind.encode()), size, seed])
        self.data = INPUTS[kind](self.rng, size)
        self.stem = folder / f"{kind}{size}"
        self.output = str(folder / "output")

    @cached_property
    def joint(self) -> bs.Joint:
        return self.data if isinstance(self.data, bs.Joint) else bs.Joint(self.data)

    @cached_property
    def critical(self) -> float:
        return bs.beta_star(self.joint).value

    @cached_property
    def solution(self) -> bs.TableSolution:
        return bs.blahut_arimoto(self.joint, 0.3 * self.critical, self.labels(8), 10)

    @cached_property
    def frontier(self) -> bs.TableFrontier:
        return bs.frontier(self.joint, self.betas(6), clusters=8)

    @cached_property
    def channel(self) -> Any:
        return sp.diags_array(1 / self.data.sum(axis=1)) @ self.data

    @cached_property
    def gaussian(self) -> bs.Gaussian:
        return bs.Gaussian.from_samples(*np.hsplit(self.data, 2))

    @cached_property
    def file(self) -> str:
        if sp.issparse(self.data):
            sp.save_npz(path := self.stem.with_suffix(".npz"), self.data)
        elif isinstance(self.data, pd.DataFrame):
            self.data.to_csv(path := self.stem.with_suffix(".csv"), index=False)
        else:
            pd.DataFrame(self.data).add_prefix("y").add_prefix("x", axis=0).to_csv(
                path := self.stem.with_suffix(".csv")
            )
        return str(path)

    @cached_property
    def saved(self) -> Path:
        self.frontier.save(path := self.stem.with_suffix(".betastar"))
        return path

    def betas(self, count: int) -> Array:
        return np.linspace(0.4, 0.95, count) * self.critical

    def labels(self, clusters: int) -> Any:
        return self.rng.integers(clusters, size=self.joint.shape[0])

    def command(self, name: str, *options: str) -> Callable[[], None]:
        return partial(run_command, name, self.file, *options, "--threads", "1")


def run_command(*arguments: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
        if cli.main(arguments):
            raise RuntimeError(errors.getvalue())


def afresh(result: Any, use: Callable[[Any], Any]) -> Callable[[], Any]:
    """Uses a copy, which has nothing cached."""
    return lambda: use(dataclasses.replace(result) if dataclasses.is_dataclass(result) else copy.copy(result))


def draw(result: Any) -> None:
    result.plot(matplotlib.figure.Figure().subplots())


def distances(points: Array) -> Array:
    return ((points[:, None, :2] - points[:40, :2]) ** 2).sum(axis=2)


def shapes(size: int, kinds: str = "tall wide sparse smoothed conditional") -> dict[str, int]:
    return dict.fromkeys(kinds.split(), size)


PAIR = ("--x", "city", "--y", "grade")
RECORDS = {"records": 20_000}
# A call's name, the middle size of each of its inputs, and a function that makes the job from a sample.
CALLS: list[tuple[str, dict[str, int], Callable[[Sample], Callable[[], Any]]]] = [
    ("Joint", shapes(5000, "tall wide sparse"), lambda s: partial(bs.Joint, s.data)),
    ("Joint.from_channel", {"tall": 5000}, lambda s: partial(bs.Joint.from_channel, s.joint.p_x, s.channel)),
    ("joint.T", shapes(5000, "tall sparse"), lambda s: partial(getattr, s.joint, "T")),
    ("joint.table", shapes(500, "sparse smoothed"), lambda s: afresh(s.joint, lambda joint: joint.table)),
    ("joint + joint", shapes(5000, "counts sparse"), lambda s: partial(s.joint.__add__, s.joint)),
    ("joint.smoothed", shapes(5000, "counts sparse"), lambda s: s.joint.smoothed),
    ("Joint.from_targets", {"counts": 5000}, lambda s: partial(bs.Joint.from_targets, [s.joint, s.joint])),
    ("Joint.from_samples", RECORDS, lambda s: partial(bs.Joint.from_samples, s.data.city, s.data.grade)),
    (
        "Joint.from_samples, binned and given",
        RECORDS,
        lambda s: partial(
            bs.Joint.from_samples, s.data[["city", "age"]], s.data.grade, given=s.data.shop, x_bins={"age": 9}
        ),
    ),
    ("Joint.from_series", RECORDS, lambda s: partial(bs.Joint.from_series, s.data.shop.to_numpy(), 4, 3)),
    ("Joint.from_points", {"points": 500}, lambda s: partial(bs.Joint.from_points, s.data)),
    (
        "Joint.from_classifier",
        RECORDS,
        lambda s: partial(bs.Joint.from_classifier, GaussianNB(), s.data[["age"]], s.data.grade),
    ),
    ("read_table", shapes(5000, "tall wide sparse"), lambda s: partial(bs.read_table, s.file)),
    ("read_records", RECORDS, lambda s: partial(bs.read_records, s.file, "city", "grade")),
    ("beta_star", shapes(1000) | {"binary": 1000}, lambda s: partial(bs.beta_star, s.joint)),
    ("beta_star(alpha=0)", shapes(300, "tall wide sparse binary"), lambda s: partial(bs.beta_star, s.joint, alpha=0)),
    ("beta_star(alpha=0.5)", shapes(300, "tall sparse binary"), lambda s: partial(bs.beta_star, s.joint, alpha=0.5)),
    ("solve at 0.5 β*", shapes(300) | {"binary": 1000}, lambda s: partial(bs.solve, s.joint, 0.5 * s.critical)),
    ("solve(alpha=0)", shapes(300) | {"binary": 1000}, lambda s: partial(bs.solve, s.joint, 0.3 * s.critical, alpha=0)),
    ("solve(alpha=0.5)", shapes(300, "tall sparse"), lambda s: partial(bs.solve, s.joint, 0.3 * s.critical, alpha=0.5)),
    ("solve(rate=1)", shapes(300, "tall sparse"), lambda s: partial(bs.solve, s.joint, rate=1)),
    ("solve(rate=1, alpha=0)", shapes(300, "tall binary"), lambda s: partial(bs.solve, s.joint, rate=1, alpha=0)),
    ("blahut_arimoto, 8 clusters", shapes(1000), lambda s: partial(bs.blahut_arimoto, s.joint, 0.1, s.labels(8), 20)),
    ("frontier", shapes(100) | {"binary": 300}, lambda s: partial(bs.frontier, s.joint)),
    ("frontier, 10 βs, 8 clusters", shapes(300), lambda s: partial(bs.frontier, s.joint, s.betas(10), clusters=8)),
    ("frontier(alpha=0)", shapes(100, "tall sparse binary"), lambda s: partial(bs.frontier, s.joint, alpha=0)),
    ("frontier.knee", {"tall": 300}, lambda s: afresh(s.frontier, bs.TableFrontier.knee)),
    ("frontier.transitions", {"tall": 300}, lambda s: s.frontier.transitions),
    ("frontier.score", shapes(300, "tall sparse"), lambda s: partial(s.frontier.score, s.labels(4))),
    ("frontier.score_all", {"tall": 300}, lambda s: partial(s.frontier.score_all, [s.labels(4) for _ in range(20)])),
    ("frontier.plot", {"tall": 300}, lambda s: afresh(s.frontier, draw)),
    ("frontier.save", shapes(300, "tall sparse"), lambda s: partial(s.frontier.save, s.output)),
    ("load", shapes(300, "tall sparse"), lambda s: partial(bs.load, s.saved)),
    ("cluster, 10", shapes(1000) | {"binary": 1000}, lambda s: partial(bs.cluster, s.joint, 10)),
    (
        "cluster, a tenth of the rows",
        shapes(500, "tall sparse binary"),
        lambda s: partial(bs.cluster, s.joint, 2 + s.joint.shape[0] // 10),
    ),
    ("cluster, auto", shapes(500, "counts sparse"), lambda s: partial(bs.cluster, s.joint, "auto")),
    ("cluster, ordered", shapes(500, "counts binary"), lambda s: partial(bs.cluster, s.joint, 6, ordered=True)),
    ("agglomerate", shapes(300, "tall wide sparse binary"), lambda s: partial(bs.agglomerate, s.joint)),
    (
        "solution.encoder",
        shapes(1000, "tall smoothed"),
        lambda s: afresh(s.solution, lambda solution: solution.encoder),
    ),
    (
        "solution.decoder",
        shapes(1000, "wide smoothed"),
        lambda s: afresh(s.solution, lambda solution: solution.decoder),
    ),
    ("solution.assign", {"tall": 1000}, lambda s: partial(s.solution.assign, np.arange(s.joint.shape[0]))),
    ("solution.decode", {"tall": 1000}, lambda s: partial(s.solution.decode, np.arange(s.joint.shape[0]))),
    ("solution.predict", shapes(1000, "tall wide sparse"), lambda s: partial(s.solution.predict, s.data)),
    ("solution.plot", shapes(1000, "tall"), lambda s: afresh(s.solution, draw)),
    ("layers", shapes(300, "tall sparse"), lambda s: partial(bs.layers, s.joint, [0.3 * s.critical, 0.4], clusters=16)),
    ("capacity", shapes(500, "tall wide sparse binary"), lambda s: partial(bs.capacity, s.channel)),
    (
        "least_informative_prior",
        {"tall": 500},
        lambda s: partial(bs.least_informative_prior, [s.channel, s.channel[::-1]]),
    ),
    (
        "rate_distortion at one β",
        {"points": 1000},
        lambda s: partial(bs.rate_distortion, np.ones(len(s.data)) / len(s.data), distances(s.data), 2),
    ),
    (
        "rate_distortion, the curve",
        {"points": 300},
        lambda s: partial(bs.rate_distortion, np.ones(len(s.data)) / len(s.data), distances(s.data)),
    ),
    ("estimate_beta_star", shapes(100, "counts sparse"), lambda s: partial(bs.estimate_beta_star, s.data)),
    ("held_out_frontier", shapes(50, "counts sparse"), lambda s: partial(bs.held_out_frontier, s.data)),
    ("map_tables", {"tables": 200}, lambda s: partial(bs.map_tables, bs.beta_star, s.data)),
    ("Gaussian.from_samples", {"variables": 30}, lambda s: partial(bs.Gaussian.from_samples, *np.hsplit(s.data, 2))),
    ("frontier of a Gaussian", {"variables": 30}, lambda s: partial(bs.frontier, s.gaussian)),
    ("InformationBottleneck.fit", shapes(300, "counts sparse"), lambda s: partial(InformationBottleneck().fit, s.data)),
    (
        "BottleneckEncoder.fit_transform",
        RECORDS,
        lambda s: partial(BottleneckEncoder().fit_transform, s.data[["city", "age"]], s.data.grade),
    ),
    ("betastar threshold", shapes(1000, "tall sparse"), lambda s: s.command("threshold")),
    ("betastar threshold --x --y", RECORDS, lambda s: s.command("threshold", *PAIR)),
    ("betastar solve -o", shapes(1000, "tall"), lambda s: s.command("solve", "--rate", "0.5", "-o", s.output)),
    ("betastar frontier", {"counts": 100}, lambda s: s.command("frontier")),
    ("betastar report", RECORDS, lambda s: s.command("report", *PAIR)),
    ("betastar report --gaussian", RECORDS, lambda s: s.command("report", "--x", "age", "--y", "spend", "--gaussian")),
    ("betastar rank", RECORDS, lambda s: s.command("rank", "--y", "grade")),
]


class Cost(NamedTuple):
    seconds: float
    memory: int


def processor_time() -> float:
    """While a timer is set, `time.process_time` moves only in ticks of milliseconds."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime


def measure(job: Callable[[], Any], cap: float) -> Cost | None:
    """The least processor time of a few runs, and the first one's peak memory; or None if that ran past the cap."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def child() -> None:
        peak, runs, memory = watch_memory(), [], 0
        while sum(runs) < REPEAT_WITHIN and len(runs) < 3:
            signal.setitimer(signal.ITIMER_PROF, cap)
            start = processor_time()
            job()
            runs.append(processor_time() - start)
            memory = memory or peak()
        sender.send(Cost(min(runs), memory))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    if process.exitcode == -signal.SIGPROF:
        return None
    if process.exitcode:
        raise RuntimeError(f"the call failed with status {process.exitcode}")
    return receiver.recv()


def rows(options: argparse.Namespace, folder: Path) -> Iterator[tuple[object, ...]]:
    sample = functools.cache(partial(Sample, seed=options.seed, folder=folder))
    for name, inputs, make_job in CALLS:
        for kind, size in inputs.items():
            if not re.search(options.only, f"{name} of {kind}"):
                continue
            least = FEW_RECORDS if kind == "records" else SMALL
            middle = max(round(size * options.scale), least)
            job = make_job(sample(kind, least))
            job()  # so that no child pays for an import
            small = measure(job, options.cap)
            medium = measure(make_job(sample(kind, middle)), options.cap)
            large = medium and measure(make_job(sample(kind, 10 * middle)), options.cap)
            seconds = [duration(cost.seconds) if cost else f"over {options.cap:g} s" for cost in (small, medium, large)]
            growth = times(large.seconds / medium.seconds) if medium and large else ""
            yield name, kind, f"{middle:,}", *seconds, growth, f"{large.memory / 1e6:,.0f} MB" if large else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help='a regular expression, sought in "CALL of INPUT"')
    parser.add_argument("--cap", type=float, default=3, help="processor seconds for one call")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the two larger sizes")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if bs.config()["threads"] != 1:
        parser.error("set OMP_NUM_THREADS=1 and OPENBLAS_NUM_THREADS=1")
    warnings.simplefilter("ignore", bs.InputWarning)
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            "Every call",
            "Times are processor time on one thread. Memory is the peak beyond the input, at ten times the size.",
            ["Call", "Input", "Size", "Small", "At that size", "At ten times", "Growth", "Memory"],
            rows(options, Path(folder)),
        )


if __name__ == "__main__":
    main()
