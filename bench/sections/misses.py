"""How often the search ends short of the best that any seed finds, on tables that are hard for it."""

from __future__ import annotations

from argparse import Namespace

import numpy as np

import betastar as bs
import tables
from timing import print_table

SEEDS = range(6)


def misses(options: Namespace) -> None:
    shortfalls = []
    for number in range(100, 101 if options.quick else 160):
        joint = bs.Joint(tables.scattered(number, 150, 100, 5))
        whole = bs.solve(joint, 0)
        betas = np.array([1.02, 1, 0.97, 0.9]) * whole.relevance / whole.rate
        solved = [[bs.solve(joint, beta, seed=seed).objective for beta in betas] for seed in SEEDS]
        traced = [bs.frontier(joint, betas, seed=seed).objective for seed in SEEDS]
        objectives = np.array([solved, traced])
        shortfalls.append(objectives.max(axis=(0, 1)) - objectives)
    print_table(
        "Misses",
        "Tables of 150 × 100 with five cells in each row. Shortfalls are from the best of both calls at six seeds.",
        ["Call", "Optima", "Short by over 1e-7 bits", "By over 1e-6", "Worst"],
        (
            (call, f"{short.size:,}", (short > 1e-7).sum(), (short > 1e-6).sum(), f"{short.max():.0e}")
            for call, short in zip(("solve", "frontier"), np.stack(shortfalls, axis=1), strict=True)
        ),
    )
