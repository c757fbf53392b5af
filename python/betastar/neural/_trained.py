"""What the ready-made trainer returns: a network, its held-out bounds, and the coding of its inputs and targets."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .._checks import whole_number
from .._classifier import class_codes
from ._checks import matrix, numbers, to_numpy
from ._layers import bottlenecks
from ._measure import Measurement
from ._networks import Standardiser, seeded

_ROWS_AT_ONCE = 4096


class Classes:
    """Labels of any type, as class numbers."""

    def __init__(self, y: Any) -> None:
        values = to_numpy(y)
        if values.ndim == 0 or values.size != len(values):
            raise ValueError(f"classification needs one label a sample, but y has shape {values.shape}")
        if values.dtype.kind == "f" and (numbers("y", values) % 1).any():
            raise ValueError("y holds fractions, which are not class labels; pass task='regression'")
        codes, labels = class_codes(values if hasattr(y, "detach") else y)
        self.labels, self.width = np.array(labels, dtype=values.dtype), len(labels)
        self.coded = torch.tensor(codes, dtype=torch.long)

    def decode(self, probabilities: NDArray[np.float64]) -> NDArray[Any]:
        return np.asarray(self.labels[probabilities.argmax(axis=1)])


class Quantities:
    """Regression targets, whitened. Constant and redundant columns, whose likelihood is unbounded, drop out."""

    def __init__(self, y: Any) -> None:
        self._shape = np.shape(y)[1:]
        values = matrix("y", y)
        columns = Standardiser(values)
        left, spread, axes = np.linalg.svd((values - columns.mean) / columns.scale, full_matrices=False)
        kept = spread > 1e-6 * spread[0]
        self.width = int(kept.sum())
        if not self.width:
            raise ValueError("y is constant, so there is nothing to learn")
        root = np.sqrt(len(values))
        self._mean, self._basis = columns.mean, spread[kept, None] / root * axes[kept] * values.std(axis=0)
        self.coded = torch.as_tensor(left[:, kept] * root, dtype=torch.get_default_dtype())

    def decode(self, whitened: NDArray[np.float64]) -> NDArray[Any]:
        return np.asarray(self._mean + whitened @ self._basis).reshape(-1, *self._shape)


@dataclass(frozen=True, repr=False)
class TrainedModel(Measurement):
    """A trained network with its held-out `Measurement`. Its methods take x as the trainer did, unscaled."""

    beta: float
    """The β that training ended at."""
    network: nn.Sequential
    """Hidden layers, the bottleneck and a linear decoder, on standardised inputs."""
    _inputs: Standardiser
    _targets: Classes | Quantities

    @property
    def classes(self) -> NDArray[Any]:
        """The labels, in the order of the columns of `predict_proba`."""
        if not isinstance(self._targets, Classes):
            raise AttributeError("a regression model has no classes")
        return np.asarray(self._targets.labels)

    def encode(self, x: Any, *, seed: int | None = 0) -> NDArray[np.float64]:
        """One draw of the code for each sample, or with `seed=None` its likeliest code."""
        encoder = self._sampler(seed)[:-1]
        return _joined([encoder(rows) for rows in self._batches(x)])

    def predict(self, x: Any, *, draws: int = 32, seed: int = 0) -> NDArray[Any]:
        """Labels, or values in regression, from the decoder's answer averaged over `draws` codes."""
        return self._targets.decode(self._average(x, draws, seed))

    def predict_proba(self, x: Any, *, draws: int = 32, seed: int = 0) -> NDArray[np.float64]:
        """Class probabilities, averaged over `draws` codes."""
        if not isinstance(self._targets, Classes):
            raise ValueError("a regression model has no class probabilities; use predict")
        return self._average(x, draws, seed)

    def _average(self, x: Any, draws: int, seed: int) -> NDArray[np.float64]:
        draws, network = whole_number(draws, "draws", 1), self._sampler(seed)
        body, head = network[:-2], network[-2:]
        link = nn.Softmax(dim=1) if isinstance(self._targets, Classes) else nn.Identity()
        return _joined([sum(link(head(rows)) for _ in range(draws)) for rows in map(body, self._batches(x))]) / draws

    def _sampler(self, seed: int | None) -> nn.Sequential:
        """A copy with its own noise, so that threads can share the model."""
        network = copy.deepcopy(self.network).eval().requires_grad_(False)
        (layer,) = bottlenecks(network)
        layer.generator, layer.noisy = seeded(seed or 0, "predicting"), seed is not None
        return network

    def _batches(self, x: Any) -> list[Tensor]:
        samples, weight = matrix("x", x), next(self.network.parameters())
        if samples.shape[1] != len(self._inputs.mean):
            raise ValueError(f"x has {samples.shape[1]} features, but the model takes {len(self._inputs.mean)}")
        return [rows.to(weight) for rows in torch.split(self._inputs(samples), _ROWS_AT_ONCE)]

    def _summary(self) -> str:
        return f"beta={self.beta:.4g}, {super()._summary()}"


def _joined(parts: list[Any]) -> NDArray[np.float64]:
    return to_numpy(torch.cat(parts)).astype(np.float64)
