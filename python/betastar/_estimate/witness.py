"""A witness found on one sample, and what it is worth on another. Information is in nats."""

from typing import NamedTuple, Self

import numpy as np

from .._base.arrays import Floats
from .._data.joint import Joint
from .._data.smoothing import Contexts
from .._engine.encodings import Explicit
from .._engine.solvers import unproved_threshold
from .sample import Integers, Sample, log_or_zero, quotient

_POWER_STEPS = 20
_SMALL_TILT = 1e-3
_LEAST_LIFT = 1e-12
_ROW_DOUBT = 3  # samples that a row must outweigh before it looks sharp


class Witness(NamedTuple):
    """r(x) = p(x)·(1 + `tilt`), which turns p(y) into p(y)·(1 + `response`), on the sample that it was fitted to."""

    tilt: Floats
    response: Floats
    cost: float  # D(r ‖ p_X)
    ratio: float

    @classmethod
    def fitted(cls, sample: Sample, tilt: Floats) -> Self | None:
        """None if the tilt is trivial on this sample."""
        tilt = _centred(tilt, sample.row_counts)
        response = quotient(sample.by_column(sample.counts * tilt[sample.rows]), sample.column_counts)
        cost = _divergence(tilt, sample.row_counts)
        return cls(tilt, response, cost, _divergence(response, sample.column_counts) / cost) if cost > 1e-24 else None

    def held_out(self, sample: Sample) -> tuple[float, float]:
        """The relevance and the cost on fresh data, as shares of the fitted cost.

        The fitted relevance D(rW ‖ p_Y) is the covariance of the tilt with a score of y. That score is frozen, so the
        covariance on fresh data is 0 on average where the witness found only chance, and D where it found the truth.
        """
        score = quotient(_divergence_terms(self.response) * np.sign(self.response), np.abs(self.response))
        mean = _mean(self.tilt, sample.row_counts)
        covariance = _mean((self.tilt - mean)[sample.rows] * score[sample.columns], sample.counts)
        cost = (1 + mean) * _divergence(_centred(self.tilt, sample.row_counts), sample.row_counts)
        return covariance / self.cost, cost / self.cost

    def held_out_bound(self, sample: Sample) -> tuple[float, float]:
        """The same two shares, where the relevance is Donsker and Varadhan's lower bound by the frozen response.

        Nothing is added back for the noise in the witness, so its ratio is at most β* however the witness was found.
        """
        mass = 1 + _mean(self.tilt, sample.row_counts)
        gain = _mean((1 + self.tilt)[sample.rows] * np.log1p(self.response)[sample.columns], sample.counts)
        relevance = gain - mass * np.log1p(_mean(self.response, sample.column_counts))
        return float(relevance) / self.cost, self.held_out(sample)[1]

    def influence(self, sample: Sample) -> tuple[Floats, Floats]:
        """What one sample in each cell adds to the relevance and to the cost, as shares of the fitted cost."""
        # One more sample in each column keeps the logarithm finite where the witness has not seen that y.
        weight = sample.column_counts / (1 + self.tilt.max())
        response = self.response * quotient(weight, weight + 0.5)
        log_response = np.log1p(response)[sample.columns]
        relevance = self.tilt[sample.rows] * log_response + (log_response - response[sample.columns])
        return relevance / self.cost, _divergence_terms(self.tilt)[sample.rows] / self.cost

    def loss_to_contrary_samples(self, sample: Sample, count: float) -> float:
        """How far `count` more samples that go against the witness would lower its ratio."""
        rows, columns = sample.row_counts, sample.column_counts
        gains = sample.by_column(sample.counts * self.tilt[sample.rows])

        def ratio_with(more_rows: Floats, more_columns: Floats) -> float:
            more_rows, more_columns = (quotient(count * more, more.sum()) for more in (more_rows, more_columns))
            response = quotient(gains + more_columns * _mean(self.tilt, more_rows), columns + more_columns)
            cost = _divergence(_centred(self.tilt, rows + more_rows), rows + more_rows)
            relevance = _divergence(_centred(response, columns + more_columns), columns + more_columns)
            return relevance / cost if cost > 0 else 0.0

        by_row, by_column = rows * self.tilt, columns * self.response
        ratios = [ratio_with((sign * by_row).clip(0), (-sign * by_column).clip(0)) for sign in (1, -1)]
        return max(ratio_with(0 * rows, 0 * columns) - min(ratios), 0.0)

    def column_overfit(self, sample: Sample) -> float:
        """The part of the ratio that comes from noise in the response, to second order."""
        squares = sample.by_column(sample.counts * (self.tilt[sample.rows] - self.response[sample.columns]) ** 2)
        noise = quotient(squares, sample.column_counts * (1 + self.response)).sum()
        return float(noise / (2 * sample.size * self.cost))

    def row_overfit(self, sample: Sample) -> float:
        """The part of the ratio that comes from weighing rows by their own noise, to second order."""
        log_response = log_or_zero(1 + self.response)[sample.columns]
        means = quotient(sample.by_row(sample.counts * log_response), sample.row_counts)
        squares = sample.by_row(sample.counts * (log_response - means[sample.rows]) ** 2)
        r = sample.row_counts * (1 + self.tilt) / sample.size
        noise = (r * (1 - r) * quotient(squares, sample.row_counts**2)).sum()
        return float(noise / (2 * self.ratio * self.cost)) if self.ratio > 0 else 0.0


def best_tilt(sample: Sample) -> Floats:
    """The sample's own witness for β*, from a short search."""
    return unproved_threshold(Joint(sample.matrix()), tol=1e-4, max_iter=60, starts=16)[1]


def smoothed_witness(sample: Sample, contexts: Contexts | None) -> Witness | None:
    """The witness of the smoothed sample, with the response that it has there. It also tilts rows not yet seen."""
    joint = sample.smoothed(contexts)
    ratio, tilt = unproved_threshold(joint, tol=1e-4, max_iter=60, starts=16)
    witness = Witness.fitted(sample, tilt)
    if witness is None:
        return None
    decoder = Explicit(1 + tilt[:, None]).joint(joint)[0]
    lift = np.where(joint.p_y > 0, quotient(decoder, joint.p_y), 1).clip(_LEAST_LIFT)
    return witness._replace(response=lift - 1, ratio=ratio)


def broad_tilt(sample: Sample, rng: np.random.Generator) -> Floats:
    """A small tilt towards the maximal correlation. Rare rows and columns are damped, or chance would steer it.

    The last step is not damped. Otherwise the noise of the rare rows would set the scale of the common rows' signal.
    """
    rows, columns = (counts + np.median(counts[counts > 0]) for counts in (sample.row_counts, sample.column_counts))
    matrix = sample.matrix()
    transposed = matrix.T
    p_x, p_y = sample.row_counts / sample.size, sample.column_counts / sample.size
    tilt = rng.standard_normal(len(rows))
    for _ in range(_POWER_STEPS):
        response = transposed @ (tilt - p_x @ tilt) / columns
        tilt = matrix @ (response - p_y @ response) / rows
        tilt /= np.abs(tilt).max() or 1
    tilt = quotient(tilt * rows, sample.row_counts)
    return np.asarray(_SMALL_TILT * tilt / (np.abs(tilt).max() or 1))


def row_tilt(sample: Sample) -> Floats:
    """A point mass on the sharpest row that has the samples to show it."""
    rows = sample.row_counts
    lift = quotient(sample.counts * float(sample.size), rows[sample.rows] * sample.column_counts[sample.columns])
    # A cell seen once is no evidence.
    relevance = sample.by_row((sample.counts - 1).clip(0) * log_or_zero(lift)) / (rows + _ROW_DOUBT)
    best = quotient(relevance, -log_or_zero(rows / sample.size)).argmax()
    return np.where(np.arange(len(rows)) == best, 0.0, -1.0)


def _mean(values: Floats, weights: Floats | Integers) -> float:
    total = weights.sum()
    return float((values * weights).sum() / total) if total else 0.0


def _centred(tilt: Floats, counts: Floats) -> Floats:
    """The tilt of the same shape that sums to a distribution under these counts."""
    mean = _mean(tilt, counts)
    return (tilt - mean) / (1 + mean) if mean > 1e-15 - 1 else np.zeros_like(tilt)


def _divergence(tilt: Floats, counts: Floats) -> float:
    return _mean(_divergence_terms(tilt), counts)


def _divergence_terms(tilt: Floats) -> Floats:
    return np.asarray((1 + tilt) * np.log1p(np.maximum(tilt, 1e-16 - 1)) - tilt)
