"""Benchmark the core beside the NumPy baseline and any installed peers, and print Markdown tables.

The real tables are found through BETASTAR_DATA, and skipped without it. OMP_NUM_THREADS sets the threads of both sides.
"""

import argparse
import importlib
import os
import warnings

# Each is the function of its name in this module of `sections`.
SECTIONS = {
    "hardware": "machine",
    "iteration": "updates",
    "threshold": "answers",
    "proofs": "proofs",
    "convex": "convex",
    "frontier": "answers",
    "everyday": "curves",
    "tall": "curves",
    "targets": "curves",
    "misses": "misses",
    "survey": "sizes",
    "scale": "sizes",
    "large": "large",
    "newsgroups": "large",
    "threads": "threads",
    "startup": "machine",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--quick", action="store_true", help="small inputs and few repeats, to check that it runs")
    parser.add_argument("--held-out", action="store_true", help="survey a second set of seeds and shapes")
    parser.add_argument(
        "--limit", type=float, help="seconds for each call of survey, scale, large and newsgroups, or inf"
    )
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no section is called {', '.join(sorted(unknown))}; choose from {', '.join(SECTIONS)}")
    options.budget = 0.02 if options.quick else 1.0  # seconds of repeats for each timing

    # These can hold OpenBLAS to a slow kernel, and are read when NumPy is first imported.
    for name in [name for name in os.environ if name.startswith("OPENBLAS_")]:
        del os.environ[name]
    # The tables give each result's status instead.
    warnings.simplefilter("ignore", importlib.import_module("betastar").ConvergenceWarning)
    for name in options.sections or SECTIONS:
        getattr(importlib.import_module(f"sections.{SECTIONS[name]}"), name)(options)


if __name__ == "__main__":
    main()
