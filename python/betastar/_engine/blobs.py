"""How many blobs a table of points has: the corner at which its deterministic frontier bends most."""

import numpy as np

from .._base.arrays import as_scipy
from .._base.runtime import RunSettings
from .._data.joint import Joint
from . import solvers
from .search import Search

_SAMPLE = 500  # rows
_TOLERANCE = 1e-3
_OUTLIERS = 0.01  # a cluster with no more than this share of the points is not a blob
# Slopes are compared by their ratio after adding this. Without it, the last crumbs of relevance would bend most; with
# much more, classes that overlap would be one blob.
_SLOPE_FLOOR = 0.1
_BETAS = np.geomspace(1 + _SLOPE_FLOOR, 1.2 * _SLOPE_FLOOR, 13)[1:] - _SLOPE_FLOOR


def count_blobs(joint: Joint, seed: int, run: RunSettings) -> tuple[int, float]:
    """The number of clusters that is best over the widest range of β at α = 0, and the middle of that range."""
    rows = np.random.default_rng(seed).permutation(joint.shape[0])[:_SAMPLE]
    sample = Joint(as_scipy(joint._channel())[joint._table.row_class[rows]], totals="keep")
    search = Search.of(tol=_TOLERANCE, seed=seed)
    points = solvers.frontier(sample, _BETAS.copy(), alpha=0.0, search=search, run=run)[1]
    corners = [(0.0, 0.0, 1)]
    for point in points:
        sizes = np.bincount(solvers.encoding_of(point, sample).most_probable(sample)[0])
        corners.append((point["entropy"], point["relevance"], int((sizes > _OUTLIERS * len(rows)).sum())))
    entropy, relevance, blobs = np.array(corners).T
    betas = np.geomspace(1 + _SLOPE_FLOOR, _BETAS[-1] + _SLOPE_FLOOR, 400)[1:] - _SLOPE_FLOOR
    best = blobs[(relevance - betas[:, None] * entropy).argmax(axis=1)].astype(int).clip(1)
    count = int(np.bincount(best).argmax())
    return count, float(np.median(betas[best == count]))
