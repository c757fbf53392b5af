"""The hardware, what a second thread gives, and the cost of starting up."""

import platform
import re
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

import betastar as bs
from timing import best_time, duration, print_table, race, times

from .answers import CAITHNESS
from .inputs import Input, random_encoder, table_of

THREADED = [
    (Input(200_000, 30), "30 iterations, K = 64"),
    (Input(200_000, 30), "beta_star"),
    (Input(200_000, 30), "solve at 0.9 β*"),
    (Input(2000, 5000), "30 iterations, K = 64"),
    (Input(50_000, 20_000, "Zipf", per_row=30), "30 iterations, K = 64"),
    (Input(50_000, 20_000, "Zipf", per_row=30), "beta_star"),
    (Input(50_000, 20_000, "Zipf", per_row=30), "solve at 0.9 β*"),
    (Input(1_000_000, 50), "beta_star"),
    (Input(1_000_000, 100_000, per_row=20), "beta_star"),
    (Input(200, 200), "frontier, 30 points"),
    (Input(64, 16), "frontier, 30 points"),
    (Input(64, 16), "30 iterations, K = 64"),
    (Input(5, 4), "beta_star"),
]
COMMANDS = {
    "python": ["-c", ""],
    "import numpy": ["-c", "import numpy"],
    "from betastar import solve": ["-c", "from betastar import solve"],
    "betastar --help": ["-m", "betastar", "--help"],
    "betastar threshold": ["-m", "betastar", "threshold", CAITHNESS],
    "betastar solve": ["-m", "betastar", "solve", CAITHNESS, "--beta", "0.1"],
    "betastar frontier": ["-m", "betastar", "frontier", CAITHNESS],
}


def hardware(_: Namespace) -> None:
    processors = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", processors.read_text()) if processors.exists() else None
    config = bs.config()
    rows = [
        ("Processor", model[1] if model else platform.machine()),
        ("betastar", f"{config['version']}, {config['instruction_set']}, {config['threads']} threads"),
        *(
            (
                "BLAS",
                f"{blas['internal_api']} {blas['version']}, {blas.get('architecture')}, {blas['num_threads']} threads",
            )
            for blas in threadpool_info()
            if blas["user_api"] == "blas"
        ),
        ("Python", platform.python_version()),
        *((name, version(name) if find_spec(name) else "not installed") for name in ("numpy", "scipy", "dit", "embo")),
    ]
    note = "Each time is the best of the runs that start within a second or two, with a pause between the sides."
    print_table("Hardware", note, ["Part", "Used"], rows)


def threads(options: Namespace) -> None:
    def rows() -> Iterator[tuple[object, ...]]:
        for spec, call in THREADED:
            job = _job(call, table_of(spec.sized(options)))
            alone = partial(job, threads=1)
            sides = alone, partial(job, threads=2), partial(_twice_at_once, alone)
            one, two, both = (run.seconds for run in race(*sides, budget=2 * options.budget, pause=0))
            yield spec.sized(options), call, duration(one), duration(two), times(one / two), times(2 * one / both)

    note = "The last column is what the machine gives two one-thread calls at once, which share only caches and memory."
    print_table("Threads", note, ["Table", "Call", "One thread", "Two", "Ratio", "Separate calls"], rows())


def _twice_at_once(job: Callable[[], Any]) -> None:
    with ThreadPoolExecutor(2) as pool:
        for future in [pool.submit(job), pool.submit(job)]:
            future.result()


def startup(options: Namespace) -> None:
    def seconds(arguments: list[Any]) -> float:
        job = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
        return best_time(job, options.budget, pause=0).seconds

    rows = ((f"`{name}`", duration(seconds(arguments))) for name, arguments in COMMANDS.items())
    print_table("Start-up", "A whole process; the commands read the Caithness table.", ["Command", "Time"], rows)


def _job(call: str, table: Any) -> Callable[..., Any]:
    joint = bs.Joint(table)
    if call == "beta_star":
        return partial(bs.beta_star, joint)
    if call.startswith("solve"):
        return partial(bs.solve, joint, 0.9 * bs.beta_star(joint).value)
    if call.startswith("frontier"):
        return partial(bs.frontier, joint, np.linspace(0.1, 0.99, 30) * bs.beta_star(joint).value)
    start = bs.blahut_arimoto(joint, 0.3, random_encoder(joint.shape[0], 64), 1)
    return partial(bs.blahut_arimoto, joint, 0.3, start, 30)
