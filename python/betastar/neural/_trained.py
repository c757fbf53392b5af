"""What the ready-made trainer returns: a network with its held-out bounds."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .._base.checks import whole_number
from ._checks import to_numpy
from ._coding import Classes, Inputs, Quantities
from ._measure import Measurement
from ._networks import seeded, without_autocast
from ._passes import bottlenecks, draw_outputs

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True, repr=False)
class TrainedModel(Measurement):
    """A trained network with its held-out `Measurement`. Its methods take x as the trainer did, unscaled."""

    beta: float
    """The β that training ended at."""
    accuracy: float | None
    """The share of held-out samples that `predict` gets right; None in regression."""
    log_loss: float | None
    """That of `predict_proba` on the held-out samples, in bits; None in regression."""
    training_relevance: float
    """The relevance on training samples. It is far above `relevance` if the samples are too few for the features."""
    network: nn.Sequential
    """Any summary of the features, hidden layers, the bottleneck and the decoder, on standardised inputs."""
    _inputs: Inputs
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
        return self._by_batch(lambda rows: next(draw_outputs(encoder, rows, 1)), x)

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
        return self._by_batch(lambda rows: sum(map(link, draw_outputs(head, body(rows), draws))), x) / draws

    def _sampler(self, seed: int | None) -> nn.Sequential:
        """A copy with its own noise, so that threads can share the model."""
        network = copy.deepcopy(self.network).eval().requires_grad_(False)
        (layer,) = bottlenecks(network)
        layer.generator, layer.noisy = seeded(seed or 0, "predicting"), seed is not None
        return network

    def _by_batch(self, apply: Callable[[Tensor], Any], x: Any) -> NDArray[np.float64]:
        weight, samples = next(self.network.parameters()), torch.from_numpy(self._inputs.encode(x))
        with without_autocast(weight.device):
            parts = [apply(rows.to(weight)) for rows in torch.split(samples, _ROWS_AT_ONCE)]
        return to_numpy(torch.cat(parts)).astype(np.float64)

    def __getstate__(self) -> dict[str, Any]:
        # Weights that were pickled on a GPU would open only where there is one.
        return {**vars(self), "network": copy.deepcopy(self.network).cpu()}

    def _summary(self) -> str:
        loss = "" if self.log_loss is None else f", log_loss={self.log_loss:.4f} bits"
        return f"beta={self.beta:.4g}, {super()._summary()}{loss}"
