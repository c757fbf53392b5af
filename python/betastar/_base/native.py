"""Loads the build of the native core that suits this processor."""

import importlib
import importlib.util
import os
from typing import TYPE_CHECKING

from .affinity import loading_openmp, worker_cores

__all__ = ["VARIANT", "available_variants", "core"]

# All that code for x86-64-v3 and x86-64-v4 may use, by the names in /proc/cpuinfo. The best comes first.
_V3 = "cx16 lahf_lm pni popcnt sse4_1 sse4_2 ssse3 abm avx avx2 bmi1 bmi2 f16c fma movbe xsave"
_NEEDED_FEATURES = {"avx512": f"{_V3} avx512bw avx512cd avx512dq avx512f avx512vl", "avx2": _V3, "baseline": ""}


def available_variants() -> list[str]:
    """The instruction sets that are in this installation and that this processor runs, best first."""
    features = set(importlib.import_module("betastar._cpu").features.split())
    runnable = [name for name, needed in _NEEDED_FEATURES.items() if features.issuperset(needed.split())]
    return [name for name in runnable if importlib.util.find_spec(f"betastar._core_{name}")]


def _choose_variant() -> str:
    available = available_variants()
    wanted = os.environ.get("BETASTAR_ISA", "").lower()
    if not available:
        raise ImportError("this installation of betastar has no native core that this processor can run")
    if wanted and wanted not in available:
        raise ImportError(f"BETASTAR_ISA is {wanted!r}, but this machine can run only {', '.join(available)}")
    return wanted or available[0]


VARIANT = _choose_variant()

if TYPE_CHECKING:
    from .. import _core as core
else:
    with loading_openmp():
        core = importlib.import_module(f"betastar._core_{VARIANT}")

for _core_number in worker_cores():
    core.add_worker_core(_core_number)
