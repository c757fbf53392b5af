"""Times a training step with a bottleneck layer beside plain PyTorch, and the ready-made trainers, on each device.

Usage: python bench/devices.py
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from betastar import neural
from timing import duration, print_table, race

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
BETA, CLASSES, STEPS = 0.01, 10, 10
# The batch, the widths before the bottleneck, and the code's.
SMALL, LARGE = (256, [20, 64], 8), (4096, [2048] * 5, 256)


class ByHand(nn.Module):
    """The usual variational layer."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.mean, self.spread = nn.Linear(width, size), nn.Linear(width, size)

    def forward(self, features: Tensor) -> Tensor:
        mean, std = self.mean(features), nn.functional.softplus(self.spread(features))
        self.rate = ((mean.square() + std.square() - 1) / 2 - std.log()).sum(dim=1).mean()
        return mean + std * torch.randn_like(std)


def training(device: str, batch: int, widths: list[int], size: int, way: str) -> Callable[[], float]:
    generator = torch.Generator("cpu" if way == "CPU generator" else device)
    layer = (
        ByHand(widths[-1], size)
        if way == "By hand"
        else neural.VariationalBottleneck(widths[-1], size, generator=generator)
    )
    body = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())]
    model = nn.Sequential(*body, layer, nn.Linear(size, CLASSES)).to(device)
    optimiser = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    x, y = torch.randn(batch, widths[0], device=device), torch.randint(CLASSES, (batch,), device=device)

    def by_hand(logits: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, labels) + BETA * layer.rate

    beta = neural.BetaController(rate=1) if way == "With a controller" else BETA
    loss = by_hand if way == "By hand" else neural.BottleneckLoss(model, beta)

    def run() -> float:
        for _ in range(STEPS):
            optimiser.zero_grad()
            (value := loss(model(x), y)).backward()
            optimiser.step()
        return value.item()  # waits for the device

    return run


def steps(ways: list[str]) -> Iterator[list[str]]:
    for device, (batch, widths, size) in [
        *((device, SMALL) for device in DEVICES),
        *((gpu, LARGE) for gpu in DEVICES[1:]),
    ]:
        runs = race(*(training(device, batch, widths, size, way) for way in ways), budget=0.4, pause=0)
        shape = f"batch {batch:,}, widths {', '.join(f'{width:,}' for width in widths)}, code {size}"
        yield [device, shape, *(duration(run.seconds / STEPS) for run in runs)]


def trainers() -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    y = rng.integers(CLASSES, size=20_000)
    x = rng.standard_normal((len(y), 768), np.float32) + 0.1 * rng.standard_normal((CLASSES, 768), np.float32)[y]
    wide = {"reduce": False, "hidden": (1024, 1024), "batch_size": 1024, "steps": 100}
    jobs = {
        "`fit_bottleneck`, 20,000 × 768": partial(neural.fit_bottleneck, x, y),
        "`Trainer`, hidden (1024, 1024), 100 batches of 1,024": lambda device: neural.Trainer(
            x, y, device=device, **wide
        )(BETA),
        "`estimate_information`, 20,000 × 8": partial(neural.estimate_information, x[:, :8], x[:, 4:12]),
    }
    for name, job in jobs.items():
        runs = race(*(partial(job, device=device) for device in DEVICES), budget=0, rounds=2, pause=0)
        yield [name, *(duration(run.seconds) for run in runs)]


if __name__ == "__main__":
    gpu = f" and {torch.cuda.get_device_name()}" if "cuda" in DEVICES else ""
    hardware = f"PyTorch {torch.__version__} on {torch.get_num_threads()} threads{gpu}."
    ways = ["By hand", "`VariationalBottleneck`", "CPU generator", "With a controller"]
    print_table("One training step", hardware, ["Device", "Model", *ways], steps(ways))
    print_table("The ready-made trainers", hardware, ["Call", *DEVICES], trainers())
