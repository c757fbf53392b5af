"""Time, evidence and peak memory of each call, over many kinds and sizes of table."""

import functools
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import betastar as bs
from timing import best_time, duration, in_child, print_table, times, watch_memory

from .inputs import Input, size_of, table_of

Row = tuple[object, ...]

SURVEYED = [
    Input(5, 4),
    Input(2000, 20),
    Input(30, 3000),
    Input(200, 200, "Zipf"),
    Input(500, 30, "near-independent"),
    Input(500, 30, "near-deterministic"),
    Input(3000, 1000, "Zipf", per_row=15),
    Input(700, 4100, per_row=45, seed=1),
    Input(200_000, 30),
    Input(50_000, 20_000, "Zipf", per_row=30),
]
# Never tune on these.
HELD_OUT = [
    Input(3, 7, seed=1),
    Input(3100, 11, "Zipf", seed=1),
    Input(47, 1900, "Zipf", seed=1),
    Input(150, 170, seed=1),
    Input(90, 210, "near-independent", seed=1),
    Input(830, 9, "near-deterministic", seed=1),
    Input(530, 6100, per_row=38, seed=1),
    Input(130_000, 41, "Zipf", seed=1),
    Input(90_000, 7000, per_row=13, seed=1),
]
SCALED = [Input(1_000_000, 50), Input(1_000_000, 100_000, per_row=20)]

# Each takes the joint, its β*, and any further options of the call.
CALLS: dict[str, Callable[..., Any]] = {
    "beta_star": lambda joint, _, **run: bs.beta_star(joint, **run),
    "solve at 0.05 β*": lambda joint, critical, **run: bs.solve(joint, 0.05 * critical, **run),
    "solve at 0.5 β*": lambda joint, critical, **run: bs.solve(joint, 0.5 * critical, **run),
    "solve at 0.99 β*": lambda joint, critical, **run: bs.solve(joint, 0.99 * critical, **run),
    "solve for half of I(X;Y)": lambda joint, _, **run: bs.solve(joint, relevance=joint.mutual_information / 2, **run),
    "frontier": lambda joint, _, **run: bs.frontier(joint, **run),
    "solve at 0.5 β*, 64 clusters": lambda joint, critical, **run: bs.solve(joint, 0.5 * critical, clusters=64, **run),
    "frontier, 30 points, 64 clusters": lambda joint, critical, **run: bs.frontier(
        joint, np.linspace(0.1, 0.99, 30) * critical, clusters=64, **run
    ),
}
SURVEYED_CALLS = ["Joint", *list(CALLS)[:6], "encoder"]
SCALED_CALLS = ["Joint", "beta_star", "solve at 0.5 β*", *list(CALLS)[6:]]
MEMORY_NOTE = (
    "Memory is the peak beyond the caller's table, the `Joint` included, in a process of its own. The allowance is "
    "1.2× the table, 200 MB, a K×\\|Y\\| state for each dense point and twenty more, and the other encoders' non-zeros."
)


class Measured(NamedTuple):
    seconds: float
    finished: bool
    outcome: str
    memory: str
    silence: float  # the longest wait for a report of progress
    value: float  # β*, if that was the call

    @property
    def time(self) -> str:
        return duration(self.seconds) + ", stopped" * (not self.finished)


def survey(options: Namespace) -> None:
    limit = _limit(options, 30)
    specs = [spec.sized(options) for spec in (HELD_OUT if options.held_out else SURVEYED)]
    print_table(
        "Survey" + " of the held-out inputs" * options.held_out,
        f"Each call is stopped after {limit:g} s. {MEMORY_NOTE}",
        ["Table", "Call", "Time", "Result", "Memory of allowance"],
        (
            (spec if call == "Joint" else "", call, found.time, found.outcome, found.memory)
            for spec in specs
            for call, found in _measure_each(spec, SURVEYED_CALLS, limit, options)
        ),
    )


def scale(options: Namespace) -> None:
    limit = _limit(options, 600)

    def rows() -> Iterator[Row]:
        for spec in (spec.sized(options) for spec in SCALED):
            tenth = dict(_measure_each(spec._replace(rows=spec.rows // 10), SCALED_CALLS, limit, options))
            for call, whole in _measure_each(spec, SCALED_CALLS, limit, options):
                ratio = whole.seconds / tenth[call].seconds
                growth = times(ratio) if whole.finished and tenth[call].finished else ""
                name = spec if call == "Joint" else ""
                silence = "" if call == "Joint" else duration(whole.silence)
                yield name, call, tenth[call].time, whole.time, growth, whole.outcome, whole.memory, silence

    print_table(
        "Scale",
        f"Each call is stopped after {limit:g} s. {MEMORY_NOTE} A silence is a wait for the next report of progress.",
        ["Table", "Call", "A tenth of the rows", "All", "Growth", "Result", "Memory of allowance", "Longest silence"],
        rows(),
    )


def _limit(options: Namespace, default: float) -> float:
    return options.limit or (0.2 if options.quick else default)


def _measure_each(source: Input, calls: list[str], limit: float, options: Namespace) -> Iterator[tuple[str, Measured]]:
    table_of(source)  # made once, here, for the children to inherit
    critical = 0.0
    for call in calls:
        found = in_child(_measure, source, call, critical, limit, options.budget / 5)
        critical = found.value or critical
        yield call, found


def _measure(source: Input, call: str, critical: float, limit: float, budget: float) -> Measured:
    table = table_of(source)
    peak = watch_memory()
    reports: list[float] = []
    if call == "Joint":
        job = functools.partial(bs.Joint, table)
    elif call == "encoder":
        solution = bs.solve(table, 0.5 * critical, clusters=16, time_limit=limit / 4)
        job = functools.partial(bs.TableSolution.encoder.func, solution)  # past its cache
    else:
        run = {"time_limit": limit, "progress": lambda _: reports.append(time.perf_counter())}
        job = functools.partial(CALLS[call], bs.Joint(table), critical, **run)
    reports.append(time.perf_counter())
    seconds, result = best_time(job, 0, pause=0)
    used = peak()
    silence = np.diff([*reports, time.perf_counter()]).max()
    # The first run also pays for pages that the system has never used.
    if seconds < 10 * budget:
        seconds = min(seconds, best_time(job, budget, pause=0).seconds)

    points = list(result) if isinstance(result, bs.Frontier) else [result] if isinstance(result, bs.Solution) else []
    clusters = max((point.clusters for point in points if point.encoding.softmax), default=0)
    listed = sum(point.sparse_encoder.nnz for point in points if not point.encoding.softmax)
    allowed = 1.2 * size_of(table) + 2e8 + 8 * clusters * table.shape[1] * (len(points) + 20) + 12 * listed
    allowed += result.nbytes if call == "encoder" else 0
    memory = f"{used / 1e6:,.0f} of {allowed / 1e6:,.0f} MB"
    finished = seconds < limit or call in ("Joint", "encoder")
    return Measured(seconds, finished, _outcome(result), memory, silence, result.value if call == "beta_star" else 0.0)


def _outcome(result: Any) -> str:
    if isinstance(result, bs.Joint):
        return f"I(X;Y) = {result.mutual_information:.3g} bits"
    if isinstance(result, bs.Threshold):
        return f"{result.value:.8g} ≤ β* ≤ {result.upper:.4g}" + ", not converged" * (not result.converged)
    if isinstance(result, bs.Solution):
        return f"{result.objective:.7g} bits, K = {result.clusters:,}, gap {result.gap:.0e}, {result.status}"
    if isinstance(result, bs.Frontier):
        statuses = ", ".join(f"{count} {status}" for status, count in Counter(result.status).items())
        return f"{len(result)} points ({statuses}), median gap {np.median(result.gap):.0e}"
    return f"K = {result.shape[1]}, rows sum to 1 within {np.abs(result.sum(axis=1) - 1).max():.0e}"
