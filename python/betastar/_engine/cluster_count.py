"""The number of clusters that best predicts held-out samples."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
lazy from scipy.sparse import coo_array

from .._base.runtime import RunSettings
from .._data.joint import Joint
from .._data.smoothing import holds_counts
from . import solvers
from .grouping import Rules, find_groups
from .search import Search

# Each is tried if the best number comes close to the one before.
_LIMITS = (8, 24, 64)
# With more columns, a row's own counts hold it in whichever group it starts in, and only the full search frees it.
_MOST_GROUPED_COLUMNS = 64
_HELD_OUT = 0.2


def best_count(joint: Joint, ordered: bool, rules: Rules, search: Search, run: Callable[[], RunSettings]) -> int:
    """`run` gives the settings for the next call into the core, with the time that is left."""
    if joint.targets or joint._given is not None or not holds_counts(joint):
        raise ValueError(
            "clusters='auto' holds out samples, so it needs whole counts of X against one Y; give a number of clusters"
        )
    counts = joint.counts / (joint._sample_weight or 1)
    if not ordered and len(joint._columns) > _MOST_GROUPED_COLUMNS:
        return _by_searches(counts, search, run)
    options: dict[str, Any] = {"ordered": ordered, "missing": ordered and joint.x_labels[-1] is None}
    for limit in _LIMITS:
        found = find_groups(counts, limit, rules, run(), seed=search.seed, **options)[0].groups
        if found < limit - 1 or limit >= joint.shape[0]:
            break
    return found


def _by_searches(counts: Any, search: Search, run: Callable[[], RunSettings]) -> int:
    """Clusters most of the samples and scores the rest: at doubling numbers, and then around the best."""
    cells = coo_array(counts)
    held = np.random.default_rng(search.seed).binomial(cells.data.astype(np.int64), _HELD_OUT)
    if not (cells.data > held).any():
        return 1
    training = Joint(coo_array((cells.data - held, (cells.row, cells.col)), shape=cells.shape), totals="keep")
    training._sample_weight = 1.0  # they are samples, however few or uneven
    training = training.smoothed()
    scored = (held > 0) & (training.p_x[cells.row] > 0) & (training.p_y[cells.col] > 0)
    rows, columns, held = cells.row[scored], cells.col[scored], held[scored]

    @cache
    def score(clusters: int) -> float:
        limited = replace(search, clusters=clusters)
        found = solvers.solve(training, 0.0, alpha=0.0, search=limited, run=run())["encoding"]
        q_zy, labels = found.joint(training), found.most_probable(training)[0][rows]
        return float(held @ np.log(np.ravel(q_zy[labels, columns]) / found.marginal(training)[labels]))

    best = 1
    while best < _LIMITS[-1] and score(2 * best) > score(best):
        best *= 2
    low, high = best // 2, min(2 * best, _LIMITS[-1] + 1)
    while high - low > 2:
        trial = (best + high) // 2 if high - best > best - low else (best + low) // 2
        best, worse = (trial, best) if score(trial) > score(best) else (best, trial)
        low, high = (worse, high) if worse < best else (low, worse)
    return best
