"""The hardware, and the cost of starting up."""

import platform
import re
import subprocess
import sys
from argparse import Namespace
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_info

import betastar as bs
from timing import best_time, duration, print_table

from .answers import CAITHNESS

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


def startup(options: Namespace) -> None:
    def seconds(arguments: list[Any]) -> float:
        job = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
        return best_time(job, options.budget, pause=0).seconds

    rows = ((f"`{name}`", duration(seconds(arguments))) for name, arguments in COMMANDS.items())
    print_table("Start-up", "A whole process; the commands read the Caithness table.", ["Command", "Time"], rows)
