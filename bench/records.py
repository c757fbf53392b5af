"""Time counting samples and reporting on records, each beside a pandas cross-tabulation, and estimating β*.

    python bench/records.py [samples] [files] [estimates] [--rows N]

The real records are found through BETASTAR_DATA, and skipped without it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import betastar as bs
from tables import newsgroups
from timing import best_time, duration, print_table, times

REAL = {
    "titanic": (["Class", "Sex", "Age"], "Survived"),
    "mushroom": (["gill-color"], "habitat"),
    "nursery": (["parents", "has_nurs", "health"], "class"),
}
CROSSTAB = """import sys, pandas as pd
path, bins, y, *x = sys.argv[1:]
frame = pd.read_parquet(path, columns=[*x, y]) if path.endswith("parquet") else pd.read_csv(path, usecols=[*x, y])
pd.crosstab([pd.qcut(frame[name], int(bins)) if int(bins) else frame[name] for name in x], frame[y])"""


def draws(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """1,000 values of X against 20 of Y, which follows X in one sample of five."""
    rng = np.random.default_rng(0)
    x = rng.integers(1000, size=rows)
    return x, np.where(rng.random(rows) < 0.2, x % 4, rng.integers(20, size=rows))


def words(codes: np.ndarray) -> pl.Series:
    return pl.Series([f"word{i}" for i in range(codes.max() + 1)]).gather(codes)


def seconds(job: Callable[[], object]) -> float:
    job()  # a first run also pays for fresh pages of memory
    return best_time(job).seconds


def sample_rows(rows: int) -> Iterator[list[str]]:
    kinds = {
        "NumPy integers": lambda codes: codes,
        "NumPy strings": lambda codes: np.array([f"word{i}" for i in range(codes.max() + 1)])[codes],
        "pandas strings": lambda codes: words(codes).to_pandas(),
        "pandas categoricals": lambda codes: words(codes).to_pandas().astype("category"),
    }
    for name, convert in kinds.items():
        x, y = map(convert, draws(rows))
        ours, theirs = (seconds(partial(count, x, y)) for count in (bs.Joint.from_samples, pd.crosstab))
        yield [name, duration(ours), duration(theirs), times(theirs / ours)]


def file_row(path: Path, x: list[str], y: str, bins: int = 0) -> list[str]:
    options = ["--x", *x, "--y", y, *(["--x-bins", str(bins)] if bins else [])]
    commands = [["-m", "betastar", name, path, *options] for name in ("threshold", "report")]
    runs = (
        partial(subprocess.run, [sys.executable, *command], check=True, capture_output=True)
        for command in [*commands, ["-c", CROSSTAB, path, str(bins), y, *x]]
    )
    return [path.name, *(duration(seconds(run)) for run in runs)]


def file_rows(rows: int) -> Iterator[list[str]]:
    if data := os.environ.get("BETASTAR_DATA"):
        for name, columns in REAL.items():
            yield file_row(Path(data, "records", f"{name}.csv"), *columns)
    x, y = draws(rows)
    frame = pl.DataFrame({"id": np.arange(rows), "x": words(x), "y": words(y)})
    with tempfile.TemporaryDirectory() as folder:
        for suffix, write in (("csv", frame.write_csv), ("parquet", frame.write_parquet)):
            write(path := Path(folder, f"{rows}_labels.{suffix}"))
            yield file_row(path, ["x"], "y")
        numbers = frame.with_columns(x=np.random.default_rng(0).normal(y)).head(rows // 5)
        numbers.write_csv(path := Path(folder, f"{len(numbers)}_numbers.csv"))
        yield file_row(path, ["x"], "y", bins=10)


def estimate_rows(rows: int) -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    samples = {
        "50 × 10, one sample a cell": bs.Joint(rng.poisson(1, (50, 10))),
        f"1,000 × 20, {rows:,} samples": bs.Joint.from_samples(*draws(rows)),
        f"a series of {rows:,} bits, 3 against 3": bs.Joint.from_series(rng.integers(2, size=rows), 3, 3),
    }
    if os.environ.get("BETASTAR_DATA"):
        samples["38,524 words × 20 newsgroups, sparse"] = bs.Joint(newsgroups("word_by_group"))
    for name, joint in samples.items():
        one, every = (best_time(partial(bs.estimate_beta_star, joint, threads=threads)) for threads in (1, None))
        yield [name, one.result.splits, one.result.permutations, duration(one.seconds), duration(every.seconds)]


if __name__ == "__main__":
    parts = {
        "samples": (["Columns", "`from_samples`", "`pandas.crosstab`", "Ratio"], sample_rows),
        "files": (["Records", "`threshold`", "`report`", "pandas, reading and `crosstab`"], file_rows),
        "estimates": (["Sample", "Splits", "Permutations", "One thread", "All threads"], estimate_rows),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help="samples, files, estimates, or by default all")
    parser.add_argument("--rows", type=int, default=10_000_000)
    arguments = parser.parse_args()
    for part in arguments.parts:
        header, measure = parts[part]
        print_table(
            part.capitalize(), "The best of the runs that start within a second.", header, measure(arguments.rows)
        )
