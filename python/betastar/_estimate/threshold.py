"""β* of the population that a sample came from."""

import math
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._base.checks import require_memory, seed_number
from .._base.options import checked_options
from .._base.parallel import run_tasks
from .._base.runtime import Progress
from .._engine.solvers import unproved_threshold
from .._format.fields import Share
from .._format.records import saved_as
from .._results.base import Result
from .bounds import FOLDS, ceiling, cross_validate, weigh
from .dependence import PermutationTest
from .inputs import read

_MOST_REPEATS = 8
_REPEAT_WORK = 200_000  # non-zero cells over all repeats
_REPEAT_BYTES = 2000  # for its tasks and their outcomes
_REPEATS_PER_TASK = 4
_THREADED_WORK = 10_000  # for each permutation; with less, threads mostly wait for each other at Python's lock


@saved_as("estimate")
@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Result):
    """The population's β*: a bias-reduced `value`, within an interval from `low` to `high`.

    `plug_in` is the β* of the sample itself, which is too high on average. `p_value` tests independence, and is at
    least 1 / (`permutations` + 1). `splits` counts the fits behind the value; large tables get fewer of both. `blocks`
    is the number of stretches that a time series was cut into, and 0 for independent samples.
    """

    value: Share
    low: Share
    high: Share
    plug_in: Share
    p_value: Share
    confidence: Share
    samples: int
    splits: int
    permutations: int
    blocks: int

    @property
    def informative(self) -> bool:
        """False if the interval runs from 0 to 1. The sample then cannot tell, and `value` means nothing."""
        return self.low > 0 or self.high < 1

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        blocks = f" in {self.blocks} blocks" if self.blocks else ""
        found = f"β* = {self.value:.4g}" if self.informative else "the sample cannot tell β*"
        return (
            f"Estimate({found}, {100 * self.confidence:g}% interval {self.low:.4g} to {self.high:.4g}, "
            f"plug-in = {self.plug_in:.4g}, p = {self.p_value:.3g}; {self.samples:,} samples{blocks}, "
            f"{self.splits} splits, {self.permutations:,} permutations)"
        )


@checked_options()
def estimate_beta_star(
    counts: Any,
    y: Any = None,
    *,
    confidence: float = 0.95,
    ordered: bool = False,
    blocks: int = 30,
    repeats: int | None = None,
    permutations: int | None = None,
    seed: int | None = 0,
    threads: int | None = None,
    progress: Progress = None,
    executor: Executor | None = None,
    **counting: Any,
) -> Estimate:
    """Estimate β* of the population behind a sample, with a confidence interval and a test of independence.

    The sample is whole counts in a table or `Joint`; samples of X and `y`, with the options of `Joint.from_samples`; or
    a time series, as a `Joint.from_series` or with that function's `past=`, `future=` and other options. A series, and
    samples that are `ordered` in time, are resampled in `blocks` stretches, each of which should outlast its memory.

    `repeats` of three-fold cross-validation and `permutations` are chosen by the table's size unless given. The same
    `seed` gives the same answer on any number of `threads` and on any `executor`. The interval is about the rows and
    columns that occur: a class never seen could raise β* as far as 1.

    >>> estimate = estimate_beta_star([[90, 10], [10, 90]])
    >>> estimate.low < 0.64 < estimate.high, estimate.p_value
    (True, 0.001)
    """
    seed = seed_number(seed)
    rng = np.random.default_rng(seed)
    joint, sample, windows = read(counts, y, ordered, blocks, seed, counting)
    if repeats is None:
        repeats = min(max(_REPEAT_WORK // len(sample.counts), 1), _MOST_REPEATS)
    require_memory(_REPEAT_BYTES * repeats, f"repeats={repeats}")
    seeds = rng.integers(2**63, size=repeats)
    if min(sample.shape) == 1:
        # A variable that never varied says nothing about what happens when it does.
        return Estimate(0.0, 0.0, 1.0, 0.0, 1.0, confidence, sample.size, 0, 0, len(sample.blocks))

    plug_in, tilt = unproved_threshold(joint, threads=threads)
    # So many contrary samples could be due, and yet none be seen.
    contrary = -math.log((1 - confidence) / 4)
    contexts = sample.contexts_in(joint)
    fits = [
        partial(cross_validate, sample, fold, seeds[start : start + _REPEATS_PER_TASK], contrary, contexts)
        for start in range(0, len(seeds), _REPEATS_PER_TASK)
        for fold in range(FOLDS)
    ]
    test = PermutationTest(sample, windows, permutations, rng)
    if executor is None and test.work < _THREADED_WORK:
        threads = 1
    outcomes = run_tasks([*fits, *test.tasks], "estimate", threads=threads, progress=progress, executor=executor)
    p_value = test.p_value(outcomes[len(fits) :])

    # Half of the allowed misses are held back, for the choice among witnesses and for the skew of small counts.
    quantile = sample.normal_quantile((1 - confidence) / 4)
    kinds = weigh(np.sum(outcomes[: len(fits)], axis=0), quantile)
    best = max(kinds, key=lambda kind: kind.value + kind.low)
    value = min(best.value, plug_in)
    low = min(max(kind.low for kind in kinds), value)
    if p_value > max(1 - confidence, 2 / (test.count + 1)) and not test.thinned:
        low = 0.0
    high = max(ceiling(sample, plug_in, tilt[sample.source_rows], quantile, best.inflation), best.high)
    sizes = sample.size, FOLDS * len(seeds), test.count, len(sample.blocks)
    return Estimate(float(value), float(low), float(high), plug_in, p_value, confidence, *sizes)
