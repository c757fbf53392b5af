"""Neural bottlenecks: layers, losses and estimators in PyTorch, and tools that choose β for any framework."""

from importlib.util import find_spec
from types import LazyImportType

from .._base.checks import optional_import
from ._collapse import Collapse, find_collapse
from ._controller import BetaController
from ._sweep import Sweep, sweep_beta
from ._verdicts import Trial
lazy from ._critics import MINE as MINE, InfoNCE as InfoNCE
lazy from ._fit import fit_bottleneck as fit_bottleneck
lazy from ._information import Information as Information, estimate_information as estimate_information
lazy from ._layers import (
    Bottleneck as Bottleneck,
    CriticBottleneck as CriticBottleneck,
    DiscreteBottleneck as DiscreteBottleneck,
    MixtureBottleneck as MixtureBottleneck,
    VariationalBottleneck as VariationalBottleneck,
)
lazy from ._loss import BottleneckLoss as BottleneckLoss
lazy from ._measure import Measurement as Measurement, measure as measure
lazy from ._passes import without_noise as without_noise
lazy from ._trained import TrainedModel as TrainedModel
lazy from ._trainer import Trainer as Trainer

__all__ = ["BetaController", "Collapse", "Sweep", "Trial", "find_collapse", "sweep_beta"]

# The lazy names need PyTorch. They are handed out by `__getattr__`, which says how to get it if it is missing.
_NEED_TORCH = {name: value for name, value in globals().items() if isinstance(value, LazyImportType)}
for _name in _NEED_TORCH:
    del globals()[_name]


def __getattr__(name: str) -> object:
    if name not in _NEED_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    optional_import("torch", "torch", name)
    return globals().setdefault(name, _NEED_TORCH[name].resolve())


def __dir__() -> list[str]:
    return [*__all__, *(_NEED_TORCH if find_spec("torch") else ())]
