"""What a training's held-out figures say: whether it learned, and what that implies for β*."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Self

# Standard errors on each side of a 90% interval.
Z = 1.645
# The default floor is the larger of a share of the best relevance seen, and of what this much rate costs at β.
_FLOOR_SHARE, _FLOOR_RATE = 0.03, 0.02
_ROUNDING = 1e-9


class Trial(NamedTuple):
    """One training, in bits."""

    beta: float
    rate: float
    relevance: float
    collapsed: bool


class Reading(NamedTuple):
    """What a training returned, in bits. Only the first two are required of it."""

    rate: float
    relevance: float
    rate_error: float = 0.0
    relevance_error: float = 0.0
    training_relevance: float | None = None

    @classmethod
    def of(cls, result: Any) -> Self:
        with suppress(AttributeError, TypeError, ValueError):
            if hasattr(result, "rate"):
                result = {name: getattr(result, name, None) for name in cls._fields}
            elif not isinstance(result, Mapping):
                result = dict(zip(cls._fields[:2], result, strict=True))
            return cls(**{name: _number(result[name]) for name in cls._fields if result.get(name) is not None})
        raise TypeError(
            f"train must return (rate, relevance) in bits, or something with those two names, not {result!r}"
        )

    @property
    def finite(self) -> bool:
        return math.isfinite(self.rate + self.relevance + self.rate_error + self.relevance_error)

    def error(self, beta: float) -> float:
        """The standard error of relevance − β·rate."""
        return math.hypot(self.relevance_error, beta * self.rate_error)


def _number(value: Any) -> float:
    return float(value.item() if hasattr(value, "item") else value)


class Verdicts:
    """A trial has learned if its relevance is clearly above nothing and, within its error, pays for its rate."""

    def __init__(self, readings: Mapping[float, Reading], floor: float | None) -> None:
        usable = {beta: reading for beta, reading in readings.items() if reading.finite}
        # Relevance cannot exceed rate, so a result is only as informative as the smaller of the two.
        best = max((min(reading.rate, reading.relevance) for reading in usable.values()), default=0.0)
        floors = {beta: floor or max(_FLOOR_SHARE * best, _FLOOR_RATE * beta) for beta in usable}
        self._coding = {beta: reading for beta, reading in usable.items() if reading.rate > floors[beta]}
        paying = {
            beta: reading
            for beta, reading in self._coding.items()
            if reading.relevance + Z * reading.error(beta) >= max(beta * reading.rate * (1 - _ROUNDING), floors[beta])
        }
        self._learned = {
            beta: reading
            for beta, reading in paying.items()
            if reading.relevance > max(floors[beta], Z * reading.relevance_error)
        }
        self._paying = paying
        self.unsure = [beta for beta in paying if beta not in self._learned and paying[beta].relevance_error > 0]
        """The β of trials that count as collapsed, but only for want of held-out samples."""
        self.trials = [Trial(beta, *reading[:2], beta not in self._learned) for beta, reading in readings.items()]

    @property
    def lower_bound(self) -> float:
        """Any model's relevance over its rate is at most β*. This is the highest, less its error."""
        ratios = [(one.relevance - Z * one.error(one.relevance / one.rate)) / one.rate for one in self._coding.values()]
        return min(max([0.0, *ratios]), 1.0)

    def widened(self, low: float, high: float) -> tuple[float, float]:
        """The interval for one set of samples, made wide enough to hold for another."""
        betas = [trial.beta for trial in self.trials]
        if self.unsure:  # a trial that is too noisy to judge is no upper bound
            high = max(high, min((beta for beta in betas if beta > max(self.unsure)), default=1.0))
        high = max([high, *map(_with_enough_samples, self._coding.values())])
        # All trials share their samples, so more of them do not average this error away.
        margin = Z * min(map(_relative_error, self._paying.values()), default=0.0)
        return low * max(1 - margin, 0.0), min(high * (1 + margin), 1.0)


def _relative_error(reading: Reading) -> float:
    return reading.error(reading.relevance / reading.rate) / reading.relevance if reading.relevance > 0 else math.inf


def _with_enough_samples(reading: Reading) -> float:
    """The ratio without overfitting, which raises the training relevance about as far as it lowers the held-out one."""
    if reading.training_relevance is None or not math.isfinite(reading.training_relevance):
        return 0.0
    return (reading.training_relevance + reading.relevance) / (2 * reading.rate)
