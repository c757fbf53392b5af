"""Capacity beside qif, and a rate-distortion curve beside plain Blahut-Arimoto in NumPy."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np

import betastar as bs
import tables
from timing import Timed, best_time, duration, print_table, times

from .inputs import HAS_DATA

Row = tuple[object, ...]


def convex(options: Namespace) -> None:
    note = "Both sides run until the same proved gap, in bits. Times start from the raw arrays."
    header = ["Problem", "Gap", "Compared with", "Its time", "betastar", "Ratio", "Largest difference"]
    print_table("Capacity and rate-distortion", note, header, [*_capacity_rows(options), *_curve_rows(options)])


def plain_objectives(p_x: tables.Array, cost: tables.Array, betas: tables.Array, gap: float) -> tables.Array:
    """Distortion / β + rate at each β. Each starts from the one before, and no denormal slows it."""
    weights, objectives = p_x, []
    for beta in betas:
        kernel = np.exp2(np.maximum(-cost / beta, -400))
        growth = np.full(1, np.inf)
        while np.log2(growth.max()) > gap:
            mixture = kernel @ weights
            growth = (p_x / mixture) @ kernel
            weights = np.maximum(weights * growth, 1e-150)
        objectives.append(-p_x @ np.log2(mixture))
    return np.array(objectives)


def _compared(theirs: Timed, ours: Timed, difference: float) -> Row:
    return duration(theirs.seconds), duration(ours.seconds), times(theirs.seconds / ours.seconds), f"{difference:.0e}"


def _capacity_rows(options: Namespace) -> Iterator[Row]:
    if not HAS_DATA or not find_spec("qif"):
        return
    import qif

    joint = tables.colour()
    channel = joint / joint.sum(axis=1, keepdims=True)
    for gap in [1e-2] if options.quick else [1e-5]:
        # qif stops only when the absolute and the relative gap are both met, and the capacity is 5.2 bits.
        theirs = best_time(partial(qif.measure.shannon.add_capacity, channel, md=gap, mrd=gap / 5.2), options.budget)
        ours = best_time(partial(bs.capacity, channel, tol=gap), options.budget)
        compared = _compared(theirs, ours, abs(theirs.result[0] - ours.result.value))
        yield "capacity, 330 × 330 colour channel", f"{gap:.0e}", "qif", *compared


def _curve_rows(options: Namespace) -> Iterator[Row]:
    levels = np.linspace(-5, 5, 100 if options.quick else 1000)
    p_x, cost = np.exp(-(levels**2) / 2), (levels[:, None] - levels) ** 2
    p_x /= p_x.sum()
    betas = np.geomspace(1e-3, 1.2, 12)
    name = f"12 points, Gaussian on {len(levels):,} levels"
    for gap in [1e-3] if options.quick else [1e-4]:
        theirs = best_time(partial(plain_objectives, p_x, cost, betas, gap), options.budget)
        ours = best_time(partial(bs.rate_distortion, p_x, cost, betas=betas, tol=gap), options.budget)
        objectives = (ours.result.distortion / ours.result.beta + ours.result.rate)[::-1]
        yield name, f"{gap:.0e}", "NumPy", *_compared(theirs, ours, abs(theirs.result - objectives).max())
    whole = best_time(partial(bs.rate_distortion, p_x, cost), options.budget)
    yield f"its default curve, {len(whole.result)} points", "1e-06", "", "", duration(whole.seconds), "", ""
