"""Building and optimising small networks with every random draw taken from a given generator."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .._checks import whole_number
from ._seeds import stream

_CHECKS = 20


def seeded(seed: int, purpose: str) -> torch.Generator:
    return torch.Generator().manual_seed(int(stream(seed, purpose).integers(2**63)))


def random_like(draw: Callable[..., Tensor], like: Tensor, generator: torch.Generator | None) -> Tensor:
    """Draw on the generator's device, so that one generator serves a model that moves."""
    device = like.device if generator is None else generator.device
    return draw(like.shape, generator=generator, device=device, dtype=like.dtype).to(like.device)


def full_precision(values: Tensor) -> Tensor:
    """Rates are small differences of large terms, which half precision would round away."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def linear(inputs: int, outputs: int, generator: torch.Generator | None) -> nn.Linear:
    layer = nn.Linear(
        whole_number(inputs, "the input width", 1), whole_number(outputs, "a layer's width", 1), device="meta"
    )
    for name, shape in (("weight", (outputs, inputs)), ("bias", (outputs,))):
        uniform = random_like(torch.rand, torch.empty(shape), generator)
        setattr(layer, name, nn.Parameter((2 * uniform - 1) / math.sqrt(inputs)))
    return layer


def hidden_layers(widths: Sequence[int], generator: torch.Generator | None) -> list[nn.Module]:
    return [part for pair in pairwise(widths) for part in (linear(*pair, generator), nn.ReLU())]


class Standardiser:
    """Gives each column zero mean and unit variance; a constant column becomes zero."""

    def __init__(self, samples: NDArray[np.float64]) -> None:
        self.mean = samples.mean(axis=0)
        self.scale = np.where(np.ptp(samples, axis=0) > 0, samples.std(axis=0), np.inf)

    def __call__(self, samples: NDArray[np.float64]) -> Tensor:
        return torch.as_tensor((samples - self.mean) / self.scale, dtype=torch.get_default_dtype())


def batches(samples: int, size: int, generator: torch.Generator) -> Iterator[Tensor]:
    """Endless shuffled batches of row numbers, all of one size."""
    size = min(size, samples)
    while True:
        order = torch.randperm(samples, generator=generator, device=generator.device)
        yield from order[: samples - samples % size].split(size)  # type: ignore[no-untyped-call]


class Descent:
    """Adam with a learning rate that falls to zero, so that the last steps settle."""

    def __init__(self, network: nn.Module, learning_rate: float, steps: int) -> None:
        parameters = list(network.parameters())
        fused = parameters[0].device.type in ("cpu", "cuda")
        self._adam = torch.optim.Adam(parameters, learning_rate, betas=(0.9, 0.99), fused=fused)
        self._rates = (learning_rate * min(1.0, 2 * (1 - step / steps)) for step in range(steps))

    def step(self, loss: Tensor) -> None:
        self._adam.param_groups[0]["lr"] = next(self._rates)
        self._adam.zero_grad()
        torch.autograd.backward(loss)
        self._adam.step()


class BestWeights:
    """The weights that scored highest on validation data, kept in case training goes on to overfit."""

    def __init__(self, network: nn.Module, steps: int) -> None:
        self.due = set(np.geomspace(min(10, steps), steps, _CHECKS).round().astype(int).tolist())
        """The steps to score, from 1. They are closest early on, when a small data set overfits."""
        self._network = network
        self._weights: dict[str, Any] = {}
        self._best = self._last = -math.inf

    def offer(self, score: float) -> None:
        self._last = score
        if score > self._best:
            self._best = score
            self._weights = {name: value.clone() for name, value in self._network.state_dict().items()}

    def restore(self, margin: float = 0.0) -> None:
        """Go back to them unless the last weights scored within `margin`."""
        if self._weights and not self._last >= self._best - margin:
            self._network.load_state_dict(self._weights)
