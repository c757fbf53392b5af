"""The estimate of β* and the two ends of its interval."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats
from .._data.smoothing import Contexts
from .sample import Integers, Sample, log_or_zero, quotient
from .witness import Witness, best_tilt, broad_tilt, row_tilt, smoothed_witness

FOLDS = 3
_KINDS = _BROAD, _BEST, _ROW, _SMOOTHED = range(4)


class Evidence(NamedTuple):
    """What held-out data say about one way of finding a witness."""

    value: float
    low: float
    high: float
    inflation: float  # how many samples of a series are worth one independent sample


def cross_validate(sample: Sample, fold: int, seeds: Integers, contrary: float, contexts: Contexts | None) -> Floats:
    """For each kind of witness, the sums that `weigh` needs, over this fold of each seed's split."""
    sums = np.zeros((len(_KINDS), 8))
    for seed in seeds:
        rng = np.random.default_rng(seed)
        training, held = next(itertools.islice(sample.splits(FOLDS, rng), fold, None))
        if not training.size or not held.size:
            continue
        tilts = broad_tilt(training, rng), best_tilt(training), row_tilt(training)
        witnesses = *(Witness.fitted(training, tilt) for tilt in tilts), smoothed_witness(training, contexts)
        for kind, witness in enumerate(witnesses):
            if witness is None:
                continue
            relevance, cost = witness.influence(training)
            variances = np.divide(held.variances(relevance - witness.ratio * cost), held.size * float(sample.size))
            loss = witness.loss_to_contrary_samples(sample, contrary)
            sums[kind] += (
                1,
                *(witness.held_out_bound(held) if kind == _SMOOTHED else witness.held_out(held)),
                *variances,
                loss,
                witness.ratio,
                witness.column_overfit(training),
            )
    return sums


def weigh(sums: Floats, quantile: float) -> list[Evidence]:
    """The evidence for each kind of witness."""
    return [_evidence(row, quantile, kind) for kind, row in enumerate(sums)]


def _evidence(sums: Floats, quantile: float, kind: int) -> Evidence:
    fits, relevance, cost, variance, unordered, loss, fitted, overfit = sums.tolist()
    if cost <= 0.05 * fits:
        return Evidence(0, 0, 0, 1)
    # The relevance is scaled by the fitted response. Rows that do not recur take their cost with them, but leave that
    # response as large as it was, so the fitted cost must stand. A broad tilt's noise cancels against it exactly.
    cost = fits if kind == _BROAD else max(cost, fits) if kind == _BEST else cost
    value = min(max(relevance / cost, 0), 1)
    inflation = max(variance / unordered, 1) if unordered > 1e-20 else 1
    margin = quantile * math.sqrt(variance * fits) / cost
    below = math.hypot(margin, inflation * loss / fits)
    # Among equal peaks, the value keeps half the luck of the highest. The fit lost the other half when held out.
    centre = value - max(fitted / fits - value, overfit / fits) if kind in (_BEST, _ROW) else value
    # The noise in a squared correlation is even on the scale of its root.
    low = (centre - below / 2) ** 2 / centre if below < 2 * centre else 0
    return Evidence(value, low, min(value + margin, 1), inflation)


def ceiling(sample: Sample, plug_in: float, tilt: Floats, quantile: float, inflation: float) -> float:
    """The interval's upper end.

    The plug-in value is at least the true witness's ratio on the sample, so it falls short only by sampling error.
    """
    high = quantile**2 * inflation / sample.size
    witness = Witness.fitted(sample, tilt)
    if witness is not None and plug_in > high * 1e-6:
        relevance, cost = witness.influence(sample)
        variance, unordered = sample.variances(relevance - plug_in * cost)
        margin = quantile * math.sqrt(max(variance, unordered)) / sample.size
        high = plug_in + margin + margin**2 / (4 * plug_in) - witness.row_overfit(sample)
    return min(max(high, plug_in, _sharpest_plausible_cell(sample, quantile * math.sqrt(inflation))), 1.0)


def _sharpest_plausible_cell(sample: Sample, reach: float) -> float:
    """The best ratio of "this row" as a witness for "this column", with the counts `reach` standard errors sharper.

    It covers a rare class that fell unluckily, and so is not the sample's own witness.
    """

    def ratio(roots: Floats) -> Floats:
        both, row_only, column_only = roots**2
        total = both + row_only + column_only + neither
        hit, p_y = both / (both + row_only), (both + column_only) / total
        relevance = hit * np.log(hit / p_y) + (1 - hit) * log_or_zero(quotient(1 - hit, 1 - p_y))
        return quotient(np.where(hit > p_y, relevance, 0), np.log(total / (both + row_only)))

    rows, columns = sample.row_counts[sample.rows], sample.column_counts[sample.columns]
    neither = sample.size - rows - columns + sample.counts
    # The root of a count has a standard error of one half.
    roots = np.sqrt([sample.counts, rows - sample.counts, columns - sample.counts])
    sharper = reach / 2 * np.array([[1], [-1], [-1]])
    seen = ratio(roots)
    gains = np.array([ratio((roots + sharper * axis[:, None]).clip(0)) - seen for axis in np.eye(3)]).clip(0)
    return float(ratio((roots + sharper * quotient(gains, np.linalg.norm(gains, axis=0))).clip(0)).max())
