"""Building and optimising small networks with every random draw taken from a given generator."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim.adam import adam

from .._base.checks import require_memory, whole_number
from .._base.runtime import stop_if_abandoned
from ._seeds import stream

_BYTES_PER_WEIGHT = 12  # while its first value is drawn
_ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.99,
    "eps": 1e-8,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
}


def seeded(seed: int, purpose: str) -> torch.Generator:
    return torch.Generator().manual_seed(int(stream(seed, purpose).integers(2**63)))


def random_like(draw: Callable[..., Tensor], like: Tensor, generator: torch.Generator | None) -> Tensor:
    """Draw on the generator's device, so that one generator serves a model that moves."""
    device = like.device if generator is None else generator.device
    return _sent(draw(like.shape, generator=generator, device=device, dtype=like.dtype), like.device)


def _sent(values: Tensor, device: torch.device) -> Tensor:
    """A plain copy to a GPU would wait for all the work that is queued there."""
    if values.is_cpu and device.type == "cuda" and not torch.compiler.is_compiling():
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def usable_device(name: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise ValueError(f"PyTorch cannot use device={name!r} here: {str(error).partition('\n')[0]}") from error


def full_precision(values: Tensor) -> Tensor:
    """Rates are small differences of large terms, which half precision would round away."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, enabled=False) if torch.amp.is_autocast_available(device.type) else nullcontext()


def backward_pass() -> int | None:
    """The number of the backward pass that is running, if any. A forward call inside one is checkpointing's repeat."""
    number = -1 if torch.compiler.is_compiling() else torch._C._current_graph_task_id()
    return None if number < 0 else number


@contextmanager
def setting(owners: Sequence[object], name: str, value: object) -> Iterator[None]:
    """Gives an attribute of each owner this value for a while."""
    before = [getattr(owner, name) for owner in owners]
    try:
        for owner in owners:
            setattr(owner, name, value)
        yield
    finally:
        for owner, old in zip(owners, before, strict=True):
            setattr(owner, name, old)


@contextmanager
def learning(device: torch.device) -> Iterator[None]:
    """Lets a network train whatever the caller's mode. Autocast would keep using its copy of the first weights."""
    with torch.inference_mode(False), torch.enable_grad(), without_autocast(device):
        yield


class Linear(nn.Linear):
    """A layer whose weights the caller sets."""

    def reset_parameters(self) -> None:
        """Would draw from the global generator, or on the meta device spend two seconds importing SymPy."""


def linear(inputs: int, outputs: int, generator: torch.Generator | None) -> nn.Linear:
    inputs, outputs = whole_number(inputs, "the input width", 1), whole_number(outputs, "a layer's width", 1)
    require_memory(_BYTES_PER_WEIGHT * inputs * outputs, f"a layer of {inputs:,} by {outputs:,}")
    layer = Linear(inputs, outputs, device="meta")
    for name, shape in (("weight", (outputs, inputs)), ("bias", (outputs,))):
        uniform = random_like(torch.rand, torch.empty(shape), generator)
        setattr(layer, name, nn.Parameter((2 * uniform - 1) / math.sqrt(inputs)))
    return layer


def hidden_layers(widths: Sequence[int], generator: torch.Generator | None) -> list[nn.Module]:
    return [part for pair in pairwise(widths) for part in (linear(*pair, generator), nn.ReLU())]


def to_tensor(values: NDArray[Any], device: torch.device) -> Tensor:
    """Floats get PyTorch's default type."""
    return torch.as_tensor(values, dtype=torch.get_default_dtype() if values.dtype.kind == "f" else None, device=device)


def batches(rows: Tensor, size: int, generator: torch.Generator) -> Iterator[Tensor]:
    """Endless shuffled batches of row numbers, all of one size, on the device of the rows."""
    samples, size = len(rows), min(size, len(rows))
    while True:
        order = _sent(torch.randperm(samples, generator=generator, device=generator.device), rows.device)
        yield from order[: samples - samples % size].split(size)  # type: ignore[no-untyped-call]


class Descent:
    """Adam with a learning rate that falls to zero, so that the last steps settle.

    The `Adam` class would import PyTorch's compiler, which takes a second and changes the environment and the
    warning filters. Its function does not.
    """

    def __init__(self, network: nn.Module, learning_rate: float, steps: int) -> None:
        self._weights: list[Tensor] = list(network.parameters())
        device = self._weights[0].device
        self._fused = device.type in ("cpu", "cuda")
        self._means, self._squares = ([torch.zeros_like(weight) for weight in self._weights] for _ in range(2))
        self._counts = [
            torch.zeros((), dtype=torch.float32, device=device if self._fused else "cpu") for _ in self._weights
        ]
        self._rates = (learning_rate * min(1.0, 2 * (1 - step / steps)) for step in range(steps))

    def step(self, loss: Tensor) -> None:
        stop_if_abandoned(0)
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, self._weights)]
        with torch.no_grad():
            moments = self._means, self._squares
            adam(self._weights, gradients, *moments, [], self._counts, fused=self._fused, lr=next(self._rates), **_ADAM)


class BestWeights:
    """The weights that scored highest on validation data, kept in case training goes on to overfit."""

    def __init__(self, network: nn.Module, steps: int, checks: int = 20) -> None:
        self.due = set(np.geomspace(min(10, steps), steps, checks).round().astype(int).tolist())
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
