"""What a trainer's network reads: the features themselves, or their summary where that loses nothing."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ._checks import to_numpy
from ._likelihoods import likelihood
from ._networks import BestWeights, Descent, batches, hidden_layers, learning, linear, seeded, to_tensor
from ._summary import summarise

# A network reads up to this many features as they are: they leave it little to memorise.
_FEW_FEATURES = 8
_PILOT_STEPS, _PILOT_BATCH, _PILOT_RATE = 150, 128, 0.01
# Standard errors by which the features must beat their summary. On a weak signal a wrong win costs far more.
_CLEAR_WIN = 2.0
_MOST_FITTED = 4096

type Samples = tuple[NDArray[np.float32], NDArray[Any]]
"""Inputs and coded targets. Not tensors, which reach another process by shared memory that a container may lack."""


class Features(NamedTuple):
    """The inputs of each part of the samples."""

    test: Samples
    validation: Samples
    training: Samples
    fitted: Samples
    """Some training samples as the finished model sees them, which is not as they were left out of the summary."""
    weight: NDArray[np.float32] | None
    """Takes standardised features to their summary, if that is what the inputs are."""
    scores: bool = False
    """Whether the inputs are just one score for each class or target column."""

    @property
    def width(self) -> int:
        return int(self.test[0].shape[1])

    @property
    def not_held_out(self) -> Samples:
        x, y = map(np.concatenate, zip(self.validation, self.training, strict=True))
        return x, y


class Pilot(NamedTuple):
    """A short training with no bottleneck, to see what inputs can give."""

    task: str
    outputs: int
    hidden: Sequence[int]
    device: torch.device
    seed: int

    def network(self, features: Features) -> nn.Module:
        generator, scorer = seeded(self.seed, "piloting"), likelihood(self.task)
        x, y = (to_tensor(side, self.device) for side in features.training)
        widths = (x.shape[1], *self.hidden)
        with learning(self.device):
            network = nn.Sequential(*hidden_layers(widths, generator), linear(widths[-1], self.outputs, generator))
            descent = Descent(network.to(self.device), _PILOT_RATE, _PILOT_STEPS)
            best = BestWeights(network, _PILOT_STEPS, checks=6)
            for step, rows in zip(range(1, _PILOT_STEPS + 1), batches(x, _PILOT_BATCH, generator), strict=False):
                descent.step(scorer.loss(network(x[rows]), y[rows], learn=True))
                if step in best.due:
                    best.offer(float(self._gains(network, features.validation).mean()))
            best.restore()
        return network.requires_grad_(False)

    def gains(self, features: Features) -> Tensor:
        """What a pilot's prediction is worth on each validation sample."""
        return self._gains(self.network(features), features.validation)

    def unfitted_scores(self, features: Features) -> Samples:
        """Scores for each class or target column, with the targets, of samples that they cannot have memorised."""
        narrow = features.weight is not None or features.width <= _FEW_FEATURES
        x, y = features.not_held_out if narrow else features.validation
        if features.scores:
            return x, y
        scores = self.network(features)(to_tensor(x, self.device))
        return to_numpy(scores.softmax(dim=1) if self.task == "classification" else scores), y

    def _gains(self, network: nn.Module, samples: Samples) -> Tensor:
        x, y = (to_tensor(side, self.device) for side in samples)
        with torch.no_grad():
            return likelihood(self.task).relevance_bound(network(x), y)


def choose_features(parts: Sequence[Samples], reduce: bool | None, pilot: Pilot) -> Features:
    """From the standardised test, validation and training samples: the narrowest that no wider one clearly beats."""
    test, validation, training = parts
    raw = Features(test, validation, training, (training[0][:_MOST_FITTED], training[1][:_MOST_FITTED]), None)
    if reduce is False or (reduce is None and raw.width <= max(_FEW_FEATURES, pilot.outputs)):
        return raw
    with learning(pilot.device):
        chosen, *wider = list(_summaries(raw, pilot)) + ([] if reduce else [raw])
        gains = pilot.gains(chosen)
        for features in wider:
            advantage = pilot.gains(features) - gains
            if advantage.mean() > _CLEAR_WIN * advantage.std() / math.sqrt(len(advantage)):
                chosen, gains = features, gains + advantage
    return chosen


def _summaries(raw: Features, pilot: Pilot) -> Iterator[Features]:
    """The linear scores, and then those with the principal components, in which classes may lie in any pattern."""
    inputs, coded = raw.not_held_out
    x, y = to_tensor(inputs, pilot.device), to_tensor(coded, pilot.device)
    targets = nn.functional.one_hot(y, pilot.outputs).to(x) if pilot.task == "classification" else y
    weight, left_out, components = (part.float().cpu().numpy() for part in summarise(x, targets))
    yield _summarised(raw, weight, left_out)._replace(scores=True)
    if len(components):
        yield _summarised(raw, np.vstack([weight, components]), np.hstack([left_out, inputs @ components.T]))


def _summarised(raw: Features, weight: NDArray[np.float32], left_out: NDArray[np.float32]) -> Features:
    validation, training = np.split(left_out, [len(raw.validation[0])])
    test, fitted = ((inputs @ weight.T, coded) for inputs, coded in (raw.test, raw.fitted))
    return Features(test, (validation, raw.validation[1]), (training, raw.training[1]), fitted, weight)
