"""Time counting samples and reporting on records, each beside a pandas cross-tabulation.

    python bench/records.py [samples] [files] [--rows N] [--repeats N]

The real records are found through BETASTAR_DATA, and skipped without it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import betastar as bs

REAL = {
    "titanic": (["Class", "Sex", "Age"], "Survived"),
    "mushroom": (["gill-color"], "habitat"),
    "nursery": (["parents", "has_nurs", "health"], "class"),
}
CROSSTAB = """import sys, pandas as pd
path, y, *x = sys.argv[1:]
frame = pd.read_parquet(path, columns=[*x, y]) if path.endswith("parquet") else pd.read_csv(path, usecols=[*x, y])
pd.crosstab([frame[name] for name in x], frame[y])"""


def draws(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """1,000 values of X against 20 of Y, which follows X in one sample of five."""
    rng = np.random.default_rng(0)
    x = rng.integers(1000, size=rows)
    return x, np.where(rng.random(rows) < 0.2, x % 4, rng.integers(20, size=rows))


def words(codes: np.ndarray) -> pl.Series:
    return pl.Series([f"word{i}" for i in range(codes.max() + 1)]).gather(codes)


def best(job, repeats: int) -> float:
    return min(timeit.repeat(job, number=1, repeat=repeats))


def time_samples(rows: int, repeats: int) -> None:
    print("| Columns | `from_samples` | `pandas.crosstab` | Ratio |\n|---|---|---|---|")
    kinds = {
        "NumPy integers": lambda codes: codes,
        "NumPy strings": lambda codes: np.array([f"word{i}" for i in range(codes.max() + 1)])[codes],
        "pandas strings": lambda codes: words(codes).to_pandas(),
        "pandas categoricals": lambda codes: words(codes).to_pandas().astype("category"),
    }
    for name, convert in kinds.items():
        x, y = map(convert, draws(rows))
        ours, theirs = (best(partial(count, x, y), repeats) for count in (bs.Joint.from_samples, pd.crosstab))
        print(f"| {name} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f}× |", flush=True)


def time_files(rows: int, repeats: int) -> None:
    print("| Records | `betastar threshold` | `betastar report` | pandas, reading and `crosstab` |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        data = os.environ.get("BETASTAR_DATA")
        files = {Path(data, "records", f"{name}.csv"): columns for name, columns in REAL.items()} if data else {}
        x, y = draws(rows)
        frame = pl.DataFrame({"id": np.arange(rows), "x": words(x), "y": words(y)})
        for suffix, write in (("csv", frame.write_csv), ("parquet", frame.write_parquet)):
            write(path := Path(folder, f"{rows}_rows.{suffix}"))
            files[path] = ["x"], "y"
        for path, (x, y) in files.items():
            commands = [["-m", "betastar", name, path, "--x", *x, "--y", y] for name in ("threshold", "report")]
            runs = (
                partial(subprocess.run, [sys.executable, *command], check=True, capture_output=True)
                for command in [*commands, ["-c", CROSSTAB, path, y, *x]]
            )
            print(f"| {path.name} |", *(f"{best(run, repeats):.2f} s |" for run in runs), flush=True)


if __name__ == "__main__":
    parts = {"samples": time_samples, "files": time_files}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help="samples, files, or by default both")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments.rows, arguments.repeats)
