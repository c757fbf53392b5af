"""Information, in bits, for someone's own encoder Z = projection @ x + unit noise."""

from typing import Any

import numpy as np

from .._base.arrays import Floats, as_floats
from .._base.checks import LN2
from .._data.gaussian.model import Gaussian


def standard_projection(encoder: Any, source: Gaussian) -> Floats:
    """The encoder's matrix, scaled for noise of variance 1."""
    projection = np.atleast_2d(as_floats(getattr(encoder, "projection", encoder), "the projection"))
    if projection.shape[1:] != source.shape[:1]:
        raise ValueError(f"the projection has shape {projection.shape}, but X has {source.shape[0]} columns")
    if not np.isfinite(projection).all():
        raise ValueError("the projection has an entry that is NaN or infinite")
    noise = np.asarray(getattr(encoder, "noise_variance", 1.0))
    if not noise.all():
        raise ValueError("this encoder has a component without noise, so its rate is infinite")
    return np.asarray(projection / np.sqrt(noise)[..., None])


def measure(projection: Floats, source: Gaussian) -> tuple[float, float]:
    """The rate and the relevance."""
    signal = projection @ source.cov_x @ projection.T
    explained = projection @ source.cov_x @ source.directions.T * source.correlations
    rate = _capacity(signal)
    return rate, max(rate - _capacity(signal - explained @ explained.T), 0.0)


def gnid(first: Floats, second: Floats, source: Gaussian) -> float:
    """1 − I(W;V) / max(I(W;W′), I(V;V′)), where a prime is an independent second draw given X."""

    def shared(left: Floats, right: Floats) -> float:
        alone, other, both = (_capacity(one @ source.cov_x @ one.T) for one in (left, right, np.vstack([left, right])))
        return alone + other - both

    largest = max(shared(first, first), shared(second, second))
    return max(1 - shared(first, second) / largest, 0.0) if largest > 0 else 0.0


def _capacity(signal: Floats) -> float:
    """½ log det(I + signal): what a signal of that covariance carries through unit noise."""
    return float(np.log1p(np.linalg.eigvalsh(signal).clip(min=0)).sum()) / (2 * LN2)
